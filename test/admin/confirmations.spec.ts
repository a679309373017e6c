import { expect } from '@jest/globals';
import { decline, range } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const group = { group: GROUP };

async function refusal(call) {
  const error = await call.catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'CONFIRMATION_REQUIRED' });
  return error;
}

/** A group that no process consumes. `release` leaves entries as a pause does. */
async function idle(t) {
  const app = await t.boot([t.handler()], { consume: false });
  const read = (consumer, count) =>
    t.redis.xreadgroup('GROUP', GROUP, consumer, 'COUNT', count, 'STREAMS', t.stream, '>');
  return {
    app,
    seek: (to, confirm) => app.admin.seek(t.stream, { ...group, to, confirm }),
    release: (count) => read('_released', count),
    finish: async (count) => {
      const [[, entries]] = await read('other', count);
      await t.redis.xack(t.stream, GROUP, ...entries.map(([id]) => id));
    },
    rest: async () => {
      const handler = t.handler();
      await t.boot([handler]);
      await t.drained();
      return handler.payloads;
    },
  };
}

for (const action of ['discard', 'redrive']) {
  scenario(`a confirmed ${action} leaves the letters that came after the count`, async (t) => {
    const worker = await t.boot([t.handler({ retries: 0 }, decline)]);
    const { admin } = await t.boot();
    await worker.addAll(t.stream, range(50));
    await worker.untilDeadLetters(t.stream, 50);
    const [{ id: cause }] = await admin.deadLetterCauses(t.stream);
    const asked = await refusal(admin[action](t.stream, { cause, confirm: false }));
    await worker.addAll(t.stream, Array(30).fill('late'));
    await worker.untilDeadLetters(t.stream, 80);
    await worker.close();

    const confirm = asked.confirmation;
    await expect(admin[action](t.stream, { confirm })).rejects.toThrow(/another call/);
    await expect(admin[action](t.stream, { confirm: 'yes' })).rejects.toThrow(/"confirmation"/);
    expect([asked.messages, await admin[action](t.stream, { cause, confirm })]).toEqual([50, 50]);
    expect(await admin[action](t.stream, { cause, confirm })).toBe(0);
    const left = await admin.deadLetters(t.stream);
    expect(left.map(({ payload }) => payload)).toEqual(Array(30).fill('late'));
  });
}

scenario('404, 500 and 503 are three causes, and discarding one leaves the others', async (t) => {
  const fail = (status) => Promise.reject(new Error(`The provider answered ${status}`));
  const app = await t.boot([t.handler({ retries: 0, concurrency: 20 }, fail)]);
  const statuses = [Array(20).fill(404), Array(80).fill(500), Array(400).fill(503)].flat();
  await app.addAll(t.stream, statuses);
  await app.untilDeadLetters(t.stream, 500);

  const causes = await app.admin.deadLetterCauses(t.stream);
  expect(causes.map(({ count, label }) => `${count} ${label}`)).toEqual([
    '400 Error: The provider answered 503',
    '80 Error: The provider answered 500',
    '20 Error: The provider answered 404',
  ]);
  const page = await app.admin.deadLetters(t.stream, { cause: causes[0].id, limit: 3 });
  expect(page.map(({ payload }) => payload)).toEqual([503, 503, 503]);
  expect(await app.admin.discard(t.stream, { cause: causes[2].id, confirm: true })).toBe(20);
});

scenario('a confirmed move forward keeps what came after the count', async (t) => {
  const { app, seek, rest } = await idle(t);
  await app.addAll(t.stream, range(50));
  const { confirmation } = await refusal(seek('new'));
  await app.addAll(t.stream, range(30));

  expect(await seek('new', confirmation)).toEqual({ replayed: 0, skipped: 50 });
  expect(await rest()).toEqual(range(30));
});

scenario('a move forward that the group has overtaken replays nothing', async (t) => {
  const { app, seek, finish, rest } = await idle(t);
  await app.addAll(t.stream, range(5));
  const { confirmation } = await refusal(seek('new'));
  await app.addAll(t.stream, range(3));
  await finish(8);

  expect(await seek('new', confirmation)).toEqual({ replayed: 0, skipped: 0 });
  expect(await rest()).toEqual([]);
});

scenario('a move back asks, and asks again where more has finished since', async (t) => {
  const { app, seek, finish, rest } = await idle(t);
  const ids = await app.addAll(t.stream, range(8));
  await finish(5);
  const first = await refusal(seek('beginning'));
  expect(first.consequence).toMatch(/run 5 message\(s\) again/);
  await finish(2);
  await t.redis.xdel(t.stream, ids[0], ids[1]);

  const second = await refusal(seek('beginning', first.confirmation));
  expect(await seek('beginning', second.confirmation)).toEqual({ replayed: 5, skipped: 0 });
  expect(await rest()).toEqual(range(8).slice(2));
});

