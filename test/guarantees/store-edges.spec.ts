import { expect } from '@jest/globals';
import { READ, TAKE } from '../../libs/redis-messaging/src/redis/scripts.generated.js';
import { keysFor } from '../../libs/redis-messaging/src/store/group-script.js';
import { StreamKeys } from '../../libs/redis-messaging/src/wire/keys.js';
import { BY_GROUP, partHandler, partsOf, untilFinished } from '../support/flows.js';
import { range } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const CONFIRMED = { group: GROUP, confirm: true };

scenario('a replay that meets a skipped message in its chain leaves none behind', async (t) => {
  const gate = t.gate();
  const handler = t.handler({ ordered: true, concurrency: 10 }, (name) => {
    if (name === 'head') return gate.opened;
  });
  const app = await t.boot([handler]);
  const add = (name) => app.streams.add(t.stream, name, { key: 'ann' });
  const untilPending = (count) =>
    until(async () => (await t.redis.xpending(t.stream, GROUP))[0] === count);
  const first = await add('first');
  await t.drained();
  await add('head');
  const id = await add('skipped');
  await untilPending(2);
  await app.admin.skip(t.stream, { ...CONFIRMED, id });

  await app.admin.seek(t.stream, { ...CONFIRMED, to: first });
  await untilPending(3);
  await add('last');
  await untilPending(4);
  gate.open();
  await until(() => handler.payloads.includes('last'));
  expect(handler.payloads.slice(2, -1)).toContain('first');
});

scenario("a message that format 1 redrove and released gets its child's outcome", async (t) => {
  const redriven = `{${t.stream}}:redriven:${GROUP}`;
  await t.redis.xgroup('CREATE', t.stream, GROUP, '0', 'MKSTREAM');
  await t.redis.xgroup('CREATE', redriven, GROUP, '0', 'MKSTREAM');
  await t.redis.xadd(redriven, '*', 'order', '7', '_dlq.id', '1-0');
  await t.redis.xreadgroup('GROUP', GROUP, '_released', 'STREAMS', redriven, '>');

  const gate = t.gate();
  let result;
  const child = partHandler(t, {}, () => 'packed');
  const parent = t.handler({}, async (_, ctx) => {
    [result] = await Promise.all([
      ctx.child('pack', partsOf(t), 1, BY_GROUP),
      ctx.step('label', () => gate.opened),
    ]);
  });
  const app = await t.boot([parent, child]);
  await until(() => child.calls.length === 1);
  await untilFinished(app, partsOf(t));
  await until(async () => !(await t.redis.exists(`{${partsOf(t)}}:notices:${GROUP}`)));
  gate.open();
  expect(await until(() => result)).toBe('packed');
});

scenario('a redrive keeps the fields of a letter that has no message id', async (t) => {
  const handler = t.handler();
  const app = await t.boot([handler]);
  await t.redis.xadd(`{${t.stream}}:dlq`, '*', 'order', '7', '_dlq.group', GROUP);
  expect(await app.admin.redrive(t.stream)).toBe(1);
  await until(() => handler.calls.length === 1);
  expect(handler.payloads).toEqual([{ order: '7' }]);
});

scenario('one take loads only a few large journals', async (t) => {
  const stream = new StreamKeys(t.stream, '');
  await t.redis.xgroup('CREATE', t.stream, GROUP, '0', 'MKSTREAM');
  for (const n of range(24)) {
    const id = await t.redis.xadd(t.stream, '*', 'order', n);
    await t.redis.hset(stream.attempts(GROUP), `steps:${id}`, `["${'x'.repeat(300_000)}"]\n`);
  }
  await t.redis.xreadgroup('GROUP', GROUP, '_released', 'STREAMS', t.stream, '>');

  const keys = keysFor(TAKE, stream, GROUP);
  const args = [GROUP, 'taker', 0, 0, 100, 100, 0, '', '', 0];
  const [[[, , journals]]] = await t.redis.eval(TAKE.source, keys.length, ...keys, ...args);
  expect(journals.map((text) => text.length)).toEqual(range(14).fill(300_005));
});

const readAs = (t, consumer) =>
  t.redis.xreadgroup('GROUP', GROUP, consumer, 'COUNT', 3, 'STREAMS', t.stream, '>');
const TAKE_ARGS = [100, 100, 0, '', '', 0];
const LARGE_ENTRIES = [
  { kind: 'new', script: READ, args: [100], prepare: () => undefined },
  { kind: 'released', script: TAKE, args: TAKE_ARGS, prepare: (t) => readAs(t, '_released') },
  {
    kind: 'due',
    script: TAKE,
    args: TAKE_ARGS,
    prepare: async (t, stream, ids) => {
      await readAs(t, '_retrying');
      await t.redis.zadd(stream.retries(GROUP), ...ids.flatMap((id) => [0, id]));
    },
  },
];

for (const { kind, script, args, prepare } of LARGE_ENTRIES) {
  scenario(`one script loads a single ${kind} entry if that is large`, async (t) => {
    const stream = new StreamKeys(t.stream, '');
    await t.redis.xgroup('CREATE', t.stream, GROUP, '0', 'MKSTREAM');
    const add = () => t.redis.xadd(t.stream, '*', 'scan', 'x'.repeat(5_000_000));
    await prepare(t, stream, await Promise.all(range(3).map(add)));

    const keys = keysFor(script, stream, GROUP);
    await t.redis.eval(script.source, keys.length, ...keys, GROUP, 'taker', 0, 0, ...args);
    expect(await t.redis.xpending(t.stream, GROUP, '-', '+', 3, 'taker')).toHaveLength(1);
  });
}
