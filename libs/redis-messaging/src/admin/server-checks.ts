import { CallError, isOutage } from '../redis/call-error.js';
import { refusalOf } from '../redis/command-check.js';
import type { Connection } from '../redis/connection.js';
import { PROBE_WRITES } from '../redis/scripts.generated.js';
import {
  evictionPolicyOf,
  type Memory,
  memoryOf,
  readInfo,
  type ServerInfo,
} from '../redis/server-info.js';
import { isHalfFull, isLarge, isNearlyFull, megabytes, usageText } from '../retention/fullness.js';
import type { Runtime } from '../runtime.js';
import { Catalog } from './catalog.js';
import { type StreamSize, streamSizesOn } from './stream-sizes.js';

type Facts = Readonly<Record<string, string | undefined>>;

/** Something about a server that would lose or stall messages. */
export interface ServerProblem {
  readonly check: 'eviction' | 'persistence' | 'replicas' | 'memory' | 'retention' | 'subscriber';
  readonly problem: string;
  readonly fix: string;
}

/** What `RedisMessagingAdmin.checkServers` found. */
export interface ServerReport {
  /** How many primaries were checked. */
  readonly servers: number;
  readonly problems: ServerProblem[];
  /** Facts that are worth knowing, but are not problems. */
  readonly notes: string[];
  /**
   * The checks that could not be made, because a server refused a command or left a fact out.
   * Managed services often do.
   */
  readonly unchecked: string[];
}

/**
 * The size of output buffer at which a subscriber is reported. It is well under Redis's default
 * limits of 8 and 32 MB, and far over a healthy subscriber's buffer.
 */
const WORRYING_BUFFER = 2 ** 20;

export async function checkServers(runtime: Runtime): Promise<ServerReport> {
  const { server, redis: client } = runtime;
  const catalog = new Catalog(runtime);
  const ask = (
    master: Connection,
    command: string,
    ...args: string[]
  ): Promise<string | undefined> =>
    client
      .try(() => master.call(command, args))
      .then(String, (error: unknown) => {
        if (error instanceof CallError && !isOutage(error)) return undefined;
        throw error;
      });

  const masters = server.masters();
  const problems: ServerProblem[] = [];
  const notes: string[] = [];
  const unchecked: string[] = [];
  for (const master of masters) {
    const own = server.isCluster
      ? fieldsOf((await ask(master, 'client', 'INFO')) ?? '').laddr
      : undefined;
    const redis = `Redis at ${own ?? server.address}`;
    const info = await client.try(() => readInfo(master));
    for (const [topic, fact, check] of INFO_CHECKS) {
      if (!info.has(fact))
        unchecked.push(`${redis} doesn't show its ${topic} in INFO, so that was not checked.`);
      else problems.push(...check(info, redis));
    }
    const memory = memoryOf(info);
    if (!memory)
      unchecked.push(`${redis} doesn't show its memory in INFO, so that was not checked.`);
    else if (isHalfFull(memory)) {
      const sizes = await streamSizesOn(runtime, catalog, master);
      if (!sizes)
        unchecked.push(`${redis} refuses to list its streams, so they were not measured.`);
      const large = (sizes ?? []).filter(({ bytes }) => isLarge(bytes, memory));
      problems.push(...checkMemory(memory, large, redis), ...checkGrowth(memory, large, redis));
    }
    if (info.get('aof_enabled') === '0' && hasReplica(info)) {
      notes.push(
        `${redis} has no append-only file, so its replicas hold the only other copy of recent messages. It must fail over before it restarts, or they copy what it has lost.`,
      );
    }
    const refusal = await refusalOf(client.try(() => master.run(PROBE_WRITES, [], [])));
    problems.push(...checkWrites(refusal ?? '', info, redis));
    const clients = await ask(master, 'client', 'LIST', 'TYPE', 'pubsub');
    if (clients === undefined)
      unchecked.push(`${redis} refuses CLIENT LIST, so its subscribers were not checked.`);
    else
      problems.push(
        ...clients.split('\n').flatMap((line) => checkSubscriber(fieldsOf(line), redis)),
      );
  }
  return { servers: masters.length, problems, notes, unchecked };
}

