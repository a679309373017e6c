import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { QueueHandler, RedisQueues, StreamBatchHandler } from 'nestjs-redis-messaging';
import { decline, range, recorder, sorted } from '../support/handlers.js';
import { lastingKeys } from '../support/lasting-keys.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const group = { group: GROUP };
const needsConfirmation = (messages) => ({ code: 'CONFIRMATION_REQUIRED', messages });

/** A witness that time has passed: a retry, in a group that isn't paused, which comes after a poll. */
async function outlastPoll(t) {
  const name = `witness-${Math.random()}`;
  const witness = recorder(
    QueueHandler(name, { backoff: 1200 }),
    (_, { attempt }) => attempt > 1 || decline(),
  );
  await (await t.boot([witness])).nest.get(RedisQueues).push(name, 1);
  await until(() => witness.calls.length === 2);
}

for (const [kind, options] of Object.entries({
  plain: {},
  ordered: { ordered: true },
  'rate-limited': { rateLimit: { max: 100, per: 100 } },
})) {
  scenario(`an idle ${kind} group pauses in every app, and in one that boots later`, async (t) => {
    const [handler, audit] = [t.handler(options), t.handler({ group: 'audit' })];
    await t.boot([handler, audit]);
    const { admin, streams } = await t.boot();
    await admin.pause(t.stream, group);
    await Promise.all(range(5).map((n) => streams.add(t.stream, n, { key: 'ada' })));
    await t.boot([handler]);
    await outlastPoll(t);

    expect([handler.payloads, audit.payloads]).toEqual([[], range(5)]);
    const { groups } = await admin.describe(t.stream);
    expect(groups.map(({ isPaused }) => isPaused)).toEqual([false, true]);
    await admin.resume(t.stream, group);
    await t.drained();
    expect(options.ordered ? handler.payloads : sorted(handler.payloads)).toEqual(range(5));
  });
}

scenario(
  'a busy group starts nothing once pause resolves, and then goes on in order',
  async (t) => {
    let delay = 5;
    const handler = t.handler({}, () => delay && sleep(delay));
    await t.boot([handler]);
    const app = await t.boot();
    await app.addAll(t.stream, range(600));
    await until(() => handler.calls.length > 20);
    await app.admin.pause(t.stream, group);
    const started = handler.calls.length;
    await outlastPoll(t);

    expect(handler.calls).toHaveLength(started);
    delay = 0;
    await app.admin.resume(t.stream, group);
    await t.drained();
    expect(handler.payloads).toEqual(range(600));
  },
);

scenario('a pause reaches another process, whose only slot is taken', async (t) => {
  const gate = t.gate();
  const runs = [];
  await t.worker({}, ({ payload }) => runs.push(payload) && gate.opened);
  const app = await t.boot();
  await app.addAll(t.stream, range(3));
  await until(() => runs.length === 1);
  await app.admin.pause(t.stream, group);
  gate.open();
  await outlastPoll(t);

  expect(runs).toHaveLength(1);
  await app.admin.resume(t.stream, group);
  await t.drained();
  expect(runs).toHaveLength(3);
});

scenario('a paused queue leaves its jobs in the list, and its retries waiting', async (t) => {
  let isMended = false;
  const handler = recorder(
    QueueHandler(t.stream, { backoff: 50, retries: 1000 }),
    () => isMended || decline(),
  );
  const app = await t.boot([handler]);
  const push = (job) => app.nest.get(RedisQueues).push(t.stream, job);
  await push('first');
  await until(() => handler.calls.length > 0);
  await app.admin.pause(t.stream, { group: t.stream });
  const started = handler.calls.length;
  await push('second');
  await outlastPoll(t);

  expect([handler.calls.length, await t.redis.llen(t.stream)]).toEqual([started, 1]);
  isMended = true;
  await app.admin.resume(t.stream, { group: t.stream });
  await until(async () => (await app.admin.stats(t.stream)).length === 0);
  expect(handler.payloads.slice(started).map(String).toSorted()).toEqual(['first', 'second']);
  await expect(app.admin.seek(t.stream, { group: t.stream, to: 'new' })).rejects.toThrow(/queue/);
});

