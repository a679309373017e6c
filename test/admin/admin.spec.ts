import { expect } from '@jest/globals';
import { UnrecoverableError } from 'nestjs-redis-messaging';
import { decline, range, sorted } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const payloads = (letters) => letters.map(({ payload }) => payload);

/** Fails `count` messages in each group, one group after another, and leaves no consumer running. */
async function withDeadLetters(t, count, groups = [GROUP], concurrency = 1) {
  const app = await t.boot();
  await app.addAll(t.stream, range(count));
  for (const group of groups) {
    const worker = await t.boot([
      t.handler({ group, concurrency, retries: 0, startFrom: 'beginning' }, decline),
    ]);
    await t.drained(group);
    await worker.close();
  }
  return app;
}

scenario('stats counts lag, pending, retrying, dead letters and live consumers', async (t) => {
  const gate = t.gate();
  const handler = t.handler({ backoff: '1h' }, (job) => {
    if (job === 'dead') throw new UnrecoverableError('no such customer');
    if (job === 'retrying') decline();
    return job === 'running' && gate.opened;
  });
  const app = await t.boot([handler, t.handler({ group: 'stopped' })], { consume: [GROUP] });
  await app.addAll(t.stream, ['done', 'dead', 'retrying', 'running']);
  await until(async () => handler.calls.length === 4 && (await t.view()).pending.length === 2);
  await until(() => app.eventsOf('retry').length === 1);

  expect(await app.admin.stats(t.stream)).toEqual({
    length: 4,
    groups: [
      {
        name: GROUP,
        lag: 0,
        ready: 0,
        running: 1,
        pending: 2,
        retrying: 1,
        suspended: 0,
        deadLetters: 1,
        versions: { 1: 2 },
        consumers: 1,
      },
      {
        name: 'stopped',
        lag: 4,
        ready: 4,
        running: 0,
        pending: 0,
        retrying: 0,
        suspended: 0,
        deadLetters: 0,
        versions: {},
        consumers: 0,
      },
    ],
  });
});

scenario('stats counts an idle consumer, and not one that has stopped', async (t) => {
  const [app, other] = [await t.boot([t.handler()]), await t.boot([t.handler()])];
  const consumers = async () => (await app.groupStats(t.stream, GROUP)).consumers;
  await until(async () => (await consumers()) === 2);
  await other.close();

  expect(await consumers()).toBe(1);
});

scenario('lag is right where Redis gives none or a wrong one', async (t) => {
  const app = await t.boot([t.handler()], { consume: false });
  const lag = async () => (await app.groupStats(t.stream, GROUP)).lag;
  const ids = await app.addAll(t.stream, range(10));
  await t.redis.xdel(t.stream, ids[8]);
  expect(await lag()).toBe(9);
  await t.redis.xtrim(t.stream, 'MINID', ids[9]);
  expect(await lag()).toBe(1);
});

scenario('a stream that does not exist has empty answers', async (t) => {
  const { admin } = await t.boot();

  expect(await admin.stats(t.stream)).toEqual({ length: 0, groups: [] });
  expect(await admin.deadLetters(t.stream)).toEqual([]);
  expect(await admin.entries(t.stream)).toEqual([]);
});

scenario('a dead letter tells what failed, why and when, and so does events$', async (t) => {
  const fail = () => Promise.reject(new RangeError('amount too large'));
  const app = await t.boot([t.handler({ retries: 1, backoff: 10 }, fail)]);
  const before = Date.now();
  const messageId = await app.streams.add(t.stream, { order: 8412 });
  const [letter] = await app.untilDeadLetters(t.stream, 1);

  expect(letter).toEqual({
    id: expect.stringMatching(/^\d+-\d+$/),
    messageId,
    group: GROUP,
    reason: 'failed',
    error: {
      name: 'RangeError',
      message: 'amount too large',
      stack: expect.stringContaining('admin.spec.ts'),
    },
    attempts: 2,
    failedAt: expect.any(Date),
    payload: { order: 8412 },
    headers: {},
    version: 1,
    steps: {},
    undone: [],
    notUndone: [],
  });
  expect(letter.failedAt.getTime()).toBeGreaterThanOrEqual(before);
  await until(() => app.eventsOf('dead-letter').length === 1);
  expect(app.events.filter(({ stream }) => stream === t.stream)).toMatchObject([
    { type: 'retry', group: GROUP },
    {
      type: 'dead-letter',
      letterId: (await app.untilDeadLetters(t.stream, 1))[0].id,
      group: GROUP,
      reason: 'failed',
    },
  ]);
});

