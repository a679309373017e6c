import { expect } from '@jest/globals';
import { applyDecorators, UseGuards, UsePipes } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  bytesCodec,
  DeadLetterHandler,
  defineQueue,
  defineStream,
  QueueHandler,
  RedisMessagingHealth,
  RedisQueues,
} from 'nestjs-redis-messaging';
import { deliver, TestMessaging } from 'nestjs-redis-messaging/testing';
import { z } from 'zod';
import { compile } from '../support/app.js';
import { breakableRedis } from '../support/breakable-redis.js';
import { decline, range, recorder, sorted } from '../support/handlers.js';
import { lastingKeys } from '../support/lasting-keys.js';
import { capturingLogger } from '../support/logs.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const schema = z.object({ total: z.string().transform(Number) });

/** Each test uses the name of its stream for its queue. */
const handlerOf = (t, options?, behave?) => recorder(QueueHandler(t.stream, options), behave);
const jobsOf = (t) => `{${t.stream}}:jobs`;
const push = (app, queue, payload) => app.nest.get(RedisQueues).push(queue, payload);

async function drained(t, redis = t.redis) {
  const count = `return redis.call('LLEN', KEYS[1]) + redis.call('XLEN', KEYS[2])`;
  await until(async () => (await redis.eval(count, 2, t.stream, jobsOf(t))) === 0);
}

scenario("another program's jobs arrive as they were pushed, oldest first", async (t) => {
  const bytes = Buffer.from([0xff, 0]);
  await t.redis.lpush(t.stream, 'welcome:user@example.com', '{"to":"ann"}');
  const handler = handlerOf(t);
  await t.boot([handler]);
  await drained(t);
  await t.redis.lpush(t.stream, '42', '1.10', '', bytes);
  await drained(t);

  expect(handler.payloads).toEqual([
    'welcome:user@example.com',
    { to: 'ann' },
    42,
    '1.10',
    '',
    bytes,
  ]);
  expect(handler.calls[0].ctx).toMatchObject({ stream: t.stream, group: t.stream, attempt: 1 });
});

scenario('push is a plain LPUSH, under the prefix', async (t) => {
  const app = await t.boot([], { prefix: 'shop:' });
  const jobs = ['welcome', '42', 42, { to: 'ann' }];

  expect(await Promise.all(jobs.map((job) => push(app, t.stream, job)))).toEqual([1, 2, 3, 4]);
  expect(await t.redis.rpop(`shop:${t.stream}`, 4)).toEqual([
    'welcome',
    '"42"',
    '42',
    '{"to":"ann"}',
  ]);
});

scenario.ownServer('a push whose reply is lost adds one job', async (t) => {
  const { proxy, redis } = await breakableRedis(t);
  const app = await t.boot([], { connection: proxy.url });
  await push(app, t.stream, 'first');
  const cut = proxy.cutBeforeReply(/second/);
  await Promise.all([cut, push(app, t.stream, 'second')]);

  expect(await redis.lrange(t.stream, 0, -1)).toEqual(['second', 'first']);
});

scenario.ownServer('a pop whose reply is lost loses no job', async (t) => {
  const { proxy, redis } = await breakableRedis(t);
  const handler = handlerOf(t);
  await t.boot([handler], { connection: proxy.url, lease: 1_000 });
  proxy.rewriteReplies((reply) => {
    if (!reply.includes('welcome')) return reply;
    proxy.rewriteReplies((later) => later);
    setImmediate(() => proxy.reset());
    return '';
  });
  await redis.lpush(t.stream, 'welcome');
  await drained(t, redis);

  expect(handler.payloads).toEqual(['welcome']);
});

scenario('apps share the jobs, and each runs once', async (t) => {
  const gate = t.gate();
  const handlers = range(3).map(() => handlerOf(t, { concurrency: 2 }, () => gate.opened));
  await Promise.all(handlers.map((handler) => t.boot([handler])));
  await t.redis.lpush(t.stream, ...range(300));
  await until(() => handlers.every(({ calls }) => calls.length === 2));

  expect(await t.redis.llen(t.stream)).toBe(294);
  expect(await t.redis.rpop(t.stream)).toBe('6');
  gate.open();
  await drained(t);
  expect(sorted(handlers.flatMap(({ payloads }) => payloads))).toEqual(range(300).toSpliced(6, 1));
});

