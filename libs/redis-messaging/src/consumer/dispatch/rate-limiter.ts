import { performance } from 'node:perf_hooks';
import { clearTimeout } from 'node:timers';
import { after } from '../../async/timers.js';
import type { RateLimit } from '../../options/handler-options.js';
import type { Delivery } from '../../store/delivery.js';
import type { GroupStore } from '../../store/group-store.js';
import type { Prefetcher } from '../fetch/prefetcher.js';
import type { Supply } from './batcher.js';

/** A permit that is not used within this many ms lapses, or starts could bunch up. */
const PERMIT_LIFE = 100;
const MAX_AT_ONCE = 512;
const PAUSE_AFTER_ERROR = 250;

/** Lets messages out of a feed no faster than the group's rate limit, which Redis keeps. */
export class RateLimiter implements Supply {
  private permits = 0;
  private appetite = 1;
  private grantedAt = 0;
  private isAsking = false;
  private pause: NodeJS.Timeout | undefined;
  private isStopped = false;

  constructor(
    private readonly feed: Prefetcher,
    private readonly group: GroupStore,
    private readonly limit: RateLimit,
    private readonly freeSlots: () => number,
    private readonly wake: () => void,
  ) {}

  /** While the limit is reached, nothing more should be fetched. */
  get isPaused(): boolean {
    return this.pause !== undefined;
  }

  peek(): Delivery | undefined {
    const delivery = this.feed.peek();
    if (!delivery) return undefined;
    if (this.permits > 0 && performance.now() - this.grantedAt < PERMIT_LIFE) return delivery;
    if (!this.isAsking && !this.isPaused) void this.ask();
    return undefined;
  }

  shift(): Delivery {
    this.permits--;
    return this.feed.shift();
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.pause);
  }

  private async ask(): Promise<void> {
    this.isAsking = true;
    // Lapsed permits still count in Redis, so a handler that lets them lapse gets fewer at a time.
    this.appetite = this.permits > 0 ? 1 : Math.min(this.appetite * 2, MAX_AT_ONCE);
    const wanted = Math.max(Math.min(this.feed.length, this.freeSlots(), this.appetite), 1);
    const [granted, wait] = await this.group
      .permit(this.limit, wanted)
      .catch((error): [number, number] => {
        this.group.reportError('applying the rate limit', error);
        return [0, PAUSE_AFTER_ERROR];
      });
    this.isAsking = false;
    if (this.isStopped) return;
    this.permits = granted;
    this.grantedAt = performance.now();
    if (wait > 0) {
      this.pause = after(wait, () => {
        this.pause = undefined;
        this.wake();
      });
    }
    this.wake();
  }
}