scenario('deadLetters pages oldest first, 100 by default, and filters by group', async (t) => {
  const { admin } = await withDeadLetters(t, 150, [GROUP, 'audit']);

  const page = await admin.deadLetters(t.stream);
  expect(payloads(page)).toEqual(range(100));
  const rest = await admin.deadLetters(t.stream, { group: GROUP, after: page.at(-1).id });
  expect(payloads(rest)).toEqual(range(150).slice(100));
  expect(await admin.deadLetters(t.stream, { group: 'audit', limit: 2 })).toMatchObject([
    { group: 'audit', payload: 0 },
    { group: 'audit', payload: 1 },
  ]);
});

scenario(
  'redrive takes a group or ids, and its messages count as lag until they run',
  async (t) => {
    const app = await withDeadLetters(t, 3, [GROUP, 'audit']);
    const [first] = await app.admin.deadLetters(t.stream);

    expect(await app.admin.redrive(t.stream, { ids: [] })).toBe(0);
    expect(await app.admin.redrive(t.stream, { group: 'audit', ids: [first.id] })).toBe(0);
    expect(await app.admin.redrive(t.stream, { ids: [first.id, first.id, '1-0'] })).toBe(1);
    expect(await app.admin.redrive(t.stream, { group: 'audit' })).toBe(3);
    expect(await app.groupStats(t.stream, GROUP)).toMatchObject({ lag: 1, deadLetters: 2 });
    expect(await app.groupStats(t.stream, 'audit')).toMatchObject({ lag: 3, deadLetters: 0 });

    const [billing, audit] = [t.handler(), t.handler({ group: 'audit' })];
    const worker = await t.boot([billing, audit]);
    await until(() => billing.calls.length + audit.calls.length === 4);
    await worker.close();
    expect([billing.payloads, audit.payloads]).toEqual([[0], [0, 1, 2]]);
    expect(await app.groupStats(t.stream, 'audit')).toMatchObject({ lag: 0, pending: 0 });
  },
);

scenario('a redrive of everything ends, though its messages fail again at once', async (t) => {
  const app = await withDeadLetters(t, 500, [GROUP], 50);
  await t.boot([t.handler({ retries: 0, concurrency: 16 }, decline)]);

  expect(await app.admin.redrive(t.stream)).toBe(500);
  expect(await app.untilDeadLetters(t.stream, 500)).toHaveLength(500);
});

scenario('discard removes only the letters that it names', async (t) => {
  const app = await withDeadLetters(t, 3);
  await t.boot([t.handler({ group: 'audit', startFrom: 'beginning' })]);
  const ids = [(await app.admin.deadLetters(t.stream))[1].id];

  expect(await app.admin.discard(t.stream, { group: 'audit', ids })).toBe(0);
  expect(await app.admin.discard(t.stream, { ids })).toBe(1);
  expect(await app.admin.discard(t.stream, { ids })).toBe(0);
  expect(payloads(await app.admin.deadLetters(t.stream))).toEqual([0, 2]);
  expect(await app.groupStats(t.stream, GROUP)).toMatchObject({ lag: 0, deadLetters: 2 });
});

scenario(
  "a retry whose entry was trimmed is a 'trimmed' letter, fit only to discard",
  async (t) => {
    const app = await t.boot([
      t.handler({ backoff: 10 }, () => t.redis.xtrim(t.stream, 'MAXLEN', 0).then(decline)),
    ]);
    const messageId = await app.streams.add(t.stream, 'order');
    const [letter] = await app.untilDeadLetters(t.stream, 1);

    expect(letter).toMatchObject({ messageId, reason: 'trimmed' });
    expect(await app.admin.redrive(t.stream)).toBe(0);
    expect(await app.admin.discard(t.stream, { ids: [letter.id] })).toBe(1);
  },
);

