import { expect } from '@jest/globals';
import { DeadLetterHandler, QueueHandler, RedisQueues } from 'nestjs-redis-messaging';
import { decline, range, recorder, streamHandler } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const pluck = (items, member) => items.map((item) => item[member]);

scenario('overview pages through the streams and queues of one prefix', async (t) => {
  const prefix = `${t.id}[shop]:`;
  const handlers = [
    streamHandler('orders', { group: GROUP, retries: 0 }, decline),
    recorder(DeadLetterHandler('orders', { group: GROUP, retries: 0 }), decline),
    recorder(QueueHandler('emails', { retries: 0 }), decline),
  ];
  const app = await t.boot(handlers, { prefix });
  await (await t.boot([], { prefix: `other:${prefix}` })).streams.add('strangers', 1);
  for (const name of ['orders', 'clicks', 'a{tag}:jobs']) await app.streams.add(name, 1);
  await app.nest.get(RedisQueues).push('emails', 'welcome');
  for (const name of ['emails', '{orders}:dlq']) await app.untilDeadLetters(name, 1);

  const all = await app.admin.overview();
  expect(all).toMatchObject([
    { name: 'a{tag}:jobs', kind: 'stream', length: 1, groups: [] },
    { name: 'clicks', kind: 'stream', length: 1, added: 1, deadLetters: 0 },
    { name: 'emails', kind: 'queue', length: 0, deadLetters: 1, groups: [{ name: 'emails' }] },
    { name: 'orders', kind: 'stream', deadLetters: 1, groups: [{ name: GROUP, finished: 1 }] },
    { name: '{orders}:dlq', deadLetters: 1 },
  ]);
  const page = await app.admin.overview({ after: 'clicks', limit: 2 });
  expect(pluck(page, 'name')).toEqual(['emails', 'orders']);
});

scenario.ownServer('overview scans past many other keys, and never calls KEYS', async (t) => {
  const { url } = await t.server();
  const redis = t.client(url);
  await redis.mset(range(5000).flatMap((n) => [`cache:${n}`, n]));
  const app = await t.boot([], { connection: url });
  const names = range(20).map((n) => `stream-${n + 10}`);
  await Promise.all(names.map((name) => app.streams.add(name, 1)));

  expect(pluck(await app.admin.overview(), 'name')).toEqual(names);
  expect(await redis.info('commandstats')).not.toContain('cmdstat_keys');
});

scenario('pending and describe show who holds what, and the last error', async (t) => {
  const gate = t.gate();
  const handler = t.handler({ backoff: '1h' }, (job) => (job === 'slow' ? gate.opened : decline()));
  const app = await t.boot([handler]);
  const ids = await app.addAll(t.stream, ['bad', 'worse', 'slow']);
  await until(() => handler.calls.length === 3 && app.eventsOf('retry').length === 2);
  const pending = (query) => app.admin.pending(t.stream, { group: GROUP, ...query });

  const [bad, , slow] = await pending();
  expect(bad).toMatchObject({ id: ids[0], state: 'retrying', attempts: 1, payload: 'bad' });
  expect(bad.error.message).toBe('card declined');
  expect(bad.retryAt.getTime() - Date.now()).toBeGreaterThan(3_500_000);
  expect(slow).toMatchObject({ state: 'held', attempts: 0, error: undefined, retryAt: undefined });
  expect(pluck(await pending({ retrying: true }), 'payload')).toEqual(['bad', 'worse']);
  expect(pluck(await pending({ after: ids[0], limit: 1 }), 'payload')).toEqual(['worse']);

  const age = Date.now() - Number.parseInt(ids[0]);
  const [group] = (await app.admin.describe(t.stream)).groups;
  expect(group.oldestPendingAge).toBeGreaterThanOrEqual(age);
  expect(group.oldestPendingAge).toBeLessThanOrEqual(Date.now() - Number.parseInt(ids[0]));
  expect(group).toMatchObject({
    position: ids[2],
    consumerList: [{ name: slow.consumer, pending: 1, isLive: true }],
  });
});

scenario('pending pages on into redriven messages, under their first ids', async (t) => {
  const first = await t.boot([t.handler({ retries: 0 }, decline)]);
  const redriven = await first.addAll(t.stream, [0, 1]);
  await first.untilDeadLetters(t.stream, 2);
  await first.close();
  const app = await t.boot([t.handler({ backoff: '1h' }, decline)]);
  await app.admin.redrive(t.stream);
  const added = await app.streams.add(t.stream, 2);
  await until(() => app.eventsOf('retry').length === 3);

  const seen = [];
  const next = () =>
    app.admin.pending(t.stream, { group: GROUP, limit: 1, after: seen.at(-1)?.id });
  for (let page; (page = await next()).length > 0;) seen.push(...page);
  expect(pluck(seen, 'messageId')).toEqual([added, ...redriven]);
  expect(pluck(seen, 'payload')).toEqual([2, 0, 1]);
});

scenario('entries pages newest first, and shows what it cannot parse', async (t) => {
  const app = await t.boot();
  const ids = await app.addAll(t.stream, range(600));
  await t.redis.xadd(t.stream, '*', '_payload', '{broken');

  expect(JSON.stringify(await app.admin.entries(t.stream, { limit: 1 }))).toContain('{broken');
  const page = await app.admin.entries(t.stream, { after: ids[599], limit: 1000 });
  expect(pluck(page, 'payload')).toEqual(range(599).toReversed());
});

scenario('channels counts subscribed processes, by page and by pattern', async (t) => {
  const prefix = `${t.id}[shop]:`;
  const [app, other] = [await t.boot([], { prefix }), await t.boot([], { prefix })];
  for (const name of ['news', 'news', 'user:1', 'user:2']) t.collect(app.pubsub.observe(name));
  t.collect(other.pubsub.observe('news'));
  await Promise.all([app, other].map(({ pubsub }) => pubsub.publish('ready', 1)));

  expect(await app.admin.channels()).toEqual([
    { name: 'news', subscribers: 2 },
    { name: 'user:1', subscribers: 1 },
    { name: 'user:2', subscribers: 1 },
  ]);
  const names = async (query) => pluck(await app.admin.channels(query), 'name');
  expect(await names({ after: 'news', limit: 1 })).toEqual(['user:1']);
  expect(await names({ pattern: 'user:*' })).toEqual(['user:1', 'user:2']);
  expect(await names({ pattern: 'nobody' })).toEqual([]);
  expect(await (await t.boot()).admin.channels({ pattern: '__*' })).toEqual([]);
});
