import { Alarm } from '../../async/alarm.js';
import type { HandlerSettings } from '../../options/handler-options.js';
import type { Delivery } from '../../store/delivery.js';
import { queueRulesOf } from '../../store/queue-rules.js';
import { orderedKeyIn } from '../../wire/entry.js';
import { compareIds } from '../../wire/ids.js';

/** Messages that wait to start. `shift` takes the one that `peek` has just shown. */
export interface Supply {
  peek(): Delivery | undefined;
  shift(): Delivery;
}

/** A batch starts once it holds this many bytes, however few messages it has. */
const MAX_BATCH_BYTES = 16 * 2 ** 20;

/** Collects the messages of a batch: `size` of them, or as many as come within `wait`. */
export class Batcher {
  private members: Delivery[] = [];
  private bytes = 0;
  /** The members' keys, in an ordered group. */
  private readonly keys = new Set<string>();
  private isOverdue = false;
  private readonly alarm: Alarm;
  /**
   * The delivery count of a message that has not waited for its key. Going through a queue adds one
   * delivery.
   */
  private readonly firstCount: number;

  constructor(
    private readonly supply: Supply,
    private readonly size: number,
    private readonly settings: HandlerSettings,
    wake: () => void,
  ) {
    this.firstCount = queueRulesOf(settings) ? 2 : 1;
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
      if (!this.add(next)) return true;
      this.supply.shift();
    }
    if (this.members.length === 0) return false;
    const { batchLimit, isTrial } = this.members[0]!;
    if (this.isFull || this.isOverdue || batchLimit !== undefined || isTrial) return true;
    // A member has waited for its key, so more messages may be blocked behind this batch's keys.
    // They can't arrive until the batch ends, so don't wait for more.
    if (this.keys.size > 0 && this.members.some(({ count }) => count > this.firstCount))
      return true;
    this.alarm.ringIn(this.settings.wait);
    return false;
  }

  /** Drops the members that are no longer wanted. */
  keep(isWanted: (delivery: Delivery) => boolean): void {
    const wanted = this.members.filter(isWanted);
    if (wanted.length < this.members.length) this.setMembers(wanted);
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

  /** Returns `false` if the batch has the message's ordered key, as it may after a redrive. */
  private add(delivery: Delivery): boolean {
    const { ordered } = this.settings;
    const key = ordered ? orderedKeyIn(delivery.fields, ordered.by) : undefined;
    if (key !== undefined) {
      if (this.keys.has(key)) return false;
      this.keys.add(key);
    }
    this.members.push(delivery);
    this.bytes += delivery.bytes;
    return true;
  }

  private setMembers(members: Delivery[]): void {
    [this.members, this.bytes] = [[], 0];
    this.keys.clear();
    for (const member of members) this.add(member);
    if (members.length > 0) return;
    this.alarm.cancel();
    this.isOverdue = false;
  }
}
