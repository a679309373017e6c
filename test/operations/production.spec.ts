import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { expect } from '@jest/globals';
import {
  defineSignal,
  DeadLetterHandler,
  QueueHandler,
  RedisMessagingHealth,
  RedisQueues,
  Repeat,
  StreamBatchHandler,
  UnrecoverableError,
} from 'nestjs-redis-messaging';
import { freePort } from '../../tools/redis/index.js';
import { startSentinel } from '../../tools/redis/sentinel.js';
import { commandsOf, read } from '../docs/pages.js';
import { certificateFor } from '../support/certificate.js';
import { effects, giveUp, untilState } from '../support/flows.js';
import { broadcastHandler, decline, recorder, streamHandler } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const PREFIX = 'shop:';
const TIMETABLE = 'shop:redis-messaging:timetable';
const ACL_COMMANDS = commandsOf('docs/operating/production.md', 'redis-cli').filter(
  ([c]) => c === 'ACL',
);
const PASSWORD_RULE = ACL_COMMANDS.flat().find((word) => word.startsWith('>'));
const CREDENTIALS = { username: 'shop', password: PASSWORD_RULE.slice(1) };

/** `redis` is an unrestricted client, which stands for other programs. */
async function useEveryFeature(t, connection, redis) {
  const key = PREFIX + t.stream;
  const options = { connection, prefix: PREFIX, channelPrefix: PREFIX, lease: 1000 };
  await redis.xgroup('CREATE', key, GROUP, '0', 'MKSTREAM');
  await redis.xadd(key, '*', '_payload', '"stranded"');
  const trimmed = await redis.xadd(key, '*', '_payload', '"trimmed"');
  await redis.xreadgroup('GROUP', GROUP, 'ghost', 'STREAMS', key, '>');
  await redis.xdel(key, trimmed);

  const mended = new Set(['stranded', 'fine']);
  const handler = t.handler({ retries: 1, backoff: 1 }, (job) => mended.has(job) || decline());
  const audit = t.handler({ group: 'audit', startFrom: 'new' });
  const [news, users] = ['news', 'user:*:events'].map((name) => broadcastHandler(name));
  const app = await t.boot([handler, audit, news, users], options);

  // Recovery, retries and dead letters.
  await app.addAll(t.stream, ['fine', 'mendable', 'hopeless']);
  await until(() => handler.payloads.includes('stranded'));
  const letters = await app.untilDeadLetters(t.stream, 3);
  const idsOf = (job) => letters.filter(({ payload }) => payload === job).map(({ id }) => id);
  mended.add('mendable');
  expect(await app.admin.redrive(t.stream, { ids: idsOf('mendable') })).toBe(1);
  expect(await app.admin.discard(t.stream, { ids: idsOf('hopeless') })).toBe(1);
  await until(async () => {
    const { lag, pending, deadLetters } = await app.groupStats(t.stream, GROUP);
    return lag === 0 && pending === 0 && deadLetters === 1;
  });

  // A replay that follows, and a group that vanishes.
  const replayed = [];
  for await (const { payload } of app.streams.replay(t.stream, { follow: true })) {
    if (replayed.push(payload) === 4) {
      await redis.xgroup('DESTROY', key, 'audit');
      await app.streams.add(t.stream, 'fine');
    }
    if (replayed.length === 5) break;
  }
  expect(replayed).toEqual(['stranded', 'fine', 'mendable', 'hopeless', 'fine']);
  await until(() => audit.payloads.filter((job) => job === 'fine').length >= 2);

  // Pub/sub, with subscriptions that end.
  const observed = [];
  const subscriptions = [app.pubsub.observe('prices'), app.pubsub.observePattern('*')].map(
    (source) => source.subscribe(({ payload }) => observed.push(payload)),
  );
  const loads = t.collect(app.pubsub.watch('badge', () => 'loaded'));
  await app.pubsub.publish('prices', 42);
  await until(() => observed.length === 2 && loads.length === 1);
  for (const subscription of subscriptions) subscription.unsubscribe();
  for (const channel of ['news', 'user:ada:events', 'badge']) await app.pubsub.publish(channel, 1);
  await until(() => news.calls.length === 1 && users.calls.length === 1 && loads.length === 2);

  const retention = { [t.stream]: { maxAge: '1h', maxLength: 1, deadLetterMaxAge: 1 } };
  const trimmer = await t.boot([], { ...options, retention });
  await until(async () => (await app.admin.stats(t.stream)).length === 1);
  await until(async () => (await app.admin.deadLetters(t.stream)).length === 0);

  await Promise.all([app.close(), trimmer.close()]);
  expect([app, trimmer].flatMap((each) => each.eventsOf('error'))).toEqual([]);

  await useStepsSchedulesAndBatches(t, options, redis);
  await useOrderLimitsAndQueues(t, options);
  await useJobsWaitsAndUndo(t, options);
  await useRepeats(t, options);
}

