import { expect } from '@jest/globals';
import { RetryLaterError, StreamBatchHandler } from 'nestjs-redis-messaging';
import {
  BY_GROUP,
  effects,
  giveUp,
  LONG,
  signalOf,
  untilFinished,
  untilState,
  untilSuspended,
} from '../support/flows.js';
import { decline, range, recorder, sorted } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const STAYS_OPEN = { minimumRuns: 4, openFor: '1h' };
const TRIES_OFTEN = { minimumRuns: 4, openFor: 30 };

const groupOf = async (app, t) => (await app.admin.describe(t.stream)).groups[0];
const untilTripped = (app, t) =>
  until(async () => {
    const group = await groupOf(app, t);
    return group.state === 'tripped' && group.running === 0 && group;
  });
const changesIn = (app) => app.eventsOf('breaker').map(({ status }) => status);

/** A provider that is down until the test says otherwise. */
function provider() {
  const state = { isUp: false, served: [] as unknown[] };
  return Object.assign(state, {
    call: (payload) => (state.isUp ? void state.served.push(payload) : decline()),
  });
}

scenario(
  'L6: it opens for every process, however many runs had succeeded, and resume closes it',
  async (t) => {
    const carrier = provider();
    const Handler = t.handler({ breaker: STAYS_OPEN, backoff: 0, retries: 9 }, carrier.call);
    const app = await t.boot([Handler]);
    carrier.isUp = true;
    await app.addAll(t.stream, range(500));
    await t.drained();
    carrier.isUp = false;
    await app.addAll(t.stream, range(500));

    expect(await untilTripped(app, t)).toMatchObject({
      ready: 0,
      commonestError: 'Error: card declined',
      why: expect.stringMatching(/breaker is open.*A trial is due/),
    });
    expect(Handler.calls.length - 500).toBeLessThanOrEqual(4);
    expect(t.logged('error', /breaker of .* is open.*card declined/)).toHaveLength(1);
    const Late = t.handler({ breaker: STAYS_OPEN }, carrier.call);
    await t.boot([Late]);
    await until(async () => (await groupOf(app, t)).consumers === 2);
    expect(Late.calls).toEqual([]);

    carrier.isUp = true;
    await app.admin.resume(t.stream, BY_GROUP);
    // What was given back takes a round trip for each message.
    await until(() => carrier.served.length >= 1000, 25_000);
    await t.drained();
    expect(carrier.served).toHaveLength(1000);
    expect(changesIn(app)).toEqual(['open', 'closed']);
  },
);

scenario(
  'trials take another message each time, cost no attempt, and a success closes it',
  async (t) => {
    const carrier = provider();
    const Handler = t.handler({ breaker: TRIES_OFTEN, backoff: 0, retries: 4 }, carrier.call);
    const app = await t.boot([Handler]);
    await app.addAll(t.stream, range(4));
    await until(() => Handler.calls.length >= 28);
    carrier.isUp = true;
    const trials = Handler.calls.slice(4, 28);
    await t.drained();

    expect(trials.filter(({ payload }, at) => payload === trials[at - 1]?.payload)).toEqual([]);
    expect(new Set(trials.map(({ payload }) => payload)).size).toBe(4);
    expect(trials.at(-1).at - trials[0].at).toBeGreaterThan(22 * 30);
    expect(sorted(carrier.served)).toEqual(range(4));
    expect(changesIn(app)).toEqual(['open', 'closed']);
  },
);

scenario(
  'one message that always fails keeps no other waiting, and ends as a dead letter',
  async (t) => {
    const options = { breaker: TRIES_OFTEN, backoff: 0, retries: 5 };
    const Handler = t.handler(options, (payload) => payload === 'poison' && decline());
    const app = await t.boot([Handler]);
    await app.streams.add(t.stream, 'poison');
    await until(() => Handler.calls.length > 8);
    await app.streams.add(t.stream, 'fine');
    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([
      { payload: 'poison', attempts: 6 },
    ]);
    await t.drained();
    expect(changesIn(app)).toEqual(['open', 'closed']);
  },
);

