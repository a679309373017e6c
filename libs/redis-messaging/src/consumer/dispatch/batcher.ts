import { clearTimeout } from 'node:timers';
import { after } from '../../async/timers.js';
import type { Delivery } from '../../store/delivery.js';
import { isSuspect } from './isolation.js';

/** Messages that may start now. `shift` takes the one that `peek` has just shown. */
export interface Supply {
  peek(): Delivery | undefined;
  shift(): Delivery;
}

/** Collects the messages of the next run: `size` of them, or as many as come within `wait`. */
export class Batcher {
  private members: Delivery[] = [];
  private timer: NodeJS.Timeout | undefined;
  private isOverdue = false;

  constructor(
    private readonly supply: Supply,
    private readonly size: number,
    private readonly wait: number,
    private readonly onOverdue: () => void,
  ) {}

  get count(): number {
    return this.members.length;
  }

  /** Called while a slot is free. Returns a run's messages once there are enough. */
  next(): Delivery[] | undefined {
    for (let delivery; (delivery = this.supply.peek());) {
      const staysAlone = this.size === 1 || delivery.isUnbatched || isSuspect(delivery);
      if (staysAlone) return this.members.length > 0 ? this.close() : [this.supply.shift()];
      if (this.members.push(this.supply.shift()) === this.size) return this.close();
    }
    if (this.isOverdue) return this.close();
    if (this.members.length === 0) return undefined;
    this.timer ??= after(this.wait, () => {
      this.isOverdue = true;
      this.onOverdue();
    });
    return undefined;
  }

  /** Ends the batch that is being collected, and returns what is still ours of it. */
  close(): Delivery[] {
    const members = this.members.filter(({ isLost }) => !isLost);
    clearTimeout(this.timer);
    this.timer = undefined;
    this.isOverdue = false;
    this.members = [];
    return members;
  }
}
