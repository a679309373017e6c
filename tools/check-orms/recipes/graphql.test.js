import 'reflect-metadata';
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { NestFactory } from '@nestjs/core';
import { createClient } from 'graphql-ws';
import { Redis } from 'ioredis';
import WebSocket from 'ws';
import { startRedis } from '../../../build/check-orms/tools/redis/index.js';
import { until } from '../support/app.js';
import { RedisPubSub, RedisStreams } from '../support/library.js';
import { compileRecipe } from '../support/recipe.js';

const server = await startRedis();
const redis = new Redis(server.url);
let app;
after(async () => {
  await app?.close();
  redis.disconnect();
  await server.stop();
});
const { AppModule } = await compileRecipe('graphql', server.url)('app.module');
app = await NestFactory.create(AppModule, { logger: ['error'], abortOnError: false });
await app.listen(0, '127.0.0.1');
const url = `${await app.getUrl()}/graphql`.replace('http', 'ws');

const add = (key, amount) => app.get(RedisStreams).add('orders', { amount }, { key });
const isReading = async () => (await redis.client('LIST')).includes('cmd=xread');
const isListening = async () => (await redis.pubsub('NUMSUB', 'prices'))[1] > 0;

function subscribe(t, query) {
  const client = createClient({
    url,
    webSocketImpl: WebSocket,
    retryAttempts: 0,
    lazy: false,
    onNonLazyError() {},
  });
  t.after(() => client.dispose());
  const [values, errors] = [[], []];
  const complete = client.subscribe(
    { query },
    {
      next: (result) => values.push(result.errors ?? Object.values(result.data)[0]),
      error: (error) => errors.push(error),
      complete() {},
    },
  );
  return { values, errors, complete, hangUp: () => client.terminate() };
}

for (const end of ['complete', 'hangUp']) {
  void test(`a channel's subscription is filtered, and ${end} unsubscribes from Redis`, async (t) => {
    const prices = subscribe(t, 'subscription { priceChanged(sku: "tea") { cents } }');
    await until(isListening);
    for (const [cents, sku] of ['tea', 'jam', 'tea'].entries()) {
      await app.get(RedisPubSub).publish('prices', { sku, cents });
    }
    await until(() => prices.values.length >= 2);
    assert.deepEqual(prices.values, [{ cents: 0 }, { cents: 2 }]);

    prices[end]();
    await until(async () => !(await isListening()));
  });

  void test(`a stream's subscription is filtered and resumes, and ${end} frees its reader`, async (t) => {
    const ordersAfter = (cursor) =>
      subscribe(
        t,
        `subscription { orderPlaced(userId: "ada", atLeast: 10, after: ${JSON.stringify(cursor)}) { cursor amount } }`,
      );
    const first = ordersAfter(null);
    await until(isReading);
    const [, , cursor] = await Promise.all([add('ada', 9), add('bob', 10), add('ada', 11)]);
    await until(() => first.values.length > 0);
    assert.deepEqual(first.values, [{ cursor, amount: 11 }]);

    first[end]();
    await until(async () => !(await isReading()));

    await add('ada', 12);
    const second = ordersAfter(cursor);
    await add('ada', 13);
    await until(() => second.values.length >= 2);
    assert.deepEqual(
      second.values.map(({ amount }) => amount),
      [12, 13],
    );
    second[end]();
    await until(async () => !(await isReading()));
  });
}

void test('the client is told when the past is gone, and can get a new cursor', async (t) => {
  const [oldest, , newest] = await Promise.all([add('ada', 1), add('ada', 2), add('ada', 3)]);
  await redis.xtrim('orders', 'MAXLEN', 1);
  const orders = subscribe(
    t,
    `subscription { orderPlaced(userId: "ada", atLeast: 0, after: "${oldest}") { amount } }`,
  );
  const cursor = subscribe(t, '{ ordersCursor }');

  await until(() => orders.errors.length > 0 && cursor.values.length > 0);
  assert.match(orders.errors[0][0].message, /can't be followed without a gap/);
  assert.deepEqual([orders.values, cursor.values], [[], [newest]]);
  await until(async () => !(await isReading()));
});
