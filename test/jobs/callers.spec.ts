import { expect } from '@jest/globals';
import { BY_GROUP, untilState } from '../support/flows.js';
import { range } from '../support/handlers.js';
import { monitor } from '../support/monitor.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const MIB = 2 ** 20;

/** A worker, and a caller behind a proxy. */
async function workerAndCaller(t, behave) {
  const server = await t.server();
  const proxy = await t.proxy(server);
  const worker = await t.boot([t.handler({ concurrency: 30 }, behave)], { connection: server.url });
  const caller = await t.boot([], { connection: proxy.url });
  const redis = t.client(server.url);
  return { proxy, worker, caller, redis, changes: () => redis.keys('*:changes:*') };
}

scenario.ownServer('a caller that is far behind skips to the latest progress', async (t) => {
  const [start, end] = [t.gate(), t.gate()];
  const { proxy, worker, caller, redis, changes } = await workerAndCaller(t, async (_, ctx) => {
    await start.opened;
    for (const page of range(40)) await ctx.progress({ page, text: 'x'.repeat(MIB / 2) });
    await end.opened;
    return 'exported';
  });
  const job = await worker.streams.submit(t.stream, 'export', BY_GROUP);
  const statuses = t.collect(caller.streams.job(t.stream, job.id).status$);
  await until(() => statuses.at(-1)?.state === 'running');
  proxy.down();
  start.open();
  await until(async () => (await job.status()).progress?.page === 39);

  const [key] = await changes();
  expect(await redis.memory('USAGE', key, 'SAMPLES', 0)).toBeLessThan(8 * MIB);
  proxy.up();
  await until(() => statuses.at(-1).progress?.page === 39);
  end.open();
  await until(() => statuses.at(-1).result === 'exported');
});

scenario.ownServer('many small statuses make a caller skip no large one', async (t) => {
  const [start, end] = [t.gate(), t.gate()];
  const { proxy, worker, caller } = await workerAndCaller(t, async (_, ctx) => {
    await start.opened;
    for (const page of range(103))
      await ctx.progress({ page, text: 'x'.repeat(page < 100 ? 1 : MIB / 4) });
    await end.opened;
  });
  const job = await worker.streams.submit(t.stream, 'export', BY_GROUP);
  const statuses = t.collect(caller.streams.job(t.stream, job.id).status$);
  await until(() => statuses.at(-1)?.state === 'running');
  proxy.down();
  start.open();
  await until(async () => (await job.status()).progress?.page === 102);
  proxy.up();

  await until(() => statuses.at(-1).progress?.page === 102);
  expect(statuses.flatMap(({ progress }) => progress?.page ?? [])).toEqual(range(103));
  end.open();
});

scenario.ownServer('a caller that has gone is told nothing', async (t) => {
  const start = t.gate();
  const { worker, caller, changes } = await workerAndCaller(t, async (_, ctx) => {
    await start.opened;
    await ctx.progress('half');
  });
  const job = await worker.streams.submit(t.stream, 'export', BY_GROUP);
  const statuses = t.collect(caller.streams.job(t.stream, job.id).status$);
  await until(() => statuses.length > 0);
  expect(await changes()).toHaveLength(1);
  await caller.close();
  await until(async () => (await changes()).length === 0);

  start.open();
  await untilState(job, 'done');
  expect(await changes()).toEqual([]);
});

scenario.ownServer('results that outgrow one reply all arrive', async (t) => {
  const start = t.gate();
  const { proxy, worker, caller } = await workerAndCaller(t, async (n) => {
    await start.opened;
    return `${n}`.padEnd(MIB);
  });
  // Records that expire at once, so that only the caller's stream has the results.
  const options = { ...BY_GROUP, keepFor: 1 };
  const jobs = await Promise.all(range(20).map((n) => worker.streams.submit(t.stream, n, options)));
  const all = jobs.map(({ id }) => t.collect(caller.streams.job(t.stream, id).status$));
  await until(() => all.every((statuses) => statuses.length > 0));
  proxy.down();
  start.open();
  await until(async () => (await Promise.all(jobs.map((job) => job.status()))).every((s) => !s));
  proxy.up();

  await until(() => all.every((statuses) => statuses.at(-1).state === 'done'));
  expect(all.map((statuses) => Number(statuses.at(-1).result))).toEqual(range(20));
});

scenario.ownServer('a check reads a page of the jobs that callers wait for', async (t) => {
  const server = await t.server();
  const app = await t.boot([t.handler()], { connection: server.url, consume: false });
  const jobs = await Promise.all(range(450).map((n) => app.streams.submit(t.stream, n, BY_GROUP)));
  const all = jobs.map((job) => t.collect(job.status$));
  await until(() => all.every((statuses) => statuses.length > 0));

  const readsByCheck = [];
  await monitor(t, server, ([command, key], isInScript) => {
    if (command === 'pexpire' && key.includes(':changes:')) readsByCheck.push(0);
    if (isInScript && command === 'HGETALL' && readsByCheck.length > 0)
      readsByCheck[readsByCheck.length - 1]++;
  });
  await until(() => readsByCheck.length >= 3);
  expect(readsByCheck[0]).toBeGreaterThan(0);
  expect(Math.max(...readsByCheck)).toBeLessThanOrEqual(200);
});

scenario.ownServer(
  'a result arrives while Redis refuses the connection that would wait for it',
  async (t) => {
    const { url } = await t.server();
    const redis = t.client(url);
    const start = t.gate();
    const handler = t.handler({}, () => start.opened.then(() => 'exported'));
    const app = await t.boot([handler], { connection: url });
    const job = await app.streams.submit(t.stream, 'export', BY_GROUP);
    await untilState(job, 'running');
    await redis.config('SET', 'maxclients', 1);

    const statuses = t.collect(job.status$);
    await until(() => statuses.length > 0);
    start.open();
    await until(() => statuses.at(-1).result === 'exported');
  },
);

scenario.ownServer("a caller's stream is kept alive between its jobs", async (t) => {
  const start = t.gate();
  const { caller, redis, changes } = await workerAndCaller(t, () => start.opened);
  const job = await caller.streams.submit(t.stream, 'export', BY_GROUP);
  const statuses = t.collect(job.status$);
  await until(() => statuses.length > 0);
  start.open();
  await until(() => statuses.at(-1).state === 'done');

  const [key] = await changes();
  await redis.pexpire(key, 30_000);
  await until(async () => (await redis.pttl(key)) > 30_000);
});

scenario.ownServer(
  'a result that is not kept reaches a caller whose stream has expired',
  async (t) => {
    const start = t.gate();
    const { proxy, worker, caller, redis, changes } = await workerAndCaller(t, () =>
      start.opened.then(() => 'exported'),
    );
    const job = await worker.streams.submit(t.stream, 'export', { ...BY_GROUP, keepFor: 1 });
    const statuses = t.collect(caller.streams.job(t.stream, job.id).status$);
    await until(() => statuses.at(-1)?.state === 'running');
    proxy.down();
    await redis.del(await changes());
    start.open();
    await until(async () => !(await job.status()));

    proxy.up();
    await until(() => statuses.at(-1).result === 'exported');
  },
);
