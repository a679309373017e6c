import type { BatchObservableResult, Meter } from '@opentelemetry/api';
import { within } from '../async/timers.js';
import type { OutboxAdmin, OutboxStats } from '../outbox-hooks.js';
import { MEASURE_TIMEOUT_MS } from './group-gauges.js';

type Reading = (stats: OutboxStats) => number;

const GAUGES: readonly [name: string, unit: string, description: string, read: Reading][] = [
  [
    'backlog',
    '{message}',
    'Committed rows that have yet to reach Redis.',
    ({ backlog }) => backlog,
  ],
  ['oldest_age', 's', 'The age of the first of those.', ({ oldestAge }) => oldestAge / 1000],
  ['set_aside', '{message}', 'Rows that Redis refused.', ({ setAside }) => setAside],
  ['held', '{message}', 'Rows that wait behind those.', ({ held }) => held],
];

/** Measures the outbox at each collection. Returns how to stop. */
export function startOutboxGauges(meter: Meter, outbox: OutboxAdmin): () => void {
  const up = meter.createObservableGauge('redis_messaging.outbox.up', {
    description: "1 where Postgres answered in time, so that the outbox's gauges are current.",
  });
  const gauges = GAUGES.map(([name, unit, description, read]) => ({
    gauge: meter.createObservableGauge(`redis_messaging.outbox.${name}`, { unit, description }),
    read,
  }));
  // Collections share a query that is still under way, so that an outage piles none up.
  let asking: Promise<OutboxStats | undefined> | undefined;
  const observe = async (result: BatchObservableResult): Promise<void> => {
    const answer = (asking ??= outbox
      .stats()
      .catch(() => undefined)
      .finally(() => (asking = undefined)));
    const stats = (await within(MEASURE_TIMEOUT_MS, answer)) ? await answer : undefined;
    result.observe(up, stats ? 1 : 0);
    if (stats) for (const { gauge, read } of gauges) result.observe(gauge, read(stats));
  };
  const instruments = [up, ...gauges.map(({ gauge }) => gauge)];
  meter.addBatchObservableCallback(observe, instruments);
  return () => meter.removeBatchObservableCallback(observe, instruments);
}
