import { Injectable } from '@nestjs/common';
import { OrderReporter } from '../orders/order-events.js';
import type { Order } from '../orders/order.js';

/** A stand-in for a carrier's API. It ships a key once, and can't call a parcel back. */
@Injectable()
export class FakeCarrier {
  constructor(private readonly reporter: OrderReporter) {}

  ship(order: Order, parcelId: string, key: string): Promise<void> {
    return this.reporter.report(order, key, { what: 'shipped', parcelId });
  }
}
