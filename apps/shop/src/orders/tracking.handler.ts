import { Injectable } from '@nestjs/common';
import { DeadLetter, DeadLetterHandler, StreamHandler } from 'nestjs-redis-messaging';
import { Notifications } from '../notifications/notifications.js';
import { type Change, type OrderEvent, OrderEvents, OrderReporter } from './order-events.js';
import { PlacedOrders, placedSchema } from './order.js';
import { Orders } from './orders.js';

const NEWS: Partial<Record<Change['what'], string>> = {
  shipped: 'has shipped',
  review: 'awaits your review',
  cancelled: 'is cancelled',
  unanswered: 'is cancelled, since the warehouse never answered',
  refunded: 'is refunded',
  failed: 'has failed',
};

/** Keeps each order's history, and tells its buyer. */
@Injectable()
export class TrackingHandler {
  constructor(
    private readonly orders: Orders,
    private readonly notifications: Notifications,
    private readonly reporter: OrderReporter,
  ) {}

  /**
   * `ordered` runs one order's events one at a time, though both workers take them. Only the
   * database can fail here, so the retries outlast a long outage.
   */
  @StreamHandler(OrderEvents, {
    group: 'tracking',
    ordered: true,
    concurrency: 10,
    retries: 10_000,
  })
  async track({ order, change }: OrderEvent): Promise<void> {
    await this.orders.record(order, change);
    const news = NEWS[change.what];
    if (news) await this.notifications.notify(order.userId, change.id, `${order.item} ${news}`);
  }

  /** Runs at least once for each letter, even if every worker was down when it was written. */
  @DeadLetterHandler(PlacedOrders, { group: 'fulfillment', retries: 10_000 })
  async giveUp({ id, messageId, payload }: DeadLetter): Promise<void> {
    // A letter's payload is unchecked, and may be no order at all.
    const placed = placedSchema.safeParse(payload).data;
    const order = placed && (await this.orders.find(placed.userId, placed.checkoutId ?? messageId));
    if (!order) return;
    // The letter's error is for the operator. It may be a driver's, so the buyer doesn't get it.
    await this.reporter.report(order, id, { what: 'failed', letterId: id });
  }
}
