import { expect } from '@jest/globals';
import { Cluster } from 'ioredis';
import { pubsubRoutingKey, scheduleIndexKey } from '../../libs/redis-messaging/src/wire/keys.js';
import { freePort } from '../../tools/redis/index.js';
import { broadcastHandler, decline, range, streamHandler } from '../support/handlers.js';
import { untilTurnedAway } from '../support/migration.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { Traffic } from '../support/traffic.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const STEADY = { nodeTimeout: 30_000 };
/** As a hash tag, it puts a key on the master that has the app's subscriptions. */
const SUBSCRIBER = pubsubRoutingKey('');

scenario.ownServer(
  'on a Cluster, any name goes through retry, dead letter and redrive',
  async (t) => {
    const cluster = await t.cluster(STEADY);
    const { connection } = cluster;
    const names = ['orders', 'payments', '{t}:x', 'a{b', 'invoices', 'refunds'];
    for (const prefix of ['', 'shop:']) {
      const handlers = names.map((name, index) =>
        streamHandler(name, { group: GROUP, retries: 1, backoff: 10 }, () => {
          if (handlers[index].calls.length <= 2) decline();
        }),
      );
      const app = await t.boot(handlers, { connection, prefix });
      const goThrough = async (name, index) => {
        await app.streams.add(name, name, { dedupeKey: 'once' });
        await app.untilDeadLetters(name, 1);
        expect(await app.admin.redrive(name)).toBe(1);
        await until(() => handlers[index].calls.length === 3);
        expect(handlers[index].payloads).toEqual([name, name, name]);
      };
      await Promise.all(names.map(goThrough));
      await app.close();
      expect(app.eventsOf('error')).toEqual([]);
    }

    const streamsOn = (master) => cluster.ask(master, 'scan', 0, 'count', 1000, 'type', 'stream');
    for (const master of await cluster.masters()) {
      const [, keys] = await streamsOn(master);
      expect(keys.filter((key) => names.includes(key))).not.toEqual([]);
    }
    await expect(t.boot([streamHandler('a{}b', { group: GROUP })], { connection })).rejects.toThrow(
      /"a\{\}b" can't be used on a Cluster.*Rename it/,
    );
  },
);

scenario.ownServer(
  'everything goes on through slot migrations and a planned failover',
  async (t) => {
    const cluster = await t.cluster(STEADY);
    const traffic = await new Traffic(t, SUBSCRIBER).boot({ connection: cluster.connection });
    await traffic.round();

    const source = await cluster.masterOf(SUBSCRIBER);
    const turnedAway = () => untilTurnedAway(cluster, source);
    await traffic.through(() => cluster.migrateSlot(SUBSCRIBER, turnedAway));
    await traffic.through(() => cluster.migrateSlot(scheduleIndexKey('')));
    await traffic.through(async () => cluster.failover(await cluster.masterOf(SUBSCRIBER)));

    expect(traffic.app.eventsOf('error')).toEqual([]);
  },
);

scenario.ownServer('a boot that a slot migration outlasts names the cause', async (t) => {
  const cluster = await t.cluster(STEADY);
  const options = { connection: cluster.connection, bootTimeout: '2s' };
  await (await t.boot([], options)).streams.add(t.stream, 1);
  await cluster.migrateSlot(t.stream, () =>
    expect(t.boot([t.handler()], options)).rejects.toMatchObject({
      code: 'BOOT_FAILED',
      message: expect.stringMatching(/not ready in time \((TRYAGAIN|ASK).*"bootTimeout"/),
    }),
  );
});

scenario.ownServer(
  "with replicas: 1, nothing is lost when the subscriber's master dies",
  async (t) => {
    const cluster = await t.cluster();
    const { connection } = cluster;
    const traffic = await new Traffic(t, SUBSCRIBER).boot({ connection, replicas: 1 });
    const gaps = t.collect(traffic.app.pubsub.gaps$);
    await traffic.round();

    await traffic.through(async () => {
      const master = await cluster.masterOf(SUBSCRIBER);
      await master.kill();
      await cluster.masters();
      await master.restart();
    });
    expect(gaps).toContainEqual({ reason: 'reconnect' });
    await until(() => traffic.app.eventsOf('connection').at(-1).status === 'restored');
  },
);

scenario.ownServer('a Cluster is reached with a password, by any form of address', async (t) => {
  const password = 'open sesame';
  const cluster = await t.cluster({ ...STEADY, password });
  const { host, port } = cluster.nodes.at(-1);
  const client = new Cluster([{ host, port }], { redisOptions: { password }, lazyConnect: true });
  const deadSeed = `${host}:${await freePort()}`;
  const connections = {
    client,
    url: { cluster: [`redis://:${encodeURIComponent(password)}@${host}:${port}`] },
    spare: { cluster: [deadSeed, ` ${host}:${port} `], options: { redisOptions: { password } } },
  };
  for (const [prefix, connection] of Object.entries(connections)) {
    const handlers = [t.handler(), broadcastHandler(t.channel)];
    const app = await t.boot(handlers, { connection, prefix });
    await app.streams.add(t.stream, prefix);
    expect(await app.pubsub.publish(t.channel, prefix)).toBe(1);
    await until(() => handlers.every(({ payloads }) => payloads[0] === prefix));
  }
  expect(client.status).toBe('wait');

  const bootWith = (redisOptions) =>
    t.boot([], { connection: { cluster: [{ host, port }], options: { redisOptions } } });
  await expect(bootWith({})).rejects.toThrow(/wants a password/);
  await expect(bootWith({ password: 'guess' })).rejects.toThrow(/Check the username and password/);
  await expect(t.boot([], { connection: { host, port, password } })).rejects.toThrow(
    `is a node of a Cluster. Give it as { cluster: ['${host}:${port}'] }`,
  );
});

scenario.ownServer(
  'a single server given as a Cluster, or no server at all, stops the boot',
  async (t) => {
    const { host, port } = await t.server();
    await expect(t.boot([], { connection: { cluster: [{ host, port }] } })).rejects.toThrow(
      `"cluster" is set, but ${host}:${port} is a single server`,
    );
    const cluster = await Promise.all(range(2).map(async () => ({ host, port: await freePort() })));
    await expect(t.boot([], { connection: { cluster }, bootTimeout: 1_000 })).rejects.toThrow(
      /can't be reached.*ECONNREFUSED/,
    );
  },
);

scenario.ownServer(
  'a due message is not put off for a node that the app has yet to use',
  async (t) => {
    const cluster = await t.cluster(STEADY);
    const { connection } = cluster;
    const timetable = scheduleIndexKey('');
    const [keeper, ...used] = await Promise.all(
      [timetable, ''].map((key) => cluster.masterOf(key)),
    );
    let stream = 'later';
    while ([keeper, ...used].includes(await cluster.masterOf(stream))) stream += '+';

    const sender = await t.boot([], { connection });
    const id = await sender.streams.schedule(stream, 'reminder', { delay: '1h' });
    await sender.close();
    await cluster.ask(keeper, 'zadd', timetable, 0, `${id} ${stream}`);
    await cluster.ask(keeper, 'config', 'resetstat');

    await t.boot([], { connection });
    const holder = await cluster.masterOf(stream);
    await until(async () => (await cluster.ask(holder, 'xlen', stream)) === 1);
    expect(await cluster.ask(keeper, 'info', 'commandstats')).not.toContain('cmdstat_zadd');
  },
);
