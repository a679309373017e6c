import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { StepFailedError } from 'nestjs-redis-messaging';
import { aborted, BY_GROUP, giveUp, untilSuspended } from '../support/flows.js';
import { decline } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

scenario(
  "W10: a step's failures use up its own retries, and a redrive starts afresh",
  async (t) => {
    const [attempts, keys] = [[], new Set()];
    const label = (key, { attempt }) => attempts.push(attempt) && keys.add(key) && decline();
    const app = await t.boot([
      t.handler({ retries: 5 }, (_, ctx) => ctx.step('label', label, { retries: 2, backoff: 30 })),
    ]);
    await app.streams.add(t.stream, 1);
    const [letter] = await app.untilDeadLetters(t.stream, 1);
    expect(letter).toMatchObject({ reason: 'failed', attempts: 1 });
    expect(letter.steps).toEqual({});
    expect(letter.error).toMatchObject({
      name: 'StepFailedError',
      message: 'The step "label" has failed 3 time(s): card declined',
    });
    expect(app.eventsOf('retry')).toMatchObject([
      { step: 'label', attempt: 1, delay: 30 },
      { step: 'label', attempt: 2, delay: 30 },
    ]);

    await app.admin.redrive(t.stream);
    await until(() => app.eventsOf('dead-letter').length === 2);
    expect([attempts, keys.size]).toEqual([[1, 2, 3, 1, 2, 3], 1]);
  },
);

scenario('W10: a backoff holds no slot, and the count outlasts its process', async (t) => {
  const attempts = [];
  const behave = (n, ctx) =>
    ctx.step('label', (_key, { attempt }) => attempts.push([n, attempt]) && (n || decline()), {
      retries: 3,
      backoff: (attempt) => (attempt === 1 ? 1000 : '1h'),
    });
  const first = await t.boot([t.handler({}, behave)]);
  await first.addAll(t.stream, [0, 1]);
  await untilSuspended(first, t.stream);
  await first.close();
  const app = await t.boot([t.handler({}, behave)], { lease: '2s' });
  await until(() => attempts.length === 3);
  await untilSuspended(app, t.stream);

  expect(attempts.map(String)).toEqual(['0,1', '1,1', '0,2']);
  await until(async () => (await app.admin.describe(t.stream)).groups[0].state === 'failing');
});

scenario('W10: every run can catch the StepFailedError, with the last error', async (t) => {
  const seen = [];
  let calls = 0;
  const app = await t.boot([
    t.handler({ backoff: 0 }, async (_, ctx) => {
      await ctx
        .step('label', () => ++calls && decline(), { retries: 1 })
        .catch((error) => seen.push([error instanceof StepFailedError, error.cause.message]));
      if (seen.length === 1) decline();
      await ctx.sleep('rest', 50);
    }),
  ]);
  await (await app.streams.submit(t.stream, 1, BY_GROUP)).result();

  expect([calls, new Set(seen.map(String))]).toEqual([2, new Set(['true,card declined'])]);
});

scenario("W10: a step's timeout aborts its signal, and a late result still counts", async (t) => {
  const reasons = [];
  const label = async (_key, { signal }) => {
    reasons.push((await aborted(signal)).code);
    return 'late';
  };
  const app = await t.boot([
    t.handler({}, (_, ctx) => ctx.step('label', label, { retries: 1, backoff: 300, timeout: 20 })),
  ]);

  expect(await (await app.streams.submit(t.stream, 1, BY_GROUP)).result()).toBe('late');
  expect(reasons).toEqual(['TIMEOUT']);
});

for (const [name, options, action] of [
  ["onExhausted undoes once a step's retries are spent", { onExhausted: 'undo' }, decline],
  ['an UnrecoverableError in a step uses no retry', {}, giveUp],
] as any[]) {
  scenario(`W10: ${name}`, async (t) => {
    const app = await t.boot([
      t.handler({ ...options, backoff: 0 }, (_, ctx) =>
        ctx.step('charge', action, { retries: 1, undo: () => {} }),
      ),
    ]);
    await app.streams.add(t.stream, 1);

    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([{ undone: ['charge'] }]);
    expect(app.eventsOf('retry')).toHaveLength(action === decline ? 1 : 0);
  });
}

scenario('W10: a backoff that begins beside an open wait gets its deadline', async (t) => {
  const label = (_key, { attempt }) => (attempt > 1 ? attempt : sleep(50).then(decline));
  const app = await t.boot([
    t.handler({}, (_, ctx) =>
      Promise.all([
        ctx.sleep('rest', 300).then(() => 1),
        ctx.step('label', label, { retries: 1, backoff: 50 }),
      ]),
    ),
  ]);

  expect(await (await app.streams.submit(t.stream, 1, BY_GROUP)).result()).toEqual([1, 2]);
  expect(app.eventsOf('error')).toEqual([]);
});