for (const ordered of [false, true]) {
  scenario(`a paused group goes on from where it was moved (ordered: ${ordered})`, async (t) => {
    const handler = t.handler({ ordered });
    const { admin, streams } = await t.boot([handler]);
    await admin.pause(t.stream, group);
    const ids = await Promise.all(range(40).map((n) => streams.add(t.stream, n, { key: 'ada' })));
    await until(async () => {
      const pending = await admin.pending(t.stream, group);
      return pending.every(({ state }) => state !== 'held');
    });

    const move = { ...group, to: ids[25] };
    const { messages, confirmation: confirm } = await refusal(admin.seek(t.stream, move));
    expect(messages).toBe(25);
    expect(await admin.seek(t.stream, { ...move, confirm })).toEqual({ replayed: 0, skipped: 25 });
    await admin.resume(t.stream, group);
    await t.drained();
    expect(handler.payloads).toEqual(range(40).slice(25));
  });
}

scenario('released entries run once and in order after a move back', async (t) => {
  const { app, seek, finish, release, rest } = await idle(t);
  const ids = await app.addAll(t.stream, range(1300));
  await finish(10);
  await release(1200);

  expect(await seek(ids[4], true)).toEqual({ replayed: 6, skipped: 0 });
  const [info] = await t.redis.xinfo('GROUPS', t.stream);
  expect(info.join(' ')).toMatch(/pending 0 .* entries-read 4 lag 1296/);
  expect(await rest()).toEqual(range(1300).slice(4));
});

scenario("a paused key's line runs once and in order after a move back", async (t) => {
  const gate = t.gate();
  const first = t.handler({ ordered: true, concurrency: 2 }, (n) => n === 2 && gate.opened);
  const worker = await t.boot([first], { shutdownTimeout: 50 });
  await Promise.all(range(700).map((n) => worker.streams.add(t.stream, n, { key: 'ada' })));
  await until(async () => first.calls.length === 3 && (await t.view()).unread.length === 0);
  await worker.close();

  const { seek, app } = await idle(t);
  await app.admin.pause(t.stream, group);
  expect(await seek('beginning', true)).toEqual({ replayed: 2, skipped: 0 });
  const handler = t.handler({ ordered: true });
  await app.admin.resume(t.stream, group);
  await t.boot([handler]);
  // Each message of a key takes its own round trips, and polling the whole line would slow them.
  await until(() => handler.calls.length >= 700, 40_000);
  await t.drained();
  expect(handler.payloads).toEqual(range(700));
});

scenario('a move skips unstarted entries, and keeps those with a past', async (t) => {
  const { app, seek, release, rest } = await idle(t);
  const ids = await app.addAll(t.stream, range(1300));
  await release(1200);
  await t.redis.hset(`{${t.stream}}:history:${GROUP}`, ids[3], '{"failures":1}');

  expect(await seek(ids[1100], true)).toEqual({ replayed: 0, skipped: 1099 });
  expect(await rest()).toEqual([3, ...range(1300).slice(1100)]);
});

scenario('skipping what waits behind a retry leaves its key in order', async (t) => {
  const gate = t.gate();
  const handler = t.handler({ ordered: true, concurrency: 4, backoff: 1 }, (n, { attempt }) =>
    n === 0 && attempt === 1 ? decline() : gate.opened,
  );
  const { admin, streams } = await t.boot([handler]);
  const ids = await Promise.all(range(6).map((n) => streams.add(t.stream, n, { key: 'ada' })));
  await until(() => handler.calls.length === 2);

  const moved = await admin.seek(t.stream, { ...group, to: ids[4], confirm: true });
  expect(moved).toEqual({ replayed: 0, skipped: 3 });
  gate.open();
  await t.drained();
  expect(handler.payloads).toEqual([0, 0, 4, 5]);
});

scenario('removeGroup asks again where more has arrived since the count', async (t) => {
  const { app } = await idle(t);
  const remove = (confirm) => app.admin.removeGroup(t.stream, { ...group, confirm });
  await app.addAll(t.stream, range(5));
  const first = await refusal(remove());
  await app.addAll(t.stream, range(3));

  const second = await refusal(remove(first.confirmation));
  expect([first.messages, second.messages]).toEqual([5, 8]);
  expect(await remove((await refusal(remove())).confirmation)).toBe(8);
});
