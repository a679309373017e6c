import 'reflect-metadata';
import { Controller, Logger, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  ClientProxyFactory,
  EventPattern,
  type RedisOptions,
  Transport,
} from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';
import type { Order } from '../order.js';
import {
  type Closable,
  type Contender,
  type Handler,
  nothingToAcknowledge,
  type Sender,
  type Setup,
} from './contender.js';
import { subscribed } from './subscribed.js';

Logger.overrideLogger(['error']);

const optionsOf = ({ host, port, settings }: Setup): RedisOptions => ({
  transport: Transport.REDIS,
  options: { host, port, enableAutoPipelining: settings.autoPipelining ?? false },
});

/** Nest's own Redis transport. */
export const transport: Contender = {
  async sender(setup: Setup): Promise<Sender> {
    const client = ClientProxyFactory.create(optionsOf(setup));
    await client.connect();
    return {
      send: (order: Order) =>
        lastValueFrom(client.emit(setup.name, order), { defaultValue: undefined }),
      unacknowledged: nothingToAcknowledge,
      async close(): Promise<void> {
        await client.close();
      },
    };
  },

  async receiver(setup: Setup, handle: Handler): Promise<Closable> {
    @Controller()
    class Listener {
      @EventPattern(setup.name)
      onOrder(order: unknown): Promise<void> {
        return handle(order as Order);
      }
    }
    @Module({ controllers: [Listener] })
    class AppModule {}
    const app = await NestFactory.createMicroservice(AppModule, optionsOf(setup));
    await app.listen();
    await subscribed(setup);
    return app;
  },
};
