import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { defineStream, RedisMessagingModule, Repeat } from 'nestjs-redis-messaging';
import { TestMessaging } from 'nestjs-redis-messaging/testing';
import { z } from 'zod';
import { Engine } from '../../libs/redis-messaging/src/engine.js';
import { breakableRedis } from '../support/breakable-redis.js';
import { decline, range, recorder } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const HOUR = 3_600_000;

function repeating(options, behave?) {
  return recorder<any>(Repeat('report', options) as MethodDecorator, behave);
}

const timesOf = (Handler): number[] => Handler.payloads.map(({ dueAt }) => dueAt.getTime());
const gapsIn = (times: number[]) => times.slice(1).map((time, index) => time - times[index]);
/** On a busy machine ticks merge, so a gap may be any multiple of its period. */
const hasChangedPeriod = (times: number[], before: number, after: number) =>
  gapsIn(times).some((gap) => gap % after === 0 && gap % before !== 0);

/** Stores a timed entry with only what the first release of format 2 gave it. */
const STORE_AS_RELEASED = `
local timing = cjson.decode(ARGV[2])
redis.call('HSET', KEYS[1], ARGV[1], cmsgpack.pack({ unpack(ARGV, 3) }, nil, timing), timing.name, ARGV[1])`;

/** Takes some ms off the lease on a `@Repeat`'s schedule, and gives the time at which it ends. */
const SHORTEN_LEASE = `
local fields, ttl, timing = cmsgpack.unpack(redis.call('HGET', KEYS[1], 'tick'))
timing.heldUntil = timing.heldUntil - ARGV[1]
redis.call('HSET', KEYS[1], 'tick', cmsgpack.pack(fields, ttl, timing))
return timing.heldUntil`;

/** Apps of one prefix share a schedule index, so each test takes a prefix of its own. */
function setUp(t) {
  const prefix = `${t.id}:`;
  const key = prefix + t.stream;
  return {
    boot: (providers = [], options = {}) => t.boot(providers, { prefix, ...options }),
    ticks: `${prefix}redis-messaging:repeat:report`,
    entries: () => t.redis.xrange(key, '-', '+'),
    rows: () => t.redis.zrange(`${prefix}redis-messaging:timetable`, 0, -1),
    fields: () => t.redis.hlen(`{${key}}:scheduled`),
    store: async (id, timing, values) => {
      await t.redis.eval(
        STORE_AS_RELEASED,
        1,
        `{${key}}:scheduled`,
        id,
        JSON.stringify(timing),
        ...values,
      );
      await t.redis.zadd(
        `${prefix}redis-messaging:timetable`,
        timing.due ?? timing.after,
        `${id} ${key}`,
      );
    },
  };
}

/** With a `ttl`, an entry's expiry tells which tick it is. */
const expiriesOf = (entries): number[] => entries.map(([, fields]) => Number(fields.at(-1)));

async function testApp(t, providers) {
  const messaging = await TestMessaging.start({ url: (await t.server()).url });
  t.defer(() => messaging.stop());
  const imports = [RedisMessagingModule.forRoot({ connection: messaging.url })];
  const nest = await messaging.attach(Test.createTestingModule({ imports, providers })).compile();
  return { messaging, ...(await t.start(nest).then(({ streams }) => ({ streams }))) };
}

scenario('each tick of a repeat makes one message, though several processes race', async (t) => {
  const { boot, entries, rows, fields } = setUp(t);
  const apps = await Promise.all(range(4).map(() => boot()));
  const options = { name: 'digest', every: 150, ttl: '1h', key: 'k', headers: { a: 'b' } };
  await Promise.all(apps.map(({ streams }) => streams.repeat(t.stream, 'x', options)));
  // Each of these makes its process look at the schedule index at the time of a tick.
  await until(async () => (await entries()).length > 0);
  const first = expiriesOf(await entries())[0] - HOUR;
  for (const { streams } of apps) await streams.schedule(`${t.stream}2`, 0, { at: first + 150 });
  await until(async () => (await entries()).length >= 8);

  expect(await apps[0].streams.cancelRepeat(t.stream, 'digest')).toBe(true);
  expect(await apps[1].streams.cancelRepeat(t.stream, 'digest')).toBe(false);
  const made = await entries();
  for (const gap of gapsIn(expiriesOf(made))) expect([gap > 0, gap % 150]).toEqual([true, 0]);
  for (const [id, values] of made) {
    expect(values.slice(0, -1)).toEqual([
      '_payload',
      '"x"',
      '_headers',
      '{"a":"b"}',
      '_key',
      'k',
      '_expires',
    ]);
    expect(Number.parseInt(id)).toBeGreaterThanOrEqual(Number(values.at(-1)) - HOUR);
  }
  await until(async () => (await rows()).length + (await fields()) === 0);
  expect(await entries()).toEqual(made);
});

