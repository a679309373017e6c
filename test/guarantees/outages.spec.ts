import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { breakableRedis } from '../support/breakable-redis.js';
import { broadcastHandler, decline, range, sorted } from '../support/handlers.js';
import { monitor } from '../support/monitor.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const statuses = (app) => app.eventsOf('connection').map(({ status }) => status);
const untilBlocked = (redis) =>
  until(async () => /blocked_clients:1/.test(await redis.info('clients')));

scenario.ownServer(
  'S11: at default settings a silent death is noticed within 15 seconds',
  async (t) => {
    const { proxy, redis, add } = await breakableRedis(t);
    const handler = t.handler();
    const listener = broadcastHandler(t.channel);
    const app = await t.boot([handler, listener], { connection: proxy.url });
    const gaps = t.collect(app.pubsub.gaps$);
    await untilBlocked(redis);
    const clients = async () => (await redis.client('LIST')).trim().split('\n').length;
    const before = await clients();

    proxy.blackHole();
    // Redis still counts the dead sockets, so each of the app's three shows as one more.
    await until(async () => gaps.length === 1 && (await clients()) === before + 3, 15_000);
    await add(['order']);
    await app.pubsub.publish(t.channel, 'news');
    await until(() => handler.calls.length === 1 && listener.calls.length === 1);
  },
);

const WIPES = {
  FLUSHALL: (t, { add }) => add([1, 2, 3], ['flushall']),
  DEL: (t, { add }) => add([1, 2, 3], ['del', t.stream]),
  'XGROUP DESTROY': (t, { add }) => add([1, 2, 3], ['xgroup', 'DESTROY', t.stream, GROUP]),
  'a restart with no persistence': async (t, { add, proxy, server }) => {
    proxy.down();
    await server.restart();
    await add([1, 2, 3]);
    proxy.up();
  },
};

for (const [name, wipe] of Object.entries(WIPES)) {
  for (const startFrom of ['beginning', 'new']) {
    scenario.ownServer(
      `S11: entries that follow a wipe at once all run: ${name}, ${startFrom}`,
      async (t) => {
        const own = await breakableRedis(t);
        const handler = t.handler({ startFrom });
        const app = await t.boot([handler], { connection: own.proxy.url });
        await app.streams.add(t.stream, 0);
        await own.drained();
        const linesBefore = t.logs.length;

        await wipe(t, own);
        await until(() => handler.calls.length >= 4);
        await own.drained();
        expect(handler.payloads).toEqual([0, 1, 2, 3]);
        expect(t.logged('warn', /had vanished/)).toHaveLength(1);
        expect(t.logs.length - linesBefore).toBeLessThanOrEqual(3);
      },
    );
  }
}

scenario('S11: a destroyed group keeps what was unfinished, and skips old history', async (t) => {
  await (await t.boot()).streams.add(t.stream, 'history');
  const handler = t.handler({ startFrom: 'new', backoff: '1h' }, () =>
    handler.calls.length === 1 ? decline() : undefined,
  );
  const app = await t.boot([handler], { lease: 1_000 });
  await app.streams.add(t.stream, 'waiting');
  await until(() => app.eventsOf('retry').length === 1);
  await t.redis.xgroup('DESTROY', t.stream, GROUP);

  await until(() => handler.calls.length === 2);
  await t.drained();
  expect(handler.payloads).toEqual(['waiting', 'waiting']);
});

scenario('S11: a stream that starts over with lower ids is read from its start', async (t) => {
  const handler = t.handler();
  await (await t.boot([handler])).streams.add(t.stream, 'old');
  await t.drained();
  await t.redis.multi().del(t.stream).xadd(t.stream, '1-1', '_payload', '"new"').exec();

  await until(() => handler.calls.length === 2);
  expect(handler.payloads).toEqual(['old', 'new']);
});

scenario.ownServer('S11: all resumes after an outage longer than every timeout', async (t) => {
  const { server, impatient, drained } = await breakableRedis(t, {
    aof: true,
    args: ['--appendfsync', 'always'],
  });
  const gate = t.gate();
  const handler = t.handler({ timeout: 2_000 }, () => gate.opened);
  const listener = broadcastHandler(t.channel);
  const options = { connection: impatient(), lease: 1_000, sendTimeout: 2_500 };
  const app = await t.boot([handler, listener], options);
  const gaps = t.collect(app.pubsub.gaps$);
  await app.streams.add(t.stream, 'during');
  await until(() => handler.calls.length === 1);

  await server.kill();
  await until(() => statuses(app).length === 1);
  gate.open();
  await expect(app.streams.add(t.stream, 'refused')).rejects.toMatchObject({ code: 'SEND_FAILED' });
  await server.restart();
  await app.streams.add(t.stream, 'after');
  await until(() => gaps.length === 1);
  await app.pubsub.publish(t.channel, 'news');
  await until(() => listener.calls.length === 1);
  await drained();
  // The reader may be the last to connect again, since a consumer that is behind reads without it.
  await until(() => statuses(app).at(-1) === 'restored');

  expect(handler.payloads).toEqual(['during', 'after']);
  expect(statuses(app)).toEqual(['lost', 'restored']);
  expect(app.eventsOf('error')).toEqual([]);
});

