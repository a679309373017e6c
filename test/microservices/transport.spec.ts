import { AsyncLocalStorage } from 'node:async_hooks';
import { expect } from '@jest/globals';
import { Catch, Controller, Scope, UseFilters } from '@nestjs/common';
import {
  ClientProxyFactory,
  Ctx,
  EventPattern,
  MessagePattern,
  Payload,
  RpcException,
  Transport,
} from '@nestjs/microservices';
import { RetryLaterError, UnrecoverableError } from 'nestjs-redis-messaging';
import { RedisStreamsClient, RedisStreamsServer } from 'nestjs-redis-messaging/microservices';
import {
  concat,
  EMPTY,
  finalize,
  from,
  interval,
  lastValueFrom,
  map,
  NEVER,
  of,
  range,
  Subject,
  switchMap,
  take,
  throwError,
  toArray,
} from 'rxjs';
import { freePort } from '../../tools/redis/index.js';
import { compile } from '../support/app.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

function controller(decorators, behave, options = {}) {
  @Controller(options)
  class Handler {
    handle(@Payload() data, @Ctx() context) {
      return behave(data, context);
    }
  }
  Reflect.decorate(
    [decorators].flat(),
    Handler.prototype,
    'handle',
    Object.getOwnPropertyDescriptor(Handler.prototype, 'handle'),
  );
  return Handler;
}

const shared = (t) => ({ connection: t.connection, prefix: `${t.id}:` });

async function serve(t, controllers, options = {}) {
  const strategy = new RedisStreamsServer({ ...shared(t), group: GROUP, ...options });
  const app = (await compile({ controllers })).createNestMicroservice({ strategy });
  t.defer(() => app.close());
  await app.listen();
  return strategy;
}

function clientOf(t, options = {}) {
  const client = new RedisStreamsClient({ ...shared(t), ...options });
  t.defer(() => client.close());
  return client;
}

const all = (source) => lastValueFrom(source.pipe(toArray()));
const failureOf = (source) => all(source).catch((error) => error);

function lettersOf(server, stream, count) {
  return until(async () => {
    const letters = await server.unwrap().admin.deadLetters(stream);
    return letters.length >= count && letters;
  });
}

scenario(
  "an event that fails is retried, and its letter has the handler's own error, whatever a filter does",
  async (t) => {
    @Catch()
    class Swallow {
      catch() {
        return EMPTY;
      }
    }
    const runs: string[] = [];
    const fail = (_data, context) => {
      runs.push(`${context.getChannel()} ${context.getMessage().attempt}`);
      throw new TypeError('Declined');
    };
    const handlers = [
      controller(EventPattern('plain'), fail),
      controller(EventPattern('scoped'), fail, { scope: Scope.REQUEST }),
      controller([EventPattern('swallowed'), UseFilters(Swallow)], fail),
      controller(EventPattern('observed'), (...args) =>
        concat(
          of(1),
          throwError(() => fail(...args)),
        ),
      ),
      controller(EventPattern('second'), () => EMPTY),
      controller(EventPattern('second'), fail),
      controller(MessagePattern('message'), fail),
    ];
    const server = await serve(t, handlers, { defaults: { retries: 1, backoff: 0 } });
    const client = clientOf(t);

    const patterns = ['message', 'observed', 'plain', 'scoped', 'second', 'swallowed'];
    for (const pattern of patterns) client.emit(pattern, 1);

    for (const pattern of patterns) {
      expect(await lettersOf(server, `events:${pattern}`, 1)).toMatchObject([
        { payload: { pattern, data: 1 }, error: { name: 'TypeError', message: 'Declined' } },
      ]);
    }
    expect(runs.toSorted()).toEqual(patterns.flatMap((name) => [`${name} 1`, `${name} 2`]));
  },
);

scenario('an event can ask for a later run, keep a step, and give up', async (t) => {
  let [runs, charges] = [0, 0];
  const handler = controller(EventPattern('paid'), async (_data, context) => {
    await context.getMessage().step('charge', () => ++charges);
    throw ++runs === 1 ? new RetryLaterError(0) : new UnrecoverableError('Closed');
  });
  const server = await serve(t, [handler]);
  const heard = [];
  server.on('dead-letter', (event) => heard.push(event));

  clientOf(t).emit('paid', 1);

  await until(() => heard.length > 0);
  expect(heard).toMatchObject([{ stream: 'events:paid', reason: 'unrecoverable' }]);
  expect([runs, charges]).toEqual([2, 1]);
});

