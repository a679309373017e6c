import { expect } from '@jest/globals';
import { Module, Scope } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { StreamHandler } from 'nestjs-redis-messaging';
import { broadcastHandler } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

function moduleOf(metadata) {
  @Module(metadata)
  class Feature {}
  return Feature;
}

const load = (app, module) => app.nest.get(LazyModuleLoader).load(() => module, { logger: false });

async function expectEachToRunOnce(t, app, handler, listener) {
  await app.streams.add(t.stream, 'order');
  for (const news of [1, 2]) await app.pubsub.publish(t.channel, news);
  await until(() => handler.calls.length > 0 && listener.payloads.includes(2));
  await t.drained();
  expect([handler.payloads, listener.payloads]).toEqual([['order'], [1, 2]]);
}

scenario(
  'handlers of a lazy module and its imports run once, however often it loads',
  async (t) => {
    const [handler, listener] = [t.handler(), broadcastHandler(t.channel)];
    const Inner = moduleOf({ providers: [listener], exports: [listener] });
    const Lazy = moduleOf({ imports: [Inner], providers: [handler] });
    const same = { provide: 'same', useFactory: (instance) => instance, inject: [listener] };
    const app = await t.boot();
    await Promise.all([load(app, Lazy), load(app, Lazy)]);
    await load(app, Lazy);
    await load(app, moduleOf({ imports: [Inner], providers: [same] }));

    await expectEachToRunOnce(t, app, handler, listener);
  },
);

for (const when of ['a factory', 'onModuleInit', 'onApplicationBootstrap']) {
  scenario(`handlers of a module that is loaded lazily in ${when} run once`, async (t) => {
    const [handler, listener] = [t.handler(), broadcastHandler(t.channel)];
    const Lazy = moduleOf({ providers: [handler, listener] });
    const useFactory = async (loader) => {
      const loadIt = () => loader.load(() => Lazy, { logger: false });
      return when === 'a factory' ? loadIt() : { [when]: loadIt };
    };
    const app = await t.boot([{ provide: 'loads', inject: [LazyModuleLoader], useFactory }]);

    await expectEachToRunOnce(t, app, handler, listener);
  });
}

scenario('a lazy module with a refused handler fails to load, and starts none', async (t) => {
  const [handler, listener] = [t.handler(), broadcastHandler(t.channel)];
  const audit = t.handler({ group: 'audit' });
  const Lazy = moduleOf({ providers: [listener, audit, handler] });
  const app = await t.boot();
  const rival = await app.streams.consume(t.stream, { group: GROUP }, () => undefined);

  await expect(load(app, Lazy)).rejects.toThrow(/both handle/);
  await expect(load(app, Lazy)).rejects.toThrow(/both handle/);
  expect(await app.groupStats(t.stream, 'audit')).toBeUndefined();

  await rival.stop();
  await load(app, Lazy);
  await expectEachToRunOnce(t, app, handler, listener);
});

scenario('RedisMessagingModule itself is refused in a lazy module', async (t) => {
  const app = await t.boot();

  await expect(load(app, moduleOf({ imports: [t.module()] }))).rejects.toThrow(
    /lazily loaded module.*root module/,
  );
});

for (const scope of [Scope.REQUEST, Scope.TRANSIENT]) {
  scenario(`a ${Scope[scope]} factory that hides its handlers stops the boot`, async (t) => {
    let runs = 0;
    class Invoices {
      @StreamHandler(t.stream, { group: GROUP })
      charge() {
        runs++;
      }
    }
    const factory = { useFactory: () => new Invoices(), scope };
    await expect(t.boot([{ ...factory, provide: 'billing' }])).rejects.toThrow(
      /Invoices has handlers.*"billing".*provide: Invoices/,
    );

    const app = await t.boot([
      { ...factory, provide: Invoices },
      { provide: 'billing', useExisting: Invoices },
    ]);
    await app.streams.add(t.stream, 'order');
    await t.drained();
    expect(runs).toBe(1);
  });
}

scenario('a static method is refused as a handler', async (t) => {
  expect(() => {
    class Billing {
      name = 'billing';
      @StreamHandler(t.stream, { group: GROUP })
      static charge() {}
    }
    return Billing;
  }).toThrow(/Billing\.charge is static/);
});
