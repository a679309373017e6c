import { expect } from '@jest/globals';
import { range } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

/** Runs three messages in the group, and gives an app with no handler. */
async function withHistory(t) {
  const worker = await t.boot([t.handler()]);
  await worker.addAll(t.stream, range(3));
  await t.drained();
  await worker.close();
  return t.boot();
}

const remove = (t, app) => app.admin.removeGroup(t.stream, { group: GROUP, confirm: true });

for (const [startFrom, expected] of [
  [undefined, ['since', 'later']],
  ['beginning', ['since', 'later']],
  ['new', ['later']],
] as const) {
  scenario(
    `a removed group that a rollback boots runs no history, with startFrom ${startFrom}`,
    async (t) => {
      const app = await withHistory(t);
      await remove(t, app);
      await app.streams.add(t.stream, 'since');
      const handler = t.handler({ startFrom });
      await t.boot([handler], { consume: false });
      expect((await app.groupStats(t.stream, GROUP)).lag).toBe(expected.length - 1);
      await t.boot([handler]);
      await app.streams.add(t.stream, 'later');
      await t.drained();

      expect(handler.payloads).toEqual(expected);
      expect(await t.redis.exists(`{${t.stream}}:removed-groups`)).toBe(0);
    },
  );
}

scenario('nor does it run what was skipped, or a job that failed with it', async (t) => {
  const app = await withHistory(t);
  await app.streams.add(t.stream, 'unread');
  const id = await app.streams.add(t.stream, 'skipped');
  await app.admin.skip(t.stream, { group: GROUP, id, confirm: true });
  const job = await app.streams.submit(t.stream, 'job', { group: GROUP });
  await remove(t, app);
  await expect(job.result()).rejects.toThrow('removed');
  await t.redis.del(`{${t.stream}}:job:${job.id}`);
  expect(await t.redis.pttl(`{${t.stream}}:spared:${GROUP}`)).toBeGreaterThan(0);
  await t.boot([t.handler()], { consume: false });
  expect(await t.redis.pttl(`{${t.stream}}:spared:${GROUP}`)).toBe(-1);
  const handler = t.handler();
  await t.boot([handler]);
  await app.streams.add(t.stream, 'later');
  await t.drained();

  expect(handler.payloads).toEqual(['unread', 'later']);
});

scenario('a group that is removed in a replay counts all that it has ever read', async (t) => {
  const app = await withHistory(t);
  await app.admin.seek(t.stream, { group: GROUP, to: 'beginning', confirm: true });
  await remove(t, app);
  await expect(t.boot([t.handler({ group: 'charging' })])).rejects.toThrow('"startFrom"');
  await t.boot([t.handler()], { consume: false });
  expect((await app.groupStats(t.stream, GROUP)).lag).toBe(0);
});

scenario('a removed group skips nothing in a stream whose ids have started again', async (t) => {
  await t.redis.xadd(t.stream, '5-0', '_payload', '"old"');
  const worker = await t.boot([t.handler()]);
  await t.drained();
  await worker.close();
  await remove(t, await t.boot());
  await t.redis.del(t.stream);
  for (const id of ['1-0', '9-0']) await t.redis.xadd(t.stream, id, '_payload', `"${id}"`);

  await expect(t.boot([t.handler()])).rejects.toThrow('"startFrom"');
  const handler = t.handler({ startFrom: 'beginning' });
  await t.boot([handler]);
  await t.drained();
  expect(handler.payloads).toEqual(['1-0', '9-0']);
});

scenario("a young stream's only group can't be renamed without startFrom", async (t) => {
  const app = await withHistory(t);
  const renamed = () => t.boot([t.handler({ group: 'charging' })]);
  await expect(renamed()).rejects.toThrow(
    /"billing" has finished, which has no live consumer.*"startFrom"/,
  );
  await remove(t, app);
  await expect(renamed()).rejects.toThrow(/the removed group "billing" has read.*"startFrom"/);
});

scenario(
  'a second group starts at the beginning, in the same app or beside a live one',
  async (t) => {
    await withHistory(t);
    const [audit, mail] = [t.handler({ group: 'audit' }), t.handler({ group: 'mail' })];
    await t.boot([audit, t.handler()]);
    await until(
      async () =>
        (await t.redis.xinfo('CONSUMERS', t.stream, GROUP)).length > 0 && audit.calls.length === 3,
    );
    await t.boot([mail]);
    await t.drained('mail');

    expect([audit.payloads, mail.payloads]).toEqual([range(3), range(3)]);
  },
);
