import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { defineSignal, UnrecoverableError } from 'nestjs-redis-messaging';
import { PUBLIC_STATES } from '../../libs/redis-messaging/src/admin/message-state.js';
import { compareIds } from '../../libs/redis-messaging/src/wire/ids.js';
import { decline, range } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const ALL = { group: GROUP, all: true, confirm: true };
const giveUp = () => Promise.reject(new UnrecoverableError());
const statsReach = (t, app, figures) =>
  until(async () => {
    const stats = await app.groupStats(t.stream, GROUP);
    return Object.entries(figures).every(([name, value]) => stats[name] === value);
  });

test('every state has a public name, and the docs give the same one', () => {
  const files = readdirSync('libs/redis-messaging/lua/states').map((file) => file.slice(0, -4));
  expect(Object.keys(PUBLIC_STATES).sort()).toEqual(files.sort());

  const [, section] = readFileSync('docs/internals/states.md', 'utf8').split('## Public names');
  const rows = [...section.split('\n## ')[0].matchAll(/^\| `([\w-]+)` +\|([^|]+)/gm)];
  const documented = rows.flatMap(([, name, states]) =>
    states.match(/\w+/g).map((state) => [state, name]),
  );
  expect(Object.fromEntries(documented)).toEqual(PUBLIC_STATES);
});

for (const [ending, end] of Object.entries({
  skipped: (t, app) => app.admin.skip(t.stream, ALL),
  woken: (t, app) => app.admin.signal(t.stream, { name: 'paid', id: 0, confirm: true }),
})) {
  scenario(
    `messages that each wait for a thousand signals can be ${ending} together`,
    async (t) => {
      const Paid = defineSignal(t.stream, 'paid');
      const signals = range(1000).map((n) => Paid.for(n));
      const handler = t.handler({}, (_, ctx) => ctx.waitForAny('any', signals, { timeout: '1h' }));
      const app = await t.boot([handler]);
      await app.addAll(t.stream, range(9));
      await statsReach(t, app, { suspended: 9 });

      await end(t, app);
      await statsReach(t, app, { suspended: 0, pending: 0, lag: 0 });
      expect(await t.redis.exists(`{${t.stream}}:waiters:${GROUP}`)).toBe(0);
    },
  );
}

scenario('a skip by key follows a chain whose key is in a field of its own', async (t) => {
  const app = await t.boot([t.handler({ ordered: { by: 'user' }, backoff: '1h' }, decline)]);
  for (const user of ['ann', 'ann', 'bob', 'ann']) await t.redis.xadd(t.stream, '*', 'user', user);
  await statsReach(t, app, { retrying: 2, lag: 2 });
  await until(async () => (await t.redis.xpending(t.stream, GROUP))[0] === 4);

  expect(await app.admin.skip(t.stream, { group: GROUP, key: 'ann', confirm: true })).toBe(3);
  expect(await app.admin.pending(t.stream, { group: GROUP })).toMatchObject([
    { payload: { user: 'bob' } },
  ]);
});

scenario('pages of pending messages go on from the stream to the redriven ones', async (t) => {
  let behave = giveUp;
  const app = await t.boot([t.handler({ backoff: '1h' }, () => behave())]);
  const redriven = await app.addAll(t.stream, ['a', 'b']);
  await app.untilDeadLetters(t.stream, 2);
  behave = decline;
  await app.admin.redrive(t.stream);
  const added = await app.addAll(t.stream, ['c', 'd', 'e']);
  await statsReach(t, app, { retrying: 5 });

  const pageAfter = (page) =>
    app.admin.pending(t.stream, { group: GROUP, limit: 2, after: page?.at(-1).id });
  const first = await pageAfter(undefined);
  const second = await pageAfter(first);
  const third = await pageAfter(second);
  const listed = [...first, ...second, ...third].map(({ messageId }) => messageId);
  expect(listed.slice(0, 3)).toEqual(added);
  expect(listed.slice(3).sort(compareIds)).toEqual(redriven);
  expect(await pageAfter(third)).toEqual([]);
});

scenario("another program's letter with very many fields can be discarded", async (t) => {
  const app = await t.boot([t.handler()]);
  const id = await t.redis.xadd(`{${t.stream}}:dlq`, '*', ...range(9000));
  expect(await app.admin.discard(t.stream, { ids: [id] })).toBe(1);
});

scenario('a group whose redriven stream has lost the group can still be inspected', async (t) => {
  const worker = await t.boot([t.handler({}, giveUp)]);
  await worker.streams.add(t.stream, 1);
  await worker.untilDeadLetters(t.stream, 1);
  await worker.close();
  const app = await t.boot();
  await app.admin.redrive(t.stream);
  await t.redis.xgroup('DESTROY', `{${t.stream}}:redriven:${GROUP}`, GROUP);

  expect(await app.groupStats(t.stream, GROUP)).toMatchObject({ pending: 0 });
  expect(await app.admin.pending(t.stream, { group: GROUP })).toEqual([]);
});

scenario.ownServer('a redrive and a skip share their commands among many messages', async (t) => {
  const { url } = await t.server();
  const redis = t.client(url);
  const worker = await t.boot([t.handler({}, giveUp)], { connection: url });
  await worker.addAll(t.stream, range(200));
  await statsReach(t, worker, { deadLetters: 200 });
  await worker.close();

  const { admin } = await t.boot([], { connection: url });
  await redis.config('RESETSTAT');
  expect(await admin.redrive(t.stream)).toBe(200);
  expect(await admin.skip(t.stream, ALL)).toBe(200);
  const [, deletions] = /cmdstat_xdel:calls=(\d+)/.exec(await redis.info('commandstats'));
  expect(Number(deletions)).toBeLessThan(10);
});
