import { appendFileSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Order } from './plan.js';

/**
 * - `outage`: the warehouse and the carrier are down.
 * - `canary-2`: one worker has that version, and is about to be rolled back.
 * - `bad-release-0`: the worker in that slot has unguarded changes and a bug. Slot 0 is the first and the last to.
 */
type Incident = 'outage' | `canary-${number}` | `bad-release-${number}`;

/**
 * - `letter`: the order's first dead letter. An operator has looked into it.
 * - `parcel`: whether it has left or was stopped.
 * - `fallback`: the second payment provider has been asked.
 */
type Topic = 'letter' | 'parcel' | 'fallback';

/** The world outside Redis, on which every process must agree. It is files beside the ledgers. */
export class Board {
  constructor(private readonly dir: string) {}

  async during<Result>(incident: Incident, action: () => Promise<Result>): Promise<Result> {
    writeFileSync(join(this.dir, incident), '');
    try {
      return await action();
    } finally {
      rmSync(join(this.dir, incident));
    }
  }

  isOngoing(incident: Incident): boolean {
    return existsSync(join(this.dir, incident));
  }

  /** The first value for a topic stands. Returns whether it is this one. */
  settle(order: Order, topic: Topic, value: string): boolean {
    appendFileSync(this.fileOf(order, topic), `${value}\n`);
    return readFileSync(this.fileOf(order, topic), 'utf8').startsWith(`${value}\n`);
  }

  isSettled(order: Order, topic: Topic): boolean {
    return existsSync(this.fileOf(order, topic));
  }

  isMended(order: Order): boolean {
    return order.canBeMended && this.isSettled(order, 'letter');
  }

  private fileOf({ message }: Order, topic: Topic): string {
    return join(this.dir, `${topic}-${message}`);
  }
}
