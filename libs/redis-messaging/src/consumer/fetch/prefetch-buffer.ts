import { Fifo } from '../../async/fifo.js';
import type { Delivery } from '../../store/delivery.js';

/** The messages that a consumer has claimed and not started, oldest first. */
export class PrefetchBuffer {
  private readonly queue = new Fifo<Delivery>();

  get length(): number {
    return this.queue.length;
  }

  push(delivery: Delivery): void {
    this.queue.push(delivery);
  }

  /** The next message that is still ours. `shift` then takes it. */
  peek(): Delivery | undefined {
    while (this.queue.peek()?.isLost) this.shift();
    return this.queue.peek();
  }

  shift(): Delivery {
    return this.queue.shift()!;
  }

  drain(): Delivery[] {
    return this.queue.drain();
  }
}