scenario.ownServer(
  'a lost reply to a tick makes no second message, and ends no repeat',
  async (t) => {
    const { proxy, redis } = await breakableRedis(t);
    const app = await t.boot([], { connection: proxy.url });
    await app.streams.repeat(t.stream, 1, { name: 'n', every: 200, ttl: '1h' });
    await until(() => redis.xlen(t.stream));
    await proxy.cutBeforeReply(/\{"every":200\}/);
    await until(async () => (await redis.xlen(t.stream)) >= 4, 8000);

    for (const gap of gapsIn(expiriesOf(await redis.xrange(t.stream, '-', '+'))))
      expect([gap > 0, gap % 200]).toEqual([true, 0]);
  },
);

scenario('ticks that were missed while no process ran become one', async (t) => {
  const { boot, entries } = setUp(t);
  const Handler = repeating({ every: 700 });
  const first = await boot([Handler]);
  await first.streams.repeat(t.stream, 1, { name: 'n', every: 700, ttl: '1h' });
  await first.close();
  const stoppedAt = Date.now();
  await until(() => Date.now() > stoppedAt + 1400);
  await boot([Handler]);
  // On a busy machine, the first app may have ticked before it closed.
  const firstSinceStop = () => timesOf(Handler).find((time) => time > stoppedAt);
  await until(
    async () => timesOf(Handler).at(-1)! > firstSinceStop()! && (await entries()).length > 1,
  );

  for (const times of [timesOf(Handler), expiriesOf(await entries()).map((at) => at - HOUR)])
    expect(
      times.filter((time) => time > stoppedAt - 1 && time <= stoppedAt + 1400).length,
    ).toBeLessThanOrEqual(1);
  expect(firstSinceStop()).toBeGreaterThan(stoppedAt + 700);
});

scenario('a @Repeat runs each tick once while processes restart and join', async (t) => {
  const { boot, ticks } = setUp(t);
  const Handler = repeating({ every: 150 });
  for (let round = 1; round <= 3; round++) {
    const app = await boot([Handler]);
    await until(() => Handler.calls.length >= round);
    await app.close();
  }
  await Promise.all(range(3).map(() => boot([Handler])));
  await until(() => Handler.calls.length >= 10);

  for (const gap of gapsIn(timesOf(Handler))) expect([gap > 0, gap % 150]).toEqual([true, 0]);
  for (const { payload, ctx } of Handler.calls) expect(ctx.timestamp >= payload.dueAt).toBe(true);
  await until(async () => (await t.redis.xlen(ticks)) <= 1);
});

scenario('a process that does not run a @Repeat makes none of its ticks', async (t) => {
  const { boot, ticks } = setUp(t);
  const Handler = repeating({ every: 100 });
  const app = await boot([Handler]);
  await until(() => Handler.calls.length);
  await app.close();
  const lastId = async () =>
    (await t.redis.xinfo('STREAM', ticks)).join().match(/last-generated-id,([\d-]+)/)[1];
  const before = await lastId();
  const [other] = await Promise.all([boot(), boot([Handler], { consume: false })]);
  await other.streams.schedule(t.stream, 1, { delay: 400 });
  await until(() => t.redis.xlen(`${t.id}:${t.stream}`));

  expect(await lastId()).toBe(before);
});

scenario("the latest boot's schedule holds, also in the older process", async (t) => {
  const { boot } = setUp(t);
  const times: number[] = [];
  const note = ({ dueAt }) => void times.push(dueAt.getTime());
  await boot([repeating({ every: 100 }, note)]);
  await until(() => times.length);
  const newer = await boot([repeating({ every: 330 }, note)]);
  await until(() => hasChangedPeriod(times, 100, 330));
  await newer.close();
  const from = times.length - 1;
  await until(() => times.length > from + 2);

  for (const gap of gapsIn(times.slice(from))) expect(gap % 330).toBe(0);
  expect(Math.min(...gapsIn(times))).toBeGreaterThan(0);
});

