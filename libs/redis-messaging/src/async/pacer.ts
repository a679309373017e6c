import { Fifo } from './fifo.js';
import { afterIo } from './timers.js';

/** Spreads work over turns of the event loop, first come, first served. */
export class Pacer {
  private readonly waiting = new Fifo<{ readonly cost: number; readonly start: () => void }>();
  private spent = 0;
  private isRefillDue = false;

  constructor(private readonly costPerTurn: number) {}

  get isBusy(): boolean {
    return this.waiting.length > 0;
  }

  /** Resolves in the first turn that has room, after all who asked earlier. */
  turnFor(cost: number): Promise<void> {
    return new Promise((start) => {
      this.waiting.push({ cost, start });
      this.admit();
    });
  }

  private admit(): void {
    while (this.spent < this.costPerTurn && this.waiting.length > 0) {
      const { cost, start } = this.waiting.shift()!;
      this.spent += cost;
      start();
    }
    if (this.spent === 0 || this.isRefillDue) return;
    this.isRefillDue = true;
    afterIo(() => {
      this.isRefillDue = false;
      this.spent = 0;
      this.admit();
    });
  }
}
