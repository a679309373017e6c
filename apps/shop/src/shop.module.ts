import { Module } from '@nestjs/common';
import { RedisMessagingModule } from 'nestjs-redis-messaging';
import { Database, redisUrl } from './database.js';
import { Notifications } from './notifications/notifications.js';
import { OrderReporter } from './orders/order-events.js';
import { Orders } from './orders/orders.js';
import { Sales } from './sales/sales.js';
import { FakeCarrier } from './stand-ins/fake-carrier.js';
import { FakePayments } from './stand-ins/fake-payments.js';
import { FakeStock } from './stand-ins/fake-stock.js';

const standIns = [FakeStock, FakePayments, FakeCarrier];
const services = [Database, Orders, OrderReporter, Sales, Notifications, ...standIns];

/** Channels belong to no database, so shops on two databases of one server need a prefix each. */
function channelPrefixFor(url: string): string {
  const [, database] = /\/([1-9]\d*)(\?|$)/.exec(url) ?? [];
  return database ? `db${database}:` : '';
}

/** What the web process and the workers share. */
@Module({
  imports: [
    RedisMessagingModule.forRootAsync({
      useFactory: () => ({
        connection: redisUrl(),
        channelPrefix: channelPrefixFor(redisUrl()),
        retention: { '*': { maxAge: '7d', deadLetterMaxAge: '14d' } },
        // Short, so that a recovery, an outage or a retry shows within seconds. In production, leave
        // these three out.
        lease: '2s',
        sendTimeout: '2s',
        defaults: { backoff: '600ms' },
      }),
    }),
  ],
  providers: services,
  exports: services,
})
export class ShopModule {}
