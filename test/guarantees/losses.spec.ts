import { expect } from '@jest/globals';
import { breakableRedis } from '../support/breakable-redis.js';
import { decline, range } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const groupOf = async (app, stream) => (await app.admin.describe(stream)).groups[0];
const lostIn = (app) => app.eventsOf('lost').reduce((sum, { count }) => sum + count, 0);

for (const ordered of [false, true]) {
  for (const kept of [1100, 0]) {
    scenario(`S13: a trim of unread entries is counted: ${ordered}, ${kept} kept`, async (t) => {
      const sender = await t.boot([t.handler()], { consume: false });
      await sender.addAll(t.stream, range(900 + kept));
      await t.redis.xtrim(t.stream, 'MAXLEN', kept);
      expect(await groupOf(sender, t.stream)).toMatchObject({ lost: 900, lag: kept, finished: 0 });

      const gate = t.gate();
      const app = await t.boot([t.handler({ ordered }, () => gate.opened)]);
      await until(() => lostIn(app) > 0);
      await until(async () => {
        const { lag, pending } = await groupOf(app, t.stream);
        return lag + pending === kept && pending === Math.min(kept, 1);
      });
      gate.open();
      await t.drained();
      expect(await groupOf(app, t.stream)).toMatchObject({ lost: 900, lag: 0, finished: kept });
      expect(app.eventsOf('lost')).toEqual([
        { type: 'lost', stream: t.stream, group: GROUP, count: 900 },
      ]);
      expect(t.logged('error', /900 message\(s\) .* are lost/)).toHaveLength(1);
    });
  }
}

scenario('S13: a trim in the step that adds is counted by a consumer that waits', async (t) => {
  const handler = t.handler();
  const app = await t.boot([handler]);
  await app.streams.add(t.stream, 'first');
  await t.drained();
  const burst = `for n = 1, 50 do redis.call('XADD', KEYS[1], 'MAXLEN', 10, '*', '_payload', n) end`;
  await t.redis.eval(burst, 1, t.stream);
  await until(() => handler.calls.length === 11);
  expect(lostIn(app)).toBe(40);
});

for (const [where, deleted] of Object.entries({
  next: [1],
  'in mid-stream': [5, 6, 400],
  last: [599],
})) {
  scenario(`S13: unread entries that are deleted are counted once: ${where}`, async (t) => {
    const gate = t.gate();
    const handler = t.handler({}, () => gate.opened);
    const app = await t.boot([handler]);
    const ids = await app.addAll(t.stream, range(600));
    await until(() => handler.calls.length === 1);
    await t.redis.xdel(t.stream, ...deleted.map((n) => ids[n]));
    gate.open();
    await until(() => lostIn(app) > 0);

    await app.streams.add(t.stream, 'later');
    await until(() => handler.calls.length === 601 - deleted.length);
    expect(lostIn(app)).toBe(deleted.length);
    expect(await groupOf(app, t.stream)).toMatchObject({ lost: deleted.length });
    expect(await t.redis.exists(`{${t.stream}}:read-count:${GROUP}`)).toBe(0);
  });
}

for (const [what, options] of Object.entries({
  'a retry': { backoff: '1h' },
  'the head of a key': { backoff: '1h', ordered: true },
})) {
  scenario(`S13: ${what} that is deleted with its pending row is a dead letter`, async (t) => {
    const handler = t.handler(options, (n) => n === 0 && decline());
    const app = await t.boot([handler], { lease: '2s' });
    const [id] = await Promise.all(range(2).map((n) => app.streams.add(t.stream, n, { key: 'k' })));
    await until(() => app.eventsOf('retry').length === 1);
    await t.redis.multi().xdel(t.stream, id).xack(t.stream, GROUP, id).exec();

    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([
      { messageId: id, reason: 'trimmed', attempts: 1 },
    ]);
    await until(() => handler.calls.length === 2);
  });
}

scenario('S13: a deleted retry that falls due before a sweep is a dead letter', async (t) => {
  const app = await t.boot([t.handler({ backoff: '1h' }, decline)], { lease: '1h' });
  const id = await app.streams.add(t.stream, 'order');
  await until(() => app.eventsOf('retry').length === 1);
  await t.redis.multi().xdel(t.stream, id).xack(t.stream, GROUP, id).exec();
  await t.redis.zadd(`{${t.stream}}:retries:${GROUP}`, 0, id);

  expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([{ reason: 'trimmed' }]);
});

scenario.ownServer('S13: a trim of finished entries is no loss, after a restart too', async (t) => {
  const own = await breakableRedis(t, { aof: true });
  const options = { connection: own.server.url };
  const first = await t.boot([t.handler()], options);
  await first.addAll(t.stream, range(300));
  await own.drained();
  await first.close();
  await own.server.restart();
  await own.add(range(50));

  const retention = { [t.stream]: { maxLength: 0 } };
  const trimmer = await t.boot([], { ...options, retention });
  await until(async () => (await own.redis.xlen(t.stream)) === 50);
  await trimmer.close();
  const app = await t.boot([t.handler()], options);
  await own.drained();
  await own.redis.xtrim(t.stream, 'MAXLEN', 0);
  await own.add(['last']);
  await own.drained();
  expect(await groupOf(app, t.stream)).toMatchObject({ lost: 0, finished: 351 });
  expect(lostIn(app)).toBe(0);
});

