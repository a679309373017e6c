import {
  Body,
  ConflictException,
  Controller,
  Get,
  Headers,
  HttpCode,
  Param,
  Post,
  StandardSchemaValidationPipe,
} from '@nestjs/common';
import { RedisStreams } from 'nestjs-redis-messaging';
import { createHash, randomUUID } from 'node:crypto';
import { CurrentUser } from '../users.js';
import { type Checkout, checkoutSchema, PRICES } from './catalog.js';
import { OrderReporter } from './order-events.js';
import { PlacedOrders } from './order.js';
import { Orders, type TrackedOrder } from './orders.js';

@Controller('orders')
export class OrdersController {
  constructor(
    private readonly streams: RedisStreams,
    private readonly orders: Orders,
    private readonly reporter: OrderReporter,
  ) {}

  /** A request that is repeated with its `Idempotency-Key` gets the first one's id. */
  @Post()
  @HttpCode(202)
  async place(
    @CurrentUser() userId: string,
    @Body({ schema: checkoutSchema, pipes: [StandardSchemaValidationPipe] }) checkout: Checkout,
    @Headers('idempotency-key') key?: string,
  ): Promise<{ id: string }> {
    const id = orderIdOf(key || randomUUID(), userId, checkout);
    const placed = { ...checkout, checkoutId: id, userId, amount: PRICES[checkout.item] };
    await this.streams.submit(PlacedOrders, placed, { group: 'fulfillment', id, keepFor: '7d' });
    // The worker does this too. Here, it shows the order while the workers are busy or down.
    await this.orders.accept(id, placed);
    return { id };
  }

  @Get()
  list(@CurrentUser() userId: string): Promise<TrackedOrder[]> {
    return this.orders.of(userId);
  }

  /** The order's job decides: it undoes its steps, unless it has begun to ship. Safe to repeat. */
  @Post(':id/cancel')
  @HttpCode(204)
  async cancel(@CurrentUser() userId: string, @Param('id') id: string): Promise<void> {
    const order = await this.orders.get(userId, id);
    const job = this.streams.job(PlacedOrders, id);
    const isCancelled = (await job.cancel()) || (await job.status())?.state === 'cancelled';
    if (!isCancelled) throw new ConflictException("This order can't be cancelled now.");
    await this.reporter.report(order, id, { what: 'cancelled' });
  }
}

/** Clients choose their keys, so the key alone could make one order swallow a different one. */
function orderIdOf(key: string, userId: string, checkout: Checkout): string {
  return createHash('sha256')
    .update(JSON.stringify([key, userId, checkout]))
    .digest('hex')
    .slice(0, 20);
}
