import 'reflect-metadata';
import { type INestApplicationContext, Injectable, Module, type Provider } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import {
  Broadcast,
  RedisMessagingModule,
  RedisPubSub,
  RedisStreams,
  StreamHandler,
} from 'nestjs-redis-messaging';
import type { Order } from '../order.js';
import {
  type Closable,
  type Contender,
  GROUP,
  type Handler,
  nothingToAcknowledge,
  type Sender,
  type Setup,
} from './contender.js';
import { pending } from './pending.js';
import { subscribed } from './subscribed.js';

function boot(
  { host, port, settings: { replicas } }: Setup,
  providers: Provider[] = [],
): Promise<INestApplicationContext> {
  @Module({
    imports: [RedisMessagingModule.forRoot({ connection: { host, port }, replicas })],
    providers,
  })
  class AppModule {}
  // Every boot would warn that this throwaway server has no AOF.
  return NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
}

async function publisher(setup: Setup, channelOf: (order: Order) => string): Promise<Sender> {
  const app = await boot(setup);
  const pubsub = app.get(RedisPubSub);
  return {
    send: (order: Order) => pubsub.publish(channelOf(order), order),
    unacknowledged: nothingToAcknowledge,
    close: () => app.close(),
  };
}

export const streams: Contender = {
  async sender(setup: Setup): Promise<Sender> {
    const { host, port, name, settings } = setup;
    const app = await boot(setup);
    const producer = app.get(RedisStreams);
    const redis = new Redis({ host, port });
    return {
      send: (order: Order) =>
        producer.add(name, order, settings.ordered ? { key: order.userId } : undefined),
      unacknowledged: () => pending(redis, name),
      close(): Promise<void> {
        redis.disconnect();
        return app.close();
      },
    };
  },

  receiver(setup: Setup, handle: Handler): Promise<Closable> {
    const { concurrency, ordered } = setup.settings;
    @Injectable()
    class Fulfillment {
      @StreamHandler(setup.name, { group: GROUP, concurrency, ordered })
      fulfill(order: Order): Promise<void> {
        return handle(order);
      }
    }
    return boot(setup, [Fulfillment]);
  },
};

export const broadcast: Contender = {
  sender: (setup: Setup) => publisher(setup, () => setup.name),

  async receiver(setup: Setup, handle: Handler): Promise<Closable> {
    @Injectable()
    class Listener {
      @Broadcast(setup.name)
      onOrder(order: Order): Promise<void> {
        return handle(order);
      }
    }
    const app = await boot(setup, [Listener]);
    await subscribed(setup);
    return app;
  },
};

const channelFor = ({ name, settings }: Setup, id: number): string =>
  `${name}:${id % settings.channels!}`;

export const observers: Contender = {
  sender: (setup: Setup) => publisher(setup, (order) => channelFor(setup, order.id)),

  async receiver(setup: Setup, handle: Handler): Promise<Closable> {
    const app = await boot(setup);
    const pubsub = app.get(RedisPubSub);
    for (let id = 0; id < setup.settings.channels!; id++) {
      pubsub
        .observe(channelFor(setup, id))
        .subscribe(({ payload }) => void handle(payload as Order));
    }
    await subscribed(setup);
    return app;
  },
};
