import { Injectable } from '@nestjs/common';
import { MessageContext, StreamHandler } from 'nestjs-redis-messaging';
import { FakeCarrier } from '../stand-ins/fake-carrier.js';
import { FakePayments } from '../stand-ins/fake-payments.js';
import { FakeStock } from '../stand-ins/fake-stock.js';
import { OrderReporter } from './order-events.js';
import { Packed, type PlacedOrder, PlacedOrders } from './order.js';
import { Orders } from './orders.js';

@Injectable()
export class FulfillmentHandler {
  constructor(
    private readonly orders: Orders,
    private readonly stock: FakeStock,
    private readonly payments: FakePayments,
    private readonly carrier: FakeCarrier,
    private readonly reporter: OrderReporter,
  ) {}

  /**
   * After a retry, a crash or a wait, this runs again from the top and skips its finished steps.
   * Only a cancel undoes them. An undo has the handler's retries, so a refund outlasts an outage.
   */
  @StreamHandler(PlacedOrders, { group: 'fulfillment', retries: 10_000, concurrency: 10 })
  async fulfill(placed: PlacedOrder, ctx: MessageContext): Promise<void> {
    const order = await ctx.step('accept', () => this.orders.claim(ctx.id, placed));
    if (!order) return; // Its sender sent it twice.

    await ctx.step('reserve', (key) => this.stock.reserve(order, key), {
      undo: (_, key) => this.stock.release(order, key),
    });
    await ctx.step('charge', (key) => this.payments.charge(order, placed.card, key), {
      undo: (_, key) => this.payments.refund(order, key),
      retries: 3, // Then the order is a dead letter, until it is redriven or cancelled.
    });

    // A real shop would wait for days.
    const parcel = await ctx.waitFor('packed', Packed.for(order.id), { timeout: '1m' });
    if (!parcel) {
      // Not a step, since a step with no undo would block the refund. It is safe to repeat.
      await this.reporter.report(order, order.id, { what: 'unanswered' });
      return ctx.cancel('The warehouse never answered.');
    }
    // This step has no undo, so once it has begun the order can't be cancelled.
    await ctx.step('ship', (key) => this.carrier.ship(order, parcel.parcelId, key));

    await ctx.sleep('time to try it', '10s');
    await ctx.step('review', (key) => this.reporter.report(order, key, { what: 'review' }));
  }
}
