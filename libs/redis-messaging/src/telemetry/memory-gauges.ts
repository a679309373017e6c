import type { Attributes, BatchObservableResult, Meter, ObservableGauge } from '@opentelemetry/api';
import { type Memory, memoryOf, readInfo } from '../redis/server-info.js';
import { measure } from '../retention/measure.js';
import { keepsAll } from '../retention/policy.js';
import type { Runtime } from '../runtime.js';
import type { StreamKeys } from '../wire/keys.js';

/** One stream, and the memory of the master that holds it. */
export interface MemoryReading extends Memory {
  readonly bytes: number;
  readonly keepsAll: boolean;
}

type Reading = (reading: MemoryReading) => number;

const GAUGES: readonly [name: string, description: string, read: Reading][] = [
  [
    'memory_share',
    "The share of its Redis's memory limit that the stream takes, as an estimate.",
    ({ bytes, limit }) => bytes / limit,
  ],
  [
    'redis_fullness',
    'The share of that limit that is in use, by anything.',
    ({ used, limit }) => used / limit,
  ],
  ['keeps_all', '1 if no retention trims the stream.', (stream) => Number(stream.keepsAll)],
];

/** The gauges that show which stream is filling Redis. */
export class MemoryGauges {
  private readonly gauges: Map<ObservableGauge, Reading>;

  constructor(
    private readonly runtime: Runtime,
    meter: Meter,
  ) {
    this.gauges = new Map(
      GAUGES.map(([name, description, read]): [ObservableGauge, Reading] => [
        meter.createObservableGauge(`redis_messaging.stream.${name}`, { description }),
        read,
      ]),
    );
  }

  get instruments(): ObservableGauge[] {
    return [...this.gauges.keys()];
  }

  /** `undefined` if the server doesn't show its memory. */
  async read(keys: StreamKeys): Promise<MemoryReading | undefined> {
    const { redis, server } = this.runtime;
    const [info, { bytes }] = await Promise.all([
      redis.try(() => readInfo(server.connectionFor(keys.stream), 'memory')),
      measure(redis, keys.stream),
    ]);
    const memory = memoryOf(info);
    return memory && { ...memory, bytes, keepsAll: keepsAll(this.runtime, keys) };
  }

  observe(result: BatchObservableResult, reading: MemoryReading, labels: Attributes): void {
    for (const [gauge, read] of this.gauges) result.observe(gauge, read(reading), labels);
  }
}
