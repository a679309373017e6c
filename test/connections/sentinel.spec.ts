import { expect } from '@jest/globals';
import { freePort } from '../../tools/redis/index.js';
import { broadcastHandler } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { Traffic } from '../support/traffic.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const STEADY = { downAfter: 30_000 };

scenario.ownServer(
  'with replicas: 1, nothing is lost when the primary and a Sentinel die',
  async (t) => {
    const group = await t.sentinel();
    const traffic = await new Traffic(t, t.id).boot({ connection: group.connection, replicas: 1 });
    const gaps = t.collect(traffic.app.pubsub.gaps$);
    await traffic.round();

    await traffic.through(async () => {
      const primary = await group.primary();
      await Promise.all([primary.kill(), group.sentinels[0].kill()]);
      await group.primary();
      await primary.restart();
    });
    expect(gaps).toContainEqual({ reason: 'reconnect' });
  },
);

scenario.ownServer('with replicas: 1, nothing is lost through SENTINEL FAILOVER', async (t) => {
  const group = await t.sentinel(STEADY);
  const traffic = await new Traffic(t, t.id).boot({ connection: group.connection, replicas: 1 });
  await traffic.round();
  await traffic.through(() => group.failover());
});

scenario.ownServer('a Sentinel that has gone silent is passed over', async (t) => {
  const group = await t.sentinel(STEADY);
  process.kill(group.sentinels[0].pid, 'SIGSTOP');
  const handler = t.handler();
  const app = await t.boot([handler], { connection: group.connection });
  await app.streams.add(t.stream, 'order');
  await until(() => handler.calls.length === 1);
});

scenario.ownServer('a write that is answered READONLY goes to the new primary, once', async (t) => {
  const [old, next] = [await t.server(), await t.server()];
  const proxy = await t.proxy(old);
  const handler = t.handler();
  const app = await t.boot([handler], { connection: { host: old.host, port: proxy.port } });
  await app.streams.add(t.stream, 'before');
  await until(() => handler.calls.length === 1);

  // As behind a managed service's address: open sockets stay, and new ones reach the successor.
  proxy.redirect(next.port);
  await t.client(old.url).replicaof(next.host, await freePort());
  await app.streams.add(t.stream, 'after');
  await until(() => handler.calls.length === 2);
  expect(handler.payloads).toEqual(['before', 'after']);
  expect(await t.client(next.url).xlen(t.stream)).toBe(1);
});

scenario.ownServer(
  'with replicas: 1 and no replica, a write fails as one that may have arrived',
  async (t) => {
    const { url } = await t.server();
    const app = await t.boot([], { connection: url, replicas: 1, sendTimeout: '3s' });
    expect(t.logged('warn', /"replicas" is 1, but Redis at .* has 0/)).toHaveLength(1);
    await expect(app.streams.add(t.stream, 'alone')).rejects.toMatchObject({
      outcome: 'unknown',
      message: expect.stringContaining('0 of the 1 "replicas" confirmed it'),
    });
    expect(await t.client(url).xlen(t.stream)).toBe(1);
  },
);

scenario.ownServer('a Sentinel given as a server, or the reverse, stops the boot', async (t) => {
  const group = await t.sentinel(STEADY);
  const { host, port } = await group.primary();
  const refusal = (connection, bootTimeout = 40_000) =>
    expect(t.boot([t.handler()], { connection, bootTimeout })).rejects;

  await refusal(group.sentinels[0].url).toThrow(/is a Sentinel. Give it as \{ sentinels/);
  await refusal((await group.replica()).url).toThrow(/is a replica/);
  await refusal({ sentinels: [{ host, port }], name: 'primary' }).toThrow(/is not a Sentinel/);
  await refusal({ ...group.connection, name: 'typo' }).toThrow(/"typo".*"name"/);
  await refusal({ sentinels: [{ host, port: await freePort() }], name: 'primary' }, 500).toThrow(
    /can't be reached/,
  );

  for (const node of group.sentinels) await group.ask(node, 'acl', 'setuser', 'default', '>secret');
  await refusal(group.connection).toThrow(/Check .* "sentinelPassword"/);
  await t.boot([t.handler()], { connection: { ...group.connection, sentinelPassword: 'secret' } });
});

scenario.ownServer(
  'pubsubConnection carries the channels, and its outage stops no stream',
  async (t) => {
    const [main, channels] = [await t.server(), await t.server()];
    const [handler, listener] = [t.handler(), broadcastHandler(t.channel)];
    const options = { connection: main.url, pubsubConnection: channels.url };
    const app = await t.boot([handler, listener], options);
    expect(await t.client(main.url).pubsub('CHANNELS')).toEqual([]);
    expect(await app.pubsub.publish(t.channel, 'news')).toBe(1);
    await until(() => listener.calls.length === 1);

    await channels.kill();
    await app.streams.add(t.stream, 'order');
    await until(() => handler.calls.length === 1);
    await channels.restart();
    await until(() => app.pubsub.publish(t.channel, 'back'));
    await until(() => listener.payloads.includes('back'));
    expect(await t.client(channels.url).dbsize()).toBe(0);
  },
);
