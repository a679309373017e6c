import { expect } from '@jest/globals';
import { QueueHandler, RedisQueues } from 'nestjs-redis-messaging';
import { StreamKeys } from '../../libs/redis-messaging/src/wire/keys.js';
import {
  aliasKey,
  dedupeAlias,
  outboxScheduleId,
  readOutboxScheduleId,
} from '../../libs/redis-messaging/src/wire/outbox-schedule-id.js';
import { decline, recorder, streamHandler } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const CLASH = /would share keys/;
const notSent = { outcome: 'not-sent', message: expect.stringMatching(CLASH) };
const onStream = (name) => streamHandler(name, { group: GROUP });
const onQueue = (name) => recorder(QueueHandler(name, {}));
const push = (app, name) => app.nest.get(RedisQueues).push(name, 'job');

const USES = {
  add: async (t, name) => (await t.boot()).streams.add(name, 1, { dedupeKey: 'k' }),
  schedule: async (t, name) =>
    (await t.boot()).streams.schedule(name, 1, { delay: '1h', dedupeKey: 'k' }),
  push: async (t, name) => push(await t.boot(), name),
  'stream handler': (t, name) => t.boot([onStream(name)]),
  'queue handler': (t, name) => t.boot([onQueue(name)]),
};

for (const [kind, use] of Object.entries(USES)) {
  for (const isBraced of [false, true]) {
    scenario(
      `after a ${kind}, other apps are refused its twin (braced: ${isBraced})`,
      async (t) => {
        const names = [t.stream, `{${t.stream}}`];
        const [first, second] = isBraced ? names.toReversed() : names;
        await use(t, first);
        for (const other of Object.values(USES))
          await expect(other(t, second)).rejects.toThrow(CLASH);
        await use(t, first);
      },
    );
  }
}

scenario('one app is refused the twin too, and the add is known not to be sent', async (t) => {
  const { streams } = await t.boot();
  await streams.add(t.stream, 1);
  await expect(streams.add(`{${t.stream}}`, 1)).rejects.toMatchObject(notSent);
});

scenario("a stream can't take the name of an empty queue", async (t) => {
  const { streams } = await t.boot([onQueue(t.stream)]);
  await expect(streams.add(t.stream, 1)).rejects.toMatchObject(notSent);
  await expect(streams.add(`{${t.stream}}:jobs`, 1)).rejects.toMatchObject(notSent);
  await expect(t.boot([onStream(t.stream)])).rejects.toThrow(CLASH);
});

scenario('the names of helper keys are refused, and other suffixes are not', async (t) => {
  const prefix = `{${t.id}}:`;
  const { streams } = await t.boot([onStream('a')], { prefix });
  for (const role of ['dlq', 'scheduled', 'paused:billing', 'redriven:billing', 'dedupe:add:k'])
    await expect(streams.add(`a:${role}`, 1)).rejects.toMatchObject(notSent);
  for (const role of ['x', 'history', 'jobs', 'children:created', 'changes:eu', 'signal:sent'])
    await streams.add(`a:${role}`, 1);
});

const HEX = '0123456789ab';
/** The arguments of the helper keys that are named after more than a group. */
const ARGUMENTS = {
  roundRobin: [GROUP, '0'],
  keyStarts: [GROUP, 'ada'],
  signal: ['["paid","1"]'],
  job: ['1-0'],
  changes: [HEX],
  childSet: [`step.${HEX}`],
  outboxToken: [],
  ownIdPrefix: [],
  dedupe: ['add', 'k'],
  readerInterrupts: [HEX],
  receipt: [HEX],
};

/** Every key that `StreamKeys` can name, by its member. */
function helperKeysOf(keys) {
  return Object.getOwnPropertyNames(StreamKeys.prototype)
    .filter((member) => member !== 'constructor')
    .map((member) => [
      member,
      keys[member]?.call?.(keys, ...(ARGUMENTS[member] ?? [GROUP])) ?? keys[member],
    ])
    .filter(([, key]) => typeof key === 'string');
}

