import { expect } from '@jest/globals';
import { aborted } from '../support/flows.js';
import { decline, range } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const QUICK = { lease: 1500, shutdownTimeout: 0 };

const groupOf = async (t, app) => (await app.admin.describe(t.stream)).groups[0];

scenario('a group stays stuck while a message that timed out is retried', async (t) => {
  const [retry, end] = [t.gate(), t.gate()];
  const handler = t.handler({ timeout: 200, backoff: '1h', concurrency: 2 }, (n, { signal }) =>
    n === 0 ? aborted(signal) : undefined,
  );
  const first = await t.boot([handler], QUICK);
  await first.addAll(t.stream, range(10));
  await until(async () => (await groupOf(t, first)).retrying === 1);
  await until(async () => (await groupOf(t, first)).state === 'stuck');
  await first.close();

  const app = await t.boot([t.handler({}, () => (retry.open(), end.opened))], QUICK);
  await app.admin.retryNow(t.stream, { group: GROUP, all: true, confirm: true });
  await retry.opened;
  const why = 'A message ran past its timeout, and has not finished since.';
  await until(async () => (await groupOf(t, app)).why === why);
  end.open();
  await until(async () => (await groupOf(t, app)).state === 'fine');
});

scenario('one timeout among many retries makes a group stuck', async (t) => {
  const handler = t.handler({ timeout: 500, backoff: '1h', concurrency: 2 }, (n, { signal }) => {
    if (n === 1500) return aborted(signal);
    return n % 2 === 0 ? decline() : undefined;
  });
  const app = await t.boot([handler], QUICK);
  await app.addAll(t.stream, range(3001));
  await until(async () => (await groupOf(t, app)).retrying === 1501);

  await until(async () => (await groupOf(t, app)).why.includes('ran past its timeout'));
});

scenario('the commonest error is not the latest', async (t) => {
  const errorOf = (n) =>
    n < 50 ? new Error(`timed out after ${1000 + n} ms`) : new (n < 80 ? TypeError : Error)('no');
  const handler = t.handler({ retries: 0 }, (n) => Promise.reject(errorOf(n)));
  const app = await t.boot([handler], QUICK);
  await app.addAll(t.stream, range(100));

  const group = await until(async () => {
    const found = await groupOf(t, app);
    return found.why.startsWith('100 of') && found;
  });
  expect(group.commonestError).toMatch(/^Error: timed out after <\d+, \d+, …> ms$/);
});

scenario.ownServer('no group is stuck once Redis is back', async (t) => {
  const server = await t.server();
  const proxy = await t.proxy(server);
  const handler = t.handler();
  const worker = await t.boot([handler], { ...QUICK, connection: proxy.url });
  const admin = await t.boot([], { connection: server.url });
  await until(async () => (await groupOf(t, admin)).state === 'fine');
  proxy.down();
  await until(async () => (await groupOf(t, admin)).state === 'no-consumer');
  proxy.up();

  const states = new Set();
  await admin.streams.add(t.stream, 'order');
  const { name } = (await groupOf(t, admin)).consumerList[0];
  const redis = t.client(server.url);
  await until(async () => {
    states.add((await groupOf(t, admin)).state);
    return (await redis.hget(`{${t.stream}}:activity:${GROUP}`, name))?.includes('"succeeded":1');
  });
  states.add((await groupOf(t, admin)).state);
  expect([...states]).not.toContain('stuck');
  await worker.close();
});
