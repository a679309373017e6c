import { expect } from '@jest/globals';
import { Controller, Module } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { EventPattern } from '@nestjs/microservices';
import {
  defineSignal,
  QueueHandler,
  RedisMessagingHealth,
  RedisQueues,
} from 'nestjs-redis-messaging';
import { RedisStreamsClient, RedisStreamsServer } from 'nestjs-redis-messaging/microservices';
import { lastValueFrom } from 'rxjs';
import { compile } from '../support/app.js';
import { startCli } from '../support/cli.js';
import { broadcastHandler, recorder } from '../support/handlers.js';
import { payloadsIn, sharedPostgres } from '../support/postgres.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const databaseOf = sharedPostgres();
const scenario = scenarios();

const REFUSAL = /"maxmemory-policy volatile-lru".*noeviction.*"allowEviction: true"/;
const BOOT_FAILED = { code: 'BOOT_FAILED', message: expect.stringMatching(REFUSAL) };
const NOT_SENT = { outcome: 'not-sent', message: expect.stringMatching(REFUSAL) };

async function serverWith(t, policy = 'volatile-lru') {
  const server = await t.server({ args: ['--maxmemory', '100mb', '--maxmemory-policy', policy] });
  const redis = t.client(server.url).on('error', () => {});
  const setPolicy = (to) => redis.config('SET', 'maxmemory-policy', to);
  return { server, redis, setPolicy, connection: server.url };
}

scenario.ownServer('an app with handlers does not boot on a server that can evict', async (t) => {
  const { redis, connection } = await serverWith(t);

  for (const [handler, options] of [
    [t.handler(), {}],
    [t.handler(), { consume: false }],
    [recorder(QueueHandler(t.stream)), {}],
  ]) {
    await expect(t.boot([handler], { connection, ...options })).rejects.toMatchObject(BOOT_FAILED);
  }
  expect(await redis.keys('*')).toEqual([]);
});

scenario.ownServer('consume and a lazy module are refused there too', async (t) => {
  const { redis, setPolicy, connection } = await serverWith(t);
  const { streams, nest } = await t.boot([], { connection });
  const consume = () => streams.consume(t.stream, { group: GROUP }, () => {});
  @Module({ providers: [t.handler()] })
  class Lazy {}

  await expect(consume()).rejects.toMatchObject(BOOT_FAILED);
  await expect(
    nest.get(LazyModuleLoader).load(() => Lazy, { logger: false }),
  ).rejects.toMatchObject(BOOT_FAILED);
  expect(await redis.keys('*')).toEqual([]);
  await setPolicy('noeviction');
  await consume();
});

scenario.ownServer('allowEviction accepts such a server, with no warning of it', async (t) => {
  const { connection } = await serverWith(t);
  const handler = t.handler();
  const app = await t.boot([handler], { connection, allowEviction: true });
  await app.streams.add(t.stream, 'order');

  await until(() => handler.calls.length === 1);
  expect(t.logged('warn', /evict/)).toEqual([]);
});

scenario.ownServer('every kind of write is refused until the policy is corrected', async (t) => {
  const { redis, setPolicy, connection } = await serverWith(t);
  const listener = broadcastHandler(t.channel);
  const { streams, pubsub, nest } = await t.boot([listener], { connection });
  const job = { group: GROUP };

  for (const write of [
    () => streams.add(t.stream, 1),
    () => nest.get(RedisQueues).push(`${t.id}-mails`, 1),
    () => streams.schedule(t.stream, 1, { delay: '1h' }),
    () => streams.repeat(t.stream, 1, { name: 'report', every: '1h' }),
    () => streams.submit(t.stream, 1, job),
    () => streams.request(t.stream, 1, job),
    () => streams.signal(defineSignal(t.stream, 'paid').for(1), 1),
  ]) {
    await expect(write()).rejects.toMatchObject(NOT_SENT);
  }
  expect(await redis.keys('*')).toEqual([]);
  await pubsub.publish(t.channel, 'news');
  await until(() => listener.calls.length === 1);

  await setPolicy('noeviction');
  await streams.add(t.stream, 2);
  expect(await payloadsIn({ redis }, t.stream)).toEqual([2]);
});

scenario.ownServer('a pubsubConnection may evict', async (t) => {
  const { connection: pubsubConnection } = await serverWith(t);
  const [handler, listener] = [t.handler(), broadcastHandler(t.channel)];
  const app = await t.boot([handler, listener], { pubsubConnection });
  await Promise.all([app.streams.add(t.stream, 1), app.pubsub.publish(t.channel, 1)]);

  await until(() => handler.calls.length + listener.calls.length === 2);
  expect(app.eventsOf('warning')).toEqual([]);
});

scenario.ownServer('with bootTimeout 0, handlers start once the policy is corrected', async (t) => {
  const { redis, setPolicy, connection } = await serverWith(t);
  await redis.xadd(t.stream, '*', 'order', '1');
  const handler = t.handler();
  const app = await t.boot([handler], { connection, bootTimeout: 0 });
  await until(() => t.logged('error', REFUSAL).length > 0);
  expect((await app.nest.get(RedisMessagingHealth).check('redis')).redis.status).toBe('down');
  expect(handler.calls).toEqual([]);

  await setPolicy('noeviction');
  await until(() => handler.calls.length === 1);
});