scenario('each group gets an event, which is trimmed only once all have finished it', async (t) => {
  const heard: string[] = [];
  const listener = (name) => controller(EventPattern('paid'), (n) => heard.push(`${name} ${n}`));
  const client = clientOf(t);
  const length = () => t.redis.xlen(`${t.id}:events:paid`);
  await all(client.emit('paid', 1));
  await (await serve(t, [listener('mail')], { group: 'mail', consume: false })).close();
  const kept = controller(EventPattern(['kept', 'clock']), () => undefined);
  await serve(t, [listener('billing'), kept], { retention: { '*kept': { maxAge: '1d' } } });

  await Promise.all(['paid', 'kept', 'clock'].map((pattern) => all(client.emit(pattern, 2))));
  // Once this stream has been trimmed, so would the others have been.
  await until(async () => heard.length === 2 && (await t.redis.xlen(`${t.id}:events:clock`)) === 0);
  expect([await length(), await t.redis.xlen(`${t.id}:events:kept`)]).toEqual([2, 1]);

  await serve(t, [listener('mail')], { group: 'mail' });
  await until(async () => (await length()) === 0);
  expect(heard.toSorted()).toEqual(['billing 1', 'billing 2', 'mail 1', 'mail 2']);
});

scenario(
  'one pattern can have an event handler and a message handler, and one service answers',
  async (t) => {
    const heard = [];
    const handlers = [
      controller(EventPattern('paid'), (n) => heard.push(`event ${n}`)),
      controller(MessagePattern('paid'), (n) => void heard.push(`message ${n}`)),
    ];
    await serve(t, handlers);
    await serve(t, handlers.toReversed(), { group: 'mail' });
    const client = clientOf(t);

    await all(client.send('paid', 1));
    client.emit('paid', 2);

    await until(() => heard.length >= 3);
    expect(heard).toEqual(['message 1', 'event 2', 'event 2']);
  },
);

scenario.ownServer('patterns with braces stay apart on a Cluster', async (t) => {
  const { connection } = await t.cluster();
  const patterns = [
    { cmd: 'a' },
    { cmd: { b: '}' } },
    {},
    'a}',
    'a%7D',
    '{a}',
    '{a}:dlq',
    'a ',
    '',
  ];
  const handlers = patterns.map((pattern, index) =>
    controller(MessagePattern(pattern), () => concat(interval(1).pipe(take(2)), of(index))),
  );
  await serve(t, handlers, { connection });
  const client = clientOf(t, { connection });

  expect(await Promise.all(patterns.map((pattern) => all(client.send(pattern, 0))))).toEqual(
    patterns.map((_pattern, index) => [0, 1, index]),
  );
});

scenario("an Observable's values arrive as they come, and before its error", async (t) => {
  const prices = new Subject();
  await serve(t, [controller(MessagePattern('prices'), () => prices)]);
  const seen = [];
  const note = (value) => seen.push(value);
  clientOf(t).send('prices', 0).subscribe({ next: note, error: note });
  await until(() => prices.observed);

  for (const price of [1, 2]) {
    prices.next(price);
    await until(() => seen.length === price);
  }
  prices.next(3);
  prices.error(new RpcException('Closed'));

  await until(() => seen.length === 4);
  expect(seen).toEqual([1, 2, 3, { status: 'error', message: 'Closed' }]);
});

scenario('a reply whose handler starts over fails, and repeats no value', async (t) => {
  const handler = controller(MessagePattern('prices'), () => concat(of(1), NEVER));
  const first = await serve(t, [handler], { shutdownTimeout: 0 });
  const seen = [];
  const note = (value) => seen.push(value);
  clientOf(t).send('prices', 0).subscribe({ next: note, error: note });
  await until(() => seen.length === 1);

  await serve(t, [handler], { shutdownTimeout: 0 });
  await first.close();

  await until(() => seen.length === 2);
  expect(seen).toMatchObject([1, { message: expect.stringContaining('started over') }]);
});