scenario('a pause gives back a batch that is still being collected', async (t) => {
  const handler = recorder(StreamBatchHandler(t.stream, { ...group, size: 3, wait: '1m' }));
  const app = await t.boot([handler]);
  await app.addAll(t.stream, range(2));
  const states = async () => (await app.admin.pending(t.stream, group)).map(({ state }) => state);
  await until(async () => (await states()).length === 2);
  await app.admin.pause(t.stream, group);

  await until(async () => String(await states()) === 'released,released', 3000);
  await app.streams.add(t.stream, 2);
  await app.admin.resume(t.stream, group);
  await t.drained();
  expect(handler.payloads.map((batch) => batch.map(({ payload }) => payload))).toEqual([range(3)]);
});

scenario('seek runs history again from an id, a time or the beginning', async (t) => {
  const [handler, audit] = [t.handler(), t.handler({ group: 'audit' })];
  const { admin } = await t.boot([handler, audit]);
  for (const n of range(4)) await t.redis.xadd(t.stream, `${(n + 1) * 1000}-0`, '_payload', n);
  await t.drained();

  for (const [to, replayed] of [
    ['4000-0', 1],
    [new Date(2500), 2],
    ['beginning', 4],
  ]) {
    expect(await admin.seek(t.stream, { ...group, to, confirm: true })).toEqual({
      replayed,
      skipped: 0,
    });
    // An entry wakes the blocked read, which Redis doesn't do for a move.
    await t.redis
      .multi()
      .xadd(t.stream, `5000-${String(replayed)}`, 'wake', 1)
      .xdel(t.stream, `5000-${String(replayed)}`)
      .exec();
    await t.drained();
  }
  expect(handler.payloads).toEqual([0, 1, 2, 3, 3, 2, 3, 0, 1, 2, 3]);
  await t.drained('audit');
  expect(audit.payloads).toEqual(range(4));
});

scenario('seek skips only with a confirmation, and never what is yet to come', async (t) => {
  const app = await t.boot([t.handler()], { consume: false });
  const ids = await app.addAll(t.stream, range(1500));
  const seek = (to, confirm) => app.admin.seek(t.stream, { ...group, to, confirm });
  const lag = async () => (await app.groupStats(t.stream, GROUP)).lag;

  await expect(seek(ids[700])).rejects.toMatchObject(needsConfirmation(700));
  expect(await lag()).toBe(1500);
  expect(await seek(ids[700], true)).toEqual({ replayed: 0, skipped: 700 });
  expect(await lag()).toBe(800);
  expect(await seek(new Date('2200-01-01'), true)).toEqual({ replayed: 0, skipped: 800 });
  expect(await seek('new')).toEqual({ replayed: 0, skipped: 0 });

  await app.streams.add(t.stream, 'later');
  const handler = t.handler();
  await t.boot([handler]);
  await t.drained();
  expect(handler.payloads).toEqual(['later']);
});

scenario('an ordered group that is moved back never overlaps a key', async (t) => {
  const gate = t.gate();
  const handler = t.handler({ ordered: true, concurrency: 4 }, (job) => job === 1 && gate.opened);
  const app = await t.boot([handler]);
  await Promise.all(range(3).map((n) => app.streams.add(t.stream, n, { key: 'ada' })));
  await until(() => handler.calls.length === 2);
  await app.admin.seek(t.stream, { ...group, to: 'beginning', confirm: true });
  await app.streams.add(t.stream, 'other', { key: 'bob' });
  await until(() => handler.payloads.includes('other'));

  expect(handler.payloads).toEqual([0, 1, 'other']);
  gate.open();
  await t.drained();
  expect(handler.payloads).toEqual([0, 1, 'other', 2, 0]);
  expect(app.eventsOf('lease-lost')).toEqual([]);
});

