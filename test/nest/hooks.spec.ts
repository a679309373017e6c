import { execFile } from 'node:child_process';
import { get } from 'node:http';
import { promisify } from 'node:util';
import { expect } from '@jest/globals';
import { Controller, Global, Module, Sse } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { RedisPubSub, RedisStreams } from 'nestjs-redis-messaging';
import { map } from 'rxjs';
import { compile } from '../support/app.js';
import { broadcastHandler } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const withStreams = (useFactory) => ({ provide: 'hooks', inject: [RedisStreams], useFactory });

for (const place of ['before', 'after']) {
  scenario(`every hook of a global module that is imported ${place} ours can write`, async (t) => {
    const hooks = [
      'onModuleInit',
      'onApplicationBootstrap',
      'onModuleDestroy',
      'beforeApplicationShutdown',
      'onApplicationShutdown',
    ];
    const writer = withStreams((streams) =>
      Object.fromEntries(hooks.map((hook) => [hook, () => streams.add(t.stream, hook)])),
    );
    @Global()
    @Module({ providers: [writer] })
    class Shared {}
    const handler = t.handler({ startFrom: 'new' });
    const imports = place === 'before' ? [Shared, t.module()] : [t.module(), Shared];
    const app = await t.bootModule({ imports, providers: [handler] });
    await t.drained();
    await app.close();

    expect(handler.payloads).toEqual(hooks.slice(0, 2));
    expect(await t.redis.xlen(t.stream)).toBe(hooks.length);
  });
}

scenario('boot hooks that run again, as in Nest 11, start each handler once', async (t) => {
  const [handler, listener] = [t.handler(), broadcastHandler(t.channel)];
  const app = await t.boot([handler, listener]);
  await app.nest.callInitHook();
  await app.nest.callBootstrapHook();
  await app.streams.add(t.stream, 'order');
  for (const news of [1, 2]) await app.pubsub.publish(t.channel, news);
  await t.drained();
  await until(() => listener.payloads.includes(2));

  expect([handler.payloads, listener.payloads]).toEqual([['order'], [1, 2]]);
});

for (const Adapter of [ExpressAdapter, FastifyAdapter]) {
  scenario(`with ${Adapter.name}, live signals last for as long as HTTP is served`, async (t) => {
    @Controller()
    class News {
      constructor(private readonly pubsub: RedisPubSub) {}
      @Sse('news')
      news() {
        return this.pubsub.watch(t.channel, () => ++loads).pipe(map((data) => ({ data })));
      }
    }
    let loads = 0;
    const [waiting, grace] = [t.gate(), t.gate()];
    // Terminus waits out `gracefulShutdownTimeoutMs` in this hook.
    const beforeApplicationShutdown = () => (waiting.open(), grace.opened);
    @Global()
    @Module({ providers: [{ provide: 'grace', useValue: { beforeApplicationShutdown } }] })
    class Graceful {}
    const [handler, listener] = [t.handler(), broadcastHandler(t.channel)];
    const module = await compile({
      imports: [Graceful, t.module()],
      providers: [handler, listener],
      controllers: [News],
    });
    const http = module.createNestApplication(new Adapter());
    const app = await t.start(http);
    await http.listen(0, '127.0.0.1');
    let body = '';
    get(`${await http.getUrl()}/news`, { agent: false }, (response) => {
      response.on('data', (text) => (body += String(text)));
    });
    await until(() => body.includes('data: 1'));

    const closed = app.close();
    await waiting.opened;
    await app.streams.add(t.stream, 'order');
    await app.pubsub.publish(t.channel, 'stale');
    await until(() => body.includes('data: 2') && listener.calls.length === 1);
    grace.open();
    await closed;

    expect(handler.calls).toEqual([]);
  });
}

scenario('with HTTP, a running stream handler still ends before any destroy hook', async (t) => {
  const order = [];
  const closing = t.gate();
  const handler = t.handler({}, async () => {
    await closing.opened;
    await t.redis.ping();
    order.push('finished');
  });
  const hooks = { provide: 'hooks', useValue: { onModuleDestroy: () => order.push('destroyed') } };
  const module = await compile({ imports: [t.module()], providers: [handler, hooks] });
  const app = await t.start(module.createNestApplication(new ExpressAdapter()));
  await app.streams.add(t.stream, 'order');
  await until(() => handler.calls.length === 1);
  closing.open();
  await app.close();

  expect(order).toEqual(['finished', 'destroyed']);
});

scenario('with no HTTP, broadcasts and Observables end before any destroy hook', async (t) => {
  const order = [];
  const closing = t.gate();
  const listener = broadcastHandler(t.channel, async () => {
    await closing.opened;
    await t.redis.ping();
    order.push('handled');
  });
  const onModuleDestroy = () => order.push('destroyed');
  const app = await t.boot([listener, { provide: 'hooks', useValue: { onModuleDestroy } }]);
  app.pubsub.observe(t.channel).subscribe({ complete: () => order.push('completed') });
  await app.pubsub.publish(t.channel, 'news');
  await until(() => listener.calls.length === 1);
  closing.open();
  await app.close();

  expect(order).toEqual(['handled', 'completed', 'destroyed']);
});

for (const hook of ['onModuleInit', 'onApplicationBootstrap']) {
  scenario(`options that name a handler from consume() in ${hook} match it`, async (t) => {
    const consumer = withStreams((streams) => ({
      [hook]: () => streams.consume(t.stream, { group: GROUP }, () => undefined),
    }));
    const app = await t.boot([consumer], {
      consume: [GROUP, 'typo'],
      overrides: [{ stream: t.stream, concurrency: 2 }],
    });

    const warnings = app.eventsOf('warning').map(({ message }) => message);
    expect(warnings.filter((message) => message.includes('no handler'))).toEqual([
      expect.stringContaining('"typo"'),
    ]);
  });
}

/** Opens the REPL on an app with a handler, sends that handler work, and leaves. */
const REPL = `
  import { PassThrough } from 'node:stream';
  import { repl } from '@nestjs/core';
  import { RedisMessagingModule, RedisStreams, StreamHandler } from 'nestjs-redis-messaging';
  class Billing {
    charge() { console.log('charged'); }
  }
  StreamHandler('orders', { group: 'billing' })(Billing.prototype, 'charge');
  const imports = [RedisMessagingModule.forRoot({ connection: process.argv[1] })];
  const streams = { input: new PassThrough(), output: new PassThrough() };
  const { context } = await repl({ module: class App {}, imports, providers: [Billing] }, streams);
  for (let count = 0; count < 50; count++) await context.get(RedisStreams).add('orders', count);
  streams.input.end();
`;

scenario.ownServer("Nest's REPL can send, and consumes nothing", async (t) => {
  const { url } = await t.server();
  const { stdout } = await promisify(execFile)(
    process.execPath,
    ['--input-type=module', '--eval', REPL, url],
    { cwd: process.env.TEST_WORKER_BUILD, timeout: 30_000 },
  );

  expect(stdout).toContain("This is Nest's REPL");
  expect(stdout).not.toContain('charged');
  const { groups } = await (await t.boot([], { connection: url })).admin.stats('orders');
  expect(groups).toMatchObject([{ lag: 50, pending: 0 }]);
});
