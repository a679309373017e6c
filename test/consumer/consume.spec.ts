import { expect } from '@jest/globals';
import { defineStream, RedisStreams } from 'nestjs-redis-messaging';
import { z } from 'zod';
import { decline, range } from '../support/handlers.js';
import { lastingKeys } from '../support/lasting-keys.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const options = { group: GROUP };

scenario(
  "it runs like a declared handler, with its contract and the module's defaults",
  async (t) => {
    const app = await t.boot([], { defaults: { retries: 1, backoff: 0 } });
    const Orders = defineStream(t.stream, { schema: z.string().transform(Number) });
    await app.streams.add(Orders, '7');
    const runs = [];
    await app.streams.consume(
      Orders,
      options,
      (n, { attempt }) => runs.push([n, attempt]) && decline(),
    );

    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([{ payload: '7', attempts: 2 }]);
    expect(runs).toEqual([
      [7, 1],
      [7, 2],
    ]);
  },
);

scenario('stop lets the running message finish, and the next handler gets the rest', async (t) => {
  const app = await t.boot();
  const gate = t.gate();
  const [first, second] = [[], []];
  const running = await app.streams.consume(t.stream, options, (n) => first.push(n) && gate.opened);
  const ids = await app.addAll(t.stream, range(4));
  await until(() => first.length);
  const stopped = running.stop();
  gate.open();
  await stopped;
  expect((await t.view()).pending).not.toContain(ids[0]);

  await app.streams.consume(t.stream, options, (n) => second.push(n));
  await running.stop();
  await t.drained();
  expect([first, second]).toEqual([[0], [1, 2, 3]]);
});

scenario('shutdown drains it, and then refuses another', async (t) => {
  const app = await t.boot();
  const gate = t.gate();
  let hasStarted = false;
  await app.streams.consume(t.stream, options, () => {
    hasStarted = true;
    return gate.opened;
  });
  await app.streams.add(t.stream, 1);
  await until(() => hasStarted);
  const closed = app.close();
  gate.open();
  await closed;

  expect(await t.view()).toEqual({ pending: [], unread: [] });
  await expect(app.streams.consume('late', options, () => {})).rejects.toMatchObject({
    code: 'SHUTDOWN',
  });
});

scenario('one made during the boot starts after the boot hooks', async (t) => {
  const order = [];
  const useFactory = (streams) => ({
    async onModuleInit() {
      await streams.consume(t.stream, options, () => order.push('ran'));
      await streams.add(t.stream, 1);
    },
    async onApplicationBootstrap() {
      order.push((await t.view()).unread.length);
    },
  });
  await t.boot([{ provide: 'tenants', inject: [RedisStreams], useFactory }]);
  await t.drained();

  expect(order).toEqual([1, 'ran']);
});

scenario('with consume: false it only makes the group', async (t) => {
  const app = await t.boot([], { consume: false });
  await app.streams.consume(t.stream, { ...options, startFrom: 'new' }, decline);
  await app.streams.add(t.stream, 1);
  const Handler = t.handler();
  await t.boot([Handler]);
  await t.drained();

  expect(Handler.calls).toMatchObject([{ payload: 1, ctx: { attempt: 1 } }]);
});

scenario('bad input is refused, and a failed call can be made again', async (t) => {
  const { streams } = await t.boot([t.handler({ group: 'declared' })]);
  await expect(streams.consume(t.stream, {} as any, () => {})).rejects.toThrow(
    '"group" is required',
  );
  await expect(streams.consume(t.stream, options, undefined)).rejects.toThrow('must be a function');
  await expect(streams.consume(t.stream, { group: 'declared' }, () => {})).rejects.toThrow(
    'both handle',
  );

  const stream = `${t.stream}2`;
  const seen = [];
  await t.redis.set(stream, 'in the way');
  await expect(streams.consume(stream, options, () => {})).rejects.toThrow('holds a string');
  await t.redis.del(stream);
  await streams.consume(stream, options, (n) => seen.push(n));
  await streams.add(stream, 1);
  await until(() => seen.length);
});

scenario.ownServer(
  'tenants that come and go leave no connection, consumer or helper key',
  async (t) => {
    const { url } = await t.server();
    const redis = t.client(url);
    const app = await t.boot([], { connection: url });
    const connections = async () =>
      String(await redis.client('LIST'))
        .trim()
        .split('\n').length;
    const before = await connections();
    const tenants = range(20).map((n) => `tenant:${n}`);
    await Promise.all(
      tenants.map(async (tenant, n) => {
        const seen = [];
        const running = await app.streams.consume(tenant, options, (payload) => seen.push(payload));
        await app.streams.add(tenant, tenant);
        if (n % 2) await until(() => seen[0] === tenant);
        await running.stop();
        if (n % 2) expect(await redis.xinfo('CONSUMERS', tenant, GROUP)).toEqual([]);
      }),
    );

    await until(async () => (await connections()) === before);
    expect(await lastingKeys(redis)).toEqual(tenants.toSorted());
  },
);
