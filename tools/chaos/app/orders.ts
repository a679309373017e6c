import { Injectable } from '@nestjs/common';
import type { Order } from './protocol.js';

/** What the suite has told this process to do wrong. */
@Injectable()
export class Orders {
  /** The tasks whose runs take long here. */
  readonly lingering = new Set<number>();
  private readonly owed = new Map<Order['to'], number>();

  constructor() {
    process.on('message', ({ to, amount }: Order) => {
      if (to === 'block') Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, amount);
      else if (to === 'linger') this.lingering.add(amount);
      else this.owed.set(to, amount);
    });
  }

  /** Whether the caller must do this now. */
  take(action: Order['to']): boolean {
    const owed = this.owed.get(action);
    if (!owed) return false;
    this.owed.set(action, owed - 1);
    return true;
  }
}
