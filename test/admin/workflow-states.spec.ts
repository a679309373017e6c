import { expect } from '@jest/globals';
import { loadFixture } from '../formats/load.js';
import {
  BY_GROUP,
  effects,
  LONG,
  partHandler,
  partsOf,
  signalOf,
  untilFinished,
  untilState,
  untilSuspended,
} from '../support/flows.js';
import { decline, range } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const ORDERED = { ordered: true, concurrency: 5 };

async function groupOf(app, stream) {
  return (await app.admin.describe(stream)).groups[0];
}

function untilGroup(app, stream, test) {
  return until(async () => {
    const group = await groupOf(app, stream);
    return test(group) && group;
  });
}

/** The payload says where a message stops. */
function stopper(t, version, gate?) {
  const options = { version, concurrency: 5, retries: 1, backoff: (_, error) => error.delay ?? 0 };
  return t.handler(options, async (stop, ctx) => {
    if (stop === 'bare letter') decline();
    await ctx.step('charge', () => 1);
    if (stop === 'letter') decline();
    if (stop === 'retry') throw Object.assign(new Error('Down.'), { delay: 3_600_000 });
    if (stop === 'run') return gate.opened;
    await ctx.waitFor('packed', signalOf(t).for(stop), LONG);
  });
}

scenario('versions counts what has begun, wherever it is, until it ends', async (t) => {
  const stops = ['wait', 'retry', 'letter', 'bare letter'];
  const old = await t.boot([stopper(t, undefined)]);
  await old.addAll(t.stream, [...stops, 'wait']);
  await untilGroup(
    old,
    t.stream,
    (g) => g.deadLetters === 2 && g.suspended === 2 && g.pending === 1,
  );
  await old.close();

  const gate = t.gate();
  const app = await t.boot([stopper(t, 2, gate)]);
  const versions = async () => (await app.groupStats(t.stream, GROUP)).versions;
  expect(await versions()).toEqual({ 1: 4 });
  const [waiting] = await app.addAll(t.stream, [...stops, 'run']);
  await untilGroup(
    app,
    t.stream,
    (g) => g.deadLetters === 4 && g.suspended === 3 && g.pending === 3,
  );
  expect(await versions()).toEqual({ 1: 4, 2: 4 });
  const letters = await app.admin.deadLetters(t.stream);
  expect(letters.map(({ version }) => version)).toEqual([1, 1, 2, 2]);
  expect((await app.admin.message(t.stream, waiting)).groups).toMatchObject([
    { version: 2, waitsFor: [{ name: 'packed', id: 'wait' }] },
  ]);

  gate.open();
  await app.streams.signal(signalOf(t).for('wait'));
  await app.admin.skip(t.stream, { ...BY_GROUP, id: waiting, undo: false, confirm: true });
  await untilGroup(app, t.stream, (g) => g.suspended + g.lag === 0 && g.pending === 2);
  expect(await versions()).toEqual({ 1: 2, 2: 2 });

  const withSteps = letters.filter(({ payload }) => payload === 'letter');
  await app.admin.discard(t.stream, { ids: [withSteps[0].id] });
  expect(await versions()).toEqual({ 1: 1, 2: 2 });
  // As a process does that keeps no count of versions.
  await t.redis.xdel(`{${t.stream}}:dlq`, withSteps[1].id);
  expect(await versions()).toEqual({ 1: 1, 2: 1 });
  await app.admin.skip(t.stream, { ...BY_GROUP, all: true, confirm: true });
  await untilFinished(app, t.stream);
  expect(await versions()).toEqual({});
});

scenario('versions is never too low where there are more retries than it reads', async (t) => {
  const overrides = [{ stream: t.stream, concurrency: 100 }];
  const newer = await t.boot([stopper(t, 2)], { overrides });
  await newer.addAll(t.stream, range(1100).fill('retry'));
  await untilGroup(newer, t.stream, ({ retrying }) => retrying === 1100);
  await newer.close();
  const app = await t.boot([stopper(t, undefined)]);
  await app.streams.add(t.stream, 'retry');
  const { versions } = await untilGroup(app, t.stream, ({ retrying }) => retrying === 1101);
  expect(versions[1]).toBeGreaterThanOrEqual(1);
  expect(versions[2]).toBeGreaterThanOrEqual(1100);
});

scenario('versions counts more letters than one step reads, and follows retention', async (t) => {
  const app = await t.boot([t.handler()]);
  const dlq = `{${t.stream}}:dlq`;
  const add = (id, steps) =>
    t.redis.xadd(dlq, id, '_dlq.id', '1-0', '_dlq.group', GROUP, '_dlq.steps', steps);
  await Promise.all(range(600).map((n) => add(`1-${n + 1}`, '["charge"]\n')));
  await Promise.all(range(600).map(() => add('*', '{"version":3}\n["charge"]\n')));
  expect((await app.groupStats(t.stream, GROUP)).versions).toEqual({ 1: 600, 3: 600 });

  await t.boot([], { retention: { [t.stream]: { deadLetterMaxAge: '1d' } } });
  await until(async () => (await t.redis.xlen(dlq)) === 600);
  // The stored count still holds, so no letter is read again.
  expect(await t.redis.hget(`${dlq}-versions`, 'gone')).toBe('600');
  expect((await app.groupStats(t.stream, GROUP)).versions).toEqual({ 3: 600 });
});

