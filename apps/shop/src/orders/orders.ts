import { Injectable, NotFoundException } from '@nestjs/common';
import { UnrecoverableError } from 'nestjs-redis-messaging';
import { Database } from '../database.js';
import type { HistoryEntry } from './order-events.js';
import type { Order, PlacedOrder } from './order.js';
import { type Stage, stageOf } from './stage.js';

const NUMERIC = new Intl.Collator('en', { numeric: true });
const timeOf = ({ id, placedAt }: Order): string => String(placedAt ?? id);

export interface TrackedOrder extends Order {
  stage: Stage;
  history: HistoryEntry[];
}

/** Each user's orders, and what has happened to them. No card is stored here. */
@Injectable()
export class Orders {
  constructor(private readonly db: Database) {}

  /** Safe to repeat. Resolves to `undefined` where an earlier message placed the same order. */
  async accept(id: string, placed: PlacedOrder): Promise<Order | undefined> {
    const { userId, amount, order_id: reference, item = `Order ${reference}` } = placed;
    const order = {
      id,
      userId,
      item,
      amount,
      reference,
      placedAt: placed.checkoutId ? Date.now() : undefined,
    };
    const first = reference === undefined ? order : await this.firstWithReference(order);
    const isSame = first.item === item && first.amount === amount;
    if (isSame && first.id !== id) return undefined;

    await this.db.hsetnx(`orders-of:${userId}`, id, JSON.stringify(order));
    if (!isSame) {
      throw new UnrecoverableError(`Order ${reference} was already placed, with other details.`);
    }
    return order;
  }

  /** `accept`, for the one message that is to fulfil the order. A checkout may come again after its job has gone. */
  async claim(messageId: string, placed: PlacedOrder): Promise<Order | undefined> {
    const { checkoutId } = placed;
    const first = checkoutId
      ? await this.db.setOnce(`message-of:${checkoutId}`, messageId)
      : messageId;
    return first === messageId ? this.accept(checkoutId ?? messageId, placed) : undefined;
  }

  async find(userId: string, id: string): Promise<Order | undefined> {
    const json = await this.db.hget(`orders-of:${userId}`, id);
    return json === null ? undefined : JSON.parse(json);
  }

  /** Another user's order is as good as none. */
  async get(userId: string, id: string): Promise<Order> {
    const order = await this.find(userId, id);
    if (!order) throw new NotFoundException('You have no such order.');
    return order;
  }

  /** Newest first. */
  async of(userId: string): Promise<TrackedOrder[]> {
    const [rows, histories] = await Promise.all([
      this.db.hvals(`orders-of:${userId}`),
      this.db.hgetall(`histories-of:${userId}`),
    ]);
    const orders = rows.map((json): TrackedOrder => {
      const order = JSON.parse(json);
      const history = JSON.parse(histories[order.id] ?? '[]');
      return Object.assign(order, { stage: stageOf(history), history });
    });
    return orders.toSorted((a, b) => NUMERIC.compare(timeOf(b), timeOf(a)));
  }

  async historyOf({ userId, id }: Order): Promise<HistoryEntry[]> {
    return JSON.parse((await this.db.hget(`histories-of:${userId}`, id)) ?? '[]');
  }

  /** One order's calls must not overlap. */
  async record(order: Order, change: HistoryEntry): Promise<void> {
    const history = await this.historyOf(order);
    if (history.some(({ id }) => id === change.id)) return;
    const json = JSON.stringify([...history, change]);
    await this.db.hset(`histories-of:${order.userId}`, order.id, json);
  }

  /** Two users may have the same reference, so it counts for one user. */
  private async firstWithReference(order: Order): Promise<Order> {
    const key = `reference:${JSON.stringify([order.userId, order.reference])}`;
    return JSON.parse(await this.db.setOnce(key, JSON.stringify(order)));
  }
}