scenario('causes group letters by error, whatever its numbers, and select them', async (t) => {
  const fail = (n) => Promise.reject(new Error(n < 3 ? `order ${n} timed out` : 'card declined'));
  const app = await t.boot([t.handler({ retries: 0 }, fail)]);
  await app.addAll(t.stream, range(5));
  await app.untilDeadLetters(t.stream, 5);

  const causes = await app.admin.deadLetterCauses(t.stream);
  expect(causes).toMatchObject([
    { group: GROUP, count: 3, example: { error: { message: 'order 0 timed out' } } },
    { group: GROUP, count: 2, example: { payload: 3 } },
  ]);
  const [timeouts, declines] = causes.map(({ id }) => ({ cause: id }));
  expect(payloads(await app.admin.deadLetters(t.stream, declines))).toEqual([3, 4]);
  await expect(app.admin.discard(t.stream, timeouts)).rejects.toMatchObject({
    code: 'CONFIRMATION_REQUIRED',
    messages: 3,
  });
  expect(await app.admin.discard(t.stream, { ...timeouts, confirm: true })).toBe(3);
  expect(await app.admin.redrive(t.stream, timeouts)).toBe(0);
  expect(await app.admin.redrive(t.stream, declines)).toBe(2);
});

scenario('an interrupted redrive loses and repeats nothing', async (t) => {
  const { admin } = await withDeadLetters(t, 1200, [GROUP], 50);
  const stop = new AbortController();
  const done = await admin.redrive(t.stream, {
    signal: stop.signal,
    onProgress: () => stop.abort(),
  });

  expect(done).toBeGreaterThan(0);
  expect(done).toBeLessThan(600);
  expect((await admin.stats(t.stream)).groups).toMatchObject([
    { lag: done, deadLetters: 1200 - done },
  ]);
  await expect(admin.redrive(t.stream, { onProgress: decline })).rejects.toThrow('card declined');
  await admin.redrive(t.stream);
  const handler = t.handler();
  const worker = await t.boot([handler]);
  await until(() => handler.calls.length >= 1200);
  await worker.close();
  expect(sorted(handler.payloads)).toEqual(range(1200));
});

scenario("a removed group's letters stay in sight, until they are discarded", async (t) => {
  const { admin } = await withDeadLetters(t, 2, [GROUP, 'audit']);
  const group = { group: 'audit' };
  await admin.removeGroup(t.stream, group);

  await expect(admin.redrive(t.stream, group)).rejects.toMatchObject({ code: 'NOT_FOUND' });
  expect(await admin.redrive(t.stream)).toBe(2);
  expect(await admin.describe(t.stream)).toMatchObject({ deadLetters: 2 });
  expect(await admin.discard(t.stream, { ...group, confirm: true })).toBe(2);
});

scenario("one key's dead letters can be listed, counted, redriven and discarded", async (t) => {
  const handler = t.handler({ retries: 0 }, () => handler.calls.length > 5 || decline());
  const { admin, streams } = await t.boot([handler]);
  for (const key of ['ada', 7, undefined, 'ada', 'adam']) await streams.add(t.stream, 1, { key });
  await until(async () => (await admin.countDeadLetters(t.stream)) === 5);
  const keysOf = async (query?) => (await admin.deadLetters(t.stream, query)).map(({ key }) => key);

  expect(await keysOf({ key: 'ada' })).toEqual(['ada', 'ada']);
  expect(await admin.countDeadLetters(t.stream, { key: 7 })).toBe(1);
  const { confirmation } = await admin.discard(t.stream, { key: 7 }).catch((error) => error);
  await expect(admin.discard(t.stream, { confirm: confirmation })).rejects.toThrow(/confirm/);
  expect(await admin.discard(t.stream, { key: 7, confirm: confirmation })).toBe(1);
  expect(await admin.redrive(t.stream, { key: 'ada' })).toBe(2);
  expect(await keysOf()).toEqual([undefined, 'adam']);
});
