import { performance } from 'node:perf_hooks';
import { clearTimeout } from 'node:timers';
import { after } from './timers.js';

/** A timer that many may set. It rings once, at the earliest time that it was set for. */
export class Alarm {
  private ringsAt = Infinity;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly onRing: () => void) {}

  get isSet(): boolean {
    return this.timer !== undefined;
  }

  ringIn(ms: number): void {
    const at = performance.now() + ms;
    if (at >= this.ringsAt) return;
    clearTimeout(this.timer);
    this.ringsAt = at;
    this.timer = after(ms, () => {
      this.cancel();
      this.onRing();
    });
  }

  cancel(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.ringsAt = Infinity;
  }
}
