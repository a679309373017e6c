import 'reflect-metadata';
import { Controller, Logger, Module, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  type ClientProxy,
  EventPattern,
  MessagePattern,
  type MicroserviceOptions,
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

Logger.overrideLogger(['error']);

/** All that differs between two transports under one microservice. */
export interface Transporter {
  client(setup: Setup): ClientProxy;
  server(setup: Setup): MicroserviceOptions;
  /** Resolves once the server would miss nothing, where `listen` doesn't promise that. */
  ready?(setup: Setup): Promise<void>;
}

async function connect(
  client: ClientProxy,
  send: (client: ClientProxy, order: Order) => Promise<unknown>,
): Promise<Sender> {
  await client.connect();
  return {
    send: (order: Order) => send(client, order),
    unacknowledged: nothingToAcknowledge,
    async close(): Promise<void> {
      await client.close();
    },
  };
}

async function listen(transporter: Transporter, setup: Setup, controller: Type): Promise<Closable> {
  @Module({ controllers: [controller] })
  class AppModule {}
  const app = await NestFactory.createMicroservice<MicroserviceOptions>(
    AppModule,
    transporter.server(setup),
  );
  await app.listen();
  await transporter.ready?.(setup);
  return app;
}

export const emitting = (transporter: Transporter): Contender => ({
  sender: (setup: Setup) =>
    connect(transporter.client(setup), (client, order) =>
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
    return listen(transporter, setup, Listener);
  },
});

export const sending = (transporter: Transporter): Contender => ({
  sender: (setup: Setup) =>
    connect(transporter.client(setup), (client, order) =>
      lastValueFrom(client.send(setup.name, order)),
    ),

  receiver(setup: Setup, handle: Handler): Promise<Closable> {
    @Controller()
    class Till {
      @MessagePattern(setup.name)
      async answer(order: unknown): Promise<Receipt> {
        await handle(order as Order);
        return receiptOf(order as Order);
      }
    }
    return listen(transporter, setup, Till);
  },
});
