import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { Global, Module } from '@nestjs/common';
import { RedisStreams } from 'nestjs-redis-messaging';
import { range, sorted } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

/** The same hooks in the root module, a nested one and a global one, which Nest runs at different times. */
function withHooksEverywhere(t, handler, hooks, options) {
  const provider = () => ({ provide: Symbol('hooks'), useValue: { ...hooks } });
  @Module({ providers: [provider()] })
  class Deep {}
  @Module({ imports: [Deep], providers: [handler] })
  class Feature {}
  @Global()
  @Module({ providers: [provider()] })
  class Shared {}
  return t.bootModule({ imports: [t.module(options), Feature, Shared], providers: [provider()] });
}

scenario("S10: no handler runs before every provider's boot hooks have ended", async (t) => {
  await (await t.boot()).addAll(t.stream, range(3));
  const order = [];
  const handler = t.handler({}, () => order.push('run'));
  await withHooksEverywhere(t, handler, {
    onApplicationBootstrap: () => sleep(700).then(() => order.push('booted')),
  });
  await t.drained();

  expect(order).toEqual(['booted', 'booted', 'booted', 'run', 'run', 'run']);
});

scenario('S10: a running handler ends before any destroy hook, and can still write', async (t) => {
  const order = [];
  const closing = t.gate();
  const handler = t.handler({}, async () => {
    await closing.opened;
    await sleep(300);
    await app.streams.add(`${t.id}-receipts`, 'paid');
    await app.pubsub.publish(t.channel, 'paid');
    order.push('finished');
  });
  const app = await withHooksEverywhere(t, handler, {
    onModuleDestroy: () => order.push('destroyed'),
  });
  await app.streams.add(t.stream, 'order');
  await until(() => handler.calls.length === 1);
  closing.open();
  await app.close();

  expect(order).toEqual(['finished', 'destroyed', 'destroyed', 'destroyed']);
  expect(await t.view()).toEqual({ pending: [], unread: [] });
  expect(await t.redis.xlen(`${t.id}-receipts`)).toBe(1);
});

scenario('S10: boot and destroy hooks can write', async (t) => {
  const hooks = (streams) => ({
    onModuleInit: () => streams.add(t.stream, 'hello'),
    onModuleDestroy: () => streams.add(t.stream, 'goodbye'),
  });
  const app = await t.boot([{ provide: 'hooks', inject: [RedisStreams], useFactory: hooks }]);
  await app.close();

  expect(await t.redis.xlen(t.stream)).toBe(2);
});

scenario('S10: unstarted messages go back at once, without waiting for a lease', async (t) => {
  const gate = t.gate();
  const leaving = t.handler({}, (n) => {
    if (n !== 500) return undefined;
    void app.close();
    return gate.opened;
  });
  const app = await t.boot([leaving], { lease: '10m' });
  await app.addAll(t.stream, range(600));
  await until(() => leaving.payloads.includes(500));

  const staying = t.handler();
  await t.boot([staying], { lease: '10m' });
  await until(() => staying.calls.length === 99);
  gate.open();
  await app.close();
  expect(leaving.payloads).toEqual(range(501));
  expect(staying.calls.filter(({ ctx }) => ctx.attempt !== 1)).toEqual([]);
  await t.drained();
});

scenario('S10: rolling restarts under traffic repeat and strand nothing', async (t) => {
  const handler = t.handler({ concurrency: 4 }, (n) => (n % 7 === 0 ? sleep(2) : undefined));
  const producer = await t.boot();
  let added = 0;
  let old = await t.boot([handler], { lease: '10m' });
  while (added < 4_000) {
    const traffic = producer.addAll(
      t.stream,
      range(400).map(() => added++),
    );
    const fresh = await t.boot([handler], { lease: '10m' });
    await Promise.all([traffic, old.close()]);
    old = fresh;
  }
  // What was given back is taken only for free slots, which can take a thousand round trips.
  await until(() => handler.calls.length >= added, 60_000);
  await t.drained();

  expect(sorted(handler.payloads)).toEqual(range(added));
});

scenario('S10: a run aborted at shutdownTimeout goes back, at no cost however often', async (t) => {
  const never = t.gate();
  const ignoresSignal = () => never.opened;
  const returns = (_, { signal }) => new Promise((end) => signal.addEventListener('abort', end));
  const throws = (_, { signal }) => sleep(60_000, undefined, { signal });
  const producer = await t.boot();
  await producer.streams.add(t.stream, 'order');

  for (const behave of [ignoresSignal, returns, throws, ignoresSignal]) {
    const handler = t.handler({ retries: 0 }, behave);
    const app = await t.boot([handler], { lease: '10m', shutdownTimeout: 100 });
    await until(() => handler.calls.length === 1);
    await app.close();
    expect(handler.calls[0].ctx.attempt).toBe(1);
    expect(handler.calls[0].ctx.signal.aborted).toBe(true);
  }

  const last = t.handler({ retries: 0 });
  await t.boot([last], { lease: '10m' });
  await t.drained();
  expect(last.calls).toMatchObject([{ payload: 'order', ctx: { attempt: 1 } }]);
  expect(await producer.admin.deadLetters(t.stream)).toEqual([]);
});

scenario('S10: Observables complete at shutdown, and later ones at once', async (t) => {
  const app = await t.boot();
  const open = new Set();
  const subscribeToAll = () => {
    for (const [name, source] of Object.entries({
      observe: app.pubsub.observe(t.channel),
      observePattern: app.pubsub.observePattern(`${t.channel}:*`),
      watch: app.pubsub.watch(t.channel, () => 1),
      gaps$: app.pubsub.gaps$,
      events$: app.admin.events$,
    })) {
      open.add(name);
      source.subscribe({ complete: () => open.delete(name) });
    }
  };
  subscribeToAll();
  expect(open.size).toBe(5);
  await app.close();
  expect([...open]).toEqual([]);

  subscribeToAll();
  expect([...open]).toEqual([]);
});

scenario('S10: SIGTERM lets the running handler finish, and starts no other', async (t) => {
  let hookRanDuringRun;
  const worker = await t.worker({}, async () => {
    worker.signal('SIGTERM');
    await sleep(500);
    hookRanDuringRun = worker.destroyHookRan;
  });
  const [, second] = await (await t.boot()).addAll(t.stream, ['first', 'second']);
  await worker.exited();

  const { pending, unread } = await t.view();
  expect([...pending, ...unread]).toEqual([second]);
  expect(worker.calls).toHaveLength(1);
  expect(worker.aborted).toEqual([]);
  expect(hookRanDuringRun).toBe(false);
});

scenario('S10: after app.close() the process exits by itself', async (t) => {
  const worker = await t.worker({ handler: { backoff: '1h' } }, (n) => {
    if (n === 0) throw new Error('card declined');
  });
  await (await t.boot()).addAll(t.stream, range(3));
  await until(() => worker.calls.length === 3);
  worker.close();

  expect(await worker.exited()).toEqual({ code: 0, signal: null });
  expect(worker.destroyHookRan).toBe(true);
});
