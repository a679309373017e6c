import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { defineStream, toAsyncIterator } from 'nestjs-redis-messaging';
import { firstValueFrom, Subject } from 'rxjs';
import { breakableRedis } from '../support/breakable-redis.js';
import { range } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const TRIMMED = { code: 'HISTORY_TRIMMED' };

function observe(t, feed) {
  const seen = { payloads: [], error: undefined, isComplete: false };
  const subscription = feed.subscribe({
    next: ({ payload }) => seen.payloads.push(payload),
    error: (error) => (seen.error = error),
    complete: () => (seen.isComplete = true),
  });
  t.defer(() => subscription.unsubscribe());
  return Object.assign(seen, { stop: () => subscription.unsubscribe() });
}

async function take(iterator, count) {
  const payloads = [];
  while (payloads.length < count) payloads.push((await iterator.next()).value.payload);
  return payloads;
}

async function addAt(t, ...ids) {
  for (const id of ids) await t.redis.xadd(t.stream, id, '_payload', JSON.stringify(id));
}

const readersOf = async (redis) => (await redis.client('LIST')).match(/cmd=xread\b/g)?.length ?? 0;
const clientsOf = async (redis) => /connected_clients:(\d+)/.exec(await redis.info('clients'))[1];

async function followAcross(t, connection, move) {
  const app = await t.boot([], { connection });
  const seen = observe(t, app.streams.follow(t.stream));
  await app.addAll(t.stream, [0, 1]);
  await move();
  await app.addAll(t.stream, [2, 3]);

  await until(() => seen.error ?? seen.payloads.at(-1) === 3);
  expect(seen).toMatchObject({ payloads: range(4), error: undefined });
}

scenario.ownServer('it follows a stream to another node of a Cluster', async (t) => {
  const cluster = await t.cluster({ nodeTimeout: 30_000 });
  await followAcross(t, cluster.connection, () => cluster.migrateSlot(t.stream));
});

scenario.ownServer('it follows a stream through a Sentinel failover', async (t) => {
  const group = await t.sentinel({ downAfter: 30_000 });
  await followAcross(t, group.connection, () => group.failover());
});

scenario('with no id, it gives what is added after the subscription', async (t) => {
  const { streams } = await t.boot();
  await streams.add(t.stream, 'old');
  const feeds = [undefined, null, '', ' '].map((after) =>
    t.collect(streams.follow(t.stream, { after })),
  );
  const id = await streams.add(t.stream, 'new', { key: 'ann', headers: { trace: 'abc' } });

  await until(() => feeds.every((entries) => entries.length > 0));
  for (const entries of feeds) {
    expect(entries).toEqual([{ id, payload: 'new', key: 'ann', headers: { trace: 'abc' } }]);
  }
});

scenario('it follows a stream that does not exist yet, and does not make it', async (t) => {
  const { streams } = await t.boot();
  const seen = observe(t, streams.follow(t.stream));
  expect(await streams.lastId(t.stream)).toBe('0-0');
  expect(await t.redis.exists(t.stream)).toBe(0);
  const id = await streams.add(t.stream, 'first');

  await until(() => seen.payloads.length > 0);
  expect(await streams.lastId(t.stream)).toBe(id);
});

scenario('followers that resume amid writes miss and repeat nothing', async (t) => {
  const app = await t.boot();
  const ids = await app.addAll(t.stream, range(1_200));
  const followers = [];
  for (const round of range(20)) {
    const from = round % 2 ? ids.length - 1 : round * 50;
    followers.push([from, observe(t, app.streams.follow(t.stream, { after: ids[from] }))]);
    ids.push(...(await app.addAll(t.stream, range(ids.length + 20).slice(ids.length))));
  }

  await until(() => followers.every(([, { payloads }]) => payloads.at(-1) === 1_599));
  for (const [from, { payloads }] of followers)
    expect(payloads).toEqual(range(1_600).slice(from + 1));
});

