import { Module } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { TerminusModule } from '@nestjs/terminus';
import { RedisMessagingDashboardModule } from 'nestjs-redis-messaging/dashboard';
import { AsyncApiController } from './asyncapi.controller.js';
import { DemoWebModule } from './demo/demo.module.js';
import { HealthController } from './health.controller.js';
import { NotificationsController } from './notifications/notifications.controller.js';
import { NotificationsGateway } from './notifications/notifications.gateway.js';
import { OrdersController } from './orders/orders.controller.js';
import { WarehouseController } from './orders/warehouse.controller.js';
import { OutageFilter } from './outage.filter.js';
import { SalesController } from './sales/sales.controller.js';
import { ShopModule } from './shop.module.js';

/** The web process takes orders and shows what became of them. It runs no stream handler. */
@Module({
  imports: [
    ShopModule,
    DemoWebModule,
    TerminusModule,
    // The operator's view, of every user's orders. The shop listens only on loopback and has no
    // login. Give your own app's dashboard a guard.
    RedisMessagingDashboardModule.forRoot({ path: 'dashboard', guards: 'none' }),
  ],
  controllers: [
    OrdersController,
    SalesController,
    WarehouseController,
    NotificationsController,
    HealthController,
    AsyncApiController,
  ],
  providers: [NotificationsGateway, { provide: APP_FILTER, useClass: OutageFilter }],
})
export class WebModule {}