for (const [what, behave] of Object.entries({
  message: (call) => call(),
  step: (call, ctx) => ctx.step('label', call, { retries: 3, backoff: 20 }),
})) {
  scenario(`in a quiet group it opens before the last attempt of a ${what}`, async (t) => {
    const carrier = provider();
    const Handler = t.handler({ breaker: { openFor: '1h' }, backoff: 20 }, (payload, ctx) =>
      behave(() => carrier.call(payload), ctx),
    );
    const app = await t.boot([Handler]);
    carrier.isUp = true;
    await app.addAll(t.stream, range(30));
    await t.drained();
    carrier.isUp = false;
    await app.streams.add(t.stream, 'alone');
    await untilTripped(app, t);

    carrier.isUp = true;
    await app.admin.resume(t.stream, BY_GROUP);
    await until(() => carrier.served.includes('alone'));
    expect(await app.admin.countDeadLetters(t.stream)).toBe(0);
  });
}

scenario('after 1,000 trials a message uses up its attempts', async (t) => {
  const handler = () =>
    t.handler({ breaker: { minimumRuns: 1, openFor: '1h' }, retries: 1, backoff: 0 }, decline);
  const first = await t.boot([handler()]);
  const id = await first.streams.add(t.stream, 1);
  await untilTripped(first, t);
  await first.close();
  await t.redis.hset(`{${t.stream}}:history:${GROUP}`, id, '{"failures":1,"trials":998}');
  await t.redis.hset(`{${t.stream}}:tripped:${GROUP}`, 'trialAt', 0);

  const Handler = t.handler({ breaker: { openFor: 1 }, retries: 1, backoff: 0 }, decline);
  await (await t.boot([Handler])).untilDeadLetters(t.stream, 1);
  expect(Handler.calls).toHaveLength(3);
});