scenario('names.lua knows every helper key, so no stream can take one', async (t) => {
  const prefix = `{${t.id}}:`;
  const { streams } = await t.boot([], { prefix });
  await streams.add('a', 1);
  const keys = new StreamKeys('a', prefix);
  const { arrivalKey } = readOutboxScheduleId(
    keys,
    outboxScheduleId(HEX + HEX, keys, 1, dedupeAlias('k')),
  )!;
  const others = [arrivalKey, aliasKey(keys, dedupeAlias('k'))];

  const taken = [];
  for (const key of [...helperKeysOf(keys).map(([, helper]) => helper), ...others]) {
    const outcome = await streams.add(key.slice(prefix.length), 1).catch((error) => error.message);
    if (!CLASH.test(outcome)) taken.push(key);
  }
  expect(taken).toEqual([]);
});

scenario('a new name is refused, with both names, if a stream has its helper key', async (t) => {
  const prefix = `{${t.id}}:`;
  const { streams } = await t.boot([], { prefix });
  await streams.add('orders:scheduled', 1);

  const both = `"${prefix}orders" would share keys in Redis with "${prefix}orders:scheduled"`;
  await expect(streams.add('orders', 1)).rejects.toThrow(both);
  await streams.add('orders:scheduled', 2);
});

scenario('a new handler is refused if a stream has one of its helper keys', async (t) => {
  const prefix = `{${t.id}}:`;
  const { streams } = await t.boot([], { prefix });
  for (const [member] of helperKeysOf(new StreamKeys('a', prefix))) {
    if (member in ARGUMENTS) continue;
    const [, key] = helperKeysOf(new StreamKeys(member, prefix)).find(([each]) => each === member)!;
    await streams.add(key.slice(prefix.length), 1);

    const refusal = await streams
      .consume(member, { group: GROUP }, () => undefined)
      .catch((error) => error.message);
    expect([member, refusal]).toEqual([member, expect.stringContaining(`"${key}"`)]);
  }
});

scenario('a schedule is refused, with both names, if a stream has its key', async (t) => {
  const prefix = `{${t.id}}:`;
  for (const name of ['orders', 'orders:scheduled']) await t.redis.xadd(prefix + name, '*', 'n', 1);
  const { streams } = await t.boot([onStream('orders'), onStream('orders:scheduled')], { prefix });

  await streams.add('orders', 1);
  await streams.add('orders:scheduled', 1);
  const both = `"${prefix}orders" would share keys in Redis with "${prefix}orders:scheduled"`;
  await expect(streams.schedule('orders', 1, { delay: '1h' })).rejects.toThrow(both);
  await expect(streams.repeat('orders', 1, { name: 'n', every: '1h' })).rejects.toThrow(both);
});

scenario("a handler doesn't take a stream that came first for its helper key", async (t) => {
  const { streams } = await t.boot();
  for (const role of ['jobs', 'dlq', 'redriven:billing', 'paused:billing']) {
    const handler = role === 'jobs' ? onQueue : onStream;
    const name = `${t.stream}-${role.length}`;
    await streams.add(`{${name}}:${role}`, 1);
    await expect(t.boot([handler(name)])).rejects.toThrow(`{${name}}:${role}`);
  }
});

scenario('of two streams that another program made, one gets the helper keys', async (t) => {
  const braced = `{${t.stream}}`;
  for (const name of [t.stream, braced]) await t.redis.xadd(name, '*', 'n', 1);
  await USES.add(t, t.stream);
  await expect(USES.add(t, braced)).rejects.toThrow(CLASH);
  await t.boot([onStream(t.stream)]);
  await expect(t.boot([onStream(braced)])).rejects.toThrow(CLASH);
});

scenario("a braced name keeps its keys, and its twin can't touch its letters", async (t) => {
  const name = `{${t.stream}}`;
  const app = await t.boot([streamHandler(name, { group: GROUP, retries: 0 }, decline)]);
  await app.streams.add(name, 1);
  await until(async () => (await t.redis.xlen(`${name}:dlq`)) === 1);

  await expect(app.admin.discard(t.stream, { confirm: true })).rejects.toThrow(CLASH);
  const listed = (await app.admin.overview({ limit: 1000 })).map((stream) => stream.name);
  expect([listed.includes(name), listed.includes(t.stream)]).toEqual([true, false]);
});
