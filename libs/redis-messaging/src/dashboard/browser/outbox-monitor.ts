import type { OutboxStats } from '../../outbox-hooks.js';
import { read } from './api.js';
import { Poller } from './poller.js';

/** Polls the outbox apart from Redis, so that either one's figures show while the other is down. */
export class OutboxMonitor extends Poller {
  stats: OutboxStats | undefined;
  protected readonly source = 'Postgres';

  protected async load(signal: AbortSignal): Promise<void> {
    const stats = await read('outbox', {}, signal);
    if (!signal.aborted) this.stats = stats;
  }
}