scenario.ownServer(
  'three identical jobs outlive a killed worker, and no list is left',
  async (t) => {
    const server = await t.server();
    const redis = t.client(server.url);
    const module = { connection: server.url, lease: 1_000 };
    await redis.lpush(t.stream, 'welcome', 'welcome', 'welcome');
    const worker = await t.worker(
      { module, queue: true, handler: { concurrency: 2 } },
      () => t.gate().opened,
    );
    await until(() => worker.calls.length === 2);
    await worker.kill();
    const handler = handlerOf(t);
    const app = await t.boot([handler], module);
    await drained(t, redis);
    await app.close();

    expect(handler.payloads).toEqual(['welcome', 'welcome', 'welcome']);
    expect(new Set(handler.calls.map(({ ctx }) => ctx.id)).size).toBe(3);
    expect(await lastingKeys(redis)).toEqual([jobsOf(t)]);
  },
);

scenario('a job that shutdown cuts off runs in the next app, at no cost', async (t) => {
  const first = handlerOf(t, {}, () => t.gate().opened);
  const app = await t.boot([first], { shutdownTimeout: 50 });
  await t.redis.lpush(t.stream, 'a', 'b');
  await until(() => first.calls.length === 1);
  await app.close();
  const second = handlerOf(t);
  await t.boot([second]);
  await drained(t);

  expect(second.calls).toMatchObject(
    ['a', 'b'].map((payload) => ({ payload, ctx: { attempt: 1 } })),
  );
});

scenario(
  'a job is retried, dead-lettered and redriven by the bare name, with its steps',
  async (t) => {
    let charges = 0;
    const handler = handlerOf(t, { retries: 1, backoff: 10 }, async (_job, ctx) => {
      await ctx.step('charge', () => ++charges);
      if (handler.calls.length < 3) decline();
    });
    const app = await t.boot([handler]);
    await push(app, t.stream, { to: 'ann' });
    const [letter] = await app.untilDeadLetters(t.stream, 1);
    expect(letter).toMatchObject({ group: t.stream, attempts: 2, payload: { to: 'ann' } });

    expect(await (await t.boot()).admin.redrive(t.stream)).toBe(1);
    await until(async () => !(await t.redis.exists(`{${t.stream}}:redriven:${t.stream}`)));
    expect(handler.calls).toMatchObject(
      [1, 2, 1].map((attempt) => ({
        payload: { to: 'ann' },
        ctx: { attempt, id: letter.messageId },
      })),
    );
    expect(charges).toBe(1);
    const helperKeys = ['history', 'retries'].map((kind) => `{${t.stream}}:${kind}:${t.stream}`);
    expect(await t.redis.exists(t.stream, ...helperKeys)).toBe(0);
    expect(await app.admin.stats(t.stream)).toMatchObject({
      length: 0,
      groups: [{ lag: 0, pending: 0, deadLetters: 0 }],
    });
  },
);

scenario('stats and health limits count the jobs in the list and those in progress', async (t) => {
  const handler = handlerOf(t, { backoff: '1h' }, (n) => (n === 0 ? decline() : t.gate().opened));
  const app = await t.boot([handler]);
  await t.redis.lpush(t.stream, ...range(5));
  await until(() => handler.calls.length === 2 && app.eventsOf('retry').length);
  const check = (stream, maxLag) =>
    app.nest
      .get(RedisMessagingHealth)
      .check('jobs', { limits: [{ stream, maxLag }], timeout: '10s' });

  for (const queue of [t.stream, defineQueue(t.stream)]) {
    expect(await app.admin.stats(queue)).toEqual({
      length: 5,
      groups: [
        {
          name: t.stream,
          lag: 3,
          ready: 3,
          running: 1,
          pending: 2,
          retrying: 1,
          suspended: 0,
          deadLetters: 0,
          versions: { 1: 2 },
          consumers: 1,
        },
      ],
    });
    expect(await check(queue, 3)).toEqual({ jobs: { status: 'up' } });
    expect((await check(queue, 2)).jobs.message).toContain('a lag of 3');
  }
});

for (const [form, nameOf] of Object.entries({ 'bare name': String, contract: defineQueue })) {
  scenario(`a dead-letter handler gets a queue's letters by its ${form}`, async (t) => {
    await t.redis.lpush(t.stream, 'welcome');
    const letters = recorder(DeadLetterHandler(nameOf(t.stream), { group: t.stream }));
    const app = await t.boot([letters, handlerOf(t, { retries: 0 }, decline)]);
    await until(() => letters.calls.length > 0);

    expect(letters.payloads).toMatchObject([{ payload: 'welcome', reason: 'failed' }]);
    expect(app.eventsOf('warning')).toEqual([]);
    expect(await app.admin.discard(t.stream, { ids: [letters.payloads[0].id] })).toBe(1);
  });
}

