import { expect } from '@jest/globals';
import { QueueHandler, RedisQueues } from 'nestjs-redis-messaging';
import { scheduleIndexKey } from '../../libs/redis-messaging/src/wire/keys.js';
import { asker, replicaOf } from '../../tools/redis/nodes.js';
import { range, recorder, sorted } from '../support/handlers.js';
import { monitor } from '../support/monitor.js';
import { replicaPair } from '../support/replica-pair.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { Traffic } from '../support/traffic.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const GOES_ON = /go on without waiting for a replica/;

scenario.ownServer('S17: by default, no resolved add is lost when a replica lags', async (t) => {
  const pair = await replicaPair(t);
  const app = await t.boot([], { connection: pair.front.url });
  pair.link.delayReplies(300);
  const ids = [];
  let isOver = false;
  const send = async () => {
    while (!isOver) ids.push(await app.streams.add(t.stream, 'order'));
  };
  const senders = range(20).map(send);
  await until(() => ids.length >= 60);
  await pair.failOver();
  isOver = true;
  await Promise.all(senders);

  const stored = await t.client(pair.replica.url).xrange(t.stream, '-', '+');
  expect(stored.map(([id]) => id)).toEqual(ids);
  expect(t.logged('warn', GOES_ON)).toHaveLength(1);
});

scenario.ownServer(
  'S17: a write whose script Redis had lost waits for a replica too',
  async (t) => {
    const pair = await replicaPair(t);
    const app = await t.boot([], { connection: pair.front.url });
    const primary = t.client(pair.primary.url).on('error', () => {});
    const ids = [await app.streams.add(t.stream, 1), await app.streams.add(t.stream, 2)];
    await primary.script('FLUSH');
    const hasCaughtUp = /,offset=(\d+),.*master_repl_offset:\1\r/s;
    await until(async () => hasCaughtUp.test(await primary.info('replication')));

    pair.link.blackHole();
    const adding = app.streams.add(t.stream, 3);
    await until(async () => (await primary.xlen(t.stream)) === 3);
    await pair.failOver();
    ids.push(await adding);

    const stored = await t.client(pair.replica.url).xrange(t.stream, '-', '+');
    expect(stored.map(([id]) => id)).toEqual(ids);
  },
);

for (const kind of ['plain', 'ordered', 'queue']) {
  scenario.ownServer(
    `S17: a write that a failover undoes runs under one step key: ${kind}`,
    async (t) => {
      const pair = await replicaPair(t);
      const keys = range(50).map(() => new Set());
      const charge = (n, ctx) => ctx.step('charge', (key) => void keys[n].add(key));
      const handler =
        kind === 'queue'
          ? recorder(QueueHandler(t.stream, { concurrency: 50 }), charge)
          : t.handler({ concurrency: 50, ordered: kind === 'ordered' }, charge);
      const app = await t.boot([handler], { connection: pair.front.url });
      const [primary, replica] = [t.client(pair.primary.url), t.client(pair.replica.url)];
      primary.on('error', () => {});
      const stream = kind === 'queue' ? `{${t.stream}}:jobs` : t.stream;
      await until(() => replica.exists(stream));

      pair.link.blackHole();
      const queues = app.nest.get(RedisQueues);
      const writes = range(50).map((n) =>
        kind === 'queue' ? queues.push(t.stream, n) : app.streams.add(t.stream, n, { key: n }),
      );
      const group = kind === 'queue' ? t.stream : GROUP;
      await until(async () => (await primary.xpending(stream, group))[0] === 50);
      await pair.failOver();
      await Promise.all(writes);
      await until(async () => {
        const [{ lag, pending }] = (await app.admin.stats(t.stream)).groups;
        return lag + pending === 0;
      });
      expect(keys.map(({ size }) => size)).toEqual(range(50).map(() => 1));
    },
  );
}

scenario.ownServer(
  "S17: a handler goes past a step only once a replica has the step's result",
  async (t) => {
    const pair = await replicaPair(t);
    const results = [];
    let draws = 0;
    const handler = t.handler({}, async (_, ctx) => {
      const draw = () => {
        pair.link.blackHole();
        return ++draws;
      };
      results.push(await ctx.step('draw', draw));
      await t.gate().opened;
    });
    const options = { connection: pair.front.url, shutdownTimeout: 0 };
    const app = await t.boot([handler], options);
    await app.streams.add(t.stream, 'order').catch(() => {});
    const primary = t.client(pair.primary.url).on('error', () => {});
    await until(() => primary.exists(`{${t.stream}}:history:${GROUP}`));
    expect(results).toEqual([]);

    await pair.failOver();
    await until(() => results.length === 1);
    const history = await t.client(pair.replica.url).hvals(`{${t.stream}}:history:${GROUP}`);
    expect(history).toEqual(['["draw",1]\n']);
  },
);

