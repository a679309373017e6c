import { CallError, isOutage } from './call-error.js';
import type { Connection } from './connection.js';
import { TRY_TIME } from './scripts.generated.js';
import type { Server } from './server.js';

export interface RefusedCommand {
  readonly command: string;
  readonly reason: string;
  /** What the package does with it. */
  readonly use: string;
}

/** Tries the commands that managed servers and narrow users often lack, and gives the first refusal. */
export async function findRefusedCommand(
  connection: Connection,
  { settings, isCluster, replicas }: Server,
): Promise<RefusedCommand | undefined> {
  if (isCluster) {
    const reason = await refusalOf(connection.call('cluster', ['slots']));
    if (reason) return { command: 'CLUSTER SLOTS', reason, use: 'to find the masters' };
  }
  if ((replicas ?? 0) > 0) {
    const reason = await refusalOf(connection.call('wait', [0, 1]));
    // A Cluster's seed may be a replica, which says this only to a user who may WAIT.
    if (reason && !reason.includes('cannot be used with replica'))
      return { command: 'WAIT', reason, use: 'for "replicas"' };
  }
  if (settings.option === 'pubsubConnection') return undefined;

  const time = connection.run<string | null>(TRY_TIME, [], []);
  const reason = await refusalOf(time);
  if (reason) {
    // A server that refuses only scripts with no key runs all the others.
    const isGeneral = /^NOPERM|unknown command|compiling/.test(reason);
    return isGeneral ? { command: 'EVAL', reason, use: 'for every write' } : undefined;
  }
  const answer = await time;
  if (!answer) return undefined;
  return { command: 'TIME in a script', reason: String(answer), use: 'as the clock' };
}

/** What Redis said in refusing a call, if it did. An outage is thrown. */
export async function refusalOf(call: Promise<unknown>): Promise<string | undefined> {
  try {
    await call;
    return undefined;
  } catch (error) {
    if (error instanceof CallError && !isOutage(error)) return error.message;
    throw error;
  }
}
