import type { Workload } from '../workload.js';
import { LimitsAudit } from './audit.js';
import { CallHandlers } from './handlers.js';
import { LANE } from './plan.js';
import { CallSender } from './sender.js';

/** Calls with priorities, to a group that has limits across processes, in all and for each key. */
export const LIMITS: Workload = {
  providers: { producer: [CallSender], worker: [CallHandlers] },
  retention: {},
  // So the group's lines, turns, line state and slots count as leaks.
  lastingKeys: [LANE.stream, LANE.deadLetters, `${LANE.deadLetters}-counts`],
  audits: (topology, fleet) => [new LimitsAudit(topology, fleet)],
};
