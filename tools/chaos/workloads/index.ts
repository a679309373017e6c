import { INVOICES } from './invoices/index.js';
import { LIMITS } from './limits/index.js';
import { PAYMENTS } from './payments/index.js';
import { SAGAS } from './sagas/index.js';
import { SKIPS } from './skips/index.js';
import { STREAMS } from './streams/index.js';
import { TASKS } from './tasks/index.js';
import { TICKS } from './ticks/index.js';
import type { Workload } from './workload.js';

export const WORKLOADS: readonly Workload[] = [
  STREAMS,
  PAYMENTS,
  TASKS,
  INVOICES,
  SAGAS,
  LIMITS,
  TICKS,
  SKIPS,
];
