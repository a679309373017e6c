import { randomBytes } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import { within } from '../async/timers.js';
import { LEASE_BACKLOG } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { backlogLeaseKey } from '../wire/keys.js';

const LEASE_MS = 500;
const RENEWAL_MS = LEASE_MS / 5;
const ANSWER_TIMEOUT_MS = 1000;
const PAUSE_AFTER_NO_ANSWER_MS = 10_000;

/**
 * Lets one process move a backlog of due rows, so that the others don't repeat its work. Rows move
 * once with or without it, so a process that gets no answer goes ahead.
 */
export class BacklogLease {
  private readonly name: string = randomBytes(6).toString('hex');
  /** Until when the last answer stands. */
  private askAgainAt = -Infinity;
  private isRefused = false;

  constructor(private readonly runtime: Runtime) {}

  /** The ms for which this process should leave the rows to another. */
  get wait(): number {
    return this.isRefused ? Math.max(this.askAgainAt - performance.now(), 0) : 0;
  }

  /** Resolves to whether this process should go ahead. */
  async acquire(): Promise<boolean> {
    if (performance.now() < this.askAgainAt) return !this.isRefused;
    const { server, settings } = this.runtime;
    const asking = server.run(
      LEASE_BACKLOG,
      [backlogLeaseKey(settings.prefix)],
      [this.name, LEASE_MS],
    );
    const hasAnswer = await within(ANSWER_TIMEOUT_MS, asking).catch(() => false);
    this.isRefused = hasAnswer && (await asking) === 0;
    const pause = this.isRefused ? LEASE_MS : RENEWAL_MS;
    this.askAgainAt = performance.now() + (hasAnswer ? pause : PAUSE_AFTER_NO_ANSWER_MS);
    return !this.isRefused;
  }
}
