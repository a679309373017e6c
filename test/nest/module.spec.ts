import { get } from 'node:http';
import { expect } from '@jest/globals';
import { Controller, Inject, Injectable, Module, Sse } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Transport } from '@nestjs/microservices';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Redis } from 'ioredis';
import {
  Broadcast,
  RedisMessagingModule,
  RedisPubSub,
  RedisStreams,
  StreamHandler,
} from 'nestjs-redis-messaging';
import { map } from 'rxjs';
import { compile } from '../support/app.js';
import { broadcastHandler, decline } from '../support/handlers.js';
import { capturingLogger } from '../support/logs.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

/** Starts an app through `start`, and expects a message and a broadcast to reach it. */
async function expectToWork(t, start) {
  const handlers = [t.handler(), broadcastHandler(t.channel)];
  const app = await start(handlers);
  await app.streams.add(t.stream, 'order');
  await app.pubsub.publish(t.channel, 'news');
  await until(() => handlers.every(({ calls }) => calls.length > 0));
  await app.close();
  expect(handlers.map(({ payloads }) => payloads)).toEqual([['order'], ['news']]);
}

for (const style of ['useFactory', 'useClass', 'useExisting']) {
  scenario(`forRootAsync takes its options from ${style}`, async (t) => {
    @Injectable()
    class Settings {
      constructor(@Inject('connection') private readonly connection) {}
      async createRedisMessagingOptions() {
        return { connection: this.connection };
      }
    }
    @Module({
      providers: [{ provide: 'connection', useValue: t.connection }, Settings],
      exports: ['connection', Settings],
    })
    class SettingsModule {}
    const source =
      style === 'useFactory'
        ? { inject: ['connection'], useFactory: async (connection) => ({ connection }) }
        : { [style]: Settings };
    const module = RedisMessagingModule.forRootAsync({ imports: [SettingsModule], ...source });

    await expectToWork(t, (providers) => t.bootModule({ imports: [module], providers }));
  });
}

scenario('the module is global', async (t) => {
  @Injectable()
  class Checkout {
    constructor(readonly streams: RedisStreams) {}
  }
  @Module({ providers: [Checkout] })
  class Feature {}
  const app = await t.bootModule({ imports: [t.module(), Feature] });

  expect(app.nest.get(Checkout).streams).toBe(app.streams);
});

scenario('it works in an application context', (t) =>
  expectToWork(t, async (providers) => {
    @Module({ imports: [t.module()], providers })
    class Root {}
    const options = { logger: capturingLogger, abortOnError: false };
    return t.start(await NestFactory.createApplicationContext(Root, options));
  }),
);

scenario('it works in a microservice', (t) =>
  expectToWork(t, async (providers) => {
    const module = await compile({ imports: [t.module()], providers });
    const options = { host: '127.0.0.1', port: 0 };
    const microservice = module.createNestMicroservice({ transport: Transport.TCP, options });
    await microservice.listen();
    return t.start(microservice);
  }),
);

for (const Adapter of [ExpressAdapter, FastifyAdapter]) {
  scenario(`it works with ${Adapter.name}, and open events don't block the close`, (t) =>
    expectToWork(t, async (providers) => {
      @Controller()
      class Badge {
        constructor(private readonly pubsub: RedisPubSub) {}
        @Sse('badge')
        badge() {
          return this.pubsub
            .watch(t.channel, () => ({ unread: 3 }))
            .pipe(map((data) => ({ data })));
        }
      }
      const module = await compile({ imports: [t.module()], providers, controllers: [Badge] });
      const http = module.createNestApplication(new Adapter());
      const app = await t.start(http);
      await http.listen(0, '127.0.0.1');

      let body = '';
      get(`${await http.getUrl()}/badge`, { agent: false }, (response) => {
        response.on('data', (text) => (body += String(text)));
      });
      await until(() => body.includes('data: {"unread":3}'));
      return app;
    }),
  );
}

scenario.ownServer(
  'connection takes ioredis options, with a password and a database',
  async (t) => {
    const { host, port } = await t.server({ args: ['--requirepass', 'p@ss word'] });
    const connection = { host, port, password: 'p@ss word', db: 3 };
    const channelPrefix = '';
    await expectToWork(t, (providers) => t.boot(providers, { connection, channelPrefix }));

    const url = `redis://:${encodeURIComponent('p@ss word')}@${host}:${port}/3`;
    expect(await t.client(url).xlen(t.stream)).toBe(1);
    await expectToWork(t, (providers) => t.boot(providers, { connection: url, channelPrefix }));
    expect(await t.client(url).xlen(t.stream)).toBe(2);
  },
);

scenario.ownServer(
  "connection takes the app's own client, and never uses or closes it",
  async (t) => {
    const own = new Redis((await t.server()).url, { lazyConnect: true });
    await expectToWork(t, (providers) => t.boot(providers, { connection: own }));

    expect(own.status).toBe('wait');
  },
);