scenario.ownServer('what format 2 left counts as version 1', async (t) => {
  const { url } = await t.server();
  const { prefix } = await loadFixture(t.client(url), 'v2', 0);
  const { admin } = await t.boot([], { connection: url, prefix });
  let total = 0;
  for (const { name: stream, groups } of await admin.overview()) {
    for (const { name: group, suspended, retrying, versions } of groups) {
      const letters = await admin.deadLetters(stream, { group });
      const withSteps = letters.filter(({ steps }) => Object.keys(steps).length > 0);
      expect(versions[1] ?? 0).toBeGreaterThanOrEqual(suspended + retrying + withSteps.length);
      total += versions[1] ?? 0;
    }
  }
  expect(total).toBeGreaterThan(10);
});

scenario('a group is stuck while a message waits for a version that no process has', async (t) => {
  const newer = await t.boot([stopper(t, 2)]);
  await newer.streams.add(t.stream, 'wait');
  await untilSuspended(newer, t.stream);
  await newer.close();
  const app = await t.boot([stopper(t, undefined)]);
  await app.streams.signal(signalOf(t).for('wait'));
  expect(await untilGroup(app, t.stream, ({ state }) => state === 'stuck')).toMatchObject({
    why: '1 message(s) wait for a process with version 2 of the handler, and none is running.',
    versions: { 2: 1 },
  });
  await t.boot([stopper(t, 2)]);
  await untilGroup(app, t.stream, ({ state }) => state === 'fine');
});

/** A message with a `to` waits for a child there, once the gate is open. */
function transfer(gate, started) {
  return async ({ to, key, next = {} }, ctx) => {
    started.push(ctx.id);
    await gate.opened;
    if (to) await ctx.child('credit', to, next, { ...BY_GROUP, key });
  };
}

scenario('two ordered keys that each wait for a child on the other are stuck', async (t) => {
  const [gate, started] = [t.gate(), []];
  const app = await t.boot([t.handler(ORDERED, transfer(gate, started))]);
  const send = (from, key) =>
    app.streams.submit(t.stream, { to: t.stream, key }, { ...BY_GROUP, key: from });
  // The third only waits behind the other two.
  const [first, second] = [await send('a', 'b'), await send('b', 'a'), await send('c', 'a')];
  await until(() => started.length === 3);
  gate.open();
  const { state, why } = await untilGroup(
    app,
    t.stream,
    (g) => g.suspended === 3 && g.lag === 3 && g.state !== 'fine',
  );
  expect([state, why]).toEqual(['stuck', expect.stringMatching(/^The ordered keys "a", "b" each/)]);

  await first.cancel();
  await untilState(second, 'done');
  await untilFinished(app, t.stream);
});

scenario(
  'a cycle over two streams is found from both, also through a child with no key',
  async (t) => {
    const [gate, started] = [t.gate(), []];
    const behave = transfer(gate, started);
    const app = await t.boot([t.handler(ORDERED, behave), partHandler(t, ORDERED, behave)]);
    await app.streams.add(
      t.stream,
      { to: t.stream, next: { to: partsOf(t), key: 'b' } },
      { key: 'a' },
    );
    await app.streams.add(partsOf(t), { to: t.stream, key: 'a' }, { key: 'b' });
    await until(() => started.length === 2);
    gate.open();
    for (const stream of [t.stream, partsOf(t)]) {
      const { why } = await untilGroup(app, stream, ({ state }) => state === 'stuck');
      expect(why).toMatch(/"a" in the group "billing" of ".*-orders" and "b" in the .*-parts"/);
    }
  },
);

scenario('a child that waits behind a key which will come free is no deadlock', async (t) => {
  const app = await t.boot([
    t.handler(ORDERED, async (sleeps, ctx) => {
      if (sleeps) await ctx.sleep('rest', '1h');
      else await ctx.child('credit', t.stream, true, { ...BY_GROUP, key: 'b' });
    }),
  ]);
  await app.streams.add(t.stream, true, { key: 'b' });
  await app.streams.add(t.stream, false, { key: 'a' });
  await until(
    async () =>
      (await t.view()).pending.length === 1 && (await groupOf(app, t.stream)).suspended === 2,
  );
  expect((await groupOf(app, t.stream)).state).toBe('fine');
});

scenario(
  "a timeline has the steps that threw or wait for a retry, and no backoff's wait",
  async (t) => {
    const { undoable } = effects();
    const app = await t.boot([
      t.handler({ retries: 0 }, async (retries, ctx) => {
        await undoable(ctx, 'charge');
        await ctx.step('insure', decline).catch(() => undefined);
        await ctx.step('label', decline, { retries, backoff: '1h' });
      }),
    ]);
    const ids = await app.addAll(t.stream, [3, 0]);
    await app.untilDeadLetters(t.stream, 1);
    await untilSuspended(app, t.stream);
    const stepsOf = async (id) => (await app.admin.message(t.stream, id)).groups[0].steps;
    const error = { name: 'Error', message: 'card declined' };
    expect(await stepsOf(ids[0])).toMatchObject([
      { name: 'charge', state: 'done' },
      { name: 'insure', state: 'threw', error: { ...error, wasCaught: true } },
      { name: 'label', kind: 'step', state: 'retrying', failures: 1, until: expect.any(Date) },
    ]);
    expect((await stepsOf(ids[1])).slice(2)).toMatchObject([
      { name: 'label', state: 'threw', failures: 1, error: { ...error, wasCaught: false } },
    ]);
  },
);
