import { Controller, Get } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { type AsyncApiDocument, createAsyncApiDocument } from 'nestjs-redis-messaging/asyncapi';
import { UserEvents } from './notifications/notifications.js';
import { OrderEvents } from './orders/order-events.js';
import { PlacedOrders } from './orders/order.js';

@Controller('asyncapi.json')
export class AsyncApiController {
  private document: AsyncApiDocument | undefined;

  constructor(private readonly app: ModuleRef) {}

  /** What this process sends and receives. The workers' groups are in another process. */
  @Get()
  get(): AsyncApiDocument {
    return (this.document ??= createAsyncApiDocument(this.app, {
      title: 'Shop',
      version: '1.0.0',
      sends: [PlacedOrders, OrderEvents, UserEvents],
    }));
  }
}
