import { expect } from '@jest/globals';
import { broadcastHandler, decline, range } from '../support/handlers.js';
import { subscribersOf } from '../support/outside-view.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

async function bootBehindProxy(t, providers = []) {
  const server = await t.server();
  const proxy = await t.proxy(server);
  const app = await t.boot(providers, { connection: proxy.url });
  return { app, proxy, redis: t.client(server.url) };
}

/** Opens the connection for subscriptions. A watcher that waits over a second for it loads twice at the start. */
function connectSubscriber(t, pubsub) {
  return new Promise((onSubscribed) =>
    t.collect(pubsub.observe(`${t.id}-other`, { onSubscribed })),
  );
}

scenario('publish resolves to the count of subscriptions, and zero is no error', async (t) => {
  const { pubsub } = await t.boot();
  expect(await pubsub.publish(t.channel, 'news')).toBe(0);

  t.collect(pubsub.observe(t.channel));
  t.collect(pubsub.observe(t.channel));
  expect(await pubsub.publish(t.channel, 'news')).toBe(1);
});

scenario('a broadcast handler learns the channel and its pattern', async (t) => {
  const [exact, glob] = [broadcastHandler(t.channel), broadcastHandler(`${t.id}-*`)];
  await (await t.boot([exact, glob])).pubsub.publish(t.channel, 'news');
  await until(() => exact.calls.length + glob.calls.length === 2);

  const described = ({ calls: [{ ctx }] }) => [ctx.channel, ctx.pattern];
  expect(described(exact)).toEqual([t.channel, undefined]);
  expect(described(glob)).toEqual([t.channel, `${t.id}-*`]);
});

scenario('observe takes its name literally, and observePattern as a glob', async (t) => {
  const { pubsub } = await t.boot();
  const [ann, star] = [`${t.id}:user:ann`, `${t.id}:user:*`];
  const literal = t.collect(pubsub.observe(star));
  const glob = t.collect(pubsub.observePattern(star));
  await pubsub.publish(ann, 'private');
  await pubsub.publish(star, 'own');
  await until(() => literal.length > 0 && glob.length === 2);

  expect(literal).toEqual([{ channel: star, payload: 'own' }]);
  expect(glob).toMatchObject([{ channel: ann, payload: 'private' }, { channel: star }]);
});

scenario('one connection subscribes on the first observer and leaves after the last', async (t) => {
  const { app, redis } = await bootBehindProxy(t);
  const channels = () => redis.pubsub('CHANNELS');
  const source = app.pubsub.observe('shared');
  const [first, last] = [source.subscribe(), source.subscribe()];
  const others = range(20).map((n) => app.pubsub.observe(`user:${n}`).subscribe());
  await until(async () => (await channels()).length === 21);
  expect((await redis.client('LIST', 'TYPE', 'pubsub')).trim().split('\n')).toHaveLength(1);

  for (const subscription of [first, ...others]) subscription.unsubscribe();
  await until(async () => (await channels()).length <= 1);
  expect(await channels()).toEqual(['shared']);
  last.unsubscribe();
  await until(async () => (await channels()).length === 0);
});

scenario('watch loads once subscribed, and again after each message', async (t) => {
  const { pubsub } = await t.boot();
  await connectSubscriber(t, pubsub);
  const subscribers = () => subscribersOf(t.redis, t.channel);
  let unread = 0;
  const values = t.collect(pubsub.watch(t.channel, async () => [unread, await subscribers()]));
  for (const loads of [1, 2]) {
    await until(() => values.length === loads);
    unread++;
    await pubsub.publish(t.channel, 'refresh');
  }
  await until(() => values.length === 3);

  expect(values).toEqual(range(3).map((n) => [n, 1]));
});

scenario("watch's loads never overlap, and a burst costs one more", async (t) => {
  const { pubsub } = await t.boot();
  const gate = t.gate();
  let loads = 0;
  const values = t.collect(
    pubsub.watch(t.channel, async () => {
      const load = ++loads;
      await gate.opened;
      return load;
    }),
  );
  const heard = t.collect(pubsub.observe(t.channel));
  await until(() => loads === 1);
  await Promise.all(range(50).map((n) => pubsub.publish(t.channel, n)));
  await until(() => heard.length === 50);
  expect(loads).toBe(1);

  gate.open();
  await until(() => values.includes(2));
  expect(loads).toBe(2);
});

scenario('watch reports a failed load, tries again and stays open', async (t) => {
  const { pubsub } = await t.boot();
  await connectSubscriber(t, pubsub);
  let loads = 0;
  const values = t.collect(pubsub.watch(t.channel, () => (++loads === 1 ? decline() : loads)));
  await until(() => values.length === 1);
  await pubsub.publish(t.channel, 'refresh');
  await until(() => values.length === 2);

  expect(values).toEqual([2, 3]);
  expect(t.logs.filter(({ text }) => text.includes('card declined'))).toHaveLength(1);
});

scenario('watch loads while Redis is away, and again once it is back', async (t) => {
  const { app, proxy } = await bootBehindProxy(t);
  proxy.down();
  let unread = 0;
  const values = t.collect(app.pubsub.watch(t.channel, () => unread));
  await until(() => values.length === 1);
  unread = 1;
  proxy.up();
  await until(() => values.at(-1) === 1);

  expect(values[0]).toBe(0);
});

scenario('gaps$ emits after a reconnect, when delivery is back', async (t) => {
  const listener = broadcastHandler(`${t.channel}*`);
  const { app, proxy, redis } = await bootBehindProxy(t, [listener]);
  const gaps = t.collect(app.pubsub.gaps$);
  app.pubsub.gaps$.subscribe(() => void redis.publish(t.channel, 'back'));
  proxy.reset();
  await until(() => listener.calls.length === 1);

  expect(gaps).toEqual([{ reason: 'reconnect' }]);
  expect(app.eventsOf('connection')).not.toEqual([]);
});

scenario('after a gap every watch reloads, 16 at a time', async (t) => {
  const { app, proxy } = await bootBehindProxy(t);
  const gate = t.gate();
  let version = 'old';
  let reloading = 0;
  let most = 0;
  const load = async () => {
    if (version === 'old') return version;
    most = Math.max(most, ++reloading);
    await gate.opened;
    reloading--;
    return version;
  };
  const badges = range(100).map((n) => t.collect(app.pubsub.watch(`user:${n}`, load)));
  await app.pubsub.publish('nobody', 'resolves once the subscriptions stand');
  await until(() => badges.every((values) => values.length > 0));

  version = 'new';
  proxy.reset();
  await until(() => reloading >= 16);
  gate.open();
  await until(() => badges.every((values) => values.at(-1) === 'new'));
  expect(most).toBe(16);
});