scenario('handlers are found in every kind of provider, once, with the right this', async (t) => {
  const runs = [];
  const handlerClass = (group) => {
    class Handler {
      name = group;
      @StreamHandler(t.stream, { group })
      handle() {
        runs.push(this.name);
      }
    }
    return Handler;
  };
  const [Factory, Value, Aliased] = ['factory', 'value', 'aliased'].map(handlerClass);
  class Derived extends handlerClass('base') {
    name = 'derived';
  }
  class Overriding extends handlerClass('overridden') {
    handle() {
      runs.push('override');
    }
  }
  @Controller()
  class Orders extends handlerClass('controller') {}
  @Module({ providers: [handlerClass('left')] })
  class Left {}
  @Module({ providers: [handlerClass('right')] })
  class Right {}
  class Touchy {
    get secret() {
      return decline();
    }
  }

  const app = await t.bootModule({
    imports: [t.module(), Left, Right],
    controllers: [Orders],
    providers: [
      { provide: 'factory', useFactory: async () => new Factory() },
      { provide: 'value', useValue: new Value() },
      { provide: 'class', useClass: handlerClass('class') },
      Aliased,
      { provide: 'alias', useExisting: Aliased },
      { provide: 'same', useFactory: (instance) => instance, inject: [Aliased] },
      Derived,
      Overriding,
      Touchy,
      { provide: 'null', useValue: null },
      { provide: 'text', useValue: 'text' },
      { provide: 'bare', useValue: Object.create(null) },
    ],
  });
  await app.streams.add(t.stream, 'order');
  const { groups } = await app.admin.stats(t.stream);
  await Promise.all(groups.map(({ name }) => t.drained(name)));

  expect(runs.toSorted((a, b) => a.localeCompare(b)).join(' ')).toBe(
    'aliased class controller derived factory left override right value',
  );
});

scenario('a method that another decorator wraps, or that has several, is called', async (t) => {
  const seen = [];
  const Traced = (_target, _name, descriptor) => {
    const inner = descriptor.value;
    descriptor.value = function (payload) {
      return inner.call(this, `traced ${payload}`);
    };
  };
  class Handler {
    @Traced
    @StreamHandler(t.stream, { group: GROUP })
    @Broadcast(t.channel)
    handle(payload) {
      seen.push(payload);
    }
  }
  const app = await t.boot([Handler]);
  await app.streams.add(t.stream, 'order');
  await t.drained();
  await app.pubsub.publish(t.channel, 'news');
  await until(() => seen.length === 2);

  expect(seen).toEqual(['traced order', 'traced news']);
});

scenario.ownServer('two prefixes share a server, and neither app hears the other', async (t) => {
  const server = await t.server();
  const redis = t.client(server.url);
  const tenants = [];
  for (const prefix of ['a:', 'b:']) {
    const handler = t.handler({ retries: 1, backoff: 10 }, decline);
    const listeners = [broadcastHandler('news'), broadcastHandler('*')];
    const app = await t.boot([handler, ...listeners], { connection: server.url, prefix });
    tenants.push({ prefix, handler, listeners, app });
  }
  const outside = t.client(server.url);
  const channels = [];
  outside.on('pmessage', (_, channel) => channels.push(channel));
  await outside.psubscribe('*news');

  for (const { prefix, app } of tenants) {
    await app.pubsub.publish('news', prefix);
    await app.streams.add(t.stream, prefix);
    await app.untilDeadLetters(t.stream, 1);
    await app.admin.redrive(t.stream);
    await app.untilDeadLetters(t.stream, 1);
  }

  for (const { prefix, handler, listeners } of tenants) {
    expect(handler.payloads).toEqual(Array(4).fill(prefix));
    expect(handler.calls[3].ctx.stream).toBe(t.stream);
    expect(listeners[0].calls).toMatchObject([{ payload: prefix, ctx: { channel: 'news' } }]);
    expect(listeners[1].calls).toMatchObject([
      { payload: prefix, ctx: { channel: 'news', pattern: '*' } },
    ]);
  }
  expect(channels).toEqual(['a:news', 'b:news']);
  const prefixedOnce = new RegExp(`^([ab]:${t.stream}$|\\{[ab]:${t.stream}\\}:)`);
  const keys = await redis.keys('*');
  expect(keys).toEqual(expect.arrayContaining([`a:${t.stream}`, `{b:${t.stream}}:dlq`]));
  expect(keys.filter((key) => !prefixedOnce.test(key))).toEqual([]);
});

scenario('a prefix with glob characters is literal in a pattern', async (t) => {
  const handler = broadcastHandler('*');
  await t.boot([handler], { prefix: `[${t.id}]*:` });
  await t.redis.publish('t-other:news', 'foreign');
  await t.redis.publish(`[${t.id}]*:news`, 'ours');
  await until(() => handler.calls.length > 0);

  expect(handler.payloads).toEqual(['ours']);
});
