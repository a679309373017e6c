import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { RedisMessagingAdmin } from '../../../../libs/redis-messaging/src/admin/redis-messaging-admin.js';
import { RedisMessagingError } from '../../../../libs/redis-messaging/src/errors.js';
import { RedisStreams } from '../../../../libs/redis-messaging/src/streams/redis-streams.js';
import type { DeadLetter } from '../../../../libs/redis-messaging/src/wire/presented-letter.js';
import { Kind } from '../../ledger.js';
import { Board } from './board.js';
import { Packed } from './packed.js';
import { type Act, ACTS, FULFILMENT, type Order, STREAM } from './plan.js';
import { Recorder } from './recorder.js';

const SKIP_TRIES = 4;

export function ignoreOutage(error: unknown): void {
  if (!(error instanceof RedisMessagingError)) throw error;
}

/** What people do to an order from outside. Each request is recorded before it is made. */
@Injectable()
export class Operator {
  constructor(
    private readonly streams: RedisStreams,
    private readonly admin: RedisMessagingAdmin,
    private readonly board: Board,
    private readonly recorder: Recorder,
  ) {}

  /** Cancels or skips an order at its planned moment. */
  async interrupt(order: Order, id: string): Promise<void> {
    const { act, from, after } = order.interruption!;
    await sleep(after);
    // A skip passes over an order that is running or has just moved on, so a person tries again.
    for (let tries = act === 'skip' && from === 'submit' ? SKIP_TRIES : 1; tries > 0; tries--) {
      const isAccepted = await this.request(act, order, id).catch(ignoreOutage);
      if (isAccepted !== false) return;
    }
    if (from === 'shipping') this.recorder.met(`${act} refused past the return`, order);
  }

  async remedy({
    id,
    messageId,
    payload: order,
    reason,
    notUndone,
  }: DeadLetter<Order>): Promise<void> {
    let act = order.remedy;
    // Such a discard passes any step, so a careful person first has the carrier stop the parcel.
    const undoes = act === 'discard with undo';
    if (undoes && notUndone.length === 0) return;
    if (undoes && !this.board.settle(order, 'parcel', 'stopped')) act = 'cancel';
    if (act === 'redrive' && order.signal === 'late')
      await this.streams.signal(Packed.for(order.message), order.message);
    if (!act || !(await this.request(act, order, act === 'cancel' ? messageId : id))) return;
    if (act === 'redrive' && reason === 'cancelled')
      this.recorder.met('redrive of a cancelled order', order);
  }

  private async request(act: Act, order: Order, id: string): Promise<boolean> {
    const fields = { group: ACTS.indexOf(act), value: randomInt(2 ** 47) };
    this.recorder.note(Kind.OrderRequested, order, fields);
    const isAccepted = Boolean(await this.send(act, id));
    this.recorder.note(isAccepted ? Kind.RequestAccepted : Kind.RequestRefused, order, fields);
    if (isAccepted) this.recorder.met(`${act} accepted`, order);
    return isAccepted;
  }

  /** @param id The job's for a cancel or a skip, and otherwise the letter's. */
  private send(act: Act, id: string): Promise<boolean | number> {
    if (act === 'cancel') return this.streams.job(STREAM, id).cancel();
    if (act === 'skip') return this.admin.skip(STREAM, { group: FULFILMENT, id, confirm: true });
    if (act === 'redrive') return this.admin.redrive(STREAM, { ids: [id] });
    return this.admin.discard(STREAM, {
      ids: [id],
      undo: act === 'discard with undo',
      confirm: true,
    });
  }
}
