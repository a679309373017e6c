// The server patches Nest to run between an app's hooks, so each version of Nest has to show that it does.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, type DynamicModule, type INestApplicationContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventPattern } from '@nestjs/microservices';
import { RedisMessagingModule } from 'nestjs-redis-messaging';
import { RedisStreamsClient, RedisStreamsServer } from 'nestjs-redis-messaging/microservices';
import { lastValueFrom } from 'rxjs';
import { until } from './until.js';

type Boot = (root: DynamicModule, server: () => RedisStreamsServer) => Promise<Closable>;
type Closable = Pick<INestApplicationContext, 'enableShutdownHooks' | 'close'>;

/** Nest treats it as it does SIGTERM, but the process survives when Nest raises it again. */
const SIGNAL = 'SIGURG';
/** A handler that is free to run at the wrong time gets this long to show it. */
const PAUSE_MS = 50;

const BOOTS: Record<string, Boot> = {
  async 'a plain microservice'(root, server) {
    const app = await NestFactory.createMicroservice(root, { strategy: server(), logger: false });
    await app.listen();
    return app;
  },

  async 'a hybrid app that starts its microservices first'(root, server) {
    const app = await NestFactory.create(root, { logger: false });
    app.connectMicroservice({ strategy: server() });
    await app.startAllMicroservices();
    await app.listen(0, '127.0.0.1');
    return app;
  },

  async 'a hybrid app that boots first'(root, server) {
    const app = await NestFactory.create(root, { logger: false });
    await app.init();
    await app.connectMicroservice({ strategy: server() }).listen();
    return app;
  },
};

/** Each takes the URL of a Redis. They raise a signal, so they must run one at a time. */
export const lifecycleChecks: Record<string, (url: string) => Promise<void>> = Object.fromEntries(
  Object.entries(BOOTS).flatMap(([kind, boot]) =>
    [false, true].map((hasModule) => [
      `handlers run between the hooks of ${kind}, ${hasModule ? 'with' : 'without'} the module`,
      (url: string) => checkLifecycle(url, boot, hasModule),
    ]),
  ),
);

async function checkLifecycle(connection: string, boot: Boot, hasModule: boolean): Promise<void> {
  const options = { connection, prefix: `${crypto.randomUUID()}:` };
  const client = new RedisStreamsClient(options);
  const emit = (data: string): Promise<unknown> => lastValueFrom(client.emit('paid', data));
  const lines: string[] = [];

  @Controller()
  class Invoices {
    @EventPattern('paid')
    async book(data: string): Promise<void> {
      if (data === 'last') {
        process.emit(SIGNAL, SIGNAL);
        await sleep(PAUSE_MS);
      }
      lines.push(data);
    }
  }

  class Database {
    async onApplicationBootstrap(): Promise<void> {
      await sleep(PAUSE_MS);
      lines.push('opened');
    }

    async onModuleDestroy(): Promise<void> {
      lines.push('closed');
      await emit('too late');
      await sleep(PAUSE_MS);
    }

    onApplicationShutdown(): void {
      lines.push('shut down');
    }
  }

  const waiting = Array.from({ length: 20 }, () => 'waited');
  await Promise.all(waiting.map(emit));
  const root = {
    module: class Billing {},
    imports: hasModule ? [RedisMessagingModule.forRoot(options)] : [],
    controllers: [Invoices],
    providers: [Database],
  };
  const app = await boot(root, () => new RedisStreamsServer({ ...options, group: 'billing' }));
  try {
    app.enableShutdownHooks([SIGNAL]);
    await until(() => lines.length > waiting.length);
    await emit('last');
    await until(() => lines.includes('shut down') && process.listenerCount(SIGNAL) === 0);
    assert.deepEqual(lines, ['opened', ...waiting, 'last', 'closed', 'shut down']);
  } finally {
    if (!lines.includes('shut down')) await app.close();
    await client.close();
  }
}
