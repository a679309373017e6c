import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { Redis } from 'ioredis';
import {
  RedisMessagingHealth,
  RedisMessagingModule,
  UnrecoverableError,
} from 'nestjs-redis-messaging';
import { type RedisServer, startRedis } from '../../tools/redis/index.js';
import { App, compile } from '../support/app.js';
import { FaultProxy } from '../support/proxy.js';
import { until } from '../support/until.js';

const UP = { status: 'up' };
let server: RedisServer;
let redis: Redis;
const cleanUps: (() => unknown)[] = [];

beforeAll(async () => {
  server = await startRedis();
  redis = new Redis(server.url);
});

afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
  await redis.flushall();
});

afterAll(async () => {
  await redis.quit();
  await server.stop();
});

async function build() {
  const proxy = await FaultProxy.start(server.port);
  const nest = await compile({
    imports: [RedisMessagingModule.forRoot({ connection: proxy.url }), TerminusModule],
  });
  const app = new App(nest);
  cleanUps.push(
    () => proxy.stop(),
    () => app.close(),
  );
  const health = nest.get(RedisMessagingHealth);
  const status = async (options?) => (await health.check('redis', options)).redis;
  const untilDown = () =>
    until(async () => {
      const found = await status();
      return found.status === 'down' && found.message;
    });
  const untilUp = () => until(async () => (await status()).status === 'up');
  return { app, proxy, health, status, untilDown, untilUp };
}

async function boot() {
  const built = await build();
  await built.app.nest.init();
  return built;
}

test('is up only between the boot and the shutdown', async () => {
  const { app, health, status } = await build();
  const notRunning = { status: 'down', message: 'The app is starting or shutting down.' };
  expect(await status()).toEqual(notRunning);
  await app.nest.init();
  expect(await health.check()).toEqual({ 'redis-messaging': UP });
  await app.close();
  expect(await status()).toEqual(notRunning);
});

test('terminus passes it, fails it in an outage, and passes it afterwards', async () => {
  const { app, proxy, health, untilDown, untilUp } = await boot();
  const check = () => app.nest.get(HealthCheckService).check([() => health.check('redis')]);
  expect(await check()).toMatchObject({ status: 'ok', info: { redis: UP } });

  proxy.down();
  expect(await untilDown()).toMatch(/connection to Redis is down/);
  await expect(check()).rejects.toMatchObject({
    status: 503,
    response: { error: { redis: { status: 'down' } } },
  });

  proxy.up();
  await untilUp();
  expect(await check()).toMatchObject({ status: 'ok' });
});

test('gives up on a Redis that has gone silent', async () => {
  const { proxy, status } = await boot();
  proxy.blackHole();
  expect(await status({ limits: [{ stream: 'orders', maxLag: 0 }], timeout: 50 })).toEqual({
    status: 'down',
    message: 'Redis did not answer within 50 ms.',
  });
  proxy.reset();
});

test('is down while every slot is held by a run past its timeout', async () => {
  const { app, untilDown, untilUp } = await boot();
  let release;
  const held = new Promise((resolve) => (release = resolve));
  await app.streams.consume('orders', { group: 'billing', timeout: 20 }, () => held);
  await app.streams.add('orders', 1);
  expect(await untilDown()).toMatch(/"orders".* is stuck \(every slot/);
  release();
  await untilUp();
});

test('is down while Redis keeps refusing a consumer', async () => {
  const { app, untilDown } = await boot();
  await app.streams.consume('orders', { group: 'billing' }, () => {});
  await redis.set('orders', 'not a stream');
  expect(await untilDown()).toMatch(/is stuck .*WRONGTYPE/);
});

test('holds each group to the limits on lag and dead letters', async () => {
  const { app, status } = await boot();
  await redis.xgroup('CREATE', 'orders', 'elsewhere', '0', 'MKSTREAM');
  await app.streams.consume('orders', { group: 'billing' }, () => {
    throw new UnrecoverableError();
  });
  await app.addAll('orders', [1, 2]);
  await app.untilDeadLetters('orders', 2);
  const under = (limit) => status({ limits: [{ stream: 'orders', ...limit }] });

  expect(await under({ maxLag: '2', maxDeadLetters: 2 })).toEqual(UP);
  expect(await under({ group: 'billing', maxLag: 0 })).toEqual(UP);
  expect(await under({ maxLag: 1, maxDeadLetters: 1 })).toEqual({
    status: 'down',
    message:
      '"orders" (group "billing") has 2 dead letter(s), over 1. "orders" (group "elsewhere") has a lag of 2, over 1.',
  });
  expect(await under({ group: 'biling', maxLag: 9 })).toEqual({
    status: 'down',
    message: '"orders" has no group "biling".',
  });
});

test.each([
  [{ limits: [{ stream: 'orders' }] }, /limits nothing/],
  [{ limits: [{ maxLag: 1 }] }, /"stream" must be a name/],
  [{ limits: [{ stream: 'orders', maxLag: -1 }] }, /"maxLag" must be a whole number/],
  [{ limit: [] }, /Did you mean "limits"/],
])('refuses %j', async (options, error) => {
  await expect((await build()).status(options)).rejects.toThrow(error);
});
