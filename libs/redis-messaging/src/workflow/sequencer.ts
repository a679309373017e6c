import { afterTick, inMicrotask } from '../async/timers.js';

/**
 * Hands outcomes to a handler one at a time, lowest position first. The handler goes as far as it
 * can with each before it gets the next, so every run of a message sees the same `Promise.race`.
 */
export class Sequencer {
  private readonly waiting: { readonly position: number; readonly release: () => void }[] = [];
  private isSorted = true;
  private pauses = 0;
  private isReleasing = false;

  get isBusy(): boolean {
    return this.isReleasing || this.pauses > 0;
  }

  turnOf(position: number): Promise<void> {
    if (!this.isBusy) this.releaseSoon();
    this.isSorted = false;
    return new Promise((release) => void this.waiting.push({ position, release }));
  }

  /** Holds back later outcomes while the current outcome waits for a call to Redis. */
  async pauseFor<T>(work: Promise<T>): Promise<T> {
    this.pauses++;
    try {
      return await work;
    } finally {
      this.pauses--;
      if (!this.isBusy) this.releaseSoon();
    }
  }

  /**
   * Releases the next outcome in a tick that is scheduled from a microtask. Such a tick runs only
   * once the microtask queue is empty, so the handler has gone as far as it can by then.
   */
  private releaseSoon(): void {
    this.isReleasing = true;
    inMicrotask(() => afterTick(() => this.releaseFirst()));
  }

  private releaseFirst(): void {
    this.isReleasing = false;
    if (this.pauses > 0) return;
    if (!this.isSorted) this.waiting.sort((a, b) => b.position - a.position);
    this.isSorted = true;
    const first = this.waiting.pop();
    if (!first) return;
    first.release();
    this.releaseSoon();
  }
}
