import type { BatchObservableResult, Meter, ObservableGauge } from '@opentelemetry/api';
import type { AnySource } from '../admin/find-source.js';
import type { RedisMessagingAdmin } from '../admin/redis-messaging-admin.js';
import type { GroupDetails } from '../admin/stream-stats.js';
import { within } from '../async/timers.js';
import type { Consumers } from '../consumer/consumers.js';
import type { Runtime } from '../runtime.js';
import type { StreamKeys } from '../wire/keys.js';
import { DESTINATION, GROUP, type Labels, OTHER } from './labels.js';
import { MemoryGauges, type MemoryReading } from './memory-gauges.js';

type Reading = (group: GroupDetails) => number;

const GAUGES: readonly [name: string, unit: string, description: string, read: Reading][] = [
  ['lag', '{message}', 'Messages that have yet to start.', ({ lag }) => lag],
  ['ready', '{message}', 'Messages that a new worker could start now.', ({ ready }) => ready],
  ['running', '{message}', 'Messages that live consumers hold.', ({ running }) => running],
  ['pending', '{message}', 'Messages that are held or wait for a retry.', ({ pending }) => pending],
  [
    'suspended',
    '{message}',
    'Messages that wait for a time, a signal or children.',
    ({ suspended }) => suspended,
  ],
  [
    'oldest_pending_age',
    's',
    'The age of the oldest pending message.',
    ({ oldestPendingAge }) => oldestPendingAge / 1000,
  ],
  ['dead_letters', '{message}', 'Dead letters kept.', ({ deadLetters }) => deadLetters],
  ['consumers', '{consumer}', 'Live consumers.', ({ consumers }) => consumers],
  ['paused', '', '1 while the group is paused.', ({ isPaused }) => Number(isPaused)],
  [
    'tripped',
    '',
    "1 while the group's breaker is open, unless the group is paused.",
    ({ state }) => Number(state === 'tripped'),
  ],
];

const VERSION = 'redis_messaging.handler.version';

/** How long a collection waits for a server, well inside Prometheus's 10 s. */
export const MEASURE_TIMEOUT_MS = 2000;

interface Answer {
  readonly groups: GroupDetails[];
  readonly memory: MemoryReading | undefined;
}

interface Watched {
  readonly source: AnySource;
  readonly keys: StreamKeys;
  /** Every group that has been reported, with every version that it has had. */
  readonly groups: Map<string, Set<number>>;
  /** Collections share a call that is still under way, so that an outage piles none up. */
  asking?: Promise<Answer | undefined>;
}

/**
 * Measures the streams that the app has handlers for, at each collection. The SDK repeats a gauge's
 * last value for good, so a stream stays watched when its handler stops, and a removed group reads 0.
 */
export class GroupGauges {
  private readonly up: ObservableGauge;
  private readonly gauges: Map<ObservableGauge, Reading>;
  private readonly versions: ObservableGauge;
  private readonly memory: MemoryGauges;
  private readonly watched = new Map<string, Watched>();

  constructor(
    runtime: Runtime,
    private readonly meter: Meter,
    private readonly labels: Labels,
    private readonly consumers: Consumers,
    private readonly admin: RedisMessagingAdmin,
  ) {
    this.up = meter.createObservableGauge('redis_messaging.stream.up', {
      description: "1 where Redis answered in time, so that the stream's gauges are current.",
    });
    this.versions = meter.createObservableGauge('redis_messaging.group.versions', {
      unit: '{message}',
      description:
        'Unfinished messages and dead letters with steps, by the version under which they began.',
    });
    this.memory = new MemoryGauges(runtime, meter);
    this.gauges = new Map(
      GAUGES.map(([name, unit, description, read]): [ObservableGauge, Reading] => [
        meter.createObservableGauge(`redis_messaging.group.${name}`, { unit, description }),
        read,
      ]),
    );
  }

  /** Returns how to stop. */
  start(): () => void {
    const instruments = [this.up, this.versions, ...this.gauges.keys(), ...this.memory.instruments];
    const observe = async (result: BatchObservableResult): Promise<void> => {
      this.watchNewStreams();
      await Promise.all(
        [...this.watched].map(([stream, watched]) => this.observe(result, stream, watched)),
      );
    };
    this.meter.addBatchObservableCallback(observe, instruments);
    return () => this.meter.removeBatchObservableCallback(observe, instruments);
  }

  /** Goes by the keys, since a dead-letter handler's contract names the stream whose messages failed. */
  private watchNewStreams(): void {
    for (const { handler } of this.consumers.all) {
      const { keys } = handler.source;
      const { name, list } = keys;
      if (this.watched.has(name) || this.labels.ofStream(name)[DESTINATION] === OTHER) continue;
      const source: AnySource = {
        ...handler.source.contract,
        kind: list ? 'queue' : 'stream',
        name,
      };
      this.watched.set(name, { source, keys, groups: new Map() });
    }
  }

  private async observe(
    result: BatchObservableResult,
    stream: string,
    watched: Watched,
  ): Promise<void> {
    const answer = (watched.asking ??= this.ask(watched));
    const inTime = (await within(MEASURE_TIMEOUT_MS, answer)) ? await answer : undefined;
    const { groups, memory } = inTime ?? {};
    result.observe(this.up, groups ? 1 : 0, this.labels.ofStream(stream));
    if (memory) this.memory.observe(result, memory, this.labels.ofStream(stream));
    if (!groups) return;
    for (const { name } of groups) {
      if (
        this.labels.ofGroup({ stream, group: name })[GROUP] !== OTHER &&
        !watched.groups.has(name)
      )
        watched.groups.set(name, new Set());
    }
    for (const [group, versions] of watched.groups) {
      const details = groups.find(({ name }) => name === group);
      const labels = this.labels.ofGroup({ stream, group });
      for (const [gauge, read] of this.gauges)
        result.observe(gauge, details ? read(details) : 0, labels);
      for (const version of Object.keys(details?.versions ?? {})) versions.add(Number(version));
      for (const version of versions)
        result.observe(this.versions, details?.versions[version] ?? 0, {
          ...labels,
          [VERSION]: version,
        });
    }
  }

  private async ask(watched: Watched): Promise<Answer | undefined> {
    try {
      const [{ groups }, memory] = await Promise.all([
        this.admin.describe(watched.source),
        this.memory.read(watched.keys),
      ]);
      return { groups, memory };
    } catch {
      return undefined;
    } finally {
      watched.asking = undefined;
    }
  }
}
