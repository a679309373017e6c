import { performance } from 'node:perf_hooks';
import { within } from '../async/timers.js';
import { Engine } from '../engine.js';

/** How long `close` may spend on retention. What is left is trimmed by the next process. */
const LAST_TRIM_MS = 1000;

/** The engine of a process that may be short-lived, and gets its handlers only after it has started. */
export class ClientEngine extends Engine {
  /** No handler is known yet, so the warnings of unused options wait for `close`. */
  protected override beforeStart(): void {}

  /** A script can end before the first periodic trim, and its `retention` would then do nothing. */
  protected override async beforeDisconnect(): Promise<void> {
    this.consumers.warnOfUnusedOptions();
    await within(LAST_TRIM_MS, this.retention.trimChanged(performance.now() + LAST_TRIM_MS));
  }
}
