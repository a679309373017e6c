import { Controller, HttpCode, Param, Post } from '@nestjs/common';
import { RedisStreams } from 'nestjs-redis-messaging';
import { CurrentUser } from '../users.js';
import { OrderReporter } from './order-events.js';
import { Packed } from './order.js';
import { Orders } from './orders.js';

/** The warehouse's webhook. In this shop, a buyer plays the warehouse for their own orders. */
@Controller('warehouse')
export class WarehouseController {
  constructor(
    private readonly streams: RedisStreams,
    private readonly orders: Orders,
    private readonly reporter: OrderReporter,
  ) {}

  /** Wakes the order's handler, in whichever worker. A cancelled order stays cancelled. Safe to repeat. */
  @Post(':id/packed')
  @HttpCode(204)
  async packed(@CurrentUser() userId: string, @Param('id') id: string): Promise<void> {
    const order = await this.orders.get(userId, id);
    await this.reporter.report(order, id, { what: 'packed' });
    await this.streams.signal(Packed.for(id), { parcelId: `parcel-${id}` });
  }
}
