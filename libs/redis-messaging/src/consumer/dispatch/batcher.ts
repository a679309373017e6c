import { Alarm } from '../../async/alarm.js';
import type { Delivery } from '../../store/delivery.js';
import { compareIds } from '../../wire/ids.js';

/** Messages that wait to start. `shift` takes the one that `peek` has just shown. */
export interface Supply {
  peek(): Delivery | undefined;
  shift(): Delivery;
}

/** A batch starts at this size, however few messages it has. */
const MAX_BATCH_BYTES = 16 * 2 ** 20;

/** Collects the messages of a batch: `size` of them, or as many as come within `wait`. */
export class Batcher {
  private members: Delivery[] = [];
  private bytes = 0;
  private isOverdue = false;
  private readonly alarm: Alarm;

  constructor(
    private readonly supply: Supply,
    private readonly size: number,
    private readonly wait: number,
    wake: () => void,
  ) {
    this.alarm = new Alarm(() => {
      this.isOverdue = true;
      wake();
    });
  }

  get count(): number {
    return this.members.length;
  }

  /** Takes what it can from the supply, and returns whether the batch should start. */
  collect(): boolean {
    for (let next; !this.isFull && (next = this.supply.peek());) {
      // The halves of a batch that failed stay apart from other messages.
      if (this.members.length > 0 && next.batchLimit !== this.members[0]!.batchLimit) return true;
      this.members.push(this.supply.shift());
      this.bytes += next.bytes;
    }
    if (this.members.length === 0) return false;
    if (this.isFull || this.isOverdue || this.members[0]!.batchLimit !== undefined) return true;
    this.alarm.ringIn(this.wait);
    return false;
  }

  /** Drops the members that are no longer wanted. */
  keep(isWanted: (delivery: Delivery) => boolean): void {
    this.setMembers(this.members.filter(isWanted));
  }

  /** Removes and returns the first `count` members. The rest begin the next batch. */
  take(count: number = Infinity): Delivery[] {
    const taken = this.members.slice(0, count);
    this.setMembers(this.members.slice(count));
    // Retries that fall due together come from Redis in the order of their ids as text.
    return taken.some(({ count: times }) => times > 1)
      ? taken.sort((a, b) => compareIds(a.id, b.id))
      : taken;
  }

  private get isFull(): boolean {
    const limit = Math.min(this.members[0]?.batchLimit ?? Infinity, this.size);
    return this.members.length >= limit || this.bytes >= MAX_BATCH_BYTES;
  }

  private setMembers(members: Delivery[]): void {
    this.members = members;
    this.bytes = members.reduce((sum, { bytes }) => sum + bytes, 0);
    if (members.length > 0) return;
    this.alarm.cancel();
    this.isOverdue = false;
  }
}
