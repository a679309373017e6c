import { expect } from '@jest/globals';
import { BY_GROUP, LONG, signalOf, untilFinished, untilSuspended } from '../support/flows.js';
import { range } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const daily = (max) => ({ perKey: { rateLimit: { max, per: '1d' } } });
const queuesOf = (t) => `{${t.stream}}:lines:${GROUP}`;

/** Adds messages before any consumer runs. */
async function backlog(t, payloads, optionsOf, module = {}) {
  const app = await t.boot([t.handler()], { ...module, consume: false });
  await Promise.all(payloads.map((it) => app.streams.add(t.stream, it, optionsOf(it))));
  return app;
}

/** Leaves all the stream's messages in queues that were built for `options`. */
async function queueUp(t, options, module = {}, redis = t.redis) {
  const stuck = t.handler(options, () => t.gate().opened);
  const app = await t.boot([stuck], { ...module, shutdownTimeout: 0 });
  const count = await redis.xlen(t.stream);
  await until(async () => stuck.calls.length && (await redis.zcard(queuesOf(t))) === count - 1);
  await app.close();
}

/** How often Redis has run the commands whose names match. */
async function callsOf(redis, name = '\\S+') {
  const stats = await redis.info('commandstats');
  const rows = [...stats.matchAll(new RegExp(`cmdstat_${name}:calls=(\\d+)`, 'g'))];
  return rows.reduce((sum, [, calls]) => sum + Number(calls), 0);
}

for (const options of [{ perKey: { concurrency: 1 } }, { ordered: true }]) {
  scenario(
    `L1: a key that comes free goes before a lower priority, with ${Object.keys(options)[0]}`,
    async (t) => {
      const priorities = ['low', 'normal', 'high'].flatMap((each) => range(5).map(() => each));
      await backlog(t, priorities, (priority) => ({ priority, key: priority }));
      const handler = t.handler({ ...options, priorities: true });
      await untilFinished(await t.boot([handler]), t.stream);

      expect(handler.payloads).toEqual(priorities.toReversed());
    },
  );
}

scenario('L1: an ordered key keeps its order, and ranks by its first message', async (t) => {
  const sent = ['a low', 'a high', 'b normal', 'b low', 'b high', 'c high', 'c normal'];
  await backlog(t, sent, (what) => ({ key: what[0], priority: what.slice(2) }));
  const handler = t.handler({ ordered: true, priorities: true });
  await untilFinished(await t.boot([handler]), t.stream);

  expect(handler.payloads.join()).toBe('c high,b normal,c normal,a low,a high,b low,b high');
});

scenario("L1: expired messages don't use up their priority's start", async (t) => {
  for (const _ of range(200))
    await t.redis.xadd(t.stream, '*', '_payload', '0', '_priority', 'low', '_expires', 1e12);
  await backlog(t, ['low', ...range(100).map(() => 'high')], (priority) => ({ priority }));
  const handler = t.handler({ priorities: true });
  await untilFinished(await t.boot([handler]), t.stream);

  expect(handler.payloads.indexOf('low')).toBe(19);
});

scenario('L1: a high message goes next, though many low ones were woken before it', async (t) => {
  const [go, woken] = [signalOf(t), []];
  const handler = t.handler({ priorities: true, concurrency: 50 }, async (priority, ctx) => {
    await ctx.waitFor('go', go.for(priority), LONG);
    woken.push(priority);
  });
  await backlog(t, [...range(800).map(() => 'low'), 'high'], (priority) => ({ priority }));
  const app = await t.boot([handler]);
  await untilSuspended(app, t.stream, 801);
  await app.admin.pause(t.stream, BY_GROUP);
  for (const priority of ['low', 'high']) await app.streams.signal(go.for(priority), null);
  await app.admin.resume(t.stream, BY_GROUP);
  await until(() => woken.includes('high'));

  expect(woken.indexOf('high')).toBe(0);
});

scenario("L5: a deploy that raises a key's rate limit frees its backlog at once", async (t) => {
  await backlog(t, range(10), () => ({ key: 'k' }));
  const [before, after] = [t.handler(daily(3)), t.handler(daily(8))];
  const app = await t.boot([before]);
  const order = `{${t.stream}}:turns:${GROUP}:2`;
  await until(async () => (await t.redis.zcount(order, (Date.now() + 1e6) * 1000, '+inf')) === 1);
  await app.close();
  await t.boot([after]);
  await until(() => after.calls.length === 5);

  expect([...before.payloads, ...after.payloads]).toEqual(range(8));
});