scenario("a withdrawn canary's schedule gives way to the live one, and not before", async (t) => {
  const { boot, ticks } = setUp(t);
  const shortenLease = (ms) => t.redis.eval(SHORTEN_LEASE, 1, `{${ticks}}:scheduled`, ms);
  const times: number[] = [];
  const note = ({ dueAt }) => void times.push(dueAt.getTime());
  // A short lease could run out in a stall, so the test ages a long one.
  const module = { lease: HOUR };
  const [live] = await Promise.all(
    range(2).map(() => boot([repeating({ every: 100 }, note)], module)),
  );
  const recurrence = async () =>
    (await live.admin.upcoming('redis-messaging:repeat:report')).messages[0].recurrence;
  await until(() => times.length);
  const canary = await boot([repeating({ every: 330 }, note)], module);
  await until(() => hasChangedPeriod(times, 100, 330));
  const from = times.length - 1;
  const leaseEnd = await shortenLease(0);
  await until(async () => times.length > from + 3 && (await shortenLease(0)) > leaseEnd);
  for (const gap of gapsIn(times.slice(from))) expect(gap % 330).toBe(0);

  await canary.close();
  await shortenLease(module.lease);
  await until(() => hasChangedPeriod(times.slice(from), 330, 100));
  expect(await recurrence()).toEqual({ every: 100 });
  expect(Math.min(...gapsIn(times))).toBeGreaterThan(0);
});

scenario('a tick is made up if a canary that never ticked has kept it from coming', async (t) => {
  const { boot } = setUp(t);
  const Handler = repeating({ every: 170 });
  // If the canary's lease ran out in a stall, its schedule would be gone before the test had seen it.
  const module = { lease: 1500 };
  await boot([Handler], module);
  await until(() => Handler.calls.length);
  const canary = await boot([repeating({ cron: '0 0 29 2 *' })], module);
  await until(
    async () =>
      (await canary.admin.upcoming('redis-messaging:repeat:report')).messages[0].recurrence.cron,
  );
  await canary.close();
  const closedAt = Date.now();
  await until(() => timesOf(Handler).at(-1)! > closedAt);

  for (const gap of gapsIn(timesOf(Handler))) expect([gap > 0, gap % 170]).toEqual([true, 0]);
});

scenario(
  'a redriven or replayed tick waits for the one that runs in another process',
  async (t) => {
    const { boot, ticks } = setUp(t);
    const stream = 'redis-messaging:repeat:report';
    const gate = t.gate();
    let [running, most] = [0, 0];
    const Handler = repeating({ every: 100, retries: 0 }, async () => {
      if (Handler.calls.length <= 2) decline();
      most = Math.max(most, ++running);
      await gate.opened;
      await sleep(20);
      running--;
    });
    const [app] = await Promise.all(range(3).map(() => boot([Handler])));
    await until(() => running);
    expect(await app.admin.redrive(stream)).toBe(2);
    // As a move back does, this puts an entry before the group while a tick runs.
    await t.redis.xadd(ticks, '*', '_payload', JSON.stringify({ dueAt: new Date(0) }));
    await until(async () => (await t.redis.xpending(ticks, 'report'))[0] === 2);
    gate.open();
    const [first, second] = timesOf(Handler);
    await until(() => [first, second, 0].every((time) => timesOf(Handler).slice(2).includes(time)));

    expect(most).toBe(1);
  },
);

scenario('runs never overlap, and the ticks of a long run become one', async (t) => {
  const { boot } = setUp(t);
  const gate = t.gate();
  const Handler = repeating({ every: 100 }, () => gate.opened);
  const apps = await Promise.all(
    range(2).map(() => boot([Handler], { defaults: { concurrency: 5 } })),
  );
  await until(() => Handler.calls.length && Date.now() > Handler.calls[0].at + 600);
  // A look that has read an earlier time may still be on its way. It ends before a new one does.
  await Promise.all(apps.map(({ nest }) => nest.get(Engine).promoter.lookAtDeclared()));
  expect(Handler.calls).toHaveLength(1);
  gate.open();
  await until(() => Handler.calls.length > 1);

  expect(gapsIn(timesOf(Handler))[0]).toBeGreaterThanOrEqual(600);
});

scenario('a retry waits no longer than the next tick would', async (t) => {
  const Handler = repeating({ every: 150, backoff: '1h', retries: 1 }, decline);
  const app = await setUp(t).boot([Handler]);
  await until(() => Handler.calls.length >= 3);

  expect(Handler.calls.slice(0, 3).map(({ ctx }) => ctx.attempt)).toEqual([1, 2, 1]);
  expect(await app.admin.deadLetters('redis-messaging:repeat:report')).not.toEqual([]);
});

