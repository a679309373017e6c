import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { expect } from '@jest/globals';
import {
  DeadLetterHandler,
  defineChannel,
  QueueHandler,
  RedisQueues,
  StreamBatchHandler,
  textCodec,
  UnrecoverableError,
} from 'nestjs-redis-messaging';
import { broadcastHandler, decline, range, recorder } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

scenario.ownServer(
  'every Observable calls back in the context in which it was subscribed',
  async (t) => {
    const als = new AsyncLocalStorage<string>();
    const proxy = await t.proxy(await t.server());
    const app = await t.boot([], { connection: proxy.url });
    const seen = new Set();
    const note = (what, user) => void seen.add(`${what} ${user} ${als.getStore()}`);
    for (const user of ['ada', 'bob']) {
      const decode = (bytes) => (note('codec', user), String(bytes));
      const sources = {
        observe: app.pubsub.observe(defineChannel(t.channel, { codec: { ...textCodec, decode } })),
        pattern: app.pubsub.observePattern(`${t.channel}*`),
        watch: app.pubsub.watch(t.channel, () => note('load', user)),
        gaps: app.pubsub.gaps$,
        events: app.admin.events$,
      };
      for (const [name, source] of Object.entries(sources)) {
        const next = () => (note(name, user), als.enterWith('stray'));
        als.run(user, () => source.subscribe({ next, complete: () => note('complete', user) }));
      }
    }
    for (const n of range(2)) await als.run('sender', () => app.pubsub.publish(t.channel, n));
    await until(() => seen.has('pattern bob bob'));
    proxy.reset();
    await until(() => [...seen].some((line) => line.startsWith('gaps bob')));
    await als.run('closer', () => app.close());

    const calls = ['observe', 'codec', 'pattern', 'watch', 'load', 'gaps', 'events', 'complete'];
    expect(seen).toEqual(new Set(calls.flatMap((call) => [`${call} ada ada`, `${call} bob bob`])));
  },
);

scenario('every run of every kind of handler starts in a new, empty context', async (t) => {
  const als = new AsyncLocalStorage<string>();
  const stores = [];
  const enter = () => (stores.push(als.getStore()), als.enterWith('acme'));
  const queue = `${t.id}-jobs`;
  const handlers = [
    t.handler({}, () => {
      enter();
      throw new UnrecoverableError();
    }),
    recorder(StreamBatchHandler(t.stream, { group: 'batches', size: 1 }), enter),
    recorder(DeadLetterHandler(t.stream, { group: GROUP }), enter),
    recorder(QueueHandler(queue), enter),
    broadcastHandler(t.channel, enter),
  ];
  const app = await als.run('boot', () => t.boot(handlers));
  await als.run('request', async () => {
    await app.streams.consume(t.stream, { group: 'late' }, enter);
    const sends = range(5).flatMap((n) => [
      app.streams.add(t.stream, n),
      app.nest.get(RedisQueues).push(queue, n),
      app.pubsub.publish(t.channel, n),
    ]);
    await Promise.all(sends);
  });
  await until(() => stores.length === 30);
  expect(new Set(stores)).toEqual(new Set([undefined]));
});

scenario("a run's steps and abort listeners see its own context", async (t) => {
  const als = new AsyncLocalStorage<string>();
  const seen: string[] = [];
  const handler = t.handler({ concurrency: 2, timeout: 1500, retries: 0 }, (tenant, ctx) =>
    als.run(tenant, async () => {
      ctx.signal.addEventListener('abort', () => seen.push(`abort ${tenant} ${als.getStore()}`));
      const aborted = once(ctx.signal, 'abort');
      await ctx.step('note', () => seen.push(`step ${tenant} ${als.getStore()}`));
      await aborted;
    }),
  );
  const app = await t.boot([handler]);
  await app.addAll(t.stream, ['a', 'b']);
  await app.untilDeadLetters(t.stream, 2);
  expect(seen.toSorted()).toEqual(['abort a a', 'abort b b', 'step a a', 'step b b']);
});

scenario("a backoff function never sees another message's context", async (t) => {
  const als = new AsyncLocalStorage();
  const stores = [];
  const backoff = () => (stores.push(als.getStore()), '1h');
  const handler = t.handler({ backoff }, (tenant) => {
    if (tenant) als.enterWith(tenant);
    else decline();
  });
  const app = await t.boot([handler]);
  await app.addAll(t.stream, ['acme', '', 'acme', '']);
  await until(() => stores.length === 2);
  expect(stores).toEqual([undefined, undefined]);
});

scenario('a caller keeps its context across a write that it shares with others', async (t) => {
  const als = new AsyncLocalStorage();
  const app = await t.boot();
  const add = (n) => als.run(n, () => app.streams.add(t.stream, n).then(() => als.getStore()));
  expect(await Promise.all(range(200).map(add))).toEqual(range(200));
});
