import { AsyncContext } from '../async/context.js';
import { EventLog } from '../event-log.js';
import type { Report } from '../events.js';
import { ClientEngine } from './client-engine.js';
import { checkClientOptions, type ClientLogger, type ClientOptions } from './client-options.js';
import type { MessagingClient } from './messaging-client.js';

/**
 * Connects to Redis with no Nest app, as in a script or a Lambda. Rejects if Redis is not ready
 * within `bootTimeout`. The connection keeps the process alive until `close`.
 */
export async function createMessaging(options: ClientOptions): Promise<MessagingClient> {
  const { settings, logger } = checkClientOptions(options);
  const engine = new ClientEngine(settings);
  engine.runtime.log = logger && logTo(logger);
  await engine.connect();
  await engine.start();

  const { streams, queues, pubsub, admin } = engine;
  let closed: Promise<void> | undefined;
  return { streams, queues, pubsub, admin, close: () => (closed ??= engine.close()) };
}

function logTo(logger: ClientLogger): Report {
  const log = new EventLog({
    log: (text) => logger.info(text),
    warn: (text) => logger.warn(text),
    error: (text, stack) => logger.error(stack === undefined ? text : `${text}\n${stack}`),
  });
  const own = new AsyncContext();
  return (event, context = own) => context.run(() => log.write(event));
}
