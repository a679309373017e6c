import 'reflect-metadata';
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import * as Sentry from '@sentry/nestjs';
import { startRedis } from '../../../build/check-orms/tools/redis/index.js';
import { range, until } from '../support/app.js';
import { RedisStreams, RetryLaterError } from '../support/library.js';
import { compileRecipe } from '../support/recipe.js';

void test("a handler's error is reported, with its own user and no other's", async (t) => {
  const events = [];
  Sentry.init({
    dsn: 'http://key@127.0.0.1/1',
    // Nothing leaves the process.
    transport: () => ({ send: async () => ({}), flush: async () => true }),
    beforeSend: (event) => (events.push(event), null),
  });
  const redis = await startRedis();
  let app;
  t.after(() => Promise.resolve(app?.close()).then(() => redis.stop()));
  const { messaging } = await compileRecipe('sentry', redis.url)('sentry');
  app = await NestFactory.createApplicationContext(
    { module: class App {}, imports: [messaging] },
    { logger: false },
  );
  const streams = app.get(RedisStreams);
  await streams.consume('orders', { group: 'billing', concurrency: 8, retries: 0 }, async (n) => {
    if (n === 'later') throw new RetryLaterError('1h');
    if (n % 2 === 0) Sentry.setUser({ id: `user-${String(n)}` });
    await sleep(20 - n);
    throw new Error(`order ${String(n)}`);
  });
  await Promise.all(['later', ...range(20)].map((n) => streams.add('orders', n)));
  await until(() => events.length >= 20);

  assert.deepEqual(
    new Map(
      events.map(({ exception, user, tags }) => [
        exception.values[0].value,
        [user?.id, tags.stream],
      ]),
    ),
    new Map(range(20).map((n) => [`order ${n}`, [n % 2 ? undefined : `user-${n}`, 'orders']])),
  );
});
