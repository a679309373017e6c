import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import type { RedisServer } from './index.js';

const SETTLE_TIMEOUT_MS = 60_000;
/** On a busy machine, copying the data of a long run of the fault suite can take over a minute. */
const SYNC_TIMEOUT_MS = 300_000;

/** A replica syncs at once, and its offset leaves 0 within a second, which makes it electable. */
export const QUICK_REPLICATION = [
  ['--repl-diskless-sync-delay', '0'],
  ['--repl-ping-replica-period', '1'],
  ['--rdbcompression', 'no'],
].flat();

export type Ask = <Reply = string>(
  node: Pick<RedisServer, 'host' | 'port'>,
  command: string,
  ...args: (string | number)[]
) => Promise<Reply>;

/** Sends each command on a connection of its own, since nodes come and go. */
export function asker(password?: string): Ask {
  return async <Reply>(...[{ host, port }, command, ...args]: Parameters<Ask>) => {
    const once = { retryStrategy: null, enableReadyCheck: false, commandTimeout: 10_000 };
    const client = new Redis({
      host,
      port,
      password,
      protocol: 2,
      disableClientInfo: true,
      ...once,
    });
    client.on('error', () => undefined);
    try {
      return (await client.call(command, args)) as Reply;
    } finally {
      if (client.status !== 'end') client.disconnect();
    }
  };
}

/** The arguments that make a server want a password, and give it to its primary. */
export function passwordArgs(password?: string): string[] {
  return password ? ['--requirepass', password, '--masterauth', password] : [];
}

/** Resolves to the first truthy answer. Nodes may refuse or be down on the way there. */
export async function settle<T>(
  goal: string,
  look: () => Promise<T | false | undefined>,
  timeout: number = SETTLE_TIMEOUT_MS,
): Promise<T> {
  const deadline = Date.now() + timeout;
  let cause: unknown;
  while (Date.now() < deadline) {
    const answer = await look().catch((error: unknown) => void (cause = error));
    if (answer) return answer;
    await sleep(100);
  }
  throw new Error(`Waited ${timeout} ms in vain for ${goal}.`, { cause });
}

/** What each node that is alive answers. */
export async function askLiving<Reply = string>(
  ask: Ask,
  nodes: readonly RedisServer[],
  command: string,
  ...args: string[]
): Promise<Map<RedisServer, Reply>> {
  const answers = new Map<RedisServer, Reply>();
  for (const node of nodes) {
    await ask<Reply>(node, command, ...args).then(
      (answer) => answers.set(node, answer),
      () => undefined,
    );
  }
  return answers;
}

/**
 * Waits for a replica that is in step with `primary`. One that has just come online still lacks
 * all that was written while it loaded its snapshot, for which no write could wait.
 */
export function replicaOf(
  ask: Ask,
  nodes: readonly RedisServer[],
  primary: RedisServer,
): Promise<RedisServer> {
  let goal: number | undefined;
  const look = async (): Promise<RedisServer | false | undefined> => {
    const info = await ask(primary, 'info', 'replication');
    const [, port, offset] = /port=(\d+),state=online,offset=([1-9]\d*)/.exec(info) ?? [];
    goal = port ? (goal ?? Number(/master_repl_offset:(\d+)/.exec(info)![1])) : undefined;
    return Number(offset) >= goal! && nodes.find((node) => node.port === Number(port));
  };
  return settle(`a replica of port ${primary.port}`, look, SYNC_TIMEOUT_MS);
}

/** Ends servers for good. A clean stop would wait for lagging replicas. */
export async function discard(nodes: readonly RedisServer[]): Promise<void> {
  await Promise.all(nodes.map((node) => node.kill().then(() => node.stop())));
}
