import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { Database } from '../database.js';
import type { Order } from '../orders/order.js';
import type { RequestOptions } from './request-options.js';

export interface PaymentRequest {
  worker: string;
  outcome: 'failed' | 'charged' | 'already charged';
}

/**
 * A stand-in for a payment provider. No money moves. Like a real one it has test cards:
 * `tok_failing` fails until it is repaired, and `tok_slow` is charged long before the answer comes.
 */
@Injectable()
export class FakePayments {
  constructor(private readonly db: Database) {}

  async charge(order: Order, { idempotencyKey, signal }: RequestOptions): Promise<void> {
    const outcome = await this.decide(order, idempotencyKey);
    const request: PaymentRequest = { worker: process.env.WORKER_NAME ?? 'worker', outcome };
    await this.db.rpush(`fake-payments:requests:${order.id}`, JSON.stringify(request));
    if (outcome === 'failed') throw new Error("The card's bank did not answer");

    const slow = order.card === 'tok_slow' && outcome === 'charged';
    await sleep(slow ? 8000 : 700, undefined, { signal });
  }

  async repairCard(orderId: string): Promise<void> {
    await this.db.sadd('fake-payments:repaired', orderId);
  }

  /** Every request that the provider got for an order, oldest first. */
  async requests(orderId: string): Promise<PaymentRequest[]> {
    const log = await this.db.lrange(`fake-payments:requests:${orderId}`, 0, -1);
    return log.map((json) => JSON.parse(json));
  }

  private async decide(order: Order, key: string): Promise<PaymentRequest['outcome']> {
    const repaired = await this.db.sismember('fake-payments:repaired', order.id);
    if (order.card === 'tok_failing' && !repaired) return 'failed';
    const isNew = await this.db.hsetnx('fake-payments:charges', key, order.amount);
    return isNew ? 'charged' : 'already charged';
  }
}
