import { expect } from '@jest/globals';
import { type MessageContext, QueueHandler } from 'nestjs-redis-messaging';
import { recorder, streamHandler } from '../../support/handlers.js';
import { viewGroup } from '../../support/outside-view.js';
import { scenarios } from '../../support/suite.js';
import { until } from '../../support/until.js';
import { loadFixture } from '../load.js';

interface Report {
  /** The messages that had run, by name. */
  runs: Record<string, { id: string; charge: unknown; shipKey: string }>;
}

const scenario = scenarios();

/** The retries and one schedule are due by then, and no ttl has passed. */
const TWO_HOURS = 7_200_000;
const BILLING = { group: 'billing' };

scenario('what format 1 left in Redis is finished, with the same ids and steps', async (t) => {
  const { prefix, ids, runs } = await loadFixture<Report>(t.redis, 'v1', TWO_HOURS);
  const finished = [];
  const handle = async ({ name }, ctx) => {
    const performed = [];
    const charge = await ctx.step('charge', () => performed.push('charge'));
    await ctx.step('notify', () => performed.push('notify'));
    const shipKey = await ctx.step('ship', (key) => key);
    const { id, attempt, key, headers } = ctx;
    finished.push({ name, id, attempt, key, headers, charge, shipKey, performed });
  };
  const names = (pattern): string[] =>
    finished.map(({ name }) => name).filter((name) => pattern.test(name));
  const runOf = (wanted) => finished.find(({ name }) => name === wanted);
  const audit = streamHandler('orders', { group: 'audit' });
  const { streams, admin } = await t.boot(
    [
      audit,
      streamHandler('orders', BILLING, handle),
      streamHandler('ledger', { ...BILLING, ordered: true, concurrency: 5 }, handle),
      streamHandler('refunds', BILLING, handle),
      recorder<MessageContext>(QueueHandler('emails') as MethodDecorator, handle),
    ],
    { prefix, lease: '2s' },
  );

  const unprompted = [
    ['order-retry', 'order-redriven', 'order-held', 'order-due'],
    ['a1-retry', 'a2', 'a3', 'b1-held', 'b2'],
    ['job-retry', 'job-held', 'job-1', 'job-2', 'job-3'],
  ].flat();
  await until(() => unprompted.every(runOf), 30_000);
  expect(names(/./).toSorted()).toEqual(unprompted.toSorted());
  expect(names(/^a\d/)).toEqual(['a1-retry', 'a2', 'a3']);
  expect(names(/^b\d/)).toEqual(['b1-held', 'b2']);
  expect(names(/^job-\d/)).toEqual(['job-1', 'job-2', 'job-3']);
  expect(runOf('order-retry')).toMatchObject({
    attempt: 2,
    key: 'ann',
    headers: { tenant: 'acme' },
  });
  expect(runOf('order-due')).toMatchObject({
    attempt: 1,
    key: 'bob',
    headers: { tenant: 'initech' },
  });
  expect(['a1-retry', 'job-retry'].map((name) => runOf(name).attempt)).toEqual([2, 2]);

  const again = { name: 'duplicate' };
  expect(await streams.add('orders', again, { dedupeKey: 'order-1' })).toBe(ids['order-done']);
  const reminder = { delay: '10d', dedupeKey: 'reminder-1' } as const;
  expect(await streams.schedule('orders', again, reminder)).toBe(ids['order-later']);
  expect(await streams.cancel('orders', ids['order-later'])).toBe(true);

  for (const [source, group, name] of [
    ['orders', 'billing', 'order-dead'],
    ['emails', 'emails', 'job-dead'],
  ]) {
    expect(await admin.deadLetters(source)).toMatchObject([
      {
        messageId: runs[name].id,
        group,
        reason: 'unrecoverable',
        attempts: 1,
        error: { name: 'UnrecoverableError', message: 'No address.' },
        payload: { name },
      },
    ]);
    expect(await admin.redrive(source)).toBe(1);
  }
  await until(() => runOf('order-dead') && runOf('job-dead'));

  expect(names(/^refund/)).toEqual([]);
  await admin.resume('refunds', BILLING);
  await until(() => runOf('refund-redriven') && runOf('refund-paused'));

  for (const [key, group] of [
    [`${prefix}orders`, 'billing'],
    [`${prefix}orders`, 'audit'],
    [`${prefix}ledger`, 'billing'],
    [`${prefix}refunds`, 'billing'],
    [`{${prefix}emails}:jobs`, 'emails'],
  ]) {
    await until(
      async () => Object.values(await viewGroup(t.redis, key, group)).flat().length === 0,
    );
  }
  const prompted = ['order-dead', 'job-dead', 'refund-redriven', 'refund-paused'];
  expect(names(/./).toSorted()).toEqual([...unprompted, ...prompted].toSorted());
  for (const [name, { id, charge, shipKey }] of Object.entries(runs)) {
    if (name === 'order-done') continue;
    expect(runOf(name)).toMatchObject({ name, id, charge, shipKey, performed: [] });
  }
  for (const name of ['a2', 'a3', 'b2', 'refund-paused']) {
    expect(runOf(name)).toMatchObject({ id: ids[name], performed: ['charge', 'notify'] });
  }
  expect(audit.payloads.map(({ name }) => name)).toEqual(
    ['done', 'retry', 'dead', 'redriven', 'held', 'due'].map((state) => `order-${state}`),
  );
  expect(t.logged('error', /./)).toEqual([]);
});