scenario.ownServer('an endless reply to a caller that has gone stops at 32 MiB', async (t) => {
  const { url } = await t.server();
  const options = { connection: url, prefix: '', shutdownTimeout: 0 };
  const start = t.gate();
  let [sent, isUnsubscribed] = [0, false];
  const pages = from(start.opened).pipe(
    switchMap(() => interval(1)),
    map(() => `${++sent}`.padEnd(2 ** 18)),
    finalize(() => (isUnsubscribed = true)),
  );
  const started = t.gate();
  const handler = controller(MessagePattern('pages'), () => (started.open(), pages));
  await serve(t, [handler], { ...options, maxMessageBytes: 2 ** 26 });
  const client = clientOf(t, options);
  const reply = failureOf(client.send('pages', 0));
  await started.opened;
  await client.close();
  await reply;

  start.open();
  await until(() => isUnsubscribed);
  const redis = t.client(url);
  const [changes] = await redis.keys('*:changes:*');
  expect(sent).toBeGreaterThan(128);
  await until(async () =>
    JSON.stringify(await redis.xrevrange(changes, '+', '-', 'COUNT', 1)).includes('32 MiB'),
  );
});

scenario('send fails, and never hangs, where it gets no answer', async (t) => {
  let isUnsubscribed = false;
  const endless = interval(5).pipe(finalize(() => (isUnsubscribed = true)));
  const handlers = [
    controller(MessagePattern('silent'), () => NEVER),
    controller(MessagePattern('endless'), () => endless),
    controller(MessagePattern('huge'), () => range(10_000)),
    controller(MessagePattern('bigint'), () => 1n),
  ];
  const overrides = [{ stream: 'requests:endless', timeout: 200 }];
  await serve(t, handlers, { overrides, maxMessageBytes: 10_000, shutdownTimeout: 0 });
  const [client, hasty] = [clientOf(t), clientOf(t, { requestTimeout: 100 })];

  const failures = ['nobody', 'endless', 'huge', 'bigint'].map((name) =>
    failureOf(client.send(name, 0)),
  );
  expect(await Promise.all([...failures, failureOf(hasty.send('silent', 0))])).toMatchObject([
    { code: 'NOT_FOUND', message: expect.stringMatching(/^There is no matching message handler/) },
    { code: 'JOB_FAILED', message: expect.stringContaining('timeout of 200 ms') },
    { code: 'JOB_FAILED', message: expect.stringContaining('maxMessageBytes') },
    { code: 'JOB_FAILED', message: expect.stringContaining('BigInt') },
    { code: 'TIMEOUT', message: expect.stringContaining('requestTimeout') },
  ]);
  expect(isUnsubscribed).toBe(true);

  const waiting = failureOf(client.send('silent', 0));
  await client.close();
  expect(await waiting).toMatchObject({ code: 'SHUTDOWN' });
});

