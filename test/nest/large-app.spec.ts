import { AsyncLocalStorage } from 'node:async_hooks';
import { expect } from '@jest/globals';
import { Inject, Injectable, Module, Scope, UseGuards, ValidationPipe } from '@nestjs/common';
import { LazyModuleLoader, REQUEST } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import {
  Broadcast,
  DeadLetterHandler,
  defineStream,
  getMessagingToken,
  InjectMessaging,
  RedisMessagingModule,
  RedisQueues,
  RedisStreams,
  StreamBatchHandler,
  StreamHandler,
} from 'nestjs-redis-messaging';
import { deliver, TestMessaging } from 'nestjs-redis-messaging/testing';
import { compile } from '../support/app.js';
import { broadcastHandler, decline, range, recorder } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

scenario("the module's enhancers run first, for every handler and for consume", async (t) => {
  const trail = [];
  @Injectable()
  class Tenants {
    banned = 'mallory';
  }
  @Injectable()
  class TenantGuard {
    constructor(private readonly tenants: Tenants) {}
    canActivate(call) {
      trail.push('shared');
      return call.switchToRpc().getData() !== this.tenants.banned;
    }
  }
  @Injectable()
  class Billing {
    @StreamHandler(t.stream, { group: GROUP })
    @UseGuards({ canActivate: () => trail.push('own') > 0 })
    bill(name) {
      trail.push(name);
    }
  }
  const [listener, consumed, caught] = [broadcastHandler(t.channel), [], []];
  const app = await t.boot([Tenants, Billing, listener], {
    enhancers: {
      guards: [TenantGuard],
      pipes: [{ transform: (name) => name.toUpperCase() }],
      filters: [{ catch: (error) => caught.push(error.message) }],
    },
  });
  await app.streams.add(t.stream, 'ann');
  await t.drained();
  expect(trail).toEqual(['shared', 'own', 'ANN']);

  await app.streams.consume(t.stream, { group: 'late' }, (name) => consumed.push(name));
  await app.streams.add(t.stream, 'mallory');
  await app.pubsub.publish(t.channel, 'bob');
  await app.untilDeadLetters(t.stream, 2);
  await until(() => listener.calls.length === 1);
  expect([consumed, listener.payloads, caught]).toEqual([
    ['ANN'],
    ['BOB'],
    ['Forbidden', 'Forbidden'],
  ]);
  expect(await deliver(app.nest, t.stream, 'mallory')).toMatchObject({ status: 'dead-letter' });
});

scenario(
  'a request-scoped enhancer is made for each message, or refused where it is no provider',
  async (t) => {
    const ids = [];
    @Injectable({ scope: Scope.REQUEST })
    class PerMessage {
      constructor(@Inject(REQUEST) private readonly ctx) {}
      canActivate() {
        return ids.push(this.ctx.id) > 0;
      }
    }
    @Injectable()
    class NeedsRequest {
      constructor(@Inject(REQUEST) readonly ctx) {}
      canActivate() {}
    }
    for (const guard of [PerMessage, NeedsRequest])
      await expect(t.boot([], { enhancers: { guards: [guard] } })).rejects.toThrow(
        "Add it to a module's providers",
      );
    await expect(t.boot([], { enhancers: { guards: [Object] } })).rejects.toThrow('"canActivate"');

    const app = await t.boot([PerMessage, t.handler()], { enhancers: { guards: [PerMessage] } });
    const sent = await app.addAll(t.stream, [1, 2]);
    await t.drained();
    expect(ids).toEqual(sent);
  },
);

scenario("a shared pipe spares letters, and can't pass a batch that it doesn't see", async (t) => {
  const batch = recorder(StreamBatchHandler(t.stream, { group: 'sums' }));
  await expect(t.boot([batch], { enhancers: { pipes: [new ValidationPipe()] } })).rejects.toThrow(
    'expectedType',
  );
  const letters = recorder(DeadLetterHandler(t.stream, { group: GROUP }));
  const app = await t.boot([t.handler({ retries: 0 }), letters], {
    enhancers: { pipes: [{ transform: decline }] },
  });
  await app.streams.add(t.stream, 1);
  await until(() => letters.calls.length === 1);
  expect(letters.payloads[0].error.message).toBe('card declined');
});

