export * from './engine-api.js';
export type { Tick } from './contracts/tick-contract.js';
export {
  Broadcast,
  DeadLetterHandler,
  type HandlerDecorator,
  QueueHandler,
  Repeat,
  StreamBatchHandler,
  StreamHandler,
} from './nest/decorators.js';
export {
  type HealthLimit,
  type HealthOptions,
  type HealthStatus,
  RedisMessagingHealth,
} from './nest/health.js';
export type { FeatureAsyncOptions } from './nest/feature.module.js';
export {
  getMessagingToken,
  InjectMessaging,
  type InstanceOption,
  Messaging,
} from './nest/instances.js';
export type { OutboxLimits } from './nest/outbox-health.js';
export {
  type RedisMessagingAsyncOptions,
  RedisMessagingModule,
  type RedisMessagingOptionsFactory,
} from './nest/redis-messaging.module.js';
export type { EnhancerOptions } from './options/enhancer-options.js';
export type { FeatureOptions, RedisMessagingOptions } from './options/module-options.js';
export type { OutboxAdmin, OutboxStats, SetAsideRow } from './outbox-hooks.js';
export { BroadcastContext } from './pubsub/broadcast-context.js';
export { BatchMember } from './workflow/batch-member.js';
