import assert from 'node:assert/strict';
import { NestFactory } from '@nestjs/core';
import { RedisStreamsClient, RedisStreamsServer } from 'nestjs-redis-messaging/microservices';
import { firstValueFrom, ReplaySubject, timeout } from 'rxjs';
import { TillModule } from './till.js';

/** The server reaches into Nest for a handler's own error, so each version of Nest has to show that it can. */
export async function checkDeadLetter(): Promise<void> {
  const options = { connection: process.env.REDIS_URL, prefix: 'letters:' };
  const strategy = new RedisStreamsServer({ ...options, group: 'till', defaults: { retries: 0 } });
  const client = new RedisStreamsClient(options);
  const app = await NestFactory.createMicroservice(TillModule, { strategy, logger: false });
  const messages = new ReplaySubject<string>();
  strategy.on('dead-letter', ({ error }) => messages.next(error.message));
  try {
    await app.listen();
    client.emit('fail', 'other');
    assert.equal(await firstValueFrom(messages.pipe(timeout(10_000))), 'A secret');
  } finally {
    await client.close();
    await app.close();
  }
}