scenario.ownServer('S11: what Redis sent into a dead socket runs too', async (t) => {
  const { proxy, redis, impatient, add, drained } = await breakableRedis(t);
  const handler = t.handler({ retries: 0 });
  const app = await t.boot([handler], { connection: impatient(4_000), lease: 1_000 });
  // A read that timed out just before the entries came would strand nothing, so wait for a fresh one.
  await until(async () => / idle=0 flags=b /.test(await redis.client('LIST')));
  proxy.blackHole();
  await add(range(3));

  await drained();
  expect(sorted(handler.payloads)).toEqual(range(3));
  expect(app.eventsOf('recovered')).toMatchObject([{ count: 1 }]);
});

scenario.ownServer('S11: a read whose reply is lost strands nothing', async (t) => {
  const { proxy, add, drained } = await breakableRedis(t);
  await add(['order']);
  const cut = proxy.cutBeforeReply(/return call\.reply\(read\.stream/);
  const handler = t.handler();
  const app = await t.boot([handler], { connection: proxy.url, lease: 1_000 });
  await cut;

  await drained();
  expect(handler.calls).toMatchObject([{ payload: 'order', ctx: { attempt: 1 } }]);
  expect(app.eventsOf('recovered')).toHaveLength(1);
});

scenario.ownServer('S11: resets and SCRIPT FLUSH under traffic skip nothing', async (t) => {
  const { proxy, redis, drained, stored } = await breakableRedis(t);
  const handler = t.handler({ concurrency: 4 });
  const app = await t.boot([handler], { connection: proxy.url, lease: 1_000 });
  for (const round of range(10)) {
    const adds = app.addAll(
      t.stream,
      range(100).map((n) => round * 100 + n),
    );
    await sleep(round);
    if (round % 2) proxy.reset();
    else await redis.script('FLUSH');
    await adds;
  }

  await drained();
  expect(await stored()).toEqual(range(1_000));
  expect(sorted([...new Set(handler.payloads)])).toEqual(range(1_000));
  expect(app.eventsOf('error')).toEqual([]);
});

scenario.ownServer('S11: after SCRIPT FLUSH, one call in flight resends the source', async (t) => {
  const { server, redis } = await breakableRedis(t);
  const app = await t.boot([], { connection: server.url });
  const streams = range(50).map((n) => `${t.stream}-${n}`);
  const addToEach = () => Promise.all(streams.map((stream) => app.streams.add(stream, 'order')));
  await addToEach();
  await redis.script('FLUSH');
  // Retention's scripts are flushed too, and may run at any time, so only the adds are counted.
  const sent = [];
  await monitor(t, server, ([name, ...args], isInScript) => {
    if (!isInScript && (name === 'echo' || args.includes('"order"'))) sent.push(name);
  });

  await addToEach();
  await redis.echo('end');
  await until(() => sent.at(-1) === 'echo');
  // All 50 are refused. Then one goes with the source, and the others by their hash again.
  expect(sent.toSorted((a, b) => a.localeCompare(b))).toEqual([
    'echo',
    'eval',
    ...Array(50 + 49).fill('evalsha'),
  ]);
  for (const stream of streams) expect(await redis.xlen(stream)).toBe(2);
});

scenario.ownServer(
  'S11: a primary that is demoted and promoted again is read on, quietly',
  async (t) => {
    const args = ['--repl-diskless-sync-delay', '0'];
    const [ours, other] = await Promise.all([0, 1].map(() => breakableRedis(t, { args })));
    const follow = async (replica, primary) => {
      await replica.redis.replicaof(primary.server.host, primary.server.port);
      await until(async () =>
        /master_link_status:up/.test(await replica.redis.info('replication')),
      );
    };
    const handler = t.handler();
    // The last add waits out a reconnection, the 5 s grace for the lost replica, and one more WAIT.
    const app = await t.boot([handler], { connection: ours.server.url, sendTimeout: 9_000 });
    await app.streams.add(t.stream, 0);
    await ours.drained();
    await follow(other, ours);
    await other.redis.replicaof('NO', 'ONE');
    await untilBlocked(ours.redis);
    await follow(ours, other);

    await other.add([1, 2]);
    await until(async () => (await ours.redis.xlen(t.stream)) === 3);
    await expect(app.streams.add(t.stream, 'refused')).rejects.toMatchObject({
      outcome: 'not-sent',
    });
    await ours.redis.replicaof('NO', 'ONE');
    await app.streams.add(t.stream, 3);
    await ours.drained();

    expect(handler.payloads).toEqual([0, 1, 2, 3]);
    expect(app.eventsOf('error')).toEqual([]);
    await until(() => statuses(app).at(-1) === 'restored');
    expect(app.eventsOf('connection')).toMatchObject([
      { status: 'lost', cause: 'the server has become a replica' },
      { status: 'restored' },
    ]);
  },
);
