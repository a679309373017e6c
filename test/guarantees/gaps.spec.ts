import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { breakableRedis } from '../support/breakable-redis.js';
import { broadcastHandler, range } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

for (const [name, lose] of Object.entries({
  'a reset': ({ proxy }) => proxy.reset(),
  'a silent death': ({ proxy }) => proxy.blackHole(),
  'a restart': ({ server }) => server.restart(),
})) {
  scenario.ownServer(
    `P3: every subscription is back when gaps$ emits, after ${name}`,
    async (t) => {
      const own = await breakableRedis(t);
      const handlers = [broadcastHandler(t.channel), broadcastHandler(`${t.id}-*`)];
      const app = await t.boot(handlers, { connection: own.impatient() });
      const observed = t.collect(app.pubsub.observe(t.channel));
      const gaps = t.collect(app.pubsub.gaps$);
      await lose(own);
      await until(() => gaps.length > 0);

      await own.redis.publish(t.channel, 'back');
      await until(() => observed.length > 0 && handlers.every(({ calls }) => calls.length > 0));
      expect(handlers.map(({ payloads }) => payloads)).toEqual([['back'], ['back']]);
      expect(gaps).toEqual([{ reason: 'reconnect' }]);
    },
  );
}

scenario.ownServer(
  "P3: a message past Redis's output limit is a gap, and the next arrives",
  async (t) => {
    const args = ['--client-output-buffer-limit', 'pubsub 1mb 0 0'];
    const { server } = await breakableRedis(t, { args });
    const handler = broadcastHandler(t.channel);
    const app = await t.boot([handler], { connection: server.url });
    const gaps = t.collect(app.pubsub.gaps$);
    await app.pubsub.publish(t.channel, 'x'.repeat(4 * 2 ** 20));
    await until(() => gaps.length === 1);
    await app.pubsub.publish(t.channel, 'small');

    await until(() => handler.calls.length === 1);
    expect(handler.payloads).toEqual(['small']);
  },
);

scenario.ownServer('P3: a resubscription that Redis refuses is tried until it works', async (t) => {
  const { proxy, redis } = await breakableRedis(t);
  const app = await t.boot([broadcastHandler(t.channel)], { connection: proxy.url });
  const gaps = t.collect(app.pubsub.gaps$);
  await redis.acl('SETUSER', 'default', '-subscribe');
  proxy.reset();
  await until(() => app.eventsOf('error').length > 0);
  expect(gaps).toEqual([]);

  await redis.acl('SETUSER', 'default', '+subscribe');
  await until(() => gaps.length === 1);
  expect(await redis.publish(t.channel, 'back')).toBe(1);
});

scenario.ownServer('P3: every watch catches up on what it missed, 16 at a time', async (t) => {
  const { proxy } = await breakableRedis(t);
  const app = await t.boot([], { connection: proxy.url });
  let [value, loading, mostLoading] = ['old', 0, 0];
  const load = async () => {
    mostLoading = Math.max(mostLoading, ++loading);
    await sleep(5);
    loading--;
    return value;
  };
  const watches = range(100).map((n) => t.collect(app.pubsub.watch(`${t.channel}:${n}`, load)));
  await app.pubsub.publish(t.channel, 'subscribed');
  await until(() => loading === 0 && watches.every((values) => values.length > 0));

  [value, mostLoading] = ['new', 0];
  proxy.reset();
  await until(() => watches.every((values) => values.at(-1) === 'new'));
  expect(mostLoading).toBe(16);
});

scenario.ownServer(
  'P3: reloads that hang give up their turn when their observers leave',
  async (t) => {
    const { proxy } = await breakableRedis(t);
    const app = await t.boot([], { connection: proxy.url });
    let [value, hanging] = ['old', 0];
    const hangs = () => (value === 'old' ? value : new Promise(() => hanging++));
    const leaving = range(16).map(() => app.pubsub.watch(t.channel, hangs).subscribe());
    const staying = t.collect(app.pubsub.watch(t.channel, () => value));
    await app.pubsub.publish(`${t.channel}:other`, 'subscribed');
    await until(() => staying.length > 0);

    value = 'new';
    proxy.reset();
    await until(() => hanging === 16);
    for (const subscription of leaving) subscription.unsubscribe();
    await until(() => staying.at(-1) === 'new', 5_000);
  },
);

for (const [limit, count, bytes, kept] of [
  ['10,000 messages', 10_500, 10, 10_000],
  ['32 MiB', 40, 2 ** 20, 32],
]) {
  scenario(`P5: a slow handler loses its oldest, counted and logged, past ${limit}`, async (t) => {
    const gate = t.gate();
    const slow = broadcastHandler(t.channel, () => gate.opened);
    const quick = broadcastHandler(t.channel);
    const app = await t.boot([slow, quick]);
    const gaps = t.collect(app.pubsub.gaps$);
    const publish = (n) => app.pubsub.publish(t.channel, `${n}:`.padEnd(bytes, 'x'));
    // In steps, so that Redis's own output limit is never reached.
    for (const step of range(10)) {
      await Promise.all(range(count / 10).map((n) => publish((step * count) / 10 + n)));
      await until(() => quick.calls.length === ((step + 1) * count) / 10);
    }
    const dropped = () => app.eventsOf('broadcast-dropped').reduce((n, drop) => n + drop.count, 0);
    gate.open();
    await until(() => slow.calls.length + dropped() === count);

    expect(slow.payloads.map((text) => Number.parseInt(text, 10))).toEqual([
      0,
      ...range(count).slice(count - kept),
    ]);
    expect(gaps).toContainEqual({ reason: 'overflow' });
    expect(t.logged('warn', /can't keep up, and \d+ message/)).not.toEqual([]);
  });
}
