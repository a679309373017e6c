import { performance } from 'node:perf_hooks';
import { within } from '../async/timers.js';
import { RedisMessagingError } from '../errors.js';
import { adviceFor, type BootAdvice } from '../options/boot-advice.js';
import { findRefusedCommand } from './command-check.js';
import { isAboutCredentials } from './credentials.js';
import { evictionPolicyOf, readInfo, type ServerInfo } from './server-info.js';
import type { Server } from './server.js';

const WRONG_PASSWORD = /^WRONGPASS|invalid password/;

export function adviceOf({ settings }: Server): BootAdvice {
  return settings.advice ?? adviceFor(settings.option);
}

/** The fix for a cause that no amount of waiting cures. */
function fixFor(cause: string, advice: BootAdvice): string | undefined {
  const { place } = advice;
  const fixes: [RegExp, string][] = [
    [WRONG_PASSWORD, `Check the username and password in ${place}.`],
    [/^NOAUTH/, `The server wants a password. Put it in ${place}.`],
    [/DB index|SELECT is not allowed/, `Check the database number in ${place}.`],
    [/unknown command .sentinel/i, `An address in ${place} is not a Sentinel. Check its port.`],
    [/No such master/, `The Sentinels know no such primary. ${advice.checkPrimaryName}`],
    [/Last error: (NOAUTH|WRONGPASS)/, advice.checkSentinelPassword],
    [/does not match certificate/, `Use a host name that the certificate has in ${place}.`],
    [/certificate required/, advice.giveClientCertificate],
    [/certificate has expired/, `Renew the certificate of the server in ${place}.`],
    [/certificate/i, advice.giveAuthority],
  ];
  return fixes.find(([form]) => form.test(cause))?.[1];
}

export function bootFailure(message: string): RedisMessagingError {
  return new RedisMessagingError('BOOT_FAILED', message);
}

/** Waits for the first connection. A wrong password fails at once, and silence at the deadline. */
export async function awaitServer(server: Server, deadline: number): Promise<void> {
  for (;;) {
    const connection = server.connectionFor('');
    if (await within(Math.min(50, deadline - performance.now()), connection.ready())) {
      if (connection.isReady || server.isClosed) return;
    }
    const failure = failureOf(connection.cause, server, performance.now() >= deadline);
    if (failure) throw bootFailure(failure);
  }
}

function failureOf(cause: string, server: Server, isLate: boolean): string | undefined {
  const { address, settings } = server;
  const advice = adviceOf(server);
  const { place } = advice;
  // The next call of `credentials` may work, or give a password that the server has by then.
  if (settings.options.credentials && (isAboutCredentials(cause) || WRONG_PASSWORD.test(cause))) {
    if (!isLate) return undefined;
    return `Can't log in to Redis at ${address} (${cause}). Check "credentials" in ${place}.`;
  }
  const fix = fixFor(cause, advice);
  if (fix) return `Redis at ${address} refused us (${cause}). ${fix}`;
  if (!isLate) return undefined;
  return `Redis at ${address} can't be reached (${cause}). Start it, check ${place}, or raise ${advice.timeout}.`;
}

/** Reads what a server says of itself, and throws if it can't do the job. */
export async function inspectServer(server: Server): Promise<ServerInfo> {
  const connection = server.connectionFor('');
  const info = await readInfo(connection);
  checkServer(info, server);
  const refused = await findRefusedCommand(connection, server);
  if (refused) {
    throw bootFailure(
      `Redis at ${server.address} refuses ${refused.command} (${refused.reason}), which is needed ${refused.use}. Allow it for the user in ${adviceOf(server).place}, or use a server that has it.`,
    );
  }
  await server.discover();
  return info;
}

/** Throws if any master can evict keys, unless the app allows that. Stream handlers start only after it. */
export async function refuseEviction(server: Server): Promise<void> {
  await server.evictionGuard?.admitHandlers(() =>
    server.askMasters((master) => readInfo(master, 'memory')),
  );
}

function checkServer(info: ServerInfo, server: Server): void {
  const { address, isCluster } = server;
  const advice = adviceOf(server);
  const { place } = advice;
  const mode = info.get('redis_mode') ?? info.get('server_mode');
  if (mode === 'sentinel') {
    throw bootFailure(`${address} is a Sentinel. ${advice.useSentinel}`);
  }
  if (mode === 'cluster' && !isCluster) {
    throw bootFailure(`Redis at ${address} is a node of a Cluster. ${advice.useCluster(address)}`);
  }
  if (mode === 'standalone' && isCluster) {
    throw bootFailure(advice.useSingleServer(address));
  }
  const version = info.get('redis_version');
  if (version !== undefined && Number.parseInt(version, 10) < 7) {
    throw bootFailure(
      `Redis at ${address} is version ${version}. Upgrade it to Redis 7.0 or later, or to Valkey, or change ${place}.`,
    );
  }
  if (info.get('role') === 'slave' && !isCluster) {
    throw bootFailure(`Redis at ${address} is a replica. Point ${place} at its primary.`);
  }
}

/** What the boot should tell of a server that can do the job. */
export function warningsOf(info: ServerInfo, server: Server): string[] {
  const { address, isCluster } = server;
  const replicas = server.replicas ?? 0;
  const connected = Number(info.get('connected_slaves') ?? replicas);
  return [
    durabilityWarning(info, server),
    connected < replicas && !isCluster
      ? `"replicas" is ${replicas}, but Redis at ${address} has ${connected}. Writes will fail, and handlers will wait, until enough have joined.`
      : undefined,
  ].filter((warning) => warning !== undefined);
}

/** Says how this server could lose what it has accepted, if `INFO` shows that it could. */
function durabilityWarning(
  info: ServerInfo,
  { address, evictionGuard }: Server,
): string | undefined {
  const risks: string[] = [];
  const policy = evictionGuard && evictionPolicyOf(info);
  if (policy) {
    risks.push(
      `It evicts keys when it is full (${policy}), so only channels will work: set "maxmemory-policy noeviction".`,
    );
  }
  if (info.get('aof_enabled') === '0') {
    risks.push('It has no AOF, so a restart forgets recent writes: set "appendonly yes".');
  }
  if (risks.length === 0) return undefined;
  return `Redis at ${address} can lose messages that it has accepted. ${risks.join(' ')}`;
}
