import { expect } from '@jest/globals';
import { breakableRedis } from '../support/breakable-redis.js';
import { decline, range } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const outcomeOf = (write) =>
  write.then(
    () => 'sent',
    (error) => error.outcome,
  );
const untilLost = (app) => until(() => app.eventsOf('connection').length > 0);

scenario.ownServer('S12: adds whose replies are lost make one entry each, in order', async (t) => {
  const { proxy, redis, stored } = await breakableRedis(t);
  const app = await t.boot([], { connection: proxy.url });
  const cuts = (async () => {
    for (const n of [0, 700, 1_100]) await proxy.cutBeforeReply(new RegExp(`"n${n}"`));
  })();
  const payloads = range(1_200).map((n) => `n${n}`);
  const ids = await app.addAll(t.stream, payloads);
  await cuts;

  expect(await stored()).toEqual(payloads);
  expect(ids).toEqual((await redis.xrange(t.stream, '-', '+')).map(([id]) => id));
});

scenario.ownServer(
  'S12: an add into a dead socket is sent again, and makes one entry',
  async (t) => {
    const { proxy, impatient, stored } = await breakableRedis(t);
    const app = await t.boot([], { connection: impatient() });
    proxy.blackHole();
    await app.addAll(t.stream, range(3));

    expect(await stored()).toEqual(range(3));
  },
);

scenario.ownServer(
  "S12: an unanswered add fails as 'unknown', and one behind it as 'not-sent'",
  async (t) => {
    const { proxy, stored } = await breakableRedis(t);
    const app = await t.boot([], { connection: proxy.url, sendTimeout: 1_000 });
    const cut = proxy.cutBeforeReply(/unanswered/);
    const unanswered = outcomeOf(app.streams.add(t.stream, 'unanswered'));
    await cut;
    proxy.down();
    const behind = outcomeOf(app.streams.add(t.stream, 'behind'));
    expect([await unanswered, await behind]).toEqual(['unknown', 'not-sent']);

    proxy.up();
    await until(() => app.eventsOf('connection').at(-1).status === 'restored');
    await app.streams.add(t.stream, 'later');
    expect(await stored()).toEqual(['unanswered', 'later']);
  },
);

scenario.ownServer("S12: a refusal of the second attempt is still 'unknown'", async (t) => {
  const { proxy, redis } = await breakableRedis(t);
  const app = await t.boot([], { connection: proxy.url });
  const cut = proxy.cutBeforeReply(/unanswered/);
  const outcome = outcomeOf(app.streams.add(t.stream, 'unanswered'));
  await cut;
  proxy.down();
  await redis.acl('SETUSER', 'default', '-eval', '-evalsha');
  proxy.up();

  expect(await outcome).toBe('unknown');
  expect(await redis.xlen(t.stream)).toBe(1);
});

scenario.ownServer('S12: a publish is never sent twice', async (t) => {
  const { proxy, server } = await breakableRedis(t);
  const outsider = await t.boot([], { connection: server.url });
  const heard = t.collect(outsider.pubsub.observe(t.channel));
  await outsider.pubsub.publish(t.channel, 'first');
  const app = await t.boot([], { connection: proxy.url });

  void proxy.cutBeforeReply(/once/);
  expect(await outcomeOf(app.pubsub.publish(t.channel, 'once'))).toBe('unknown');
  await app.pubsub.publish(t.channel, 'last');
  await until(() => heard.at(-1)?.payload === 'last');
  expect(heard.map(({ payload }) => payload)).toEqual(['first', 'once', 'last']);
});

scenario.ownServer("S12: a publish that fails as 'not-sent' never arrives", async (t) => {
  const { proxy, redis } = await breakableRedis(t);
  const app = await t.boot([], { connection: proxy.url, sendTimeout: 1_000 });
  proxy.down();
  await untilLost(app);
  expect(await outcomeOf(app.pubsub.publish(t.channel, 'never'))).toBe('not-sent');

  proxy.up();
  await until(() => app.eventsOf('connection').at(-1).status === 'restored');
  await app.pubsub.publish(t.channel, 'later');
  expect(await redis.info('commandstats')).toMatch(/cmdstat_publish:calls=1,/);
});

scenario.ownServer("S15: at maxmemory an add fails as 'not-sent', and says why", async (t) => {
  const { server, redis, stored } = await breakableRedis(t);
  const app = await t.boot([], { connection: server.url, sendTimeout: '10m' });
  await redis.config('SET', 'maxmemory', 1);
  await expect(app.streams.add(t.stream, 'refused')).rejects.toMatchObject({
    outcome: 'not-sent',
    message: expect.stringContaining('maxmemory'),
  });

  await redis.config('SET', 'maxmemory', 0);
  await app.streams.add(t.stream, 'accepted');
  expect(await stored()).toEqual(['accepted']);
});

scenario.ownServer(
  'S15: an add that arrived before Redis filled up still gets its id',
  async (t) => {
    const { proxy, redis } = await breakableRedis(t);
    const app = await t.boot([], { connection: proxy.url });
    const cut = proxy.cutBeforeReply(/arrived/);
    const id = app.streams.add(t.stream, 'arrived');
    await cut;
    proxy.down();
    await redis.config('SET', 'maxmemory', 1);
    proxy.up();

    expect(await redis.xrange(t.stream, '-', '+')).toEqual([[await id, expect.anything()]]);
  },
);

scenario.ownServer(
  'S15: at maxmemory a consumer boots, recovers, retries, dead-letters and trims',
  async (t) => {
    const { server, redis, add } = await breakableRedis(t);
    await add(['stranded', 'good', 'bad']);
    await redis.xgroup('CREATE', t.stream, 'billing', '0');
    await redis.xreadgroup('GROUP', 'billing', 'ghost', 'COUNT', 1, 'STREAMS', t.stream, '>');
    await redis.config('SET', 'maxmemory', 1);

    const handler = t.handler({ retries: 1, backoff: 10 }, (kind) => kind === 'bad' && decline());
    const retention = { [t.stream]: { maxLength: 0 } };
    const app = await t.boot([handler], { connection: server.url, lease: 1_000, retention });
    await until(async () => (await redis.xlen(t.stream)) === 0);

    expect(handler.payloads.toSorted((a, b) => a.localeCompare(b))).toEqual([
      'bad',
      'bad',
      'good',
      'stranded',
    ]);
    expect(await app.admin.deadLetters(t.stream)).toMatchObject([{ payload: 'bad', attempts: 2 }]);
    expect(await app.groupStats(t.stream, 'billing')).toMatchObject({ pending: 0, deadLetters: 1 });
    expect(app.eventsOf('error')).toEqual([]);
  },
);

scenario.ownServer("close doesn't wait for a write that has timed out", async (t) => {
  const { proxy } = await breakableRedis(t);
  const app = await t.boot([], { connection: proxy.url, sendTimeout: 100, shutdownTimeout: '1h' });
  proxy.down();
  await untilLost(app);

  expect(await outcomeOf(app.streams.add(t.stream, 'late'))).toBe('not-sent');
  await app.close();
});