async function useRepeats(t, options) {
  const stream = `${t.stream}:repeats`;
  const ticks = recorder(Repeat('report', { every: 100 }) as MethodDecorator);
  const handler = streamHandler(stream, { group: GROUP });
  const app = await t.boot([ticks, handler], options);
  await app.streams.repeat(stream, 'tick', { name: 'n', every: 100 });
  await app.streams.schedule(stream, 'edit', { debounceKey: 'k', delay: 1 });
  await until(() => ticks.calls.length > 0 && new Set(handler.payloads).size === 2);
  expect(await app.streams.cancelRepeat(stream, 'n')).toBe(true);
  await app.close();
  expect(app.eventsOf('error')).toEqual([]);
}

async function useJobsWaitsAndUndo(t, options) {
  const stream = `${t.stream}:flows`;
  const Packed = defineSignal(stream, 'packed');
  const byGroup = { group: GROUP };
  const { log, undoable } = effects();
  const handler = streamHandler(
    stream,
    {
      ...byGroup,
      retries: 0,
      priorities: true,
      globalConcurrency: 5,
      perKey: { concurrency: 2, rateLimit: { max: 100, per: '1s' } },
    },
    async (what, ctx) => {
      if (what === 'price') return 7;
      if (what === 'part') return log.includes('undo charge') || giveUp();
      await ctx.progress(1);
      await undoable(ctx, 'charge');
      await ctx.waitFor('packed', Packed.for(what), { timeout: '1h' });
      return ctx.child('part', stream, 'part', byGroup);
    },
  );
  const app = await t.boot([handler], options);
  expect(await app.streams.request(stream, 'price', byGroup)).toBe(7);
  const job = await app.streams.submit(stream, 'order', byGroup);
  await untilState(job, 'suspended');
  await app.streams.signal(Packed.for('order'));
  await untilState(job, 'failed');
  await app.admin.redrive(stream);
  expect(await job.result()).toBe(true);

  const cancelled = await app.streams.submit(stream, 'cancelled', byGroup);
  await untilState(cancelled, 'suspended');
  await cancelled.cancel();
  await untilState(cancelled, 'cancelled');
  await app.close();
  expect(app.eventsOf('error')).toEqual([]);
}

async function useOrderLimitsAndQueues(t, options) {
  const [stream, queue] = [`${t.stream}:transfers`, `${t.stream}:emails`];
  const [transfers, jobs] = [[], []];
  const rateLimit = { max: 2, per: 50 };
  class Handlers {
    @QueueHandler(queue, { retries: 0, rateLimit })
    send(job) {
      if (jobs.push(job) === 1) decline();
    }
  }
  const app = await t.boot([Handlers], options);
  const ordering = { group: GROUP, ordered: true, concurrency: 4, backoff: 20, rateLimit };
  await app.streams.consume(stream, ordering, (n) => transfers.push(n) > 1 || decline());

  await Promise.all([1, 2, 3].map((n) => app.streams.add(stream, n, { key: 'ada' })));
  await until(() => transfers.length >= 4);

  await app.nest.get(RedisQueues).push(queue, 'welcome');
  await app.untilDeadLetters(queue, 1);
  expect(await app.admin.redrive(queue)).toBe(1);
  await until(async () => {
    const { lag, pending } = await app.groupStats(queue, queue);
    return jobs.length >= 2 && lag + pending === 0;
  });

  await useAdmin(t, app, stream, queue);
  await app.close();
  expect({ transfers, jobs }).toEqual({ transfers: [1, 1, 2, 3], jobs: ['welcome', 'welcome'] });
  expect(app.eventsOf('error')).toEqual([]);
}

