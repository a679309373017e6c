export {
  RedisMessagingDashboardModule,
  type RedisMessagingDashboardOptions,
} from './dashboard.module.js';
export type { Redact, ValueKind } from './redaction.js';
