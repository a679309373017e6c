import { afterTick, inMicrotask } from '../async/timers.js';

/**
 * Hands outcomes to a handler one at a time, lowest position first. The handler goes as far as it
 * can with each before it gets the next, so every run of a message sees the same `Promise.race`.
 */
export class Sequencer {
  private readonly waiting: { readonly position: number; readonly release: () => void }[] = [];
  isBusy = false;

  turnOf(position: number): Promise<void> {
    if (!this.isBusy) this.releaseSoon();
    return new Promise((release) => void this.waiting.push({ position, release }));
  }

  /** A tick that a promise callback asks for comes once no such callback is left. */
  private releaseSoon(): void {
    this.isBusy = true;
    inMicrotask(() => afterTick(() => this.releaseFirst()));
  }

  private releaseFirst(): void {
    const first = this.waiting.sort((a, b) => b.position - a.position).pop();
    this.isBusy = false;
    if (!first) return;
    first.release();
    this.releaseSoon();
  }
}