scenario("a dead-letter handler on a queue's contract needs no group", async (t) => {
  const letters = recorder(DeadLetterHandler(defineQueue(t.stream)));
  await push(await t.boot([letters, handlerOf(t, { retries: 0 }, decline)]), t.stream, 'welcome');
  await until(() => letters.calls.length > 0);

  expect(letters.payloads).toMatchObject([{ payload: 'welcome', group: t.stream }]);
});

scenario('a contract checks jobs at both ends, and an oversized one is not parsed', async (t) => {
  const Invoices = defineQueue(t.stream, { schema });
  const handler = recorder(QueueHandler(Invoices));
  const app = await t.boot([handler], { maxMessageBytes: 2_000 });
  await expect(push(app, Invoices, { total: 5 })).rejects.toThrow(/total/);
  await t.redis.lpush(t.stream, 'not an invoice', JSON.stringify({ total: '1'.repeat(3_000) }));
  await push(app, Invoices, { total: '5' });
  await drained(t);

  expect(handler.payloads).toEqual([{ total: 5 }]);
  expect(await app.admin.deadLetters(Invoices)).toMatchObject([
    { reason: 'invalid', payload: 'not an invoice' },
    { reason: 'invalid', error: { message: expect.stringContaining('maxMessageBytes') } },
  ]);
});

scenario("a contract's codec and `prefix: false` reach another program's list", async (t) => {
  const Files = defineQueue(t.stream, { codec: bytesCodec, prefix: false });
  const module = { prefix: 'shop:' };
  await push(await t.boot([], module), Files, Buffer.from('42'));
  expect(await t.redis.lrange(t.stream, 0, -1)).toEqual(['42']);
  const handler = recorder(QueueHandler(Files));
  await t.boot([handler], module);
  await drained(t);

  expect(handler.payloads).toEqual([Buffer.from('42')]);
});

scenario('guards and pipes work on a queue', async (t) => {
  const decorator = applyDecorators(
    QueueHandler(t.stream),
    UseGuards({ canActivate: (call) => call.switchToRpc().getData() !== 'spam' }),
    UsePipes({ transform: (job) => job.toUpperCase() }),
  );
  const handler = recorder(decorator);
  const app = await t.boot([handler]);
  await t.redis.lpush(t.stream, 'spam', 'welcome');
  await drained(t);

  expect(handler.payloads).toEqual(['WELCOME']);
  expect(await app.admin.deadLetters(t.stream)).toMatchObject([{ reason: 'unrecoverable' }]);
});

scenario('`consume` picks queues by name', async (t) => {
  const other = `${t.id}:other`;
  const [wanted, unwanted] = [handlerOf(t), recorder(QueueHandler(other))];
  await t.redis.lpush(other, 'stays');
  const app = await t.boot([wanted, unwanted], { consume: [t.stream] });
  await push(app, t.stream, 'runs');
  await drained(t);

  expect([wanted.payloads, unwanted.payloads]).toEqual([['runs'], []]);
  expect(await t.redis.llen(other)).toBe(1);
});

scenario.ownServer('at maxmemory a push is refused, and the queue still drains', async (t) => {
  const { server, redis } = await breakableRedis(t);
  await redis.lpush(t.stream, 'good', 'bad');
  await redis.config('SET', 'maxmemory', 1);
  const handler = handlerOf(t, { retries: 1, backoff: 10 }, (job) => job === 'bad' && decline());
  const app = await t.boot([handler], { connection: server.url });
  await expect(push(app, t.stream, 'refused')).rejects.toMatchObject({
    outcome: 'not-sent',
    message: expect.stringContaining('maxmemory'),
  });
  await drained(t, redis);
  await until(async () =>
    /cmdstat_blmove:.*rejected_calls=[1-9]/.test(await redis.info('commandstats')),
  );
  await redis.eval(`#!lua flags=allow-oom\nredis.call('LPUSH', KEYS[1], 'late')`, 1, t.stream);
  await drained(t, redis);

  expect(handler.payloads).toEqual(['good', 'bad', 'bad', 'late']);
  expect(await app.admin.deadLetters(t.stream)).toMatchObject([{ payload: 'bad' }]);
  expect(app.eventsOf('error')).toEqual([]);
});

scenario('jobs that wait for a retry outlive their group', async (t) => {
  const first = handlerOf(t, { backoff: '1h' }, decline);
  const app = await t.boot([first]);
  await t.redis.lpush(t.stream, ...range(5));
  await until(() => app.eventsOf('retry').length === 5);
  await app.close();
  for (const { ctx } of first.calls)
    await t.redis.zadd(`{${t.stream}}:retries:${t.stream}`, 0, ctx.id);
  await t.redis.xgroup('DESTROY', jobsOf(t), t.stream);
  const second = handlerOf(t);
  await t.boot([second]);
  await drained(t);

  expect(second.payloads).toEqual(range(5));
});

