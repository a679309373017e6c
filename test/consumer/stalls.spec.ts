import { expect } from '@jest/globals';
import {
  DeadLetterHandler,
  RedisMessagingHealth,
  StreamBatchHandler,
  UnrecoverableError,
} from 'nestjs-redis-messaging';
import { decline, range, recorder, sorted } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const hourly = (max) => ({ max, per: '1h' });
const batchHandler = (t, options, behave?) =>
  recorder(StreamBatchHandler(t.stream, { group: GROUP, ...options }), behave);
const sizesOf = (handler) => handler.payloads.map(({ length }) => length);

for (const size of [1, 10]) {
  scenario(`expired and unreadable messages take no permit, at size ${size}`, async (t) => {
    const expired = ['_payload', '"late"', '_expires', 1e12];
    for (const _ of range(40)) await t.redis.xadd(t.stream, '*', ...expired);
    await t.redis.xadd(t.stream, '*', '_payload', '{broken');
    const options = { rateLimit: hourly(3) };
    const handler = size === 1 ? t.handler(options) : batchHandler(t, { ...options, size });
    const app = await t.boot([handler]);
    await app.addAll(t.stream, range(3));
    await t.drained();
    expect(handler.payloads.flat()).toHaveLength(3);
    expect(app.eventsOf('expired')).toHaveLength(40);
  });
}

scenario('messages that expire while they wait for a permit leave it to later ones', async (t) => {
  const handler = t.handler({ rateLimit: { max: 5, per: 500 } });
  const app = await t.boot([handler]);
  await Promise.all(range(200).map((n) => app.streams.add(t.stream, n, { ttl: 400 })));
  await app.streams.add(t.stream, 'last');
  await until(() => handler.payloads.includes('last'), 10_000);
  expect(handler.calls.length + app.eventsOf('expired').length).toBe(201);
});

scenario("other groups' dead letters take no permit", async (t) => {
  const refuse = () => Promise.reject(new UnrecoverableError());
  const other = t.handler({ group: 'other' }, refuse);
  const own = t.handler({}, (n) => n === 'own' && refuse());
  const alerts = recorder(DeadLetterHandler(t.stream, { group: GROUP, rateLimit: hourly(1) }));
  const app = await t.boot([other, own, alerts]);
  await app.addAll(t.stream, range(10));
  await app.untilDeadLetters(t.stream, 10);
  await app.streams.add(t.stream, 'own');
  await until(() => alerts.calls.length === 1);
});

scenario('a batch is no larger than its rate limit allows at its start', async (t) => {
  const handler = batchHandler(t, { size: 100, wait: '10s', rateLimit: { max: 20, per: 300 } });
  await (await t.boot([handler])).addAll(t.stream, range(60));
  await t.drained();
  expect(Math.max(...sizesOf(handler))).toBeLessThanOrEqual(20);
});

scenario('due retries take turns with a redrive', async (t) => {
  let isBroken = true;
  const behave = (n) =>
    isBroken && (n === 'retry' ? decline() : Promise.reject(new UnrecoverableError()));
  const first = await t.boot([t.handler({ backoff: '1h' }, behave)]);
  const [id] = await first.addAll(t.stream, ['retry', ...range(1000)]);
  await until(() => first.eventsOf('dead-letter').length === 1000);
  await first.close();
  isBroken = false;
  await (await t.boot()).admin.redrive(t.stream);
  await t.redis.zadd(`{${t.stream}}:retries:${GROUP}`, 0, id);

  const handler = t.handler();
  await t.boot([handler]);
  await until(() => handler.calls.length === 1001);
  expect(handler.payloads.indexOf('retry')).toBeLessThan(5);
});

scenario('batches that fail in a short outage are tried again whole', async (t) => {
  await (await t.boot()).addAll(t.stream, range(2000));
  const handler = batchHandler(t, { size: 100, wait: '1h', backoff: '1h' }, ([{ ctx }]) => {
    if (ctx.attempt === 1) decline();
  });
  const app = await t.boot([handler]);
  await until(() => app.eventsOf('retry').length >= 2000);
  // The outage ends, and all the retries fall due.
  const retries = `{${t.stream}}:retries:${GROUP}`;
  await t.redis.zunionstore(retries, 1, retries, 'WEIGHTS', 0);
  await t.drained();
  expect(sizesOf(handler)).toEqual(range(40).map(() => 100));
});

scenario('one bad member is found by halves, and delays the others by one backoff', async (t) => {
  await (await t.boot()).addAll(t.stream, range(256));
  const done = [];
  const backoff = (attempt) => (attempt === 1 ? 50 : '1h');
  const handler = batchHandler(t, { size: 256, wait: '1h', backoff }, (members) => {
    const payloads = members.map(({ payload }) => payload);
    if (payloads.includes(77)) decline();
    done.push(...payloads);
  });
  await t.boot([handler]);
  await until(() => done.length === 255);
  expect(handler.calls.length).toBeLessThanOrEqual(18);
  expect(sorted(done)).toEqual(range(256).filter((n) => n !== 77));
});

scenario('messages that wait behind their key count as lag', async (t) => {
  const gate = t.gate();
  const app = await t.boot([t.handler({ ordered: true, concurrency: 5 }, () => gate.opened)]);
  await Promise.all(range(2000).map((n) => app.streams.add(t.stream, n, { key: 'one' })));
  await until(async () => (await t.view()).unread.length === 0);

  expect(await app.groupStats(t.stream, GROUP)).toMatchObject({ lag: 1999, pending: 1 });
  const limits = [{ stream: t.stream, maxLag: 1000 }];
  const { backlog } = await app.nest
    .get(RedisMessagingHealth)
    .check('backlog', { limits, timeout: '10s' });
  expect(backlog).toMatchObject({ status: 'down', message: expect.stringContaining('1999') });
});
