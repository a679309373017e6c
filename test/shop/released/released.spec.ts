// `npm start` keeps its data, so the shop must finish the orders that its last release stored.
import 'reflect-metadata';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { Redis } from 'ioredis';
import { RedisMessagingAdmin } from 'nestjs-redis-messaging';
import { WebModule } from '../../../apps/shop/src/web.module.js';
import { WorkerModule } from '../../../apps/shop/src/worker.module.js';
import { OPTIONS } from '../../../libs/redis-messaging/src/nest/redis-messaging.module.js';
import { startRedis } from '../../../tools/redis/index.js';
import { loadFixture } from '../../formats/load.js';
import { until } from '../../support/until.js';
import { shopClient } from '../shop-client.js';

const ACTIONS = {
  pack: (id) => `/warehouse/${id}/packed`,
  cancel: (id) => `/orders/${id}/cancel`,
  redrive: (id) => `/demo/orders/${id}/redrive`,
};

let server;
let app;
let ada;
let ids;

beforeAll(async () => {
  server = await startRedis();
  process.env.REDIS_URL = server.url;
  const redis = new Redis(server.url);
  ({ ids } = await loadFixture(redis, '../shop/released', 15_000));
  redis.disconnect();
  // With no retention, which would trim the fixture by the date on which it was made.
  const moduleRef = await Test.createTestingModule({ imports: [WebModule, WorkerModule] })
    .overrideProvider(OPTIONS)
    .useValue({ connection: server.url, lease: '2s', defaults: { backoff: '100ms' } })
    .compile();
  app = moduleRef.createNestApplication({ logger: false, forceCloseConnections: true });
  await app.listen(0, '127.0.0.1');
  ada = shopClient(await app.getUrl(), 'ada');
});

afterAll(async () => {
  await app.close();
  await server.stop();
});

test.each([
  ['toPack', ['pack'], 'shipped', 'charged, shipped'],
  ['toCancel', ['cancel'], 'released', 'charged, refunded'],
  ['halfCancelled', ['cancel'], 'released', 'charged, refunded'],
  ['charging', ['pack'], 'shipped', 'charged, shipped'],
  ['refunding', [], 'released', 'charged, refunded'],
  ['refundFailed', ['redrive'], 'released', 'charged, refunded'],
  ['declined', ['redrive', 'pack'], 'shipped', 'charged, shipped'],
  ['unanswered', ['redrive', 'pack'], 'shipped', 'charged, refunded, charged, shipped'],
  ['shipped', [], 'review', 'charged, shipped'],
  ['shipping', [], 'review', 'charged, shipped'],
])('the order "%s", after %j, gets to "%s"', async (name, actions, last, effects) => {
  for (const action of actions)
    expect((await ada.post(ACTIONS[action](ids[name]))).status).toBe(204);
  const story = async () =>
    (await ada.get('/orders')).find(({ id }) => id === ids[name]).history.map(({ what }) => what);
  await until(async () => (await story()).includes(last));
  const counted = (await story()).filter((what) => /^(charged|refunded|shipped)$/.test(what));
  expect(counted.join(', ')).toBe(effects);
});

test('an order that failed after its parcel had left keeps its charge, and a letter that says why', async () => {
  const letters = await app.get(RedisMessagingAdmin).deadLetters('orders');
  expect(letters.find(({ messageId }) => messageId === ids.parcelLeft)).toMatchObject({
    error: { message: expect.stringContaining('The parcel has left.') },
    notUndone: ['reserve', 'charge', 'ship'],
  });
});