scenario('a @Repeat goes on after Redis has lost its state', async (t) => {
  const { boot, ticks } = setUp(t);
  const Handler = repeating({ every: 100 });
  await boot([Handler]);
  await until(() => Handler.calls.length);
  await t.redis.del(ticks, `{${ticks}}:scheduled`);
  const lostAt = Date.now();
  await until(() => timesOf(Handler).at(-1) > lostAt, 8000);
});

scenario('bad options stop the boot, or reject the call', async (t) => {
  const { boot } = setUp(t);
  await expect(boot([repeating({ cron: '0 0 30 2 *' })])).rejects.toThrow(
    /Recording.handle.*never comes/,
  );
  await expect(boot([repeating({ cron: '@daily', timeZone: 'Nowhere' })])).rejects.toThrow(
    '"timeZone"',
  );
  await expect(boot(range(2).map(() => repeating({ every: '1h' })))).rejects.toThrow(
    'both the repeat',
  );

  const { streams } = await boot();
  const Numbers = defineStream(t.stream, { schema: z.number() });
  await expect(streams.repeat(Numbers, 'x', { name: 'n', every: '1h' })).rejects.toMatchObject({
    code: 'INVALID_PAYLOAD',
  });
  for (const [options, message] of [
    [{ debounceKey: 'k', at: new Date() }, 'needs a "delay"'],
    [{ debounceKey: 'k', delay: 5, dedupeKey: 'k' }, 'Give one of them'],
    [{ debounceKey: 'k', delay: 5, maxDelay: 4 }, 'shorter than "delay"'],
    [{ delay: 5, maxDelay: 9 }, 'needs a "debounceKey"'],
  ] as any[]) {
    await expect(streams.schedule(t.stream, 1, options)).rejects.toThrow(message);
  }
});

scenario('a repeat that is replaced or cancelled leaves nothing behind', async (t) => {
  const { boot, rows, fields, entries } = setUp(t);
  const { streams } = await boot();
  for (const cron of ['@yearly', '@yearly', '0 0 29 2 *'])
    await streams.repeat(t.stream, 1, { name: 7, cron });
  expect([(await rows()).length, await fields()]).toEqual([1, 2]);
  expect(await streams.cancel(t.stream, 'repeat:7')).toBe(false);
  await streams.repeat(t.stream, 2, { name: 7, every: 100 });
  await until(async () => (await entries()).length);
  await streams.cancelRepeat(t.stream, '7');

  expect([await rows(), await fields()]).toEqual([[], 0]);
});

scenario('a debounced edit that comes while the earlier one runs makes one more run', async (t) => {
  const { boot, rows, fields } = setUp(t);
  const gate = t.gate();
  const Handler = t.handler({}, () => gate.opened);
  const { streams } = await boot([Handler]);
  const edit = (n) => streams.schedule(t.stream, n, { debounceKey: 'doc', delay: 200 });
  const first = await Promise.all([1, 2, 3].map(edit));
  await until(() => Handler.calls.length);
  const second = await Promise.all([4, 5].map(edit));
  gate.open();
  await until(
    async () => Handler.calls.length > 1 && (await rows()).length + (await fields()) === 0,
  );

  expect(Handler.payloads).toEqual([3, 5]);
  expect([new Set(first).size, new Set([...first, ...second]).size]).toEqual([1, 2]);
});

scenario('edits that never pause run by maxDelay, and the last one runs', async (t) => {
  const { boot, entries, rows, fields } = setUp(t);
  const apps = await Promise.all([boot(), boot()]);
  let edits = 0;
  while ((await entries()).length < 3) {
    const { streams } = apps[++edits % 2];
    await streams.schedule(t.stream, edits, { debounceKey: 1, delay: 200, maxDelay: 250 });
    await sleep(5);
  }
  await until(async () => (await rows()).length + (await fields()) === 0);

  const payloads = (await entries()).map(([, values]) => Number(values[1]));
  expect(payloads.at(-1)).toBe(edits);
  expect(Math.min(...gapsIn(payloads))).toBeGreaterThan(0);
});

