// Runs what `npm start` runs. After a change to the shop or the library: `npm run build:shop`.
import { exec } from 'node:child_process';
import { delimiter, dirname } from 'node:path';
import { promisify } from 'node:util';
import { afterEach, expect, test } from '@jest/globals';
import { Redis } from 'ioredis';
import { io } from 'socket.io-client';
import { freePort, startRedis } from '../../tools/redis/index.js';
import { until } from '../support/until.js';
import { launchSample } from './launch-sample.js';
import { shopClient } from './shop-client.js';

let cleanups = [];

afterEach(async () => {
  for (const cleanup of cleanups.toReversed()) await cleanup();
  cleanups = [];
});

test('its own Redis comes back with its orders, and Ctrl-C leaves no process', async () => {
  const shop = launch();
  await shop.opened();
  const ada = shopClient(shop.url, 'ada');
  const redis = new Redis(Number(/-p (\d+)/.exec(shop.output)[1]), '127.0.0.1');
  redis.on('error', () => {});
  cleanups.push(() => redis.disconnect());
  const redisPid = async () => Number(/process_id:(\d+)/.exec(await redis.info('server'))[1]);

  const id = await ada.buy({ item: 'Huila beans' });
  process.kill(await redisPid(), 'SIGTERM');
  await until(() => shop.output.includes('Redis ended. Starting it again.'));
  await until(async () => (await ada.post(`/warehouse/${id}/packed`)).ok);
  await until(async () => (await ada.get('/orders'))[0].stage === 'shipped');
  // Another group counts the sales.
  await until(async () => (await ada.get('/sales')).orders > 0);
  expect(await ada.get('/sales')).toEqual({ orders: 1, amount: 1450 });

  const taken = launch({ PORT: new URL(shop.url).port });
  expect(await taken.exited).toEqual([1, null]);
  expect(taken.output).toMatch(/Port \d+ is not free/);

  const tab = io(shop.url, { transports: ['websocket'], auth: { user: 'ada' } });
  cleanups.push(() => tab.close());
  await new Promise((resolve) => tab.once('unread', resolve));
  const restarted = await redisPid();
  expect(await shop.interrupt()).toEqual([0, null]);
  expect(() => process.kill(-shop.pid!, 0)).toThrow('ESRCH');
  expect(() => process.kill(restarted, 0)).toThrow('ESRCH');
}, 90_000);

test("the page's command reaches REDIS_URL's database as any user, and shows no password", async () => {
  const server = await startRedis({ args: ['--requirepass', 'hunter2'] });
  cleanups.push(() => server.stop());
  const shop = launch({ REDIS_URL: `redis://:hunter2@127.0.0.1:${server.port}/3` });
  await shop.opened();

  const user = shopClient(shop.url, "o'hara $HOME");
  const { command } = await user.get('/demo');
  expect(command + shop.output).not.toContain('hunter2');
  const PATH = dirname(process.env.REDIS_SERVER_BIN) + delimiter + process.env.PATH;
  await promisify(exec)(`echo hunter2 | ${command}`, { env: { PATH } });
  await until(async () => (await user.get('/orders'))[0]?.stage === 'warehouse');
  expect(await user.get('/orders')).toMatchObject([{ item: 'Order 8412', amount: 4999 }]);
}, 60_000);

test('another program places an order with only the AsyncAPI document', async () => {
  const server = await startRedis();
  cleanups.push(() => server.stop());
  const shop = launch({ REDIS_URL: server.url });
  await shop.opened();
  const ada = shopClient(shop.url, 'ada');

  const { channels, operations, components } = await ada.get('/asyncapi.json');
  expect(Object.keys(operations)).toEqual([
    'send_order-events',
    'send_orders',
    'receive_user_userId_events',
    'send_user_userId_events',
  ]);
  expect(components.schemas.orders.required).toEqual(['amount']);

  const redis = new Redis(server.url);
  cleanups.push(() => redis.disconnect());
  const { address, messages } = channels.orders;
  const order = JSON.stringify({ userId: 'ada', item: 'Teapot', amount: 2500 });
  await redis.xadd(address, '*', messages.orders['x-redis'].field, order);
  await until(async () => (await ada.get('/orders'))[0]?.stage === 'warehouse');
  expect(await ada.get('/orders')).toMatchObject([{ item: 'Teapot', amount: 2500 }]);
}, 60_000);

test('a PORT that is no number ends the start, with the cause', async () => {
  const shop = launch({ PORT: 'eighty' });
  expect(await shop.exited).toEqual([1, null]);
  expect(shop.output).toMatch(/PORT is "eighty"/);
});

test('a stopped Redis ends the start with the cause, once and with no stack', async () => {
  const port = await freePort();
  const shop = launch({ REDIS_URL: `redis://127.0.0.1:${port}` });
  expect(await shop.exited).toEqual([1, null]);
  expect(shop.output.match(new RegExp(`127.0.0.1:${port} can't be reached`, 'g'))).toHaveLength(1);
  expect(shop.output).not.toMatch(/^\s+at /m);
}, 60_000);

function launch(env = {}) {
  const shop = launchSample('build/tools/start.js', env);
  cleanups.push(() => shop.interrupt());
  return shop;
}
