import { expect } from '@jest/globals';
import { breakableRedis } from '../support/breakable-redis.js';
import { decline, range } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const consumersOf = async (redis, t) =>
  (await redis.xinfo('CONSUMERS', t.stream, GROUP)).map(([, name]) => name);

async function lastingKeys(redis) {
  const keys = await redis.keys('*');
  const lives = await Promise.all(keys.map((key) => redis.pttl(key)));
  return keys.filter((_, index) => lives[index] === -1);
}

scenario("S14: a dead consumer's name goes once it holds nothing, and not before", async (t) => {
  await (await t.boot()).streams.add(t.stream, 'order');
  const worker = await t.worker({ module: { lease: 1_000 } }, () => t.gate().opened);
  await until(() => worker.calls.length === 1);
  await worker.kill();
  const handler = t.handler();
  await t.boot([handler], { lease: 1_000 });

  await until(() => handler.calls.length === 1);
  await until(async () => (await consumersOf(t.redis, t)).length === 1);
  expect(await consumersOf(t.redis, t)).toEqual([expect.stringContaining(`:${process.pid}:`)]);
});

scenario.ownServer(
  'S14: finished messages and a stopped process leave only the stream',
  async (t) => {
    const { server, redis, drained } = await breakableRedis(t);
    let isFixed = false;
    const handler = t.handler({ retries: 1, backoff: 10 }, (kind, { attempt }) => {
      if (kind === 'retried' ? attempt === 1 : kind !== 'good' && !isFixed) decline();
    });
    const app = await t.boot([handler], { connection: server.url });
    await app.addAll(t.stream, ['good', 'retried', 'redriven', 'discarded']);
    const letters = await app.untilDeadLetters(t.stream, 2);
    isFixed = true;
    const ids = letters.filter(({ payload }) => payload === 'discarded').map(({ id }) => id);
    await app.admin.discard(t.stream, { ids });
    await app.admin.redrive(t.stream);
    await until(() => handler.calls.length === 8);
    await drained();
    await app.close();

    expect(await lastingKeys(redis)).toEqual([t.stream]);
    expect(await consumersOf(redis, t)).toEqual([]);
  },
);

scenario.ownServer(
  "S14: a deleted stream's waiting retries leave only their dead letters",
  async (t) => {
    const { server, redis } = await breakableRedis(t);
    const handler = t.handler({ backoff: '1h' }, decline);
    const app = await t.boot([handler], { connection: server.url, lease: 1_000 });
    await app.streams.add(t.stream, 'order');
    await until(() => app.eventsOf('retry').length === 1);
    expect(await lastingKeys(redis)).toHaveLength(3);
    await redis.del(t.stream);

    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([{ reason: 'trimmed' }]);
    expect((await lastingKeys(redis)).toSorted()).toEqual(
      [t.stream, `{${t.stream}}:dlq`, `{${t.stream}}:dlq-counts`].toSorted(),
    );
  },
);

for (const [count, bytes, most] of [
  [12_000, 10, 2_100],
  [150, 2 ** 18, 70],
]) {
  scenario(`S14: a process holds a bounded part of a backlog: ${count} × ${bytes} B`, async (t) => {
    const payloads = range(count).map(() => 'x'.repeat(bytes));
    await (await t.boot()).addAll(t.stream, payloads);
    // Quick runs make the process read ahead as far as it ever will.
    const handler = t.handler({}, () =>
      handler.calls.length === count / 3 ? t.gate().opened : undefined,
    );
    await t.boot([handler]);
    await until(() => handler.calls.length === count / 3);
    // Read-ahead goes back after a second, so by then every read has been made.
    await until(async () => (await consumersOf(t.redis, t)).includes('_released'));

    const [held] = await t.redis.xpending(t.stream, GROUP);
    expect(held).toBeLessThan(most);
  });
}