scenario.ownServer('S17: a step gets its key only once a replica has the salt', async (t) => {
  const [pair, keys] = [await replicaPair(t), []];
  const handler = t.handler({}, (_, ctx) => {
    pair.link.blackHole();
    return ctx.step('charge', (key) => keys.push(key));
  });
  const app = await t.boot([handler], { connection: pair.front.url, shutdownTimeout: 0 });
  await app.streams.add(t.stream, 'order').catch(() => {});
  const primary = t.client(pair.primary.url).on('error', () => {});
  await until(() => primary.hexists(`{${t.stream}}:salts:${GROUP}`, 'is_used'));
  expect(keys).toEqual([]);

  await pair.failOver();
  await until(() => keys.length === 1);
});

scenario.ownServer('S17: a planned Sentinel failover loses nothing by default', async (t) => {
  const group = await t.sentinel({ downAfter: 30_000 });
  const traffic = await new Traffic(t, t.id).boot({ connection: group.connection });
  await traffic.round();
  await traffic.through(() => group.failover());
});

scenario.ownServer(
  'S17: a process that boots during a planned failover loses nothing',
  async (t) => {
    const group = await t.sentinel({ downAfter: 30_000 });
    const next = t.client((await group.replica()).url).on('error', () => {});
    const failover = group.failover();
    await until(async () => (await next.role())[0] === 'master');
    const app = await t.boot([], { connection: group.connection });
    await app.streams.add(t.stream, 1);
    await failover;
    expect(await next.xlen(t.stream)).toBe(1);
  },
);

scenario.ownServer(
  'S17: a process that was idle while a replica came and was promoted loses nothing',
  async (t) => {
    const pair = await replicaPair(t);
    const primary = t.client(pair.primary.url).on('error', () => {});
    const replica = t.client(pair.replica.url);
    const isAlone = async () => (await primary.info('replication')).includes('connected_slaves:0');
    pair.link.down();
    await until(isAlone);
    const app = await t.boot([], { connection: pair.front.url });
    await app.streams.add(t.stream, 'alone');
    const idleUntil = Date.now() + 500;

    pair.link.up();
    await replicaOf(asker(), [pair.replica], pair.primary);
    await replica.replicaof('NO', 'ONE');
    await until(async () => Date.now() > idleUntil && (await isAlone()));
    const added = app.streams.add(t.stream, 'order');
    await until(async () => (await primary.xlen(t.stream)) === 2);
    await primary.ping();
    await pair.failOver();
    await added;
    expect(await replica.xlen(t.stream)).toBe(2);
  },
);

scenario.ownServer("S17: due schedules outlive the death of their stream's master", async (t) => {
  const cluster = await t.cluster({ aof: false });
  const keeper = await cluster.masterOf(scheduleIndexKey(''));
  let stream = 'later';
  while ((await cluster.masterOf(stream)) === keeper) stream += '+';
  const master = await cluster.masterOf(stream);
  const replica = await cluster.replicaOf(master);
  const options = { connection: cluster.connection };
  const app = await t.boot([], options);
  const ids = await Promise.all(
    range(100).map((n) => app.streams.schedule(stream, n, { delay: '1h' })),
  );

  // With a password that its master doesn't know, the replica gets nothing more.
  await cluster.ask(replica, 'config', 'set', 'masterauth', 'wrong');
  await cluster.ask(master, 'client', 'kill', 'type', 'replica');
  const rows = ids.flatMap((id) => [0, `${id} ${stream}`]);
  await cluster.ask(keeper, 'zadd', scheduleIndexKey(''), ...rows);
  const other = await t.boot([], { ...options, replicas: 1 });
  await until(async () => (await cluster.ask(master, 'xlen', stream)) === 100);
  await master.kill();

  const payloads = [];
  await cluster.masters();
  await other.close();
  await app.streams.consume(stream, { group: GROUP }, (n) => void payloads.push(n));
  await until(async () => (await cluster.ask(keeper, 'zcard', scheduleIndexKey(''))) === 0, 25_000);
  await until(() => payloads.length >= 100);
  expect(sorted(payloads)).toEqual(range(100));
});

