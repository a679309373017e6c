import { expect } from '@jest/globals';
import { range } from '../support/handlers.js';
import { monitor } from '../support/monitor.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const INDEX = 'redis-messaging:timetable';
const LONG_AGO = Date.UTC(2020, 0);

/** Schedules messages far ahead, and gives the function that makes them all overdue. */
async function scheduleAll(app, redis, counts) {
  for (const [stream, count] of Object.entries(counts))
    await Promise.all(range(count).map((n) => app.streams.schedule(stream, n, { delay: '1h' })));
  return async () => {
    const rows = await redis.zrange(INDEX, 0, -1);
    await redis.zadd(INDEX, ...rows.flatMap((row, index) => [LONG_AGO + index, row]));
    await app.streams.schedule('nudge', {}, { delay: 0 });
  };
}

scenario.ownServer("a backlog of due messages holds up no other stream's", async (t) => {
  const server = await t.server();
  const redis = t.client(server.url);
  const app = await t.boot([], { connection: server.url });
  const makeDue = await scheduleAll(app, redis, { mails: 5000, digests: 600, payments: 1 });
  await makeDue();
  await until(async () => (await redis.exists(INDEX)) === 0);

  const [mails, digests, payments] = await Promise.all(
    ['mails', 'digests', 'payments'].map((stream) => redis.xrange(stream, '-', '+')),
  );
  const payloadsOf = (entries) => entries.map(([, fields]) => Number(fields[1]));
  expect([mails, digests].map(payloadsOf)).toEqual([range(5000), range(600)]);
  expect(parseInt(payments[0][0])).toBeLessThan(parseInt(mails.at(-1)[0]));
});

scenario.ownServer(
  "a process leaves a backlog to the lease's holder, until that lapses",
  async (t) => {
    const server = await t.server();
    const redis = t.client(server.url);
    const app = await t.boot([], { connection: server.url });
    const makeDue = await scheduleAll(app, redis, { mails: 600 });
    await redis.set(`${INDEX}-lease`, 'another process');
    let refusals = 0;
    await monitor(t, server, ([command, key]) => {
      if (command === 'GET' && key === `${INDEX}-lease`) refusals++;
    });
    await makeDue();
    await until(() => refusals >= 2);
    expect(await redis.xlen('mails')).toBe(0);

    await redis.del(`${INDEX}-lease`);
    await until(async () => (await redis.xlen('mails')) === 600);
  },
);

scenario.ownServer(
  'keyed followers that resume together share one walk of the stream',
  async (t) => {
    const server = await t.server();
    const redis = t.client(server.url);
    const app = await t.boot([], { connection: server.url });
    const ids = await Promise.all(
      range(3000).map((n) => app.streams.add(t.stream, n, { key: `user-${n % 100}` })),
    );
    await redis.config('RESETSTAT');
    // Each resumes at a place of its own, and every key has two followers.
    const feeds = range(60).map((n) =>
      t.collect(app.streams.follow(t.stream, { after: ids[n * 40], key: `user-${n % 30}` })),
    );
    const expected = range(60).map((n) =>
      range(3000).filter((at) => at > n * 40 && at % 100 === n % 30),
    );
    await until(() => feeds.every((feed, n) => feed.length >= expected[n].length));

    expect(feeds.map((feed) => feed.map(({ payload }) => payload))).toEqual(expected);
    const [, reads] = /cmdstat_xrange:calls=(\d+)/.exec(await redis.info('commandstats'));
    // A walk for each would read 109,000 entries.
    expect(Number(reads)).toBeLessThan(5 * 3000);
  },
);

scenario.ownServer("a row that lands inside a backlog keeps its own stream's order", async (t) => {
  const server = await t.server();
  const redis = t.client(server.url);
  const app = await t.boot([], { connection: server.url });
  const makeDue = await scheduleAll(app, redis, { mails: 8000 });
  await makeDue();
  // Its row is the last, so a second cursor has now read past the backlog.
  await until(async () => (await redis.xlen('nudge')) === 1);
  await app.streams.schedule('payments', 'first', { at: new Date(LONG_AGO + 7900) });
  await app.streams.schedule('payments', 'second', { delay: 0 });

  await until(async () => (await redis.xlen('payments')) === 2);
  const entries = await redis.xrange('payments', '-', '+');
  expect(entries.map(([, fields]) => JSON.parse(fields[1]))).toEqual(['first', 'second']);
});