scenario(
  'L5: every process follows the rules of the newest, until that one is withdrawn',
  async (t) => {
    await backlog(t, range(10), () => ({ key: 'k' }));
    const limited = (concurrency, slots) =>
      t.handler({ concurrency: slots, perKey: { concurrency } }, () => t.gate().opened);
    const [older, newer, canary] = [limited(1, 10), limited(4, 1), limited(1, 1)];
    const module = { shutdownTimeout: 0 };
    const app = await t.boot([older], module);
    await until(() => older.calls.length === 1);
    await t.boot([newer], module);
    await until(() => older.calls.length + newer.calls.length === 4);

    const withdrawn = await t.boot([canary], module);
    await until(async () => (await t.redis.zcard(`{${t.stream}}:rules:${GROUP}`)) === 3);
    const running = older.calls.length;
    for (const key of ['other', 'other']) await app.streams.add(t.stream, key, { key });
    const others = (...handlers) =>
      handlers.flatMap(({ payloads }) => payloads).filter((it) => it === 'other').length;
    await until(() => others(older, newer, canary) > 0);
    await until(async () => await t.redis.hget(`{${t.stream}}:slots:${GROUP}`, 'waits:5:other'));
    expect(others(older, newer, canary)).toBe(1);
    await withdrawn.close();
    await until(() => others(older, newer) === 2);
    expect(older.calls.length - others(older)).toBe(running);
  },
);

scenario.ownServer('L5: a backlog comes under `fair` in order, and at little cost', async (t) => {
  const server = await t.server();
  const [redis, module] = [t.client(server.url), { connection: server.url }];
  await backlog(t, range(1500), (n) => ({ key: Math.floor(n / 500) }), module);
  await queueUp(t, { priorities: true }, module, redis);
  await redis.config('RESETSTAT');
  const handler = t.handler({ priorities: true, fair: true, concurrency: 50 });
  await t.boot([handler], module);
  await until(() => handler.calls.length === 1500);

  expect(await callsOf(redis)).toBeLessThan(1500 * 5);
  expect(handler.payloads.filter((n) => n < 500)).toEqual(range(500));
  expect(handler.payloads.slice(0, 30).filter((n) => n >= 1000)).toHaveLength(10);
});

scenario.ownServer(
  'keys that another program has acknowledged are passed over in a few calls',
  async (t) => {
    const server = await t.server();
    const [redis, module] = [t.client(server.url), { connection: server.url }];
    const app = await backlog(t, range(1000), (key) => ({ key }), module);
    await queueUp(t, { fair: true }, module, redis);
    await redis.xack(
      t.stream,
      GROUP,
      ...(await redis.xrange(t.stream, '-', '+')).map(([id]) => id),
    );
    await app.streams.add(t.stream, 'live');
    await redis.config('RESETSTAT');
    const handler = t.handler({ fair: true });
    await t.boot([handler], module);
    await until(() => handler.calls.length === 1);

    expect(handler.payloads).toEqual(['live']);
    expect(await callsOf(redis, 'evalsha')).toBeLessThan(100);
  },
);

scenario('a message that is cancelled leaves its queue', async (t) => {
  const options = { priorities: true, fair: true };
  const app = await backlog(t, ['first'], () => ({ priority: 'high' }));
  const jobs = await Promise.all(
    ['a', 'a', 'b'].map((key) =>
      app.streams.submit(t.stream, key, { ...BY_GROUP, key, priority: 'low' }),
    ),
  );
  await queueUp(t, options);
  const left = async () => [
    await t.redis.zcard(queuesOf(t)),
    await t.redis.zcard(`{${t.stream}}:turns:${GROUP}:3`),
  ];
  for (const job of jobs.slice(1)) await job.cancel();
  expect(await left()).toEqual([1, 1]);
  await jobs[0].cancel();
  expect(await left()).toEqual([0, 0]);
});

scenario('a message that an older process has put in a second queue runs once', async (t) => {
  await backlog(t, ['first', 'second'], () => ({ key: 'a' }));
  await queueUp(t, { fair: true });
  const [member] = await t.redis.zrange(queuesOf(t), '-1', '-1');
  await t.redis.zadd(queuesOf(t), 0, member.replace('2n1:a', '2n0:'));
  await t.redis.zadd(`{${t.stream}}:turns:${GROUP}:2`, 0, '2n0:');
  const handler = t.handler({ fair: true, concurrency: 5 });
  await untilFinished(await t.boot([handler]), t.stream);

  expect(handler.calls).toHaveLength(2);
});
