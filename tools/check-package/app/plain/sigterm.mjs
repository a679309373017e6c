// A hybrid app that imports the transport only after its boot, and gets a real SIGTERM in mid-run.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventPattern } from '@nestjs/microservices';

const lines = [];

class Invoices {
  async book() {
    process.kill(process.pid, 'SIGTERM');
    await once(process, 'SIGTERM');
    await sleep(50);
    lines.push('booked');
  }

  onModuleDestroy() {
    lines.push('closed');
  }
}
Reflect.decorate([Controller()], Invoices);
Reflect.decorate(
  [EventPattern('paid')],
  Invoices.prototype,
  'book',
  Object.getOwnPropertyDescriptor(Invoices.prototype, 'book'),
);

const app = await NestFactory.create({ module: class App {}, controllers: [Invoices] });
await app.enableShutdownHooks().listen(0, '127.0.0.1');
// Nest raises the signal again at the end. With this listener, the process has to exit by itself.
process.on('SIGTERM', () => {});
process.on('exit', () => {
  assert.deepEqual(lines, ['booked', 'closed']);
  console.log('Every check passed.');
});

const { RedisStreamsClient, RedisStreamsServer } =
  await import('nestjs-redis-messaging/microservices');
const options = { connection: process.env.REDIS_URL, prefix: 'sigterm:' };
const client = new RedisStreamsClient(options);
client.emit('paid', 1);
await client.close();
app.connectMicroservice({ strategy: new RedisStreamsServer({ ...options, group: 'billing' }) });
await app.startAllMicroservices();