const INFO_CHECKS = [
  ['eviction policy', 'maxmemory_policy', checkEviction],
  ['persistence', 'aof_enabled', checkPersistence],
] as const;

function fieldsOf(client: string): Facts {
  return Object.fromEntries(
    [...client.matchAll(/([\w-]+)=(\S*)/g)].map(([, name, value]): [string, string] => [
      name!,
      value!,
    ]),
  );
}

function checkEviction(info: ServerInfo, redis: string): ServerProblem[] {
  const policy = evictionPolicyOf(info);
  if (policy === undefined) return [];
  return [
    {
      check: 'eviction',
      problem: `${redis} evicts keys when it is full (${policy}), and that can lose or repeat messages.`,
      fix: 'Set "maxmemory-policy noeviction", and keep caches on another server.',
    },
  ];
}

/** A replica that is still loading its first copy holds nothing yet. */
function hasReplica(info: ServerInfo): boolean {
  return [...info].some(
    ([name, value]) => /^slave\d+$/.test(name) && value.includes('state=online'),
  );
}

function checkPersistence(info: ServerInfo, redis: string): ServerProblem[] {
  if (info.get('aof_enabled') !== '0' || hasReplica(info)) return [];
  return [
    {
      check: 'persistence',
      problem: `${redis} has no append-only file, so a restart forgets recent messages.`,
      fix: 'Run "CONFIG SET appendonly yes", then put "appendonly yes" in its configuration.',
    },
  ];
}

function checkWrites(refusal: string, info: ServerInfo, redis: string): ServerProblem[] {
  const problems: ServerProblem[] = [];
  const isRefusing = refusal.startsWith('MISCONF');
  const saves = [
    info.get('aof_last_write_status'),
    info.get('aof_last_bgrewrite_status'),
    info.get('rdb_last_bgsave_status'),
  ];
  if (isRefusing || saves.includes('err')) {
    problems.push({
      check: 'persistence',
      problem: `${redis} failed in its last write to disk, and ${isRefusing ? 'refuses' : 'may refuse'} new messages.`,
      fix: 'Read its log, and check the free space and permissions of its data folder.',
    });
  }
  if (refusal.startsWith('NOREPLICAS')) {
    problems.push({
      check: 'replicas',
      problem: `${redis} has fewer working replicas than "min-replicas-to-write", and refuses new messages.`,
      fix: 'Bring its replicas back, or lower "min-replicas-to-write".',
    });
  }
  return problems;
}

/** `streams` are the large ones, largest first. */
function checkMemory(memory: Memory, streams: StreamSize[], redis: string): ServerProblem[] {
  if (!isNearlyFull(memory)) return [];
  const largest = streams
    .slice(0, 3)
    .map(({ name, bytes }) => `"${name}" (about ${megabytes(bytes)})`);
  const culprits = largest.length > 0 ? ` Its largest streams: ${largest.join(', ')}.` : '';
  return [
    {
      check: 'memory',
      problem: `${redis} uses ${usageText(memory)}. Once it is full, adding fails.${culprits}`,
      fix: 'Give it more memory, set "retention" on long streams, and discard old dead letters.',
    },
  ];
}

/**
 * Retention is an option of the app, so Redis can't tell whether it is set. Instead, this reports
 * large streams that have never been trimmed.
 */
function checkGrowth(memory: Memory, streams: StreamSize[], redis: string): ServerProblem[] {
  return streams
    .filter(({ wasTrimmed }) => !wasTrimmed)
    .map(({ name, bytes }) => ({
      check: 'retention',
      problem: `"${name}" holds about ${megabytes(bytes)} and has never been trimmed, and ${redis} uses ${usageText(memory)}.`,
      fix: 'Give it a "maxAge" or "maxLength" in the module\'s "retention" option. If it has one that is yet to be reached, check that Redis has room until then.',
    }));
}

function checkSubscriber({ addr, omem = '0' }: Facts, redis: string): ServerProblem[] {
  if (Number(omem) < WORRYING_BUFFER) return [];
  return [
    {
      check: 'subscriber',
      problem: `The subscriber at ${addr} is ${megabytes(Number(omem))} behind. Past its limit, ${redis} drops it and those messages.`,
      fix: 'Find what blocks that process, publish less, or raise "client-output-buffer-limit pubsub".',
    },
  ];
}