scenario("a follower by key gets and decodes only that key's entries", async (t) => {
  const { streams } = await t.boot();
  const decoded = [];
  const codec = { encode: String, decode: (bytes) => (decoded.push(`${bytes}`), `${bytes}`) };
  const Orders = defineStream(t.stream, { codec });
  const addRound = async (when) => {
    for (const key of ['bob', undefined, 77, 7])
      await streams.add(Orders, `${when} ${key}`, { key });
  };
  await addRound('past');
  const seen = observe(t, streams.follow(Orders, { after: '0-0', key: 7 }));
  await until(() => seen.payloads.length > 0);
  await addRound('live');

  await until(() => seen.payloads.length > 1);
  expect(seen.payloads).toEqual(['past 7', 'live 7']);
  expect(decoded).toEqual(seen.payloads);
});

scenario('a stalled loop delays nobody, and then reads on from Redis', async (t) => {
  const app = await t.boot();
  const slow = toAsyncIterator(app.streams.follow(t.stream));
  const first = take(slow, 1);
  const quick = observe(t, app.streams.follow(t.stream));
  await app.addAll(t.stream, range(3_000));
  await until(() => quick.payloads.length === 3_000);

  const rest = take(slow, 3_000);
  await app.streams.add(t.stream, 3_000);
  expect([...(await first), ...(await rest)]).toEqual(range(3_001));
});

for (const [what, payloads] of Object.entries({
  'many entries': range(2_000),
  'large entries': range(20).map(() => 'x'.repeat(100_000)),
})) {
  scenario(`a stalled loop lets go of ${what}, and says so if they are then trimmed`, async (t) => {
    const app = await t.boot();
    const slow = toAsyncIterator(app.streams.follow(t.stream));
    const first = slow.next();
    const quick = observe(t, app.streams.follow(t.stream));
    await app.addAll(t.stream, payloads);
    await first;
    await until(() => quick.payloads.length === payloads.length);
    await t.redis.xtrim(t.stream, 'MAXLEN', 0);

    await expect(take(slow, payloads.length - 1)).rejects.toMatchObject(TRIMMED);
    expect(quick.error).toBeUndefined();
  });
}

scenario('it fails where entries may be gone, and only there', async (t) => {
  const { streams } = await t.boot();
  const firstAfter = (after) =>
    firstValueFrom(streams.follow(t.stream, { after })).then(
      ({ id }) => id,
      ({ code }) => code,
    );
  expect(await firstAfter('1-0')).toBe(TRIMMED.code);
  await addAt(t, '1-0', '2-0', '2-1', '3-0', '4-0', '5-0');
  expect(await firstAfter('0-0')).toBe('1-0');

  await t.redis.xtrim(t.stream, 'MINID', '2-1');
  expect(await Promise.all(['0-0', '1-0', '2-0', '2-1'].map(firstAfter))).toEqual([
    TRIMMED.code,
    TRIMMED.code,
    '2-1',
    '3-0',
  ]);

  await t.redis.xdel(t.stream, '4-0');
  expect(await Promise.all(['3-0', '4-0'].map(firstAfter))).toEqual([TRIMMED.code, '5-0']);

  await t.redis.del(t.stream);
  await addAt(t, '9-0');
  expect(await firstAfter('5-0')).toBe(TRIMMED.code);
});

scenario('a trim of what a follower has read is no loss, though it leaves nothing', async (t) => {
  const { streams } = await t.boot();
  await addAt(t, '1-0');
  await t.redis.xtrim(t.stream, 'MAXLEN', 0);
  const seen = observe(t, streams.follow(t.stream, { after: '1-0' }));
  for (const n of range(3)) {
    await streams.add(t.stream, n);
    await until(() => seen.error ?? seen.payloads.length > n);
    await t.redis.xtrim(t.stream, 'MAXLEN', 0);
  }

  expect(seen).toMatchObject({ payloads: range(3), error: undefined });
});

const payloadAfter = (t, streams, after) =>
  firstValueFrom(streams.follow(t.stream, { after })).then(
    ({ payload }) => payload,
    ({ code }) => code,
  );

/** Lets retention trim the stream down to `length` entries, and stops it again. */
async function retain(t, policy, length, options = {}, redis = t.redis) {
  const app = await t.boot([], { ...options, retention: { [t.stream]: policy } });
  await until(async () => (await redis.xlen(t.stream)) === length);
  await app.close();
}