scenario.ownServer('send fails where the ACL refuses the reply', async (t) => {
  const { url, host, port } = await t.server();
  await t.client(url).acl('SETUSER', 'till', 'on', '>secret', '~*', '+@all', '-xadd');
  const connection = { host, port, username: 'till', password: 'secret' };
  let runs = 0;
  const handler = controller(MessagePattern('echo'), () => ++runs);
  const server = await serve(t, [handler], { connection, prefix: '', shutdownTimeout: 0 });
  const errors = [];
  server.on('error', ({ error }) => errors.push(error.message));
  const client = clientOf(t, { connection: url, prefix: '', requestTimeout: '1s' });

  expect(await failureOf(client.send('echo', 0))).toMatchObject({ code: 'TIMEOUT' });
  await until(() => errors.length > 0);
  expect(runs).toBe(1);
  expect(errors[0]).toMatch(/ACL|permission|can't run/i);
});

scenario(
  'serializers, packet metadata and processing hooks work as on any transport',
  async (t) => {
    const wrapping = {
      serializer: { serialize: async (packet) => ({ wrapped: packet }) },
      deserializer: { deserialize: async ({ wrapped }) => wrapped },
    };
    const handler = controller(MessagePattern('echo'), (n, context) =>
      of(n, context.getMetadata()),
    );
    const server = await serve(t, [handler], wrapping);
    const hooks = [];
    server.setOnProcessingStartHook((_id, _context, done) => void (hooks.push('start'), done()));
    server.setOnProcessingEndHook(() => hooks.push('end'));
    const client = clientOf(t, wrapping);
    client.setOnDispatchHook((packet) => (packet.metadata = { tenant: 'ada' }));

    expect(await all(client.send('echo', 1))).toEqual([1, { tenant: 'ada' }]);
    client.emit('echo', 2);
    await until(() => hooks.length === 4);
    expect(hooks).toEqual(['start', 'end', 'start', 'end']);
  },
);

scenario("a reply reaches its caller in that caller's own async context", async (t) => {
  await serve(t, [controller(MessagePattern('count'), () => interval(1).pipe(take(2)))]);
  const [client, user] = [clientOf(t), new AsyncLocalStorage()];
  const ask = () => all(client.send('count', 0).pipe(map(() => user.getStore())));

  expect(await Promise.all([user.run('ada', ask), user.run('bob', ask)])).toEqual([
    ['ada', 'ada'],
    ['bob', 'bob'],
  ]);
});

scenario('in a hybrid app, each transport gets the handlers that name it', async (t) => {
  const controllers = [
    controller(MessagePattern('who', Transport.REDIS), () => 'streams'),
    controller(MessagePattern('who', Transport.TCP), () => 'tcp'),
  ];
  const app = (await compile({ controllers })).createNestApplication();
  t.defer(() => app.close());
  const tcp = { transport: Transport.TCP, options: { host: '127.0.0.1', port: await freePort() } };
  app.connectMicroservice({ strategy: new RedisStreamsServer({ ...shared(t), group: GROUP }) });
  app.connectMicroservice(tcp);
  await app.init();
  await app.startAllMicroservices();
  const tcpClient = ClientProxyFactory.create(tcp);
  t.defer(() => tcpClient.close());

  expect(await all(clientOf(t).send('who', 0))).toEqual(['streams']);
  expect(await all(tcpClient.send('who', 0))).toEqual(['tcp']);
});

scenario('close waits for events that nobody awaited, and the client connects again', async (t) => {
  const client = clientOf(t);
  const statuses = t.collect(client.status);

  for (const round of [1, 2]) {
    client.emit('paid', round);
    await client.close();
    expect(await t.redis.xlen(`${t.id}:events:paid`)).toBe(round);
  }
  expect(statuses).toEqual(['connected', 'disconnected', 'connected', 'disconnected']);
  expect(() => client.unwrap()).toThrow(/not connected/);
});

scenario.ownServer(
  'both ends sit out an outage, and an event that could not be sent is logged',
  async (t) => {
    const proxy = await t.proxy(await t.server());
    const heard = [];
    const handler = controller(EventPattern('paid'), (n) => heard.push(n));
    proxy.down();
    clientOf(t, { connection: proxy.url, bootTimeout: 100 }).emit('paid', 1);
    await expect(
      serve(t, [handler], { connection: proxy.url, bootTimeout: 100 }),
    ).rejects.toMatchObject({ code: 'BOOT_FAILED' });
    await until(() => t.logged('error', /while emitting an event/).length > 0);

    proxy.up();
    const statuses = t.collect((await serve(t, [handler], { connection: proxy.url })).status);
    const client = clientOf(t, { connection: proxy.url });
    await client.connect();
    proxy.down();
    await until(() => statuses.includes('reconnecting'));
    client.emit('paid', 2);
    proxy.up();

    await until(() => heard.length > 0 && statuses.at(-1) === 'connected');
    expect(heard).toEqual([2]);
  },
);

scenario.ownServer('a client that failed to connect tries again, and keeps no event', async (t) => {
  const { url, host, port } = await t.server();
  const redis = t.client(url);
  const client = clientOf(t, { connection: { host, port, username: 'till', password: 'secret' } });
  expect(await failureOf(client.emit('paid', 1))).toMatchObject({ code: 'BOOT_FAILED' });

  await redis.acl('SETUSER', 'till', 'on', '>secret', '~*', '+@all');
  await all(client.emit('paid', 2));
  expect(await redis.xlen(`${t.id}:events:paid`)).toBe(1);
});

scenario('a wrong option names itself, and says what to do', async (t) => {
  const server = (options) => () =>
    new RedisStreamsServer({ ...shared(t), group: GROUP, ...options });
  expect(server({ group: undefined })).toThrow('RedisStreamsServer: "group" is required');
  expect(server({ connection: undefined })).toThrow('RedisStreamsServer: "connection" is required');
  expect(server({ host: 'redis' })).toThrow('Put it in "connection"');
  expect(server({ wildcards: true })).toThrow('Each pattern has its own stream');
  expect(server({ enhancers: {} })).toThrow("Nest's global guards");
  expect(server({ serializer: {} })).toThrow('an object with a "serialize" method');
  expect(() => new RedisStreamsClient()).toThrow(
    'RedisStreamsClient: its options must be an object',
  );
  expect(() => clientOf(t, { requestTimeout: 'soon' })).toThrow('"requestTimeout" must be');
  expect(() => clientOf(t).on('ready', () => {})).toThrow('Subscribe to "status"');
});