scenario('a queue goes on after its keys were deleted', async (t) => {
  const handler = handlerOf(t);
  const app = await t.boot([handler]);
  await push(app, t.stream, 'before');
  await drained(t);
  await t.redis.del(jobsOf(t));
  await push(app, t.stream, 'after');
  await drained(t);

  expect(handler.payloads).toEqual(['before', 'after']);
});

scenario('a key of another type stops the boot and fails a push', async (t) => {
  await t.redis.set(t.stream, 'taken');

  await expect(t.boot([handlerOf(t)])).rejects.toThrow(/holds a string.*queue.*Use another name/);
  await expect(push(await t.boot(), t.stream, 'job')).rejects.toMatchObject({
    outcome: 'not-sent',
  });
  expect(await t.redis.get(t.stream)).toBe('taken');
});

scenario('one name for a queue and a stream stops the boot', async (t) => {
  await expect(t.boot([handlerOf(t), t.handler({ startFrom: 'new' })])).rejects.toThrow(
    /both a queue and a stream/,
  );
});

scenario("a stream's options, a second handler and a bad job are refused", async (t) => {
  for (const options of [{ group: 'mail' }, { startFrom: 'new' }, { ordered: true }]) {
    await expect(t.boot([handlerOf(t, options)])).rejects.toThrow(/is for streams.*@StreamHandler/);
  }
  await expect(t.boot([handlerOf(t), handlerOf(t)])).rejects.toThrow(/both handle/);
  expect(() => defineQueue(t.stream, { field: 'data' })).toThrow(/field/);

  const app = await t.boot();
  await expect(push(app, defineStream(t.stream), 'job')).rejects.toThrow(/defineQueue/);
  await expect(app.streams.add(defineQueue(t.stream), 'job')).rejects.toThrow(/defineStream/);
  await expect(push(app, '', 'job')).rejects.toThrow(/the queue/);
  await expect(push(app, t.stream, undefined)).rejects.toThrow(/undefined/);
  await expect(push(app, t.stream, { total: NaN })).rejects.toThrow(/total/);
  expect(await t.redis.exists(t.stream)).toBe(0);
});

scenario.ownServer(
  'TestMessaging waits for queues, and shows their jobs and dead letters',
  async (t) => {
    const messaging = await TestMessaging.start({ url: (await t.server()).url });
    t.defer(() => messaging.stop());
    const Invoices = defineQueue('invoices', { schema });
    const countdown = recorder(QueueHandler('countdown'), (n) =>
      n > 0 ? push(app, 'countdown', n - 1) : push(app, Invoices, { total: '5' }),
    );
    const billing = recorder(QueueHandler(Invoices), decline);
    const gate = t.gate();
    const slow = recorder(QueueHandler('slow'), () => gate.opened);
    const builder = Test.createTestingModule({
      imports: [t.module({ prefix: 'shop:' })],
      providers: [countdown, billing, slow],
    });
    const app = await t.start(await messaging.attach(builder).setLogger(capturingLogger).compile());
    await Promise.all(range(3).map((n) => push(app, 'slow', n)));
    await until(() => slow.calls.length === 1);
    await expect(messaging.settled({ timeout: '1s' })).rejects.toThrow(
      '2 yet to start, 1 in progress',
    );
    gate.open();
    await push(app, 'countdown', 3);
    await messaging.settled({ timeout: '15s' });

    expect(billing.calls).toHaveLength(4);
    expect(messaging.pushed('countdown')).toEqual([3, 2, 1, 0]);
    expect(messaging.pushed(Invoices)).toEqual([{ total: '5' }]);
    for (const queue of [Invoices, 'invoices']) {
      expect(await messaging.deadLetters(queue)).toMatchObject([{ payload: { total: '5' } }]);
      await expect(messaging.added(queue)).rejects.toThrow(/pushed\(\)/);
    }
  },
);

scenario("deliver runs a queue's handler with no Redis", async () => {
  const Invoices = defineQueue('invoices', { schema });
  const handler = recorder(
    QueueHandler(Invoices, { retries: 0 }),
    ({ total }) => total || decline(),
  );
  const app = await compile({ providers: [handler] });

  expect(await deliver(app, Invoices, { total: '5' })).toMatchObject({ status: 'acknowledged' });
  expect(await deliver(app, 'invoices', { total: '0' })).toMatchObject({ reason: 'failed' });
  expect(await deliver(app, 'invoices', 'text')).toMatchObject({ reason: 'invalid' });
  await expect(deliver(app, Invoices, { total: '5' }, { key: 'a' })).rejects.toThrow(/no "key"/);
  expect(handler.payloads).toEqual([{ total: 5 }, { total: 0 }]);
});
