import type { Workload } from '../workload.js';
import { SkipAudit } from './audit.js';
import { Mailer } from './handlers.js';
import { STREAM } from './plan.js';

/** Reminders, which the fault `skip` adds and then skips most of. */
export const SKIPS: Workload = {
  providers: { producer: [], worker: [Mailer] },
  retention: {},
  lastingKeys: [STREAM],
  audits: (topology, fleet) => [new SkipAudit(topology, fleet)],
};
