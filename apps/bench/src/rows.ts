import type { EntryId } from './entries.js';
import type { Metric } from './trial/trial.js';

export interface Target {
  metric: Metric;
  /** What our figure is divided by. Without it, the limit is on the figure itself. */
  against?: { entry: EntryId; name: string };
  /** Left out for a ratio that is only reported. `within` is the share by which either may trail. */
  limit?: { bound: 'at least' | 'at most' | 'below' | 'within'; value: number; goal?: boolean };
}

export interface Row {
  /** For `--only`. */
  name: string;
  title: string;
  ours: EntryId;
  targets: Target[];
}

const ratio = (metric: Metric, entry: EntryId, name: string, limit?: Target['limit']): Target => ({
  metric,
  against: { entry, name },
  limit,
});
const rate = (value: number, entry: EntryId, name: string, goal = false): Target =>
  ratio('rate', entry, name, { bound: 'at least', value, goal });

/** docs/reference/performance.md has the method that all rows share. */
export const ROWS: Row[] = [
  {
    name: 'drain',
    title: 'Drain a backlog, at default options',
    ours: 'drain',
    targets: [
      rate(14, 'drainBullmq', 'BullMQ'),
      rate(12, 'drainBeeQueue', 'bee-queue'),
      rate(1.45, 'drainLoop', 'Hand-written loop'),
      rate(25, 'drainBullmq', 'BullMQ', true),
      rate(18, 'drainBeeQueue', 'bee-queue', true),
      rate(2, 'drainLoop', 'Hand-written loop', true),
    ],
  },
  {
    name: 'concurrency',
    title: 'Drain at concurrency 128',
    ours: 'drainAt128',
    targets: [
      rate(0.95, 'drainAt10', 'Concurrency 10'),
      rate(1, 'drainAt10', 'Concurrency 10', true),
    ],
  },
  {
    name: 'slow',
    title: 'Drain with a 10 ms handler, concurrency 100',
    ours: 'slow',
    targets: [rate(0.9, 'slowNoRedis', 'The same waits, no Redis')],
  },
  {
    name: 'ordered',
    title: 'Drain in order, 1,000 keys',
    ours: 'ordered',
    targets: [rate(5, 'orderedGroupmq', 'groupmq'), rate(8, 'orderedGroupmq', 'groupmq', true)],
  },
  // Redis does the same work with batches, and the last batch waits 100 ms to fill.
  {
    name: 'ordered-batch',
    title: 'Drain in order, in batches of 100',
    ours: 'orderedBatch',
    targets: [rate(1, 'ordered', 'One at a time')],
  },
  {
    name: 'priorities',
    title: 'Drain with three priorities',
    ours: 'priorities',
    targets: [rate(2, 'prioritiesBullmq', 'BullMQ'), rate(4, 'prioritiesBullmq', 'BullMQ', true)],
  },
  // The fair rows spread 100,000 messages evenly over their keys, and are timed from the boot.
  {
    name: 'fair',
    title: 'Drain fairly, 1,000 keys',
    ours: 'fair',
    targets: [
      rate(3, 'drainBullmq', 'BullMQ, plain'),
      rate(5, 'drainBullmq', 'BullMQ, plain', true),
    ],
  },
  {
    name: 'fair-keys',
    title: 'Drain fairly, 100,000 keys',
    ours: 'fairManyKeys',
    targets: [
      rate(2, 'drainBullmq', 'BullMQ, plain'),
      ratio('rate', 'fair', '1,000 keys', { bound: 'within', value: 0.3 }),
      rate(4, 'drainBullmq', 'BullMQ, plain', true),
    ],
  },
  // Once the backlog has been read, 20 messages of other keys are timed from `add` to the handler.
  {
    name: 'limited',
    title: "Other keys, with 200,000 behind one key's limit",
    ours: 'limited',
    targets: [
      { metric: 'slowestStart', limit: { bound: 'at most', value: 100 } },
      { metric: 'redisLoad', limit: { bound: 'below', value: 5 } },
    ],
  },
  {
    name: 'steps',
    title: 'Drain with three steps a message, concurrency 128',
    ours: 'steps',
    targets: [rate(4, 'stepsBullmq', 'BullMQ'), rate(6, 'stepsBullmq', 'BullMQ', true)],
  },
  {
    name: 'handlers',
    title: 'Drain 1,000 streams, each with its handler',
    ours: 'manyHandlers',
    targets: [rate(0.55, 'drain', 'One handler'), rate(0.8, 'drain', 'One handler', true)],
  },
  {
    name: 'add',
    title: 'Add, 128 callers at once',
    ours: 'add',
    targets: [rate(4.5, 'addBullmq', 'BullMQ'), rate(1.3, 'addXadd', 'Auto-pipelined XADD')],
  },
  {
    name: 'encrypted-drain',
    title: 'Drain a backlog, encrypted',
    ours: 'drainEncrypted',
    targets: [rate(5, 'drainBullmq', 'BullMQ, in the clear')],
  },
  {
    name: 'encrypted-add',
    title: 'Add, encrypted, 128 callers at once',
    ours: 'addEncrypted',
    targets: [rate(2, 'addBullmq', 'BullMQ, in the clear')],
  },
  {
    name: 'add-one',
    title: 'Add, one caller',
    ours: 'addOne',
    targets: [rate(1.5, 'addOneBullmq', 'BullMQ'), rate(0.6, 'addOneXadd', 'Plain XADD')],
  },
  {
    name: 'own-ids',
    title: 'Submit with an own id, 128 callers at once',
    ours: 'submitById',
    targets: [rate(0.8, 'submit', 'With no id')],
  },
  {
    name: 'publish',
    title: 'Publish to a handler, 128 callers',
    ours: 'publish',
    targets: [rate(2.5, 'publishTransport', "Nest's transport")],
  },
  {
    name: 'latency',
    title: 'From add to the handler, when idle',
    ours: 'latency',
    targets: [
      ratio('p50', 'latencyBullmq', 'BullMQ', { bound: 'below', value: 1 }),
      ratio('p99', 'latencyBullmq', 'BullMQ', { bound: 'below', value: 1 }),
      ratio('p50', 'latencyLoop', 'Plain ioredis', { bound: 'at most', value: 1.5 }),
      ratio('p50', 'latencyLoop', 'Plain ioredis', { bound: 'at most', value: 1.2, goal: true }),
    ],
  },
  {
    name: 'distant',
    title: 'Drain with 1 ms added each way, concurrency 32',
    ours: 'distant',
    targets: [rate(10, 'distantBullmq', 'BullMQ')],
  },
  {
    name: 'backlog',
    title: 'Drain a backlog of 1,000,000',
    ours: 'million',
    targets: [
      rate(0.9, 'tenth', 'A backlog of 100,000'),
      ratio('peakMemory', 'tenth', 'A backlog of 100,000', { bound: 'at most', value: 1.2 }),
    ],
  },
  {
    name: 'channels',
    title: '10,000 observed channels, on one connection',
    ours: 'manyChannels',
    targets: [rate(0.8, 'fewChannels', '100 channels')],
  },
  {
    name: 'idle',
    title: 'Idle, with one handler',
    ours: 'idle',
    targets: [{ metric: 'commands', limit: { bound: 'at most', value: 2 } }],
  },
  // Another process stores the repeats on the handler's stream. None is due for five months.
  {
    name: 'repeats-idle',
    title: 'Idle, with 100,000 repeats that are not due',
    ours: 'repeatsIdle',
    targets: [ratio('commands', 'idle', 'No repeats', { bound: 'at most', value: 1.1 })],
  },
  {
    name: 'aof',
    title: 'Drain with AOF on, synced every second',
    ours: 'aof',
    targets: [ratio('rate', 'drain', 'AOF off')],
  },
  {
    name: 'replica-drain',
    title: 'Drain with a replica',
    ours: 'replicaDrain',
    targets: [rate(0.7, 'unconfirmedDrain', 'replicas: 0')],
  },
  {
    name: 'replica-add',
    title: 'Add with a replica, 128 callers at once',
    ours: 'replicaAdd',
    targets: [rate(0.7, 'unconfirmedAdd', 'replicas: 0')],
  },
  {
    name: 'request',
    title: 'Request and reply, 128 callers',
    ours: 'request',
    targets: [
      rate(1, 'requestTransport', "Nest's transport"),
      rate(5, 'requestBullmq', 'BullMQ'),
      rate(2, 'requestTransport', "Nest's transport", true),
      rate(10, 'requestBullmq', 'BullMQ', true),
    ],
  },
  {
    name: 'emit',
    title: "A microservice's emit, 128 callers",
    ours: 'emit',
    targets: [
      rate(1.5, 'publishTransport', "Nest's transport"),
      rate(2.5, 'publishTransport', "Nest's transport", true),
    ],
  },
  {
    name: 'send',
    title: "A microservice's send, 128 callers",
    ours: 'send',
    targets: [rate(0.8, 'requestTransport', "Nest's transport")],
  },
  {
    name: 'children',
    title: 'Children, 1,000 for each parent',
    ours: 'children',
    targets: [
      rate(4.5, 'childrenBullmq', "BullMQ's flows"),
      rate(8, 'childrenBullmq', "BullMQ's flows", true),
    ],
  },
  // The heap is read after a garbage collection. Each worker then drains three times, and the
  // median counts. The longest script is from `SLOWLOG`, over all of this.
  {
    name: 'suspended',
    title: 'With 1,000,000 suspended messages',
    ours: 'suspended',
    targets: [
      ratio('heap', 'noneSuspended', 'An idle worker', { bound: 'at most', value: 1.2 }),
      rate(0.9, 'noneSuspended', 'A drain with none'),
      { metric: 'longestScript', limit: { bound: 'at most', value: 50 } },
    ],
  },
  {
    name: 'suspended-page',
    title: 'List 100 of 1,000,000 suspended messages',
    ours: 'suspended',
    targets: [ratio('p50', 'fewSuspended', '100 of 1,000', { bound: 'at most', value: 1.5 })],
  },
  {
    name: 'breaker',
    title: 'An open breaker, with 50,000 messages behind it',
    ours: 'tripped',
    targets: [{ metric: 'redisLoad', limit: { bound: 'below', value: 2 } }],
  },
  // Timed from the first add until the last message has finished.
  {
    name: 'signal',
    title: 'Step, signal, step',
    ours: 'signal',
    targets: [
      rate(0.5, 'drainBullmq', "BullMQ's plain drain"),
      { metric: 'commandsEach', limit: { bound: 'at most', value: 40 } },
      rate(1, 'drainBullmq', "BullMQ's plain drain", true),
      { metric: 'commandsEach', limit: { bound: 'at most', value: 25, goal: true } },
    ],
  },
  {
    name: 'relay',
    title: 'Relay 100,000 rows of the outbox',
    ours: 'relay',
    targets: [
      rate(0.85, 'relayLoop', 'Hand-written loop'),
      rate(1.2, 'relayLoop', 'Hand-written loop', true),
    ],
  },
  {
    name: 'relay-backlog',
    title: 'Relay 1,000,000 rows',
    ours: 'relayMillion',
    targets: [
      rate(0.9, 'relay', '100,000 rows'),
      ratio('peakMemory', 'relay', '100,000 rows', { bound: 'at most', value: 1.2 }),
    ],
  },
  {
    name: 'outbox-add',
    title: 'Commit one outbox.add at a time',
    ours: 'outboxAdd',
    targets: [
      rate(0.7, 'bareInsert', 'A bare INSERT'),
      rate(0.9, 'bareInsert', 'A bare INSERT', true),
    ],
  },
  // Four in ten transactions stay open for 5 to 150 ms after their `add`.
  {
    name: 'outbox-delay',
    title: 'From a commit to the handler',
    ours: 'outboxDelay',
    // A tenth of the idle poll period.
    targets: [{ metric: 'p50' }, { metric: 'p99', limit: { bound: 'below', value: 100_000 } }],
  },
  {
    name: 'outbox-idle',
    title: 'Idle, with the outbox',
    ours: 'outboxIdle',
    targets: [{ metric: 'queries', limit: { bound: 'at most', value: 1.2 } }],
  },
];

/** The rows in a list such as `drain,add`. */
export function rowsNamed(list: string): Row[] {
  const names = list.toLowerCase().match(/[^,\s]+/g) ?? [list];
  const known = ROWS.map((row) => row.name);
  const unknown = names.find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw new Error(`There is no row "${unknown}". The rows are ${known.join(', ')}.`);
  }
  return ROWS.filter((row) => names.includes(row.name));
}

export function entriesOf({ ours, targets }: Row): EntryId[] {
  return [ours, ...targets.flatMap(({ against }) => (against ? [against.entry] : []))];
}
