import type { Settings } from './contenders/contender.js';
import type { ContenderName } from './contenders/index.js';
import type { Trial } from './trial/trial.js';

export const OURS = 'nestjs-redis-messaging';

/** A trial that is repeated in every round. */
export interface Entry {
  label: string;
  trial: Trial;
  /** Settings to try first. The rounds use the best. */
  sweep?: Settings[];
  /** Set for a count, which repeating would not change. */
  once?: boolean;
}

type Extras = Partial<Trial> & Pick<Entry, 'sweep' | 'once'>;

function entry(
  label: string,
  work: Trial['work'],
  contender: ContenderName,
  count: number,
  { sweep, once, ...extras }: Extras = {},
): Entry {
  const trial = { work, contender, count, warmUp: count / 4, settings: {}, ...extras };
  return { label, trial, sweep, once };
}

const eitherWay = (key: 'removeOnComplete' | 'autoPipelining', others: Settings[]): Settings[] =>
  others.flatMap((other) => [
    { ...other, [key]: false },
    { ...other, [key]: true },
  ]);
const concurrencies = (...values: number[]): Settings[] =>
  values.map((concurrency) => ({ concurrency }));
const bullmqAt = (...values: number[]): Settings[] =>
  eitherWay('autoPipelining', eitherWay('removeOnComplete', concurrencies(...values)));

const LOOP = 'Hand-written loop';
const slow = { handlerMs: 10, warmUp: 2000, settings: { concurrency: 100 } };
const distant = { delayMs: 1, settings: { concurrency: 32 } };
// The concurrency is for reading the messages back, which is off the clock.
const readBack = { settings: { concurrency: 64 } };
// Code that runs once for each round trip takes this many calls to be compiled.
const single = { warmUp: 15_000 };
const unconfirmed = { replica: true, settings: { replicas: 0 } };
const encrypted = { settings: { isEncrypted: true } };
const postgres = { postgres: true };
const pipelining = eitherWay('autoPipelining', [{}]);
const calling = { callers: 128, settings: { concurrency: 128 } };
const parents = { callers: 4, settings: { concurrency: 128 } };
const waiting = { waits: true, settings: { concurrency: 128 } };
const resting = { ...waiting, warmUp: 0, once: true };
// Both sides run the workflow first, on another stream, so that their code is compiled alike.
const afterWorkflow = { ...resting, warmUp: 20_000 };
const prioritized = { fromBoot: true, settings: { priorities: true } };
const fairAmong = (fairKeys: number): Extras => ({
  fromBoot: true,
  warmUp: 15_000,
  settings: { fairKeys },
});

