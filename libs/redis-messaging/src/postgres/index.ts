export { Inbox } from './inbox.js';
export type { RedisMessagingPostgresOptions } from './options.js';
export { Outbox } from './outbox.js';
export {
  type RedisMessagingPostgresAsyncOptions,
  RedisMessagingPostgresModule,
} from './postgres.module.js';
export { migrationSql } from './tables.js';
export type { TransactionHandle } from './transaction.js';