// A block of the stream holds 100 entries, and Redis removes whole blocks in another way.
for (const [policy, added, left] of [
  [{ maxAge: 1 }, 3, 0],
  [{ maxAge: 1 }, 200, 0],
  [{ maxLength: 1 }, 3, 1],
  [{ maxLength: 100 }, 300, 100],
]) {
  scenario(
    `it goes on after the last of ${added - left} entries that ${Object.keys(policy)[0]} removed`,
    async (t) => {
      const { streams } = await t.boot();
      // Ids with room between them, since a trim between neighbours shows without any record.
      const ids = await Promise.all(
        range(added).map((n) => t.redis.xadd(t.stream, `${n + 1}-0`, '_payload', n)),
      );
      await t.redis.xgroup('CREATE', t.stream, 'finished', '$');
      await retain(t, policy, left);
      const [earlier, last] = ids.slice(added - left - 2);
      if (left === 0) expect(await streams.lastId(t.stream)).toBe(last);
      await Promise.all([added, added + 1].map((n) => streams.add(t.stream, n)));

      expect(await payloadAfter(t, streams, last)).toBe(added - left);
      expect(await payloadAfter(t, streams, earlier)).toBe(TRIMMED.code);
      await t.redis.xtrim(t.stream, 'MAXLEN', left + 1);
      expect(await payloadAfter(t, streams, last)).toBe(TRIMMED.code);
    },
  );
}

scenario.ownServer(
  'a feed that starts in an outage misses nothing of an emptied stream',
  async (t) => {
    const { server, proxy, redis, add } = await breakableRedis(t);
    await add(['old']);
    await retain(t, { maxAge: 1 }, 0, { connection: server.url }, redis);
    const app = await t.boot([], { connection: proxy.url });
    proxy.down();
    await until(() => app.eventsOf('connection').length > 0);
    const seen = observe(t, app.streams.follow(t.stream));
    const startedAt = Date.now();
    await until(() => Date.now() > startedAt + 300);
    await add(['new']);
    proxy.up();

    await until(() => seen.error ?? seen.payloads.length > 0);
    expect(seen).toMatchObject({ payloads: ['new'], error: undefined });
  },
);

scenario("a client's bad id fails its feed, and a caller's bad option throws", async (t) => {
  const { streams } = await t.boot();
  await streams.add(t.stream, 'order');
  const failureAfter = (after) =>
    firstValueFrom(streams.follow(t.stream, { after })).catch((e) => e);

  for (const after of ['7', '$', 'undefined', '1-2-3', `${2n ** 64n}-0`]) {
    expect(await failureAfter(after)).toMatchObject({
      ...TRIMMED,
      message: expect.stringContaining('not an entry id'),
    });
  }
  for (const after of ['99999999999999-0', `${2n ** 64n - 1n}-${2n ** 64n - 1n}`]) {
    expect(await failureAfter(after)).toMatchObject({
      ...TRIMMED,
      message: expect.stringContaining('it ends before'),
    });
  }
  expect(() => streams.follow(t.stream, { after: 7 })).toThrow('"after" must be an entry id');
  expect(() => streams.follow(t.stream, { key: undefined })).toThrow('"key" is undefined');
});

scenario("a follower sees no other's changes or async context", async (t) => {
  const { streams } = await t.boot();
  const user = new AsyncLocalStorage<string>();
  const seen = [];
  for (const name of ['ann', 'bob']) {
    const feed = streams.follow(defineStream(t.stream, { format: 'fields' }), { after: '0-0' });
    user.run(name, () =>
      feed.subscribe(({ payload }) => {
        seen.push(`${name} ${user.getStore()} ${payload.note} ${payload.bytes[0]}`);
        payload.note = 'changed';
        payload.bytes.fill(0);
        user.enterWith('someone');
      }),
    );
  }
  for (const round of [1, 2]) {
    await t.redis.xadd(t.stream, '*', 'note', 'new', 'bytes', Buffer.of(255));
    await until(() => seen.length === round * 2);
  }

  expect(new Set(seen)).toEqual(new Set(['ann ann new 255', 'bob bob new 255']));
});

scenario('an unreadable entry is skipped, and reported once', async (t) => {
  const app = await t.boot();
  const feeds = range(3).map(() => observe(t, app.streams.follow(t.stream)));
  const allHave = (count) => until(() => feeds.every(({ payloads }) => payloads.length === count));
  await app.streams.add(t.stream, 'before');
  await allHave(1);
  const id = await t.redis.xadd(t.stream, '*', '_payload', '{"cut":');
  await app.streams.add(t.stream, 'after');

  await allHave(2);
  expect(app.eventsOf('error')).toMatchObject([
    { error: { code: 'UNREADABLE_ENTRY', entry: { id } } },
  ]);
  expect(t.logged('error', new RegExp(id))).toHaveLength(1);
});

