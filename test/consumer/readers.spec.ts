import { expect } from '@jest/globals';
import { QueueHandler, RedisQueues } from 'nestjs-redis-messaging';
import { range, recorder, sorted, streamHandler } from '../support/handlers.js';
import { monitor } from '../support/monitor.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const connectionsOf = async (redis) =>
  Number(/connected_clients:(\d+)/.exec(await redis.info('clients'))[1]) - 1;

/** Starts a handler for each name, and gives the payloads that they get. */
async function consumeAll(app, names) {
  const seen = [];
  const running = await Promise.all(
    names.map((name) => app.streams.consume(name, { group: GROUP }, (n) => void seen.push(n))),
  );
  return { seen, running };
}

scenario.ownServer(
  '1,000 handlers use at most 10 connections, and leave none behind',
  async (t) => {
    const { url } = await t.server({ args: ['--maxclients', '50'] });
    const redis = t.client(url);
    const app = await t.boot([], { connection: url });
    t.collect(app.pubsub.observe(t.channel));
    const names = range(1000).map((n) => `tenant:${n}`);
    const { seen, running } = await consumeAll(app, names);
    for (const round of range(2)) {
      await Promise.all(names.map((name, n) => app.streams.add(name, 1000 * round + n)));
      await until(() => seen.length === 1000 * (round + 1));
    }
    expect(sorted(seen)).toEqual(range(2000));
    expect(await connectionsOf(redis)).toBeLessThanOrEqual(10);
    expect((await app.admin.overview({ limit: 1 })).map(({ name }) => name)).toEqual(['tenant:0']);

    await Promise.all(running.map((handler) => handler.stop()));
    await until(async () => (await connectionsOf(redis)) === 2);
    expect(app.eventsOf('error')).toEqual([]);
  },
);

scenario.ownServer(
  'a handler that joins a shared reader is woken without waiting out its block',
  async (t) => {
    const { host, port } = await t.server();
    // No blocking read ends by itself within this test.
    const app = await t.boot([], { connection: { host, port, socketTimeout: 600_000 } });
    await consumeAll(
      app,
      range(6).map((n) => `quiet:${n}`),
    );
    const { seen } = await consumeAll(app, [t.stream]);
    for (const n of range(20)) {
      await app.streams.add(t.stream, n);
      await until(() => seen.length === n + 1);
    }
    const names = (await app.admin.overview()).map(({ name }) => name);
    expect(names.filter((name) => !name.startsWith('quiet:'))).toEqual([t.stream]);
  },
);

scenario('streams, their groups and queues that share one slot all run', async (t) => {
  const name = (n) => `{${t.id}}:${n}`;
  const queues = range(8).map((n) => recorder(QueueHandler(name(`jobs-${n}`))));
  const streams = range(8).map((n) => streamHandler(name(n % 4), { group: `group-${n}` }));
  const app = await t.boot([...queues, ...streams]);
  for (const round of range(3)) {
    for (const n of range(8)) await app.nest.get(RedisQueues).push(name(`jobs-${n}`), round);
    for (const n of range(4)) await app.streams.add(name(n), round);
    await until(() => [...queues, ...streams].every(({ calls }) => calls.length === round + 1));
  }
});

scenario.ownServer('on a Cluster, the handlers of one slot share one reader', async (t) => {
  const cluster = await t.cluster({ nodeTimeout: 30_000 });
  const app = await t.boot([], { connection: cluster.connection });
  const names = range(40).map((n) => `{slot-${n % 2}}:${n}`);
  const { seen } = await consumeAll(app, names);
  await Promise.all(names.map((name, n) => app.streams.add(name, n)));
  await until(() => seen.length === 40);

  const readers = async () => {
    const lists = await Promise.all(
      cluster.nodes.map((node) => cluster.ask(node, 'client', 'list')),
    );
    return lists.join().match(/cmd=xread /g)?.length;
  };
  await until(async () => (await readers()) === 2);
});

scenario("a key of the wrong type holds up none of its reader's other handlers", async (t) => {
  const app = await t.boot();
  const names = range(14).map((n) => `{${t.id}}:${n}`);
  const { seen } = await consumeAll(app, names);
  await t.redis.set(names[0], 'no stream');
  for (const round of range(2)) {
    await Promise.all(names.slice(1).map((name) => app.streams.add(name, round)));
    await until(() => seen.length === 13 * (round + 1));
  }
  await t.redis.del(names[0]);
});

scenario.ownServer(
  'a reader that Redis refuses says why, and its handler still runs',
  async (t) => {
    const { url } = await t.server({ args: ['--maxclients', '1'] });
    const handler = t.handler();
    const app = await t.boot([handler], { connection: url });
    await until(() => app.eventsOf('connection').length > 0);
    expect(app.eventsOf('connection')[0].cause).toMatch(/max number of clients/);
    await app.streams.add(t.stream, 'order');
    await until(() => handler.calls.length === 1);
  },
);

scenario('streams with long names are woken on a shared reader', async (t) => {
  const app = await t.boot();
  const names = range(14).map((n) => `{${t.id}}${n}`.padEnd(200, 'x'));
  const { seen } = await consumeAll(app, names);
  for (const round of range(3)) {
    await Promise.all(names.map((name) => app.streams.add(name, round)));
    await until(() => seen.length === names.length * (round + 1));
  }
  expect(app.eventsOf('error')).toEqual([]);
});

scenario.ownServer(
  'a busy handler waits apart from many quiet ones, and all get their messages',
  async (t) => {
    const server = await t.server();
    const app = await t.boot([], { connection: server.url });
    const names = range(306).map((n) => `tenant:${n}`);
    const { seen } = await consumeAll(app, names);
    const waits = [];
    await monitor(t, server, (args) => args[0] === 'xread' && waits.push(args));
    let sent = 0;
    const send = async (name) => {
      await app.streams.add(name, sent++);
      await until(() => seen.length === sent);
    };
    const streamsIn = (args) => args.filter((each) => each.startsWith('tenant:'));
    await until(async () => {
      await send('tenant:7');
      return waits.map(streamsIn).some((streams) => streams.join() === 'tenant:7');
    });

    await Promise.all(names.map((name) => app.streams.add(name, sent++)));
    await until(() => seen.length === sent);
    expect(sorted(seen)).toEqual(range(sent));
  },
);