scenario("each write gets the headers of its own sender's context, and its own win", async (t) => {
  const tenant = new AsyncLocalStorage();
  const handler = t.handler();
  const parent = recorder(StreamHandler(`${t.stream}-parents`, { group: GROUP }), (_, ctx) =>
    tenant.run('child', () => ctx.child('one', t.stream, 'child', { group: GROUP })),
  );
  const app = await t.boot([handler, parent], { headers: () => ({ tenant: tenant.getStore() }) });
  const { streams } = app;
  const writes = {
    add: () => streams.add(t.stream, 'add', { headers: { tenant: undefined } }),
    schedule: () => streams.schedule(t.stream, 'schedule', { delay: 1 }),
    submit: () => streams.submit(t.stream, 'submit', { group: GROUP }),
    request: () => streams.request(t.stream, 'request', { group: GROUP }),
    repeat: () => streams.repeat(t.stream, 'repeat', { name: 'a', every: 100 }),
    other: () => streams.add(t.stream, 'own', { headers: { tenant: 'own' } }),
    parent: () => streams.add(`${t.stream}-parents`, 1),
    push: () => app.nest.get(RedisQueues).push(`${t.stream}-list`, 1),
    foreign: () => streams.add(defineStream(`${t.stream}-flat`, { format: 'fields' }), { a: 1 }),
  };
  await Promise.all(Object.entries(writes).map(([name, write]) => tenant.run(name, write)));
  await until(() => new Set(handler.payloads).size === 7);

  expect(handler.calls.map(({ ctx }) => ctx.headers.tenant)).toEqual(handler.payloads);
  expect((await t.redis.xrange(`${t.stream}-flat`, '-', '+'))[0][1]).toEqual(['a', '1']);
  await expect(tenant.run(7, writes.add)).rejects.toThrow(
    'the result of "headers": "tenant" must be text',
  );
});

scenario("a log line and an event name the message's key", async (t) => {
  const app = await t.boot([t.handler({ retries: 1, backoff: 0 }, decline)]);
  await app.streams.add(t.stream, 1, { key: 'a"\n' });
  await until(() => app.events.length === 2);

  expect(app.events.map(({ key }) => key)).toEqual(['a"\n', 'a"\n']);
  expect(
    t.logs.filter(({ text }) => text.includes('(group "billing", key "a\\"\\n")')),
  ).toHaveLength(2);
});

scenario("a feature brings its retention and overrides, and the root's win", async (t) => {
  const [mine, roots] = ['mine', 'roots'].map((name) => `${t.stream}-${name}`);
  const feature = RedisMessagingModule.forFeatureAsync({
    useFactory: async () => ({
      retention: { [mine]: { maxLength: 1 }, [roots]: { maxLength: 1 } },
      overrides: [{ stream: t.stream, group: GROUP, retries: 5, backoff: 0 }],
    }),
  });
  const root = t.module({
    retention: { [roots]: { maxLength: 3 } },
    overrides: [{ stream: t.stream, retries: 1 }],
  });
  const app = await t.bootModule({ imports: [feature, root], providers: [t.handler({}, decline)] });
  for (const stream of [mine, roots]) await app.streams.consume(stream, { group: GROUP }, () => {});
  await Promise.all([mine, roots].map((stream) => app.addAll(stream, range(500))));
  @Module({
    imports: [RedisMessagingModule.forFeature({ retention: { lazy: { maxLength: 2 } } })],
  })
  class Lazy {}
  await expect(app.nest.get(LazyModuleLoader).load(() => Lazy)).rejects.toThrow('loaded at boot');
  await app.streams.add(t.stream, 1);

  expect((await app.untilDeadLetters(t.stream, 1))[0].attempts).toBe(2);
  await until(
    async () => (await Promise.all([mine, roots].map((key) => t.redis.xlen(key)))).join() === '1,3',
  );
});

scenario(
  'features that disagree, and an instance that does not exist, stop the boot',
  async (t) => {
    const keeps = (maxAge) => RedisMessagingModule.forFeature({ retention: { a: { maxAge } } });
    for (const [imports, providers, cause] of [
      [[keeps('1d'), keeps('2d')], [], 'a different retention'],
      [
        [true, false].map((ordered) =>
          RedisMessagingModule.forFeature({ overrides: [{ stream: 'a', ordered }] }),
        ),
        [],
        'a different "ordered"',
      ],
      [[RedisMessagingModule.forFeature({ instance: 'other' })], [], 'the instance "other"'],
      [[], [t.handler({ instance: 'other' })], 'the instance "other"'],
      [[t.module({ name: 'a' }), t.module({ name: 'a' })], [], '"a" is imported more than once'],
      [
        [RedisMessagingModule.forRootAsync({ useFactory: () => ({ name: 'a' }) })],
        [],
        'beside "useFactory"',
      ],
    ]) {
      await expect(
        t.bootModule({ imports: [t.module(), imports].flat(), providers }),
      ).rejects.toThrow(cause);
    }
  },
);

