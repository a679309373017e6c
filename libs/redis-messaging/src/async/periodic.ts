import { performance } from 'node:perf_hooks';
import { clearTimeout } from 'node:timers';
import { detached } from './context.js';
import { after } from './timers.js';

/** Background work that repeats until stopped, survives its errors and never overlaps itself. */
export class Periodic {
  private state: 'new' | 'turning' | 'waiting' | 'stopped' = 'new';
  private nextAt = Infinity;
  private timer: NodeJS.Timeout | undefined;

  /**
   * @param period The longest pause between turns. Jitter only shortens it.
   * @param turn May resolve to a shorter pause, such as 0 while it has more to do.
   */
  constructor(
    private readonly period: number,
    private readonly turn: () => Promise<number | void>,
    private readonly onError: (error: unknown) => void,
  ) {}

  get isStopped(): boolean {
    return this.state === 'stopped';
  }

  start(): void {
    if (this.state === 'new') void detached(() => this.takeTurn());
  }

  stop(): void {
    this.state = 'stopped';
    clearTimeout(this.timer);
  }

  /** Makes the next turn come in `ms`, or sooner. */
  turnIn(ms: number): void {
    const at = performance.now() + ms;
    if (at >= this.nextAt) return;
    this.nextAt = at;
    if (this.state === 'waiting') this.wait();
  }

  private wait(): void {
    this.state = 'waiting';
    clearTimeout(this.timer);
    this.timer = after(this.nextAt - performance.now(), () => void this.takeTurn());
  }

  private async takeTurn(): Promise<void> {
    this.state = 'turning';
    this.nextAt = Infinity;
    try {
      this.turnIn((await this.turn()) ?? Infinity);
    } catch (error) {
      if (!this.isStopped) this.onError(error);
    }
    this.turnIn(this.period * (0.9 + Math.random() / 10));
    if (!this.isStopped) this.wait();
  }
}
