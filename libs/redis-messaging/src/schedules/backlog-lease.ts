import { randomBytes } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import { within } from '../async/timers.js';
import { LEASE_BACKLOG } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { backlogLeaseKey } from '../wire/keys.js';

const LEASE_MS = 500;
const RENEWAL_MS = LEASE_MS / 5;
const ANSWER_TIMEOUT_MS = 50;

/**
 * Lets one process move a backlog of due rows, so that the others don't repeat its work. Rows move
 * once with or without it, so a process that gets no answer goes ahead.
 */
export class BacklogLease {
  private readonly name: string = randomBytes(6).toString('hex');
  private askedAt = -Infinity;
  private isRefused = false;

  constructor(private readonly runtime: Runtime) {}

  /** The ms for which this process should leave the rows to another. */
  get wait(): number {
    return this.isRefused ? Math.max(this.askedAt + LEASE_MS - performance.now(), 0) : 0;
  }

  /** Resolves to whether this process should go ahead. */
  async acquire(): Promise<boolean> {
    if (performance.now() - this.askedAt < RENEWAL_MS) return !this.isRefused;
    const { server, settings } = this.runtime;
    this.askedAt = performance.now();
    this.isRefused = false;
    const asking = server
      .run<0 | 1>(LEASE_BACKLOG, [backlogLeaseKey(settings.prefix)], [this.name, LEASE_MS])
      .then((isHeld) => void (this.isRefused = !isHeld));
    await within(ANSWER_TIMEOUT_MS, asking).catch(() => undefined);
    return !this.isRefused;
  }
}
