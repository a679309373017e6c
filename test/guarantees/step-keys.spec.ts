import { hash } from 'node:crypto';
import { expect } from '@jest/globals';
import { BY_GROUP, effects, partHandler, partsOf, untilSuspended } from '../support/flows.js';
import { decline } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const OLDER_WORKER = 'host:1:0a1b2c3d:lease=60000';

const saltsOf = (t) => `{${t.stream}}:salts:${GROUP}`;
const addAt = (t, id, payload = 1) => t.redis.xadd(t.stream, id, '_payload', payload);
const replay = (app, t) =>
  app.admin.seek(t.stream, { ...BY_GROUP, to: 'beginning', confirm: true });
/** The key that formats 1 and 2 give the step. */
const unsalted = (t, id) =>
  hash('sha256', JSON.stringify([t.stream, GROUP, id, 'charge'])).slice(0, 32);

/** `keyAfter` resolves to the key of the next charge that its action brings about. */
function charges(t, behave = () => {}) {
  const keys = [];
  const handler = () =>
    t.handler({ retries: 0, startFrom: 'beginning' }, (payload, ctx) =>
      ctx.step('charge', (key) => keys.push(key) && behave(payload)),
    );
  const keyAfter = async (action) => {
    const { length } = keys;
    await action();
    const key = await until(() => keys[length]);
    await t.drained();
    return key;
  };
  return { keys, handler, keyAfter };
}

scenario(
  'W1: messages with one id on two servers have different keys, and so do their children',
  async (t) => {
    const { keys, final } = effects();
    const { url } = await t.server();
    for (const [redis, options] of [[t.redis], [t.client(url), { connection: url }]]) {
      const parent = t.handler({}, async (_, ctx) => {
        await final(ctx, 'charge');
        await ctx.child('pack', partsOf(t), 1, BY_GROUP);
      });
      await t.boot([parent, partHandler(t, {}, (_, ctx) => final(ctx, 'pack'))], options);
      await redis.xadd(t.stream, '1800000000000-0', '_payload', 1);
    }
    await until(() => keys.pack?.length === 2);

    expect(new Set([...keys.charge, ...keys.pack]).size).toBe(4);
  },
);

scenario('W1: a key outlasts a vanished group, a removed one and a replay', async (t) => {
  const { handler, keyAfter } = charges(t);
  const first = await t.boot([handler()]);
  const key = await keyAfter(() => addAt(t, '1-0'));
  expect(await keyAfter(() => t.redis.xgroup('DESTROY', t.stream, GROUP))).toBe(key);
  await first.close();
  await (await t.boot()).admin.removeGroup(t.stream, { ...BY_GROUP, confirm: true });
  const second = await t.boot([handler()]);

  expect(await keyAfter(() => replay(second, t))).toBe(key);
  expect(key).not.toBe(unsalted(t, '1-0'));
});

scenario('W1: an id that is used again has new keys, and dead letters keep theirs', async (t) => {
  const { keys, handler, keyAfter } = charges(t, decline);
  const app = await t.boot([handler()]);
  await keyAfter(() => addAt(t, '1-0'));
  for (const payload of [2, 3]) {
    await keyAfter(() => t.redis.del(t.stream).then(() => addAt(t, '1-0', payload)));
  }
  const letters = await app.untilDeadLetters(t.stream, 3);
  for (const { id } of letters.toSorted((a, b) => a.payload - b.payload))
    await keyAfter(() => app.admin.redrive(t.stream, { ids: [id] }));

  expect(new Set(keys).size).toBe(3);
  expect(keys.slice(3)).toEqual(keys.slice(0, 3));
});

scenario('W1: a reused id that waits before its first step has new keys too', async (t) => {
  const { keys, final } = effects();
  const app = await t.boot([
    t.handler({ retries: 0 }, async (payload, ctx) => {
      if (payload === 2) await ctx.sleep('rest', '1h');
      await final(ctx, 'charge', decline);
    }),
  ]);
  await addAt(t, '1-0');
  await app.untilDeadLetters(t.stream, 1);
  await t.redis.del(t.stream);
  await addAt(t, '1-0', 2);
  await until(async () => (await t.redis.hlen(`{${t.stream}}:suspended:${GROUP}`)) > 0);
  await untilSuspended(app, t.stream);
  await app.close();
  const next = await t.boot([t.handler({}, (_, ctx) => final(ctx, 'charge'))]);
  await next.admin.retryNow(t.stream, {
    ...BY_GROUP,
    state: 'suspended',
    all: true,
    confirm: true,
  });
  await until(() => keys.charge.length === 2);

  expect(keys.charge[1]).not.toBe(keys.charge[0]);
});

