import type { RedisMessagingAdmin } from '../admin/redis-messaging-admin.js';
import type { RedisPubSub } from '../pubsub/redis-pubsub.js';
import type { RedisQueues } from '../queues/redis-queues.js';
import type { RedisStreams } from '../streams/redis-streams.js';

/** The services that a Nest app injects, for code that has no Nest app. It can be destructured. */
export interface MessagingClient {
  readonly streams: RedisStreams;
  readonly queues: RedisQueues;
  readonly pubsub: RedisPubSub;
  readonly admin: RedisMessagingAdmin;
  /**
   * Lets running handlers and waiting writes finish, then closes every connection, so that the
   * process can exit. It is safe to call twice. It waits for handlers, so a handler must not await it.
   */
  readonly close: () => Promise<void>;
}
