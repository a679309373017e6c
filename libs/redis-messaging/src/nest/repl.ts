import { Logger } from '@nestjs/common';
import type { Settings } from '../options/module-options.js';

/** A console must not take the workers' messages, so under Nest's REPL no handler consumes. */
export function unlessInRepl(settings: Settings): Settings {
  const logger = new Logger('RedisMessaging');
  // The REPL boots a plain application context. The logger that it installs is all that differs.
  if (logger.localInstance?.constructor?.name !== 'ReplLogger') return settings;
  logger.log("This is Nest's REPL, so no stream, batch, queue or dead-letter handler runs here.");
  return { ...settings, consume: false };
}
