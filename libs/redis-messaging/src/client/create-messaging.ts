import { checkClientOptions, type ClientOptions } from './client-options.js';
import type { MessagingClient } from './messaging-client.js';
import { openClient } from './open-client.js';

/**
 * Connects to Redis with no Nest app, as in a script or a Lambda. Rejects if Redis is not ready
 * within `bootTimeout`. The connection keeps the process alive until `close`.
 */
export async function createMessaging(options: ClientOptions): Promise<MessagingClient> {
  const { settings, logger } = checkClientOptions(options);
  return await openClient(settings, { logger, isPassive: false });
}