scenario("a step's own attempts count, and its trials use up none", async (t) => {
  const carrier = provider();
  const attempts: number[] = [];
  const Handler = t.handler({ breaker: TRIES_OFTEN, backoff: 0 }, (payload, ctx) =>
    ctx.step('label', (_, { attempt }) => (attempts.push(attempt), carrier.call(payload)), {
      retries: 6,
      backoff: 1,
    }),
  );
  const app = await t.boot([Handler]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await until(() => attempts.length >= 12);
  carrier.isUp = true;
  await job.result();
  expect(attempts.slice(0, 12)).toEqual([1, 2, 3, 4, 5, 5, 5, 5, 5, 5, 5, 5]);
});

scenario('decisions, postponements and waits count neither way', async (t) => {
  const Handler = t.handler({ breaker: STAYS_OPEN, backoff: '1h' }, (payload, ctx) => {
    if (payload === 'later') throw new RetryLaterError('1h');
    if (payload === 'waits') return ctx.sleep('rest', '1h');
    return payload === 'gives up' ? giveUp() : decline();
  });
  const app = await t.boot([Handler]);
  const neutral = range(5).flatMap(() => ['later', 'waits', 'gives up']);
  await app.addAll(t.stream, ['fails', 'fails', 'fails', ...neutral]);
  await t.redis.xadd(t.stream, '*', '_payload', '{');
  await app.untilDeadLetters(t.stream, 6);
  expect(changesIn(app)).toEqual([]);
  await app.streams.add(t.stream, 'fails');
  await untilTripped(app, t);
});

for (const options of [
  {},
  { ordered: true },
  { perKey: { concurrency: 1 }, globalConcurrency: 2 },
]) {
  scenario(`L6: only undos start while it is open, with ${JSON.stringify(options)}`, async (t) => {
    const [{ log, undoable }, Packed, carrier] = [effects(), signalOf(t), provider()];
    let undos = 0;
    const Handler = t.handler(
      { ...options, breaker: STAYS_OPEN, backoff: 0, retries: 9 },
      async (payload, ctx) => {
        if (payload === 'label') return carrier.call(payload);
        await undoable(ctx, 'charge', undefined, () => ++undos === 1 && decline());
        await ctx.waitFor('packed', Packed.for(payload), LONG);
        log.push(`ship ${payload}`);
      },
    );
    const app = await t.boot([Handler]);
    const jobs = await Promise.all(
      range(4).map((n) => app.streams.submit(t.stream, n, { ...BY_GROUP, key: n })),
    );
    await untilSuspended(app, t.stream, 4);
    await app.addAll(t.stream, ['label', 'label']);
    await untilTripped(app, t);

    for (const n of [0, 1, 2]) await app.streams.signal(Packed.for(n), true);
    await until(
      async () =>
        (await app.admin.pending(t.stream, { ...BY_GROUP, state: 'released' })).length >= 3,
    );
    for (const n of [2, 3]) expect(await jobs[n].cancel()).toBe(true);
    for (const n of [2, 3]) await untilState(jobs[n], 'cancelled');
    expect(log.slice(4)).toEqual(['undo charge', 'undo charge', 'undo charge']);
    expect((await groupOf(app, t)).state).toBe('tripped');

    carrier.isUp = true;
    await app.admin.resume(t.stream, BY_GROUP);
    await untilFinished(app, t.stream);
    expect(log.slice(7).toSorted()).toEqual(['ship 0', 'ship 1']);
  });
}

scenario('an undo that is given back while it is open runs in another process', async (t) => {
  const { log, undoable } = effects();
  const gate = t.gate();
  const handler = (undo) =>
    t.handler({ breaker: STAYS_OPEN, backoff: 0, retries: 9 }, async (payload, ctx) => {
      if (payload === 'label') decline();
      await undoable(ctx, 'charge', undefined, undo);
      await ctx.sleep('rest', '1h');
    });
  const first = await t.boot([handler(() => gate.opened)], { shutdownTimeout: 0 });
  const { id } = await first.streams.submit(t.stream, 'order', BY_GROUP);
  await untilSuspended(first, t.stream);
  await first.streams.add(t.stream, 'label');
  await untilTripped(first, t);
  await first.streams.job(t.stream, id).cancel();
  await until(() => log.includes('undo charge'));
  await first.close();

  const second = await t.boot([handler(() => undefined)]);
  await untilState(second.streams.job(t.stream, id), 'cancelled');
  expect((await groupOf(second, t)).state).toBe('tripped');
});

scenario('a batch counts as one run, and one bad member opens nothing', async (t) => {
  const carrier = provider();
  const options = { group: GROUP, size: 64, breaker: true, backoff: 0, retries: 1 };
  const Handler = recorder(StreamBatchHandler(t.stream, options), (batch) => {
    if (batch.some(({ payload }) => payload === 'poison')) decline();
    for (const { payload } of batch) carrier.call(payload);
  });
  const app = await t.boot([Handler]);
  carrier.isUp = true;
  await app.addAll(t.stream, ['poison', ...range(63)]);
  await app.untilDeadLetters(t.stream, 1);
  await t.drained();
  expect(changesIn(app)).toEqual([]);
});

scenario('a batch whose members all fail opens it before they are dead letters', async (t) => {
  const options = { group: GROUP, breaker: true, backoff: 0, retries: 1 };
  const Handler = recorder(StreamBatchHandler(t.stream, options), (batch) =>
    batch.forEach((member) => member.fail(new Error('down'))),
  );
  await (await t.boot()).addAll(t.stream, range(50));
  const app = await t.boot([Handler]);
  expect(await untilTripped(app, t)).toMatchObject({ deadLetters: 0 });
});

scenario('a step that the handler goes on without is no failure', async (t) => {
  const Handler = t.handler({ breaker: STAYS_OPEN }, (_, ctx) =>
    ctx.step('primary', decline, { retries: 0 }).catch(() => ctx.step('backup', () => 1)),
  );
  const app = await t.boot([Handler]);
  await app.addAll(t.stream, range(30));
  await t.drained();
  expect(changesIn(app)).toEqual([]);
});

scenario('a trial does not repeat a step with no retries', async (t) => {
  const charges: number[] = [];
  const Handler = t.handler({ breaker: TRIES_OFTEN }, (payload, ctx) =>
    ctx.step('charge', () => (charges.push(payload), decline()), { retries: 0 }),
  );
  const app = await t.boot([Handler]);
  await app.addAll(t.stream, range(8));
  await app.untilDeadLetters(t.stream, 8);
  expect(changesIn(app)).toEqual(['open']);
  expect(sorted(charges)).toEqual(range(8));
});

scenario('a trial passes over a bad message with a long line behind its key', async (t) => {
  const options = { ordered: true, breaker: { minimumRuns: 1, openFor: '1h' }, backoff: 0 };
  const Handler = t.handler(options, (payload) => payload === 'poison' && decline());
  const app = await t.boot([Handler]);
  const id = await app.streams.add(t.stream, 'poison', { key: 'a' });
  await untilTripped(app, t);
  await Promise.all(range(1500).map((n) => app.streams.add(t.stream, n, { key: 'a' })));
  await app.streams.add(t.stream, 'fine', { key: 'b' });
  await t.redis.hset(`{${t.stream}}:tripped:${GROUP}`, 'trial', id, 'trialAt', 0);
  await until(() => Handler.calls.length > 1);
  expect(Handler.payloads[1]).toBe('fine');
});

scenario('a deploy may shorten openFor, and rename the step that failed', async (t) => {
  const handler = (breaker, name, call) =>
    t.handler({ breaker, backoff: 0, retries: 9 }, (_, ctx) => ctx.step(name, call));
  const old = await t.boot([handler(STAYS_OPEN, 'label', decline)]);
  await old.addAll(t.stream, range(25));
  await untilTripped(old, t);
  await old.close();
  const app = await t.boot([handler(TRIES_OFTEN, 'print', () => 1)]);
  await t.drained();
  expect(changesIn(app)).toEqual(['closed']);
});

scenario('a deploy that removes the breaker closes it', async (t) => {
  const old = await t.boot([t.handler({ breaker: STAYS_OPEN, backoff: 0, retries: 9 }, decline)]);
  await old.addAll(t.stream, range(10));
  await untilTripped(old, t);
  await old.close();
  const Handler = t.handler();
  await t.boot([Handler]);
  await t.drained();
  expect(sorted(Handler.payloads)).toEqual(range(10));
});

scenario(
  'L6: processes that are killed during trials lose nothing, and the trials go on',
  async (t) => {
    const handler = { breaker: { minimumRuns: 2, openFor: 200 }, backoff: 0, retries: 5 };
    const [served, killed] = [new Set(), new Set()];
    const app = await t.boot();
    let phase = 'down';
    const workers = await Promise.all(
      range(3).map((index) =>
        t.worker({ module: { lease: '2s' }, handler }, async (payload) => {
          if (phase === 'up') return void served.add(payload);
          if (phase === 'down' || killed.size === 2) decline();
          killed.add(index);
          await workers[index].kill();
        }),
      ),
    );
    await app.addAll(t.stream, range(20));
    await untilTripped(app, t);
    phase = 'killing';
    await until(() => killed.size === 2);
    phase = 'up';
    await until(() => served.size === 20, 30_000);
    await t.drained();
    expect(await app.admin.deadLetters(t.stream)).toEqual([]);
  },
);

scenario('bad settings stop the boot', async (t) => {
  for (const breaker of [
    { failureRate: 50 },
    { failureRate: 0 },
    { minimumRuns: 0 },
    { open: 1 },
    'on',
  ])
    await expect(t.boot([t.handler({ breaker })])).rejects.toThrow('"breaker"');
});