scenario('S4: retries that have lost their due time are found again', async (t) => {
  const options = { backoff: '1h', concurrency: 50 };
  const handler = t.handler(options, (_, { attempt }) => attempt === 1 && decline());
  const app = await t.boot([handler], { lease: '2s' });
  await app.addAll(t.stream, range(700));
  await until(async () => (await app.groupStats(t.stream, GROUP)).retrying === 700);
  await t.redis.del(`{${t.stream}}:retries:${GROUP}`);
  await t.drained();
  expect(handler.calls).toHaveLength(1400);
});

scenario('S16: messages whose line has been deleted still run', async (t) => {
  const gate = t.gate();
  const handler = t.handler({ ordered: true, concurrency: 5 }, (n) => n === 0 && gate.opened);
  const app = await t.boot([handler], { lease: '2s' });
  await Promise.all(range(5).map((n) => app.streams.add(t.stream, n, { key: 'one' })));
  await until(async () => (await t.view()).pending.length === 5);
  await t.redis.del(`{${t.stream}}:chains:${GROUP}`);
  gate.open();
  await t.drained();
  expect(handler.payloads).toEqual(range(5));
});

scenario('S11: a stream that is refilled with the same ids is read from its start', async (t) => {
  const handler = t.handler();
  await t.boot([handler]);
  const fill = `redis.call('DEL', KEYS[1])
    for n = 1, ARGV[2] do redis.call('XADD', KEYS[1], n .. '-0', '_payload', ARGV[1] + n) end`;
  for (const n of [1, 2]) await t.redis.xadd(t.stream, `${n}-0`, '_payload', n);
  await t.drained();
  await t.redis.eval(fill, 1, t.stream, 10, 3);
  await until(() => handler.payloads.includes(13));
  expect(handler.payloads).toEqual([1, 2, 11, 12, 13]);
});

for (const ordered of [false, true]) {
  for (const isDue of [false, true]) {
    scenario(`a move back spares a retry: ordered ${ordered}, due ${isDue}`, async (t) => {
      const charges = [];
      const handler = t.handler({ ordered, backoff: '1h' }, async (n, ctx) => {
        await ctx.step('charge', () => void charges.push(n));
        if (n === 1 && ctx.attempt === 1) decline();
      });
      const app = await t.boot([handler]);
      const ids = await Promise.all(range(3).map((n) => app.streams.add(t.stream, n, { key: n })));
      await until(async () => charges.length === 3 && (await t.view()).pending.length === 1);
      const fallDue = () => t.redis.zadd(`{${t.stream}}:retries:${GROUP}`, 0, ids[1]);
      await app.close();

      const admin = (await t.boot()).admin;
      const moved = await admin.seek(t.stream, { group: GROUP, to: 'beginning', confirm: true });
      expect(moved).toEqual({ replayed: 2, skipped: 0 });
      if (isDue) await fallDue();
      await t.boot([handler]);
      await until(() => charges.length >= 5);
      if (!isDue) await fallDue();
      await t.drained();

      expect(charges).toEqual([0, 1, 2, 0, 2]);
      const runs = handler.calls.filter(({ payload }) => payload === 1);
      expect(runs.map(({ ctx }) => ctx.attempt)).toEqual([1, 2]);
      await until(async () => !(await t.redis.exists(`{${t.stream}}:spared:${GROUP}`)));
    });
  }
}

scenario('a move back spares a redriven message that is unfinished', async (t) => {
  const charges = [];
  const handler = t.handler({ retries: 0 }, async (n, ctx) => {
    await ctx.step('charge', () => void charges.push(n));
    if (handler.calls.length === 2) decline();
  });
  const app = await t.boot([handler]);
  await app.addAll(t.stream, range(2));
  await app.untilDeadLetters(t.stream, 1);
  await app.close();

  const { admin } = await t.boot();
  await admin.redrive(t.stream);
  const moved = await admin.seek(t.stream, { group: GROUP, to: 'beginning', confirm: true });
  expect(moved).toEqual({ replayed: 1, skipped: 0 });
  await t.boot([handler]);
  await t.drained();
  await until(() => handler.calls.length === 4);
  expect(charges).toEqual([0, 1, 0]);
});

scenario('a move back spares retries in a backlog that is read in bulk', async (t) => {
  const handler = t.handler({ backoff: '1h' }, (n) => n % 100 === 99 && decline());
  const app = await t.boot([handler]);
  await app.addAll(t.stream, range(1000));
  await until(async () => (await app.groupStats(t.stream, GROUP)).retrying === 10);
  await app.admin.seek(t.stream, { group: GROUP, to: 'beginning', confirm: true });
  await until(async () => handler.calls.length >= 1990 && (await t.view()).unread.length === 0);
  await until(async () => (await t.view()).pending.length === 10);
  expect(handler.calls).toHaveLength(1990);
  expect(await app.groupStats(t.stream, GROUP)).toMatchObject({ retrying: 10 });
});

scenario('S13: a move keeps the count of a loss that no consumer has seen', async (t) => {
  const app = await t.boot([t.handler()], { consume: false });
  await app.addAll(t.stream, range(1000));
  await t.redis.xtrim(t.stream, 'MAXLEN', 100);
  await app.admin.seek(t.stream, { group: GROUP, to: 'new', confirm: true });
  expect(await groupOf(app, t.stream)).toMatchObject({ lost: 900, lag: 0, finished: 100 });
  expect(lostIn(app)).toBe(900);
});
