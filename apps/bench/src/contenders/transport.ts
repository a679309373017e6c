import 'reflect-metadata';
import { Controller, Logger, Module, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  type ClientProxy,
  ClientProxyFactory,
  EventPattern,
  MessagePattern,
  type RedisOptions,
  Transport,
} from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';
import type { Order } from '../order.js';
import { type Receipt, receiptOf } from '../receipt.js';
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

async function connect(
  setup: Setup,
  send: (client: ClientProxy, order: Order) => Promise<unknown>,
): Promise<Sender> {
  const client = ClientProxyFactory.create(optionsOf(setup));
  await client.connect();
  return {
    send: (order: Order) => send(client, order),
    unacknowledged: nothingToAcknowledge,
    async close(): Promise<void> {
      await client.close();
    },
  };
}

async function listen(setup: Setup, controller: Type): Promise<Closable> {
  @Module({ controllers: [controller] })
  class AppModule {}
  const app = await NestFactory.createMicroservice(AppModule, optionsOf(setup));
  await app.listen();
  await subscribed(setup);
  return app;
}

/** Nest's own Redis transport. */
export const transport: Contender = {
  sender: (setup: Setup) =>
    connect(setup, (client, order) =>
      lastValueFrom(client.emit(setup.name, order), { defaultValue: undefined }),
    ),

  receiver(setup: Setup, handle: Handler): Promise<Closable> {
    @Controller()
    class Listener {
      @EventPattern(setup.name)
      onOrder(order: unknown): Promise<void> {
        return handle(order as Order);
      }
    }
    return listen(setup, Listener);
  },
};

export const transportRequests: Contender = {
  sender: (setup: Setup) =>
    connect(setup, (client, order) => lastValueFrom(client.send(setup.name, order))),

  receiver(setup: Setup, handle: Handler): Promise<Closable> {
    @Controller()
    class Till {
      @MessagePattern(setup.name)
      async answer(order: unknown): Promise<Receipt> {
        await handle(order as Order);
        return receiptOf(order as Order);
      }
    }
    return listen(setup, Till);
  },
};
