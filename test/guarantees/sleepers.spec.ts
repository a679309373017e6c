import { expect, jest } from '@jest/globals';
import { FORGET_PASSED_IDS } from '../../libs/redis-messaging/src/redis/scripts.generated.js';
import { GroupStore } from '../../libs/redis-messaging/src/store/group-store.js';
import { decline, range } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const stored = async (t) =>
  (await t.redis.xrange(t.stream, '-', '+')).map(([, fields]) => JSON.parse(fields[1]));

/** Adds entries of two minutes ago. Only `second` shares a key, with `sleeps`. */
async function addOld(t, payloads) {
  const time = Date.now() - 120_000;
  const pipeline = t.redis.pipeline();
  for (const each of payloads)
    pipeline.xadd(
      t.stream,
      `${time}-*`,
      '_payload',
      JSON.stringify(each),
      '_key',
      each === 'second' ? 'sleeps' : each,
    );
  return (await pipeline.exec()).map(([, id]) => id);
}

const untilOnePending = (app, t) =>
  until(async () => {
    const { lag, pending } = await app.groupStats(t.stream, GROUP);
    return lag === 0 && pending === 1;
  });

const others = (count) => range(count).map((n) => `${n}`);

for (const policy of [{ maxLength: 0 }, { maxAge: '1m' }]) {
  scenario(`S13: a few waiting messages hold up no ${Object.keys(policy)[0]}`, async (t) => {
    const ids = await addOld(t, ['sleeps', ...others(250), 'second', 'retries', ...others(20)]);
    const [ran, charges] = [[], []];
    const options = { ordered: true, concurrency: 100, backoff: '30d' };
    const handler = t.handler(options, async (payload, ctx) => {
      if (payload === 'sleeps') await ctx.sleep('trial', '30d');
      if (payload === 'retries') await ctx.step('charge', () => void charges.push(ctx.id));
      if (payload === 'retries' && ctx.attempt === 1) decline();
      if (/^[a-z]/.test(payload)) ran.push([payload, ctx.id, ctx.attempt]);
    });
    const app = await t.boot([handler], { retention: { [t.stream]: policy } });
    await until(async () => String(await stored(t)) === 'second,retries,19');
    const [group] = await t.redis.xinfo('GROUPS', t.stream);
    expect(group[group.indexOf('lag') + 1]).toBe(0);

    await app.admin.skip(t.stream, { group: GROUP, id: ids[0], confirm: true });
    await until(() => ran.length === 1);
    await until(() => app.eventsOf('retry').length === 1);
    await t.redis.zadd(`{${t.stream}}:retries:${GROUP}`, 0, ids[252]);
    await until(async () => (await stored(t)).length === 0);
    expect(ran).toEqual([
      ['second', ids[251], 1],
      ['retries', ids[252], 2],
    ]);
    expect(charges).toEqual([ids[252]]);
    expect(
      (await app.admin.describe(t.stream)).groups.find(({ name }) => name === GROUP),
    ).toMatchObject({ lost: 0, deadLetters: 0 });
  });
}

scenario('S13: a trim past a retry keeps what another group has yet to finish', async (t) => {
  const ids = await addOld(t, ['retries', ...others(6)]);
  await t.redis.xgroup('CREATE', t.stream, 'audit', '0');
  await t.redis.xreadgroup('GROUP', 'audit', 'cli', 'COUNT', 5, 'STREAMS', t.stream, '>');
  await t.redis.xack(t.stream, 'audit', ids[0], ids[1], ids[3], ids[4]);
  const handler = t.handler({ backoff: '30d' }, (payload) => payload === 'retries' && decline());
  const app = await t.boot([handler], { retention: { [t.stream]: { maxLength: 0 } } });
  await until(async () => String(await stored(t)) === 'retries,1,3,4,5');
  await untilOnePending(app, t);

  await app.admin.seek(t.stream, { group: GROUP, to: 'beginning', confirm: true });
  await until(() => handler.calls.length === 11);
  expect(
    (await app.admin.describe(t.stream)).groups.find(({ name }) => name === GROUP),
  ).toMatchObject({ lost: 0 });
});

scenario(
  'S13: a trim past a retry, between the count of a seek and its move, is no loss',
  async (t) => {
    const ids = await addOld(t, ['retries', ...others(4)]);
    const handler = t.handler({ backoff: '30d' }, (payload) => payload === 'retries' && decline());
    const app = await t.boot([handler]);
    await until(() => handler.calls.length === 5);
    await untilOnePending(app, t);
    const run = Reflect.get(GroupStore.prototype, 'run');
    const spy = jest.spyOn(GroupStore.prototype, 'run').mockImplementation(async function (
      this: GroupStore,
      ...args
    ) {
      if (this.keys.name === t.stream && args[0] === FORGET_PASSED_IDS)
        await t.redis.xdel(t.stream, ids[1], ids[2]);
      return run.apply(this, args);
    });
    t.defer(() => spy.mockRestore());

    await app.admin.seek(t.stream, { group: GROUP, to: ids[1], confirm: true });
    await until(() => handler.calls.length === 7);
    expect((await app.admin.describe(t.stream)).groups).toMatchObject([{ lost: 0 }]);
  },
);