scenario.ownServer("the outbox's rows wait until the policy is corrected", async (t) => {
  const { redis, setPolicy, connection } = await serverWith(t);
  const db = databaseOf(t);
  const app = await db.boot([], {}, { connection });
  await db.transaction((tx) => app.outbox.add(tx, t.stream, 'order'));
  await until(() => t.logged('error', REFUSAL).length > 0);
  expect([await db.count('outbox'), await redis.xlen(t.stream)]).toEqual([1, 0]);

  await setPolicy('noeviction');
  await db.relayed();
  expect(await payloadsIn({ redis }, t.stream)).toEqual(['order']);
  expect(app.eventsOf('set-aside')).toEqual([]);
});

scenario.ownServer(
  'after a failover to such a server, handlers go on and writes stop',
  async (t) => {
    const [first, second] = [await serverWith(t, 'noeviction'), await serverWith(t)];
    await second.redis.xgroup('CREATE', t.stream, GROUP, '0', 'MKSTREAM');
    const front = await t.proxy(first.server);
    const handler = t.handler();
    const app = await t.boot([handler], { connection: front.url });
    await app.streams.add(t.stream, 'before');
    await until(() => handler.calls.length === 1);

    front.redirect(second.server.port);
    await first.server.kill();
    await until(() => t.logged('warn', /New messages are refused.*volatile-lru/).length === 1);
    await expect(app.streams.add(t.stream, 'after')).rejects.toMatchObject(NOT_SENT);
    const other = await t.boot([], { connection: second.connection, allowEviction: true });
    await other.streams.add(t.stream, 'allowed');
    await until(() => handler.payloads.includes('allowed'));
  },
);

scenario.ownServer('a policy that is changed under a running app is noticed', async (t) => {
  const { setPolicy, connection } = await serverWith(t, 'noeviction');
  const { streams } = await t.boot([], { connection });
  await streams.add(t.stream, 1);
  await setPolicy('volatile-lru');

  const refusal = () =>
    streams.add(t.stream, 1).then(
      () => undefined,
      (error) => error,
    );
  expect(await until(refusal)).toMatchObject(NOT_SENT);
});

scenario.ownServer('every master of a Cluster is checked', async (t) => {
  const cluster = await t.cluster({ aof: false, nodeTimeout: 30_000 });
  const { connection } = cluster;
  const own = await cluster.masterOf(t.stream);
  const masters = await Promise.all(['a', 'b', 'c'].map((key) => cluster.masterOf(key)));

  for (const [index, stream] of ['a', 'b', 'c'].entries()) {
    const { url, port } = masters[index];
    const redis = t.client(url);
    await redis.config('SET', 'maxmemory', '100mb', 'maxmemory-policy', 'volatile-lru');
    await expect(t.boot([t.handler()], { connection })).rejects.toThrow(`:${port} deletes keys`);
    const { streams } = await t.boot([], { connection });
    await expect(streams.add(stream, 1)).rejects.toMatchObject(NOT_SENT);
    if (port !== own.port) await streams.add(t.stream, 1);
    await redis.config('SET', 'maxmemory-policy', 'noeviction');
  }
});

scenario.ownServer("the transport's server and client refuse such a server too", async (t) => {
  const { connection } = await serverWith(t);
  @Controller()
  class Billing {
    @EventPattern('ordered')
    charge() {}
  }
  const listen = async (options) => {
    const strategy = new RedisStreamsServer({ connection, group: GROUP, ...options });
    const service = (await compile({ controllers: [Billing] })).createNestMicroservice({
      strategy,
    });
    t.defer(() => service.close());
    await service.listen();
  };
  const emit = (options) => {
    const client = new RedisStreamsClient({ connection, ...options });
    t.defer(() => client.close());
    return lastValueFrom(client.emit('ordered', 1), { defaultValue: undefined });
  };

  await expect(listen({})).rejects.toMatchObject(BOOT_FAILED);
  await expect(emit({})).rejects.toMatchObject(NOT_SENT);
  await listen({ allowEviction: true });
  await emit({ allowEviction: true });
});

scenario.ownServer('the command line repairs there, and adds with --allow-eviction', async (t) => {
  const { redis, connection } = await serverWith(t);
  const app = await t.boot([t.handler({ retries: 0 }, () => Promise.reject(new Error('no')))], {
    connection,
    allowEviction: true,
  });
  await app.streams.add(t.stream, 1);
  await app.untilDeadLetters(t.stream, 1);
  await app.close();
  const run = (...args) => startCli(args, { REDIS_URL: connection }).ended;

  const [redriven, refused, added] = await Promise.all([
    run('dlq', 'redrive', t.stream, '--group', GROUP),
    run('add', t.stream, '2'),
    run('add', t.stream, '3', '--allow-eviction'),
  ]);
  expect([redriven.code, refused.code, added.code]).toEqual([0, 1, 0]);
  expect(refused.stderr).toMatch(/was not sent.*volatile-lru.*with --allow-eviction/);
  expect(await payloadsIn({ redis }, t.stream)).toEqual([1, 3]);
});
