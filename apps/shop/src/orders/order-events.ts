import { Injectable } from '@nestjs/common';
import { defineStream, RedisStreams } from 'nestjs-redis-messaging';
import type { Order } from './order.js';

export type Change =
  | {
      what: 'reserved' | 'packed' | 'review' | 'cancelled' | 'unanswered' | 'refunded' | 'released';
    }
  | { what: 'charged' | 'already charged' | 'declined'; worker: string }
  | { what: 'shipped'; parcelId: string }
  | { what: 'failed'; letterId: string };

/** A change that is reported twice has one `id`, so that each reader can count it once. */
export type HistoryEntry = Change & { id: string };

export interface OrderEvent {
  order: Order;
  change: HistoryEntry;
}

export const OrderEvents = defineStream<OrderEvent>('order-events', {
  key: ({ order }) => order.id,
});

/** Reports what happened to an order. The stand-ins call it, as a provider would call a webhook. */
@Injectable()
export class OrderReporter {
  constructor(private readonly streams: RedisStreams) {}

  /** Reports with the same `key` and the same `what` are one change. */
  async report(order: Order, key: string, change: Change): Promise<void> {
    await this.streams.add(OrderEvents, {
      order,
      change: { ...change, id: `${change.what}:${key}` },
    });
  }
}