scenario.ownServer(
  'removeGroup refuses a live group, asks before it drops work, and leaves only its position',
  async (t) => {
    const { url } = await t.server();
    const worker = await t.boot([t.handler({ backoff: '1h', ordered: true }, decline)], {
      connection: url,
    });
    const { admin, streams } = await t.boot([], { connection: url });
    await streams.add(t.stream, 'retrying', { key: 'ada' });
    await until(() => worker.eventsOf('retry').length === 1);
    await admin.pause(t.stream, group);
    const remove = (confirm) => admin.removeGroup(t.stream, { ...group, confirm });

    await expect(remove(true)).rejects.toMatchObject({ code: 'GROUP_IN_USE' });
    await worker.close();
    await streams.add(t.stream, 'unread');
    await expect(remove()).rejects.toMatchObject(needsConfirmation(2));
    expect(await remove(true)).toBe(2);
    expect(await admin.stats(t.stream)).toEqual({ length: 2, groups: [] });
    expect(await lastingKeys(t.client(url))).toEqual([t.stream, `{${t.stream}}:removed-groups`]);
  },
);

scenario("removing a queue's group leaves the jobs that are in its list", async (t) => {
  const app = await t.boot([recorder(QueueHandler(t.stream, {}))], { consume: false });
  await app.nest.get(RedisQueues).push(t.stream, 'job');

  expect(await app.admin.removeGroup(t.stream, { group: t.stream })).toBe(0);
  expect(await t.redis.lrange(t.stream, 0, -1)).toEqual(['job']);
});

scenario('a mistyped stream or group never passes for done', async (t) => {
  const { admin } = await t.boot([t.handler()]);
  const notFound = (text) => ({ code: 'NOT_FOUND', message: expect.stringContaining(text) });
  const calls = {
    pause: {},
    resume: {},
    pending: {},
    removeGroup: {},
    seek: { to: 'new' },
    deadLetters: {},
    deadLetterCauses: {},
    redrive: {},
    discard: { confirm: true },
  };

  for (const [method, options] of Object.entries(calls)) {
    const call = (stream, name) => admin[method](stream, { ...options, group: name });
    await expect(call(t.stream, 'biling')).rejects.toMatchObject(notFound(`are: ${GROUP}`));
    await expect(call('odrers', GROUP)).rejects.toMatchObject(notFound('odrers'));
  }
  await expect(admin.redrive('odrers')).rejects.toMatchObject(notFound('odrers'));
  await expect(admin.discard('odrers', { ids: ['1-0'] })).rejects.toMatchObject(notFound('odrers'));
  await expect(admin.pause(t.stream, {})).rejects.toMatchObject({ code: 'INVALID_OPTION' });
});

scenario('a move back passes over a dead letter, so that its message runs once more', async (t) => {
  let isDown = true;
  const handler = t.handler(
    { retries: 0 },
    (n) => n === 1 && isDown && Promise.reject(new Error('down')),
  );
  const app = await t.boot([handler]);
  await app.addAll(t.stream, [0, 1, 2]);
  await app.untilDeadLetters(t.stream, 1);
  await t.drained();
  isDown = false;

  const back = { group: GROUP, to: 'beginning' };
  await expect(app.admin.seek(t.stream, back)).rejects.toMatchObject({
    messages: 2,
    consequence: expect.stringContaining('1 dead letter(s) are not replayed'),
  });
  expect(await app.admin.seek(t.stream, { ...back, confirm: true })).toEqual({
    replayed: 2,
    skipped: 0,
    deadLetters: 1,
  });
  await until(() => handler.calls.length === 5);
  expect(await app.admin.redrive(t.stream)).toBe(1);
  await until(() => handler.calls.length === 6);
  await t.drained();
  expect(handler.payloads).toEqual([0, 1, 2, 0, 2, 1]);
});