scenario('a key of another type fails the feed', async (t) => {
  const { streams } = await t.boot();
  await t.redis.set(t.stream, 'text');

  await expect(firstValueFrom(streams.follow(t.stream))).rejects.toThrow('WRONGTYPE');
});

scenario('a feed ends at its signal and at shutdown', async (t) => {
  const app = await t.boot();
  const stop = new AbortController();
  const stopped = observe(t, app.streams.follow(t.stream, { signal: stop.signal }));
  const open = observe(t, app.streams.follow(t.stream));
  await app.streams.add(t.stream, 'order');
  await until(() => open.payloads.length > 0);
  const pending = toAsyncIterator(app.streams.follow(t.stream)).next();

  stop.abort();
  await until(() => stopped.isComplete);
  expect(open.isComplete).toBe(false);
  await app.close();
  expect(open.isComplete).toBe(true);
  expect(await pending).toMatchObject({ done: true });
  expect(await toAsyncIterator(app.streams.follow(t.stream)).next()).toMatchObject({ done: true });
});

scenario('toAsyncIterator bounds an Observable that cannot wait', async () => {
  const source = new Subject();
  const values = toAsyncIterator(source);
  const first = values.next();
  for (const payload of range(10_001)) source.next({ payload });

  expect(source.observed).toBe(false);
  expect([(await first).value.payload, ...(await take(values, 9_999))]).toEqual(range(10_000));
  await expect(values.next()).rejects.toMatchObject({ code: 'TOO_SLOW' });
});

scenario.ownServer('10,000 followers use one reader, which the last of them frees', async (t) => {
  const { server, redis } = await breakableRedis(t);
  const app = await t.boot([], { connection: server.url });
  await app.streams.add(t.stream, 'old');
  const before = await clientsOf(redis);
  const feeds = range(10_000).map(() => observe(t, app.streams.follow(t.stream)));
  await app.addAll(t.stream, range(4));

  // Between two turns of the event loop, no follower has had the whole page.
  while (feeds[0].payloads.length === 0) await nextTurn();
  expect(feeds.at(-1).payloads.length).toBeLessThan(4);
  await until(() => feeds.every(({ payloads }) => payloads.length === 4));
  await until(async () => (await readersOf(redis)) === 1);
  expect(Number(await clientsOf(redis))).toBe(Number(before) + 1);

  for (const feed of feeds) feed.stop();
  await until(async () => (await clientsOf(redis)) === before);
});

scenario.ownServer('it goes on through an outage, also one that it began in', async (t) => {
  const { proxy, add } = await breakableRedis(t);
  const app = await t.boot([], { connection: proxy.url });
  const early = observe(t, app.streams.follow(t.stream));
  await app.streams.add(t.stream, 0);
  await until(() => early.payloads.length > 0);

  proxy.down();
  await until(() => app.eventsOf('connection').length > 0);
  const late = observe(t, app.streams.follow(t.stream));
  // "Now" is then found by the clock, which is only as exact as a request is quick. The first is not.
  proxy.delayRequest(/cutoff/, 1_500);
  const lateAt = Date.now();
  await until(() => Date.now() > lateAt + 1_000);
  await add([1, 2]);
  proxy.up();
  await app.streams.add(t.stream, 3);

  await until(() => early.payloads.at(-1) === 3 && late.payloads.at(-1) === 3);
  expect([early.payloads, late.payloads]).toEqual([range(4), [1, 2, 3]]);
});

scenario.ownServer('a trim past the shared reader fails those who missed it', async (t) => {
  const { proxy, redis, add } = await breakableRedis(t);
  const app = await t.boot([], { connection: proxy.url });
  const seen = observe(t, app.streams.follow(t.stream));
  await app.streams.add(t.stream, 0);
  await until(() => seen.payloads.length > 0);

  proxy.down();
  await add([1, 2]);
  await redis.xtrim(t.stream, 'MAXLEN', 1);
  proxy.up();

  expect(await until(() => seen.error)).toMatchObject(TRIMMED);
  expect(seen.payloads).toEqual([0]);
});
