import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import {
  MessageContext,
  type StepOptions,
} from '../../../../libs/redis-messaging/src/workflow/message-context.js';
import { UnrecoverableError } from '../../../../libs/redis-messaging/src/errors.js';
import { StreamHandler } from '../../../../libs/redis-messaging/src/nest/decorators.js';
import { Kind, LedgerWriter } from '../../ledger.js';
import { WAIT_TIMEOUT_MS } from '../../timings.js';
import { Packed } from './packed.js';
import {
  FULFILMENT,
  isPackedInTime,
  type Order,
  type Part,
  PARTS,
  PICKING,
  SLOTS,
  type StepName,
  STREAM,
} from './plan.js';
import { Provider } from './provider.js';

/** A short timeout would stop a run as it thaws, and hide whether Redis refuses it. */
const OPTIONS = { retries: 2, backoff: 50, timeout: WAIT_TIMEOUT_MS, concurrency: 64 };
const PACKING_TIMEOUT = 300;
const LINGER = 500;

@Injectable()
export class Fulfilment {
  constructor(
    private readonly provider: Provider,
    private readonly ledger: LedgerWriter,
  ) {}

  @StreamHandler(STREAM, { group: FULFILMENT, ...OPTIONS })
  async fulfil(order: Order, ctx: MessageContext): Promise<number> {
    await ctx.step(
      'charge',
      (key) => this.provider.act(order, 'charge', key),
      this.undoOf(order, 'charge'),
    );
    await this.rest(order, ctx);
    await this.pick(order, ctx);
    await this.awaitPacking(order, ctx);
    await this.ship(order, ctx);
    return order.message;
  }

  private async rest(order: Order, ctx: MessageContext): Promise<void> {
    this.note(Kind.SleepBegan, order);
    await ctx.sleep('rest', order.sleep);
    this.note(Kind.SleepEnded, order);
  }

  private async pick(order: Order, ctx: MessageContext): Promise<void> {
    const [box, ...items] = SLOTS.map((slot): Part => ({ message: order.message, slot, order }));
    const results = [
      await ctx.child('box', PARTS, box, { group: PICKING, ...this.undoOf(order, 'box') }),
    ];
    const options = { group: PICKING, ...this.undoOf(order, 'items') };
    for (const item of await ctx.children('items', PARTS, items, options)) {
      if (item.status === 'rejected') throw item.reason;
      results.push(item.value);
    }
    if (SLOTS.some((slot) => results[slot] !== `${order.message}.${slot}`)) {
      this.note(Kind.WrongOutcome, order);
    }
  }

  private async awaitPacking(order: Order, ctx: MessageContext): Promise<void> {
    // No timeout may make up for a wake-up that was lost.
    const timeout = isPackedInTime(order) ? '1h' : PACKING_TIMEOUT;
    const parcel = await ctx.waitFor('packed', Packed.for(order.message), { timeout });
    if (parcel === undefined) throw new UnrecoverableError('Never packed.');
    if (parcel !== order.message || order.signal === 'never') this.note(Kind.WrongOutcome, order);
  }

  /**
   * Tests the fence. A worker that freezes after "label" goes on to ship when it thaws, while the
   * run that has taken over gives up and refunds.
   */
  private async ship(order: Order, ctx: MessageContext): Promise<void> {
    const run = randomUUID();
    const labelledBy = await ctx.step('label', () => run, this.undoOf(order, 'label'));
    // The others must reach "ship" again, to retry it or to hand over its undo.
    if (order.flaw !== 'ship' && !order.isRecallable) {
      if (labelledBy !== run) this.abandon(order);
      await sleep(LINGER);
    }
    await ctx.step(
      'ship',
      (key) => this.provider.act(order, 'ship', key),
      order.isRecallable ? this.undoOf(order, 'ship') : undefined,
    );
  }

  private abandon(order: Order): never {
    this.note(Kind.OrderAbandoned, order);
    throw new UnrecoverableError('Another run has labelled it.');
  }

  private undoOf(order: Order, step: StepName): StepOptions<unknown> {
    return { undo: (_result, key) => this.provider.undo(order, step, key) };
  }

  private note(kind: Kind, { message }: Order): void {
    this.ledger.write(kind, { message });
  }
}