async function useAdmin(t, { admin, pubsub, streams }, stream, queue) {
  t.collect(pubsub.observe('alerts'));
  await pubsub.publish('alerts', 1);
  expect(await admin.channels()).toContainEqual({ name: 'alerts', subscribers: 1 });
  expect((await admin.overview()).map(({ name }) => name)).toContain(queue);
  expect(await admin.entries(stream)).toHaveLength(3);
  expect(await admin.deadLetterCauses(queue)).toEqual([]);

  const group = { group: 'retired' };
  await (await streams.consume(stream, { ...group, startFrom: 'new' }, () => {})).stop();
  await admin.pause(stream, group);
  expect(await admin.seek(stream, { ...group, to: 'beginning', confirm: true })).toMatchObject({
    replayed: 3,
  });
  await admin.resume(stream, group);
  expect(await admin.pending(stream, group)).toEqual([]);
  expect(await admin.removeGroup(stream, { ...group, confirm: true })).toBe(3);
}

async function useStepsSchedulesAndBatches(t, options, redis) {
  const stream = `${t.stream}:payments`;
  const [charges, shipped, batched, mourned] = [[], [], [], []];
  class Handlers {
    @StreamBatchHandler(stream, { group: 'ledger', wait: 1 })
    record(batch) {
      batched.push(...batch.map(({ payload }) => payload));
    }

    @DeadLetterHandler(stream, { group: GROUP })
    mourn(letter) {
      mourned.push(letter.payload);
    }
  }
  await redis.xadd(PREFIX + stream, '*', '_payload', '"stale"', '_expires', Date.now() - 60_000);
  const app = await t.boot([Handlers], options);
  const running = await app.streams.consume(stream, { group: GROUP }, async (job, ctx) => {
    await ctx.step('charge', () => charges.push(job));
    if (mourned.length === 0) throw new UnrecoverableError();
    shipped.push(job);
  });

  const add = () => app.streams.add(stream, 'now', { dedupeKey: 'once', ttl: '1h' });
  expect(await add()).toBe(await add());
  await until(() => mourned.length > 0);
  expect(await app.admin.redrive(stream)).toBe(1);
  await until(() => shipped.length > 0);

  const unwanted = await app.streams.schedule(stream, 'never', { delay: '1h' });
  expect(await redis.zcard(TIMETABLE)).toBe(1);
  expect(await app.streams.cancel(stream, unwanted)).toBe(true);
  await app.streams.schedule(stream, 'later', { delay: 1, dedupeKey: 'once', ttl: '1h' });
  await until(() => shipped.length >= 2 && batched.length >= 2);
  await until(async () => (await redis.exists(TIMETABLE)) === 0);

  const limits = [{ stream, maxLag: 10, maxDeadLetters: 10 }];
  const health = await app.nest
    .get(RedisMessagingHealth)
    .check('redis', { limits, timeout: '10s' });
  expect(health).toMatchObject({ redis: { status: 'up' } });

  await running.stop();
  await app.close();
  const both = ['now', 'later'];
  expect([charges, shipped, batched, mourned]).toEqual([both, both, both, ['now']]);
  expect(app.eventsOf('expired')).toHaveLength(2);
  expect(app.eventsOf('error')).toEqual([]);
}

async function addUser(redis) {
  for (const [command, ...args] of ACL_COMMANDS) await redis.call(command, ...args);
}

async function refusalsOf(redis) {
  const refused = (await redis.acl('LOG', 100)).map((row) => row[row.indexOf('object') + 1]);
  // ioredis offers its version, and does without. Redis 7.0 has no such command to allow.
  return refused.filter((name) => name !== 'client|setinfo');
}

async function serverWithUser(t, { db = 1, args = [] } = {}) {
  const { host, port, url } = await t.server({ args });
  const redis = t.client(`${url}/${db}`);
  await addUser(redis);
  return { redis, connection: { host, port, db, ...CREDENTIALS } };
}

scenario("the page's ACL user can use every feature, and is refused nothing", async (t) => {
  const { redis, connection } = await serverWithUser(t);
  // The short timeout brings pings on idle connections.
  await useEveryFeature(t, { ...connection, socketTimeout: 4000 }, redis);
  expect(await refusalsOf(redis)).toEqual([]);
});

scenario("the page's ACL user is refused nothing on a Cluster", async (t) => {
  const args = ['--cluster-enabled', 'yes', '--cluster-port', String(await freePort())];
  const { redis, connection } = await serverWithUser(t, { db: 0, args });
  await redis.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16_383);
  await until(async () => (await redis.cluster('INFO')).includes('cluster_state:ok'));

  const { host, port, ...redisOptions } = connection;
  const cluster = { cluster: [{ host, port }], options: { redisOptions } };
  await useOrderLimitsAndQueues(t, { connection: cluster, prefix: PREFIX });
  expect(await refusalsOf(redis)).toEqual([]);
});

