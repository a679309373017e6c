import { Injectable, type Provider } from '@nestjs/common';
import { Redis } from 'ioredis';
import {
  type BatchMember,
  Broadcast,
  type MessageContext,
  RedisPubSub,
  RedisStreams,
  StreamBatchHandler,
  StreamHandler,
} from 'nestjs-redis-messaging';
import type { Order } from '../order.js';
import { addOptionsOf } from './add-options.js';
import { boot } from './boot.js';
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

async function publisher(setup: Setup, channelOf: (order: Order) => string): Promise<Sender> {
  const app = await boot(setup);
  const pubsub = app.get(RedisPubSub);
  return {
    send: (order: Order) => pubsub.publish(channelOf(order), order),
    unacknowledged: nothingToAcknowledge,
    close: () => app.close(),
  };
}

const streamsOf = ({ name, settings: { handlers } }: Setup): string[] =>
  handlers ? Array.from({ length: handlers }, (_, index) => `${name}:${index}`) : [name];

async function takeSteps(order: Order, ctx: MessageContext, steps: number): Promise<void> {
  for (let step = 1; step <= steps; step++)
    await ctx.step(`step ${step}`, () => ({ id: order.id, step }));
}

function batching({ name, settings }: Setup, handle: Handler): Provider {
  const { concurrency, ordered, batchSize: size } = settings;
  @Injectable()
  class Bookkeeping {
    @StreamBatchHandler(name, { group: GROUP, concurrency, ordered, size })
    async book(batch: BatchMember<Order>[]): Promise<void> {
      await Promise.all(batch.map(({ payload }) => handle(payload)));
    }
  }
  return Bookkeeping;
}

export const streams: Contender = {
  async sender(setup: Setup): Promise<Sender> {
    const { host, port } = setup;
    const app = await boot(setup);
    const producer = app.get(RedisStreams);
    const redis = new Redis({ host, port });
    const names = streamsOf(setup);
    return {
      send: (order: Order) =>
        producer.add(names[order.id % names.length]!, order, addOptionsOf(setup, order)),
      async unacknowledged(): Promise<number> {
        const counts = await Promise.all(names.map((name) => pending(redis, name)));
        return counts.reduce((sum, count) => sum + count);
      },
      close(): Promise<void> {
        redis.disconnect();
        return app.close();
      },
    };
  },

  receiver(setup: Setup, handle: Handler): Promise<Closable> {
    if (setup.settings.batchSize) return boot(setup, [batching(setup, handle)]);
    const { concurrency, ordered, steps, priorities, fairKeys, keyRate } = setup.settings;
    const fair = fairKeys ? true : undefined;
    const perKey = keyRate ? { rateLimit: { max: keyRate, per: 1000 } } : undefined;
    const providers = streamsOf(setup).map((name) => {
      @Injectable()
      class Fulfillment {
        @StreamHandler(name, { group: GROUP, concurrency, ordered, priorities, fair, perKey })
        fulfill(order: Order, ctx: MessageContext): Promise<void> {
          return steps ? takeSteps(order, ctx, steps).then(() => handle(order)) : handle(order);
        }
      }
      return Fulfillment;
    });
    return boot(setup, providers);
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
