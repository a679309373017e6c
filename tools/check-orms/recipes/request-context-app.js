import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Logger, Param } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { RedisStreams, StreamHandler } from '../support/library.js';
import { compileRecipe } from '../support/recipe.js';

const { contextModules } = await compileRecipe('request-context', process.argv[2])('context');
const { Logger: PinoLogger } = await import('nestjs-pino');
const logger = new Logger('Orders');

class Orders {
  send(key) {
    logger.log(`Sending "${key}"`);
    return app.get(RedisStreams).add('orders', {}, { key });
  }

  async handle(_, { key }) {
    await sleep(5);
    logger.log(`Handling "${key}"`);
    throw new Error('declined');
  }
}
const decorate = (method, decorator) =>
  decorator(Orders.prototype, method, Object.getOwnPropertyDescriptor(Orders.prototype, method));
Controller()(Orders);
Param('key')(Orders.prototype, 'send', 0);
decorate('send', Get(':key'));
decorate(
  'handle',
  StreamHandler('orders', { group: 'billing', concurrency: 10, retries: 1, backoff: 10 }),
);

const app = await NestFactory.create(
  { module: class App {}, imports: contextModules, controllers: [Orders] },
  { bufferLogs: true },
);
app.useLogger(app.get(PinoLogger));
await app.listen(0, '127.0.0.1');
process.send(await app.getUrl());
