import type { Workload } from '../workload.js';
import { TickAudit } from './audit.js';
import { REPEAT, REPEAT_STREAM, STREAM } from './plan.js';
import { Pulse, Subscriber } from './providers.js';

/** A `@Repeat` in every worker, and a `streams.repeat`. */
export const TICKS: Workload = {
  providers: { producer: [Subscriber], worker: [Pulse] },
  retention: {},
  // The workers tick until they end, so their last tick may be unfinished.
  lastingKeys: [
    STREAM,
    REPEAT_STREAM,
    `{${REPEAT_STREAM}}:scheduled`,
    `{${REPEAT_STREAM}}:turns:${REPEAT}:2`,
    ...['history', 'lines', 'line-state'].map((kind) => `{${REPEAT_STREAM}}:${kind}:${REPEAT}`),
  ],
  audits: (topology) => [new TickAudit(topology)],
};