scenario("the page's ACL users are refused nothing with Sentinel and replicas", async (t) => {
  const group = await startSentinel({ downAfter: 30_000 });
  t.defer(() => group.stop());
  const nodes = group.nodes.map(({ url }) => t.client(url));
  const sentinels = group.sentinels.map(({ url }) => t.client(url));
  const [, rule] = /`(\+sentinel\|[^`]+)`/.exec(read('docs/operating/production.md'));
  await Promise.all([
    ...nodes.map(addUser),
    ...sentinels.map((each) => each.acl('SETUSER', 'shop', 'on', '>secret', ...rule.split(' '))),
  ]);

  const forSentinels = { sentinelUsername: 'shop', sentinelPassword: 'secret' };
  const connection = { ...group.connection, ...CREDENTIALS, ...forSentinels };
  await useOrderLimitsAndQueues(t, { connection, prefix: PREFIX, replicas: 1 });
  expect((await Promise.all([...nodes, ...sentinels].map(refusalsOf))).flat()).toEqual([]);
});

scenario("the page's ACL user is kept to its prefix and its listed globs", async (t) => {
  const { connection } = await serverWithUser(t);
  const app = await t.boot([], { connection, prefix: 'bank:', channelPrefix: 'bank:' });
  const refusal = { outcome: 'not-sent', message: expect.stringMatching(/NOPERM/) };
  await expect(app.streams.add('orders', 1)).rejects.toMatchObject(refusal);
  await expect(app.pubsub.publish('news', 1)).rejects.toMatchObject(refusal);

  await expect(
    t.boot([broadcastHandler('team:*')], { connection, prefix: PREFIX, channelPrefix: PREFIX }),
  ).rejects.toThrow(/team:\*.*NOPERM|NOPERM.*team:\*/s);
});

/** One self-signed certificate is the authority, the server's and the client's. */
async function serverWithTls(t, wantsClientCertificate) {
  const { cert, key, certFile, keyFile } = await certificateFor(t, 'IP:127.0.0.1');
  const port = await freePort();
  const settings = {
    port: String(port),
    'cert-file': certFile,
    'key-file': keyFile,
    'ca-cert-file': certFile,
    'auth-clients': wantsClientCertificate ? 'yes' : 'no',
  };
  const { host, url } = await t.server({
    args: Object.entries(settings).flatMap(([name, value]) => [`--tls-${name}`, value]),
  });
  return { host, port, cert, key, certFile, redis: t.client(url) };
}

scenario('every feature works over TLS, with a client certificate', async (t) => {
  const { host, port, cert, key, redis } = await serverWithTls(t, true);
  await useEveryFeature(t, { host, port, tls: { ca: cert, cert, key } }, redis);
});

scenario('a certificate that is untrusted, or for another name, stops the boot', async (t) => {
  const { host, port, cert } = await serverWithTls(t, false);
  const misnamed = { host, port, tls: { ca: cert, servername: 'other.test' } };
  for (const connection of [`rediss://${host}:${port}`, misnamed]) {
    await expect(t.boot([], { connection })).rejects.toMatchObject({
      code: 'BOOT_FAILED',
      message: expect.stringMatching(/certificate/),
    });
  }
});

scenario('a rediss:// URL trusts NODE_EXTRA_CA_CERTS', async (t) => {
  const { host, port, certFile, redis } = await serverWithTls(t, false);
  await redis.xadd(t.stream, '*', '_payload', '"sealed"');

  const module = { connection: `rediss://${host}:${port}` };
  const worker = fork(
    join(process.env.TEST_WORKER_BUILD, 'test/support/worker-main.js'),
    [JSON.stringify({ module, stream: t.stream, handler: { group: GROUP } })],
    { env: { ...process.env, NODE_EXTRA_CA_CERTS: certFile }, execArgv: [], silent: true },
  );
  const closed = once(worker, 'close');
  t.defer(() => (worker.kill('SIGKILL'), closed));
  const payloads = [];
  worker.on('message', ({ type, payload }) => type === 'run' && payloads.push(payload));

  await until(() => payloads.length > 0, 30_000);
  expect(payloads).toEqual(['sealed']);
});
