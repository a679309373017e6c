import { expect } from '@jest/globals';
import { range } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

async function readInto(payloads, entries) {
  for await (const { payload } of entries) payloads.push(payload);
  return payloads;
}

scenario('replay reads every page in order, and touches no group', async (t) => {
  const app = await t.boot([t.handler()], { consume: false });
  const ids = await app.addAll(t.stream, range(2_500));

  expect(await readInto([], app.streams.replay(t.stream))).toEqual(range(2_500));
  expect(await t.view()).toEqual({ pending: [], unread: ids });
});

scenario('replay gives the id, key and headers', async (t) => {
  const { streams } = await t.boot();
  const id = await streams.add(t.stream, 'order', { key: 'ann', headers: { trace: 'abc' } });
  const entries = [];
  for await (const entry of streams.replay(t.stream)) entries.push(entry);

  expect(entries).toEqual([{ id, payload: 'order', key: 'ann', headers: { trace: 'abc' } }]);
});

scenario('from and to are inclusive, as ids or Dates', async (t) => {
  const { streams } = await t.boot();
  for (const [n, id] of ['1000-0', '2000-0', '2000-1', '3000-0', '3000-1', '4000-0'].entries()) {
    await t.redis.xadd(t.stream, id, '_payload', n);
  }
  const between = (options) => readInto([], streams.replay(t.stream, options));

  expect(await between({ from: '2000-1', to: '3000-0' })).toEqual([2, 3]);
  expect(await between({ from: new Date(2_000), to: new Date(3_000) })).toEqual([1, 2, 3, 4]);
  expect(await between({ from: '3000-1', to: '4000-0', follow: true })).toEqual([4, 5]);
  expect(await between({ from: new Date(5_000) })).toEqual([]);
});

scenario('a stream that does not exist replays as empty, and is not made', async (t) => {
  const { streams } = await t.boot();

  expect(await readInto([], streams.replay(t.stream))).toEqual([]);
  expect(await t.redis.exists(t.stream)).toBe(0);
});

scenario('follow goes on into live entries with no gap, until its signal aborts', async (t) => {
  const app = await t.boot();
  await app.addAll(t.stream, range(1_200));
  const stop = new AbortController();
  const seen = [];
  const reading = readInto(
    seen,
    app.streams.replay(t.stream, { follow: true, signal: stop.signal }),
  );
  for (const n of range(1_300).slice(1_200)) await app.streams.add(t.stream, n);
  await until(() => seen.at(-1) === 1_299);
  stop.abort();

  expect(await reading).toEqual(range(1_300));
});

scenario('a replay that follows passes over entries that were removed', async (t) => {
  const app = await t.boot();
  await app.streams.add(t.stream, 'first');
  const entries = app.streams.replay(t.stream, { follow: true });
  await entries.next();
  const ids = await app.addAll(t.stream, range(4));
  await t.redis.xtrim(t.stream, 'MAXLEN', 3);
  await t.redis.xdel(t.stream, ids[2]);

  expect([await entries.next(), await entries.next()].map(({ value }) => value.payload)).toEqual([
    1, 3,
  ]);
});

scenario('a replay that follows waits for a start that is still to come', async (t) => {
  const { streams } = await t.boot();
  const live = [];
  streams.follow(t.stream, { after: '0-0' }).subscribe(({ payload }) => live.push(payload));
  const entries = streams.replay(t.stream, { follow: true, from: '3000-0', to: '4000-0' });
  const reading = readInto([], entries);
  for (const n of [1, 2, 3, 4]) {
    await t.redis.xadd(t.stream, `${n}000-0`, '_payload', n);
    await until(() => live.includes(n));
  }

  expect(await reading).toEqual([3, 4]);
});

scenario('a replay that follows ends once its last time has passed in silence', async (t) => {
  const { streams } = await t.boot();
  await t.redis.xadd(t.stream, '1000-0', '_payload', 1);
  const entries = streams.replay(t.stream, { follow: true, to: new Date() });

  expect(await readInto([], entries)).toEqual([1]);
});

scenario.ownServer('replays that follow share one reader with the followers', async (t) => {
  const { url } = await t.server();
  const redis = t.client(url);
  const { streams } = await t.boot([], { connection: url });
  const replays = range(3).map(() => streams.replay(t.stream, { follow: true }));
  const feed = streams.follow(t.stream, { after: '0-0' })[Symbol.asyncIterator]();
  await streams.add(t.stream, 'order');
  await Promise.all([feed, ...replays].map((entries) => entries.next()));
  const live = [feed, ...replays].map((entries) => entries.next());

  await until(async () => (await redis.client('LIST')).match(/cmd=xread /g)?.length === 1);
  await streams.add(t.stream, 'live');
  expect(await Promise.all(live)).toMatchObject(
    range(4).map(() => ({ value: { payload: 'live' } })),
  );
});

scenario('follow ends at shutdown', async (t) => {
  const app = await t.boot();
  const seen = [];
  const reading = readInto(seen, app.streams.replay(t.stream, { follow: true }));
  await app.streams.add(t.stream, 'order');
  await until(() => seen.length === 1);
  await app.close();

  expect(await reading).toEqual(['order']);
});

scenario.ownServer('leaving a followed replay closes its connection', async (t) => {
  const { url } = await t.server();
  const redis = t.client(url);
  const clients = async () => /connected_clients:(\d+)/.exec(await redis.info('clients'))[1];
  const { streams } = await t.boot([], { connection: url });
  await streams.add(t.stream, 'old');
  const before = await clients();

  for await (const { payload } of streams.replay(t.stream, { follow: true })) {
    if (payload === 'live') break;
    await streams.add(t.stream, 'live');
  }
  await until(async () => (await clients()) === before);
});

scenario(
  "an unreadable entry in a handler's replay does not make its message invalid",
  async (t) => {
    const history = `${t.id}-history`;
    const id = await t.redis.xadd(history, '*', '_payload', '{"cut":');
    const handler = t.handler({ retries: 1, backoff: 10 }, () =>
      readInto([], app.streams.replay(history)),
    );
    const app = await t.boot([handler]);
    await app.streams.add(t.stream, 'order');

    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([
      { reason: 'failed', attempts: 2, error: { message: expect.stringContaining(id) } },
    ]);
  },
);

scenario('a replay is an iterator, and a second loop over it reads afresh', async (t) => {
  const app = await t.boot();
  await app.addAll(t.stream, range(3));
  const entries = app.streams.replay(t.stream);

  expect(await entries.next()).toMatchObject({ value: { payload: 0 } });
  expect(await readInto([], entries)).toEqual([1, 2]);
  expect(await Promise.all([readInto([], entries), readInto([], entries)])).toEqual([
    range(3),
    range(3),
  ]);
});

scenario.ownServer('return frees the connection while a next is pending', async (t) => {
  const { url } = await t.server();
  const redis = t.client(url);
  const isReading = async () => (await redis.client('LIST')).includes('cmd=xread');
  const { streams } = await t.boot([], { connection: url });
  const entries = streams.replay(t.stream, { follow: true });
  const pending = entries.next();
  await until(isReading);

  await entries.return();
  expect(await pending).toEqual({ done: true, value: undefined });
  await until(async () => !(await isReading()));
});