scenario('a debounced message can be brought forward, or cancelled', async (t) => {
  const { boot, entries, rows, fields } = setUp(t);
  const { streams } = await boot();
  const edit = (n, delay) => streams.schedule(t.stream, n, { debounceKey: 'doc', delay });
  await edit(1, '1h');
  expect(await streams.cancel(t.stream, await edit(2, '1h'))).toBe(true);
  expect([await rows(), await fields()]).toEqual([[], 0]);
  await edit(3, '1h');
  await edit(4, 0);
  await until(async () => (await rows()).length === 0);

  expect((await entries()).map(([, values]) => values[1])).toEqual(['4']);
});

scenario.ownServer('advance fires repeats and debounced messages in order', async (t) => {
  const runs: unknown[] = [];
  const note = (payload) => void runs.push(payload.dueAt ? 'tick' : payload);
  const { messaging, streams } = await testApp(t, [
    t.handler({}, note),
    repeating({ every: '50m' }, note),
  ]);
  const edit = (payload) =>
    streams.schedule(t.stream, payload, { debounceKey: 'k', delay: '40m', maxDelay: '80m' });
  await streams.repeat(t.stream, 'old', { name: 'digest', every: '1h' });
  await edit('a');
  await messaging.advance('30m');
  await edit('b');
  const before = await messaging.scheduled(t.stream);
  await streams.repeat(t.stream, 'digest', { name: 'digest', every: '60 min' });

  expect(await messaging.scheduled(t.stream)).toMatchObject([
    { kind: 'repeat', id: 'digest', payload: 'digest', dueAt: before[0].dueAt },
    { kind: 'scheduled', payload: 'b' },
  ]);
  expect(await messaging.scheduled('redis-messaging:repeat:report')).toMatchObject([
    { kind: 'repeat', id: 'report' },
  ]);
  await messaging.advance('35m');
  await edit('c');
  await messaging.advance('14m');
  expect(runs).toEqual(['tick', 'digest']);
  await messaging.advance('41m');
  expect(runs).toEqual(['tick', 'digest', 'c', 'tick', 'digest']);
});

scenario.ownServer('a cron @Repeat ticks at its times, and not while a run sleeps', async (t) => {
  const Handler = repeating({ cron: '0 2 * * *', timeZone: 'Asia/Kolkata' }, (_, ctx) =>
    Handler.calls.length === 1 ? ctx.sleep('nap', '50h') : undefined,
  );
  const { messaging } = await testApp(t, [Handler]);
  await messaging.advance('5d', { eachTick: true });

  const times = [...new Set(timesOf(Handler))];
  expect(new Date(times[0]).toISOString()).toMatch(/T20:30:00.000Z$/);
  expect(gapsIn(times)).toEqual([48 * HOUR, 24 * HOUR, 24 * HOUR]);
});

const eventsOf = (t, options = {}) =>
  defineStream<any>(t.stream, { types: ['edited', 'renamed', 'moved'], ...options }) as any;

scenario('a debounceKey counts within its type', async (t) => {
  const { boot, entries, rows, fields } = setUp(t);
  const { streams } = await boot();
  const { edited, renamed, moved } = eventsOf(t, { typeField: 'kind' }).types;
  const send = (type, n, delay) => streams.schedule(type, n, { debounceKey: 'doc', delay });
  const first = await send(edited, 1, '1h');
  const ids = [await send(renamed, 2, '1h'), await send(moved, 3, '1h')];
  await send(t.stream, 4, 0);
  expect(await send(edited, 5, 0)).toBe(first);
  await until(async () => (await entries()).length === 2);
  expect([await send(renamed, 6, 0), await send(moved, 7, 0)]).toEqual(ids);
  await until(async () => (await rows()).length + (await fields()) === 0);

  expect((await entries()).map(([, values]) => values[1]).sort()).toEqual(['4', '5', '6', '7']);
});

scenario("a repeat's name counts within its type", async (t) => {
  const { boot, rows, fields } = setUp(t);
  const { streams, admin } = await boot();
  const Events = eventsOf(t);
  const { edited, renamed, moved } = Events.types;
  const repeat = (type, n) => streams.repeat(type, n, { name: 'ada', every: `${n}h` });
  const listed = async () =>
    (await admin.upcoming(t.stream)).messages.map(({ name, payload }) => `${name} ${payload}`);
  for (const [n, type] of [edited, renamed, moved, renamed].entries()) await repeat(type, n + 1);
  expect(await listed()).toEqual(['ada 1', 'ada 3', 'ada 4']);

  expect(await streams.cancelRepeat(edited, 'ada')).toBe(true);
  expect(await streams.cancelRepeat(edited, 'ada')).toBe(false);
  await repeat(moved, 5);
  expect(await listed()).toEqual(['ada 4', 'ada 5']);
  await expect(admin.runRepeat(t.stream, { id: 'ada' })).rejects.toThrow(
    'Running the repeat "ada"',
  );
  await streams.cancel(t.stream, (await admin.upcoming(t.stream)).messages[1].id);
  await repeat(edited, 6);
  expect(await streams.cancelRepeat(t.stream, 'ada')).toBe(true);
  expect([await rows(), await fields()]).toEqual([[], 0]);
});