scenario(
  "W1: an older release's group keeps its keys for a week, and its messages for ever",
  async (t) => {
    const { keys, handler, keyAfter } = charges(t);
    await t.redis.xgroup('CREATE', t.stream, GROUP, '0', 'MKSTREAM');
    const first = await t.boot([handler()]);
    expect(await keyAfter(() => addAt(t, '1-0'))).toBe(unsalted(t, '1-0'));
    await first.close();

    await t.redis.hincrby(saltsOf(t), 'older_seen_at', -7 * 86_400_000);
    await addAt(t, '2-0');
    const second = await t.boot([handler()]);
    expect(await until(() => keys[1])).toBe(unsalted(t, '2-0'));
    expect(await keyAfter(() => addAt(t, '3-0'))).not.toBe(unsalted(t, '3-0'));
    await replay(second, t);
    await until(() => keys.length === 6);
    expect(new Set(keys.slice(3))).toEqual(new Set(keys.slice(0, 3)));
  },
);

scenario("W1: an older release's letter keeps its keys though its stream has gone", async (t) => {
  const { handler, keyAfter } = charges(t, decline);
  await t.redis.xgroup('CREATE', t.stream, GROUP, '0', 'MKSTREAM');
  const first = await t.boot([handler()]);
  const key = await keyAfter(() => addAt(t, '1-0'));
  await first.close();
  // An older release stores no salt. Removing a queue's group deletes its stream too.
  await t.redis.del(saltsOf(t), t.stream);
  const second = await t.boot([handler()]);

  expect(await keyAfter(() => second.admin.redrive(t.stream, { confirm: true }))).toBe(key);
});

scenario(
  'W1: a group that is made beside a group of an older release has unsalted keys',
  async (t) => {
    const { handler, keyAfter } = charges(t);
    await t.redis.xgroup('CREATE', partsOf(t), GROUP, '0', 'MKSTREAM');
    await t.boot([partHandler(t), handler()]);

    expect(await keyAfter(() => addAt(t, '1-0'))).toBe(unsalted(t, '1-0'));
  },
);

scenario(
  'W1: salting stops when an older worker joins, and keys that were used stay',
  async (t) => {
    const { keys, handler, keyAfter } = charges(t);
    const app = await t.boot([handler()]);
    await keyAfter(() => addAt(t, '1-0'));
    await t.redis.xgroup('CREATECONSUMER', t.stream, GROUP, OLDER_WORKER);
    expect(await keyAfter(() => addAt(t, '2-0'))).toBe(unsalted(t, '2-0'));
    await replay(app, t);
    await until(() => keys.length === 4);

    expect(new Set(keys.slice(2))).toEqual(new Set(keys.slice(0, 2)));
  },
);

scenario(
  'W1: what an older release read during a rollback keeps its keys at the next upgrade',
  async (t) => {
    const { keys, handler, keyAfter } = charges(t);
    const first = await t.boot([handler()]);
    const salted = await keyAfter(() => addAt(t, '1-0'));
    await first.close();
    await addAt(t, '2-0');
    await t.redis.xreadgroup('GROUP', GROUP, '_released', 'STREAMS', t.stream, '>');
    const second = await t.boot([handler()]);

    expect(await until(() => keys[1])).toBe(unsalted(t, '2-0'));
    expect(await keyAfter(() => addAt(t, '3-0'))).not.toBe(unsalted(t, '3-0'));
    await replay(second, t);
    await until(() => keys.length === 6);
    expect(keys.slice(3)).toContain(salted);
  },
);

scenario(
  'a salt lasts only from its first use, and goes with a group that leaves no message',
  async (t) => {
    const { handler, keyAfter } = charges(t);
    const app = await t.boot([handler()]);
    expect(await t.redis.pttl(saltsOf(t))).toBeGreaterThan(0);
    await keyAfter(() => addAt(t, '1-0'));
    expect(await t.redis.pttl(saltsOf(t))).toBe(-1);
    await app.close();
    await t.redis.xtrim(t.stream, 'MAXLEN', 0);
    await (await t.boot()).admin.removeGroup(t.stream, { ...BY_GROUP, confirm: true });

    expect(await t.redis.exists(saltsOf(t))).toBe(0);
  },
);

// Asked for an id before the first entry, XREVRANGE walks the whole stream.
scenario.ownServer("a boot doesn't walk back through an unread backlog", async (t) => {
  const { url } = await t.server();
  const redis = t.client(url);
  await redis.xadd(t.stream, '*', '_payload', 1);
  await redis.xgroup('CREATE', t.stream, GROUP, '0');
  await redis.set(`{${t.stream}}:paused:${GROUP}`, 1);
  await (await t.boot([t.handler()], { connection: url })).close();

  expect(await redis.info('commandstats')).not.toContain('xrevrange');
});
