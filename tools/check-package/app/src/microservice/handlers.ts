// What the server needs of Nest to call handlers, which differs from one version to the next.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Injectable, type ModuleMetadata, Scope } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventPattern, MessagePattern } from '@nestjs/microservices';
import {
  RedisStreamsClient,
  RedisStreamsServer,
  type RedisStreamsServerOptions,
} from 'nestjs-redis-messaging/microservices';
import { EMPTY, interval, lastValueFrom, type Observable, take, timeout, toArray } from 'rxjs';
import { until } from './until.js';

/** Each takes the URL of a Redis. */
export const handlerChecks: Record<string, (url: string) => Promise<void>> = {
  async 'an event is retried if one handler returns EMPTY and another throws later'(connection) {
    let runs = 0;

    @Controller()
    class Orders {
      @EventPattern('paid')
      ignore(_order: number): Observable<never> {
        return EMPTY;
      }

      @EventPattern('paid')
      async charge(_order: number): Promise<void> {
        runs++;
        await sleep(20);
        throw new Error('Declined');
      }
    }

    await withService({ controllers: [Orders] }, { connection }, async (client, letters) => {
      client.emit('paid', 1);
      await until(() => letters.length > 0);
      assert.deepEqual([runs, letters], [2, ['Declined']]);
    });
  },

  async "an event's retry waits for the handlers that have not failed"(connection) {
    const lines: string[] = [];

    @Controller()
    class Orders {
      @EventPattern('paid')
      charge(_order: number): void {
        throw new Error('Declined');
      }

      @EventPattern('paid')
      async book(_order: number): Promise<void> {
        lines.push('start');
        await sleep(50);
        lines.push('end');
      }
    }

    await withService({ controllers: [Orders] }, { connection }, async (client, letters) => {
      client.emit('paid', 1);
      await until(() => letters.length > 0);
      assert.deepEqual(lines, ['start', 'end', 'start', 'end']);
    });
  },

  async "an event's handlers share one request scope"(connection) {
    const baskets: Basket[] = [];

    @Injectable({ scope: Scope.REQUEST })
    class Basket {
      readonly items: string[] = [];

      constructor() {
        baskets.push(this);
      }
    }

    @Controller()
    class Orders {
      constructor(private readonly basket: Basket) {}

      @EventPattern('paid')
      book(item: string): void {
        this.basket.items.push(item);
      }

      @EventPattern('paid')
      thank(item: string): void {
        this.basket.items.push(item);
      }
    }

    const metadata = { controllers: [Orders], providers: [Basket] };
    await withService(metadata, { connection }, async (client) => {
      const contents = (): string[] => baskets.map(({ items }) => items.join('')).sort();
      for (const item of ['a', 'b']) client.emit('paid', item);
      await until(() => contents().join('').length === 4);
      assert.deepEqual(contents(), ['aa', 'bb']);
    });
  },

  async 'a reply keeps the values that come while its serializer is busy'(connection) {
    @Controller()
    class Prices {
      @MessagePattern('count')
      count(): Observable<number> {
        return interval(1).pipe(take(5));
      }
    }

    const serializer = { serialize: (packet: unknown): unknown => sleep(10, packet) };
    await withService({ controllers: [Prices] }, { connection, serializer }, async (client) => {
      const values = client.send('count', 0).pipe(toArray(), timeout(10_000));
      assert.deepEqual(await lastValueFrom(values), [0, 1, 2, 3, 4]);
    });
  },
};

/** `use` gets a client, and the error message of each dead letter so far. */
async function withService(
  metadata: ModuleMetadata,
  options: Pick<RedisStreamsServerOptions, 'connection' | 'serializer'>,
  use: (client: RedisStreamsClient, letters: string[]) => Promise<void>,
): Promise<void> {
  const shared = { connection: options.connection, prefix: `${crypto.randomUUID()}:` };
  const defaults = { retries: 1, backoff: 0 };
  const strategy = new RedisStreamsServer({ ...options, ...shared, group: 'till', defaults });
  const client = new RedisStreamsClient(shared);
  const root = { module: class Service {}, ...metadata };
  const app = await NestFactory.createMicroservice(root, {
    strategy,
    logger: false,
    abortOnError: false,
  });
  const letters: string[] = [];
  strategy.on('dead-letter', ({ error }) => letters.push(error.message));
  try {
    await app.listen();
    await use(client, letters);
  } finally {
    await client.close();
    await app.close();
  }
}
