import { performance } from 'node:perf_hooks';
import { within } from '../async/timers.js';
import { RedisMessagingError } from '../errors.js';
import { CallError, isOutage } from './call-error.js';
import type { Connection } from './connection.js';
import type { Server } from './server.js';

/** The lines of `INFO`, by name. Empty where the server refuses the command. */
export type ServerInfo = ReadonlyMap<string, string>;

/** Causes that no amount of waiting cures, each with its fix. */
const HOPELESS: readonly (readonly [RegExp, string])[] = [
  [/^WRONGPASS|invalid password/, 'Check the username and password in "connection".'],
  [/^NOAUTH/, 'The server wants a password. Put it in "connection".'],
  [/DB index|SELECT is not allowed/, 'Check the database number in "connection".'],
  [/unknown command .sentinel/i, 'An address in "sentinels" is not a Sentinel. Check its port.'],
  [/No such master/, 'The Sentinels know no such primary. Check "name".'],
  [/Last error: (NOAUTH|WRONGPASS)/, 'Check "sentinelUsername" and "sentinelPassword".'],
  [/certificate/i, 'Give the certificate authority as "tls: { ca }" in "connection".'],
];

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
    const fix = HOPELESS.find(([form]): boolean => form.test(connection.cause))?.[1];
    if (fix) {
      throw bootFailure(`Redis at ${server.address} refused us (${connection.cause}). ${fix}`);
    }
    if (performance.now() >= deadline) {
      throw bootFailure(
        `Redis at ${server.address} can't be reached (${connection.cause}). Start it, check "connection", or raise "bootTimeout".`,
      );
    }
  }
}

/** Reads what a server says of itself, and throws if it can't do the job. */
export async function inspectServer(server: Server): Promise<ServerInfo> {
  const info = await readInfo(server.connectionFor(''));
  checkServer(info, server);
  await server.discover();
  return info;
}

async function readInfo(connection: Connection): Promise<ServerInfo> {
  try {
    const lines = (await connection.call<Buffer>('info', [])).toString().matchAll(/^(\w+):(.*)$/gm);
    return new Map([...lines].map(([, name, value]): [string, string] => [name!, value!]));
  } catch (error) {
    if (error instanceof CallError && !isOutage(error)) return new Map();
    throw error;
  }
}

function checkServer(info: ServerInfo, { address, isCluster }: Server): void {
  const mode = info.get('redis_mode') ?? info.get('server_mode');
  if (mode === 'sentinel') {
    throw bootFailure(
      `${address} is a Sentinel. Give it as { sentinels: [{ host, port }], name: 'the primary' }.`,
    );
  }
  if (mode === 'cluster' && !isCluster) {
    throw bootFailure(
      `Redis at ${address} is a node of a Cluster. Give it as { cluster: ['${address}'] }.`,
    );
  }
  if (mode === 'standalone' && isCluster) {
    throw bootFailure(`"cluster" is set, but ${address} is a single server. Give its URL alone.`);
  }
  const version = info.get('redis_version');
  if (version !== undefined && Number.parseInt(version, 10) < 7) {
    throw bootFailure(
      `Redis at ${address} is version ${version}. Upgrade it to Redis 7.0 or later, or to Valkey.`,
    );
  }
  if (info.get('role') === 'slave' && !isCluster) {
    throw bootFailure(`Redis at ${address} is a replica. Point "connection" at its primary.`);
  }
}

/** What the boot should tell of a server that can do the job. */
export function warningsOf(info: ServerInfo, server: Server): string[] {
  const { address, isCluster, replicas = 0 } = server;
  const connected = Number(info.get('connected_slaves') ?? replicas);
  return [
    durabilityWarning(info, address),
    connected < replicas && !isCluster
      ? `"replicas" is ${replicas}, but Redis at ${address} has ${connected}. Writes will fail, and handlers will wait, until enough have joined.`
      : undefined,
  ].filter((warning) => warning !== undefined);
}

/** Says how this server could lose what it has accepted, if `INFO` shows that it could. */
function durabilityWarning(info: ServerInfo, address: string): string | undefined {
  const risks: string[] = [];
  const policy = info.get('maxmemory_policy') ?? 'noeviction';
  if (policy !== 'noeviction' && Number(info.get('maxmemory')) > 0) {
    risks.push(`It evicts keys when it is full (${policy}): set "maxmemory-policy noeviction".`);
  }
  if (info.get('aof_enabled') === '0') {
    risks.push('It has no AOF, so a restart forgets recent writes: set "appendonly yes".');
  }
  if (risks.length === 0) return undefined;
  return `Redis at ${address} can lose messages that it has accepted. ${risks.join(' ')}`;
}
