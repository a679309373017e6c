import { AsyncContext } from '../async/context.js';
import { Engine } from '../engine.js';
import { EventLog } from '../event-log.js';
import type { Report } from '../events.js';
import type { Settings } from '../options/module-options.js';
import { ClientEngine } from './client-engine.js';
import type { ClientLogger } from './client-options.js';
import type { MessagingClient } from './messaging-client.js';

export interface OpenOptions {
  readonly logger: ClientLogger | undefined;
  /** Only connects, so it runs no handler, moves no scheduled message and trims nothing. For the command line. */
  readonly isPassive: boolean;
}

/** Boots an engine from settings that are already checked. A failed boot leaves nothing open. */
export async function openClient(
  settings: Settings,
  { logger, isPassive }: OpenOptions,
): Promise<MessagingClient> {
  const engine = isPassive ? new Engine(settings) : new ClientEngine(settings);
  engine.runtime.log = logger && logTo(logger);
  await engine.connect();
  if (!isPassive) await engine.start();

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