scenario('a debounce and a repeat from before keys had types are still replaced', async (t) => {
  const { boot, entries, store } = setUp(t);
  const now = Date.now();
  const stored = ['_payload', '"old"', '_type', 'renamed'];
  await store('a1', { name: 'debounce:doc', first: now, due: now + HOUR }, stored);
  await store('a2', { name: 'repeat:ada', recurrence: '{"every":3600000}', after: now }, stored);
  const { streams, admin } = await boot();
  const { edited, renamed } = eventsOf(t).types;

  await streams.schedule(edited, 'other', { debounceKey: 'doc', delay: 0 });
  expect(await streams.schedule(renamed, 'new', { debounceKey: 'doc', delay: 0 })).toBe('a1');
  await streams.repeat(renamed, 'new', { name: 'ada', every: '1h' });
  await until(async () => (await entries()).length === 2);

  expect((await entries()).map(([, values]) => values[1]).sort()).toEqual(['"new"', '"other"']);
  expect((await admin.upcoming(t.stream)).messages).toMatchObject([{ id: 'a2', payload: 'new' }]);
});

scenario('a sender with no types shares its keys with the default type', async (t) => {
  const { streams } = await setUp(t).boot();
  const { edited, renamed } = eventsOf(t, { defaultType: 'edited' }).types;
  const ids: string[] = [];
  for (const stream of [t.stream, renamed, edited, t.stream])
    ids.push(await streams.schedule(stream, 1, { debounceKey: 'doc', delay: '1h' }));

  expect(ids.map((id) => ids.indexOf(id))).toEqual([0, 1, 0, 0]);
});

scenario.ownServer('the ticks within one advance become the last of them', async (t) => {
  const runs: unknown[] = [];
  const Handler = repeating({ cron: '* * * * *' }, () => void runs.push('tick'));
  const { messaging, streams } = await testApp(t, [
    Handler,
    t.handler({}, (payload) => void runs.push(payload)),
  ]);
  await streams.repeat(t.stream, 'digest', { name: 'digest', every: '2d' });
  await streams.schedule(t.stream, 'day 5', { delay: '5d' });
  await streams.schedule(t.stream, 'day 6.5', { delay: '6.5d' });
  const start = Date.now();
  await messaging.advance('7d');
  // A real minute may begin before the call or at its end.
  const ticks = timesOf(Handler).filter((time) => time > start + 60_000);

  expect(runs.slice(runs.indexOf('day 5')).slice(0, 4)).toEqual([
    'day 5',
    'digest',
    'day 6.5',
    'tick',
  ]);
  expect(runs.filter((run) => run === 'digest')).toHaveLength(1);
  expect(ticks[0]).toBeGreaterThan(start + 7 * 24 * HOUR - 60_000);
  expect(ticks.filter((time) => time <= start + 7 * 24 * HOUR).length).toBeLessThanOrEqual(1);
});

scenario.ownServer('advance makes each tick if the test asks for that', async (t) => {
  const Handler = repeating({ every: '1h' });
  const { messaging, streams } = await testApp(t, [Handler]);
  await streams.repeat(t.stream, 'digest', { name: 'digest', every: '2h' });
  await messaging.advance('6h');
  expect([Handler.calls.length, (await messaging.added(t.stream)).length]).toEqual([1, 1]);
  await messaging.advance('6h', { eachTick: true });

  expect(gapsIn(timesOf(Handler))).toEqual(range(6).map(() => HOUR));
  expect(await messaging.added(t.stream)).toHaveLength(4);
});

scenario.ownServer("a test sees each type's repeat under its name", async (t) => {
  const { messaging, streams } = await testApp(t, []);
  const { edited, renamed } = eventsOf(t).types;
  for (const type of [edited, renamed]) await streams.repeat(type, 1, { name: 'a:b', every: '1h' });

  expect(await messaging.scheduled(t.stream)).toMatchObject([{ id: 'a:b' }, { id: 'a:b' }]);
});