scenario.ownServer('a named instance has its own server, handlers and services', async (t) => {
  const other = await t.server();
  const [main, named] = [t.handler(), t.handler({ instance: 'analytics' })];
  const listener = recorder(Broadcast(t.channel, { instance: 'analytics' }));
  @Injectable()
  class Tracker {
    constructor(@InjectMessaging('analytics') readonly messaging) {}
  }
  const app = await t.bootModule({
    imports: [t.module(), t.module({ name: 'analytics', connection: other.url })],
    providers: [main, named, listener, Tracker],
  });
  const { streams, pubsub, health } = app.nest.get(Tracker).messaging;
  await Promise.all([app.streams.add(t.stream, 'main'), streams.add(t.stream, 'named')]);
  await Promise.all([app.pubsub.publish(t.channel, 'main'), pubsub.publish(t.channel, 'named')]);
  await until(() => main.calls.length + named.calls.length + listener.calls.length === 3);

  expect([main, named, listener].map(({ payloads }) => payloads)).toEqual([
    ['main'],
    ['named'],
    ['named'],
  ]);
  expect(await t.client(other.url).xlen(t.stream)).toBe(1);
  expect(await health.check()).toEqual({ 'redis-messaging': { status: 'up' } });
});

scenario.ownServer('an instance that fails to boot leaves no other open', async (t) => {
  const server = await t.server();
  const redis = t.client(server.url);
  await redis.set(t.stream, 'no stream');
  const imports = ['a', 'b', 'c'].map((name) => t.module({ name, connection: server.url }));
  const app = await compile({ imports, providers: [t.handler({ instance: 'b' })] });

  await expect(app.init()).rejects.toThrow('holds a string');
  await until(async () => (await redis.client('LIST')).trim().split('\n').length === 1);
});

scenario.ownServer('the testing module keeps instances apart', async (t) => {
  const messaging = await TestMessaging.start();
  t.defer(() => messaging.stop());
  const [main, named] = [t.handler(), t.handler({ instance: 'analytics' })];
  const builder = Test.createTestingModule({
    imports: [t.module({ name: 'analytics' }), t.module()],
    providers: [main, named],
  });
  const app = await t.start(await messaging.attach(builder).compile());
  await app.nest.get(getMessagingToken('analytics')).streams.add(t.stream, 1);
  await messaging.settled();

  expect([main.payloads, named.payloads]).toEqual([[], [1]]);
  expect(await messaging.added(t.stream)).toEqual([]);
  expect(await messaging.added(t.stream, { instance: 'analytics' })).toMatchObject([
    { payload: 1 },
  ]);
});

scenario.ownServer('messages with one id on two instances have different step keys', async (t) => {
  const other = await t.server();
  const keys = [];
  const handlers = [undefined, 'us'].map((instance) =>
    t.handler({ instance }, (_, ctx) => ctx.step('charge', (key) => keys.push(key))),
  );
  for (const redis of [t.redis, t.client(other.url)])
    await redis.xadd(t.stream, '1-1', '_payload', '1');
  await t.bootModule({
    imports: [t.module(), t.module({ name: 'us', connection: other.url })],
    providers: handlers,
  });
  await until(() => keys.length === 2);
  expect(keys[0]).not.toBe(keys[1]);
});

scenario("a feature's overrides reach a consume in a constructor", async (t) => {
  let started: Promise<unknown> | undefined;
  @Injectable()
  class Early {
    constructor(streams: RedisStreams) {
      started = streams.consume(t.stream, { group: GROUP }, decline);
    }
  }
  const feature = RedisMessagingModule.forFeature({
    overrides: [{ stream: t.stream, retries: 0 }],
  });
  const app = await t.bootModule({ imports: [t.module(), feature], providers: [Early] });
  await started;
  await app.streams.add(t.stream, 1);
  expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([{ attempts: 1 }]);
});