export const ENTRIES = {
  drain: entry(OURS, 'drain', 'streams', 300_000),
  drainEncrypted: entry(OURS, 'drain', 'streams', 300_000, encrypted),
  drainBullmq: entry('BullMQ', 'drain', 'bullmq', 24_000, { sweep: bullmqAt(16, 32, 128, 512) }),
  drainBeeQueue: entry('bee-queue', 'drain', 'beeQueue', 36_000, {
    sweep: eitherWay('removeOnComplete', concurrencies(128, 512, 2048)),
  }),
  drainAt10: entry('Concurrency 10', 'drain', 'streams', 300_000, {
    settings: { concurrency: 10 },
  }),
  drainAt128: entry(OURS, 'drain', 'streams', 300_000, { settings: { concurrency: 128 } }),
  drainLoop: entry(LOOP, 'drain', 'ioredis', 300_000),
  slow: entry(OURS, 'drain', 'streams', 10_000, slow),
  slowNoRedis: entry('No Redis', 'drain', 'noRedis', 10_000, slow),
  ordered: entry(OURS, 'drain', 'streams', 40_000, {
    settings: { ordered: true },
    sweep: concurrencies(1, 32, 256),
  }),
  orderedGroupmq: entry('groupmq', 'drain', 'groupmq', 24_000, {
    settings: { ordered: true },
    sweep: eitherWay('autoPipelining', concurrencies(32, 512, 1000)),
  }),
  orderedBatch: entry(OURS, 'drain', 'streams', 40_000, {
    settings: { ordered: true, batchSize: 100 },
    sweep: concurrencies(1, 4),
  }),
  priorities: entry(OURS, 'drain', 'streams', 60_000, prioritized),
  prioritiesBullmq: entry('BullMQ', 'drain', 'bullmq', 24_000, {
    ...prioritized,
    // The winner of its plain drain, and that with more concurrency or with pipelining.
    sweep: [
      { concurrency: 128, removeOnComplete: true, autoPipelining: false },
      { concurrency: 512, removeOnComplete: true, autoPipelining: false },
      { concurrency: 128, removeOnComplete: true, autoPipelining: true },
    ],
  }),
  fair: entry(OURS, 'drain', 'streams', 100_000, fairAmong(1000)),
  fairManyKeys: entry(OURS, 'drain', 'streams', 100_000, fairAmong(100_000)),
  limited: entry(OURS, 'limited', 'streams', 200_000, {
    warmUp: 0,
    once: true,
    settings: { keyRate: 10 },
  }),
  add: entry(OURS, 'add', 'streams', 300_000, { callers: 128 }),
  addEncrypted: entry(OURS, 'add', 'streams', 300_000, { callers: 128, ...encrypted }),
  addBullmq: entry('BullMQ', 'add', 'bullmq', 48_000, {
    callers: 128,
    ...readBack,
    sweep: pipelining,
  }),
  addXadd: entry('Auto-pipelined XADD', 'add', 'ioredis', 300_000, {
    callers: 128,
    settings: { autoPipelining: true },
  }),
  addOne: entry(OURS, 'add', 'streams', 20_000, single),
  addOneBullmq: entry('BullMQ', 'add', 'bullmq', 20_000, { ...single, ...readBack }),
  addOneXadd: entry('Plain XADD', 'add', 'ioredis', 20_000, single),
  submit: entry('With no id', 'add', 'submits', 100_000, calling),
  submitById: entry(OURS, 'add', 'submits', 100_000, {
    ...calling,
    settings: { ...calling.settings, ownIds: true },
  }),
  publish: entry(OURS, 'publish', 'broadcast', 240_000, { callers: 128 }),
  publishTransport: entry("Nest's transport", 'publish', 'transport', 100_000, {
    callers: 128,
    sweep: pipelining,
  }),
  latency: entry(OURS, 'latency', 'streams', 1000, { warmUp: 6000 }),
  latencyBullmq: entry('BullMQ', 'latency', 'bullmq', 1000, { warmUp: 6000 }),
  latencyLoop: entry('Plain ioredis', 'latency', 'ioredis', 1000, { warmUp: 6000 }),
  distant: entry(OURS, 'drain', 'streams', 60_000, distant),
  distantBullmq: entry('BullMQ', 'drain', 'bullmq', 6000, { ...distant, sweep: bullmqAt(32) }),
  tenth: entry('100,000 waiting', 'drain', 'streams', 100_000),
  million: entry('1,000,000 waiting', 'drain', 'streams', 1_000_000, { warmUp: 25_000 }),
  manyChannels: entry('10,000 channels', 'publish', 'observers', 60_000, {
    callers: 128,
    settings: { channels: 10_000 },
  }),
  fewChannels: entry('100 channels', 'publish', 'observers', 60_000, {
    callers: 128,
    settings: { channels: 100 },
  }),
  idle: entry(OURS, 'idle', 'streams', 10, { warmUp: 0, once: true }),
  repeatsIdle: entry(OURS, 'idle', 'repeats', 10, { backlog: 100_000, warmUp: 0, once: true }),
  aof: entry(OURS, 'drain', 'streams', 300_000, { aof: true }),
  steps: entry(OURS, 'drain', 'streams', 60_000, { settings: { concurrency: 128, steps: 3 } }),
  stepsBullmq: entry('BullMQ', 'drain', 'bullmq', 12_000, {
    settings: { steps: 3 },
    sweep: bullmqAt(128),
  }),
  manyHandlers: entry('1,000 handlers', 'drain', 'streams', 300_000, {
    settings: { handlers: 1000 },
  }),
  replicaDrain: entry(OURS, 'drain', 'streams', 300_000, { replica: true }),
  unconfirmedDrain: entry('replicas: 0', 'drain', 'streams', 300_000, unconfirmed),
  replicaAdd: entry(OURS, 'add', 'streams', 300_000, { callers: 128, replica: true }),
  unconfirmedAdd: entry('replicas: 0', 'add', 'streams', 300_000, { callers: 128, ...unconfirmed }),
  request: entry(OURS, 'request', 'requests', 40_000, calling),
  requestTransport: entry("Nest's transport", 'request', 'transportRequests', 40_000, {
    callers: 128,
    sweep: pipelining,
  }),
  requestBullmq: entry('BullMQ', 'request', 'bullmqRequests', 6000, {
    ...calling,
    // With `true`, `waitUntilFinished` fails for a job that is gone before it looks.
    sweep: eitherWay('autoPipelining', [{ removeOnComplete: false }, { removeOnComplete: 1000 }]),
  }),
  emit: entry(OURS, 'publish', 'emits', 100_000, { callers: 128 }),
  send: entry(OURS, 'request', 'sends', 40_000, { callers: 128 }),
  children: entry(OURS, 'children', 'children', 48_000, parents),
  childrenBullmq: entry('BullMQ', 'children', 'bullmqFlows', 8000, {
    ...parents,
    sweep: bullmqAt(32, 128, 512),
  }),
  suspended: entry(OURS, 'suspended', 'streams', 1_000_000, {
    ...afterWorkflow,
    timeLimitMs: 400_000,
  }),
  noneSuspended: entry('None suspended', 'suspended', 'streams', 0, afterWorkflow),
  fewSuspended: entry('1,000 suspended', 'heap', 'streams', 1000, resting),
  tripped: entry(OURS, 'tripped', 'streams', 50_000, resting),
  signal: entry(OURS, 'signal', 'streams', 20_000, waiting),
  relay: entry(OURS, 'relay', 'streams', 100_000, postgres),
  relayLoop: entry(LOOP, 'relay', 'ioredis', 100_000, postgres),
  relayMillion: entry(OURS, 'relay', 'streams', 1_000_000, { ...postgres, warmUp: 25_000 }),
  outboxAdd: entry(OURS, 'insert', 'streams', 2000, postgres),
  bareInsert: entry('A bare INSERT', 'insert', 'ioredis', 2000, postgres),
  outboxDelay: entry(OURS, 'delay', 'streams', 100, { ...postgres, warmUp: 10 }),
  outboxIdle: entry(OURS, 'poll', 'streams', 10, { ...postgres, warmUp: 0, once: true }),
} satisfies Record<string, Entry>;

export type EntryId = keyof typeof ENTRIES;