scenario.ownServer(
  'a replica that hangs holds up writes, and the error names repl-timeout',
  async (t) => {
    const pair = await replicaPair(t);
    const options = { connection: pair.front.url, sendTimeout: '2s' };
    const [app, careless] = [
      await t.boot([], options),
      await t.boot([], { ...options, replicas: 0 }),
    ];
    pair.link.blackHole();
    await careless.streams.add(t.stream, 'at once');
    await expect(app.streams.add(t.stream, 'order')).rejects.toMatchObject({
      outcome: 'unknown',
      message: expect.stringContaining('repl-timeout'),
    });

    pair.link.down();
    for (const n of range(3)) await until(() => app.streams.add(t.stream, n).catch(() => false));
    expect(t.logged('warn', GOES_ON)).toHaveLength(1);
  },
);

scenario.ownServer('a replica that joins later is waited for', async (t) => {
  const pair = await replicaPair(t);
  const primary = t.client(pair.primary.url);
  pair.link.down();
  await until(async () => (await primary.info('replication')).includes('connected_slaves:0'));
  const app = await t.boot([], { connection: pair.front.url });
  await app.streams.add(t.stream, 'alone');
  pair.link.up();
  await until(async () => {
    await app.streams.add(t.stream, 'order');
    return (await primary.info('commandstats')).includes('cmdstat_wait');
  });
});

for (const command of ['wait', 'info']) {
  scenario.ownServer(`where ${command} is refused, writes go on and handlers run`, async (t) => {
    const pair = await replicaPair(t);
    await t.client(pair.primary.url).acl('SETUSER', 'default', `-${command}`);
    const handler = t.handler();
    const app = await t.boot([handler], { connection: pair.front.url });
    for (const n of range(3)) await app.streams.add(t.stream, n);
    await until(() => handler.calls.length === 3);
    // Without INFO, nothing says that this server has a replica.
    expect(t.logged('warn', GOES_ON)).toHaveLength(command === 'wait' ? 1 : 0);
  });
}

scenario.ownServer(
  'a single server gets no WAIT, no warning and no further connection',
  async (t) => {
    const { url } = await t.server();
    const redis = t.client(url);
    const app = await t.boot([], { connection: url });
    for (const n of range(20)) await app.streams.add(t.stream, n);
    expect(await redis.info('commandstats')).not.toContain('cmdstat_wait');
    expect(await redis.info('clients')).toContain('connected_clients:2\r');
    expect(t.logged('warn', GOES_ON)).toEqual([]);
  },
);

scenario.ownServer(
  'a replica that is steadily over a second behind slows writes, and fails none',
  async (t) => {
    const pair = await replicaPair(t);
    const handler = t.handler();
    const app = await t.boot([handler], { connection: pair.front.url });
    pair.link.delayReplies(1200);
    await app.streams.add(t.stream, 'order');
    await until(() => handler.calls.length === 1);
  },
);

scenario.ownServer("S13: after a failover, retention's own trim is no loss", async (t) => {
  const pair = await replicaPair(t);
  const connection = pair.front.url;
  const first = await t.boot([t.handler()], { connection });
  await first.addAll(t.stream, range(300));
  await until(async () => (await first.admin.describe(t.stream)).groups[0].finished === 300);
  await first.close();
  const app = await t.boot([], { connection, retention: { [t.stream]: { maxLength: 0 } } });
  await app.addAll(t.stream, range(10));
  await until(async () => (await t.client(pair.replica.url).xlen(t.stream)) === 10);
  await pair.failOver();
  const { groups } = await until(() => app.admin.describe(t.stream).catch(() => false));
  expect(groups).toMatchObject([{ lost: 0, lag: 10, finished: 300 }]);
});

scenario.ownServer(
  'a message that ends while a move back waits for its replica runs once',
  async (t) => {
    const pair = await replicaPair(t);
    const gate = t.gate();
    const handler = t.handler({ concurrency: 2 }, (n) => n === 1 && gate.opened);
    const app = await t.boot([handler], { connection: pair.front.url });
    const primary = t.client(pair.primary.url).on('error', () => {});
    await app.addAll(t.stream, range(2));
    await until(
      async () => handler.calls.length === 2 && (await primary.xpending(t.stream, GROUP))[0] === 1,
    );

    pair.link.delayReplies(300);
    await monitor(
      t,
      pair.primary,
      (args) => args.includes('SETID') && args.includes('0-0') && gate.open(),
    );
    await app.admin.seek(t.stream, { group: GROUP, to: 'beginning', confirm: true });
    await until(async () => (await app.admin.describe(t.stream)).groups[0].finished === 2);
    expect(handler.payloads).toEqual([0, 1, 0]);
  },
);
