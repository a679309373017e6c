import { expect } from '@jest/globals';
import {
  defineStream,
  RetryLaterError,
  StreamBatchHandler,
  UnrecoverableError,
} from 'nestjs-redis-messaging';
import { z } from 'zod';
import { decline, range, recorder, sorted } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const batchHandler = (stream, options, behave?) =>
  recorder(StreamBatchHandler(stream, { group: GROUP, ...options }), behave);
const payloadsOf = (members) => members.map(({ payload }) => payload);
const batchesOf = (Handler) => Handler.payloads.map(payloadsOf);

scenario('a full batch starts at once, in stream order', async (t) => {
  const Handler = batchHandler(t.stream, { size: 700, wait: '1h' });
  const app = await t.boot([Handler]);
  const ids = await app.addAll(t.stream, range(2100));
  await t.drained();

  expect(batchesOf(Handler).map(({ length }) => length)).toEqual([700, 700, 700]);
  expect(batchesOf(Handler).flat()).toEqual(range(2100));
  expect(Handler.payloads.flat().map(({ ctx }) => ctx.id)).toEqual(ids);
});

scenario('a part batch starts after its wait, and keeps its leases until then', async (t) => {
  const Handler = batchHandler(t.stream, { size: 10, wait: '2s' });
  const app = await t.boot([Handler], { lease: '1s' });
  const start = Date.now();
  for (const n of range(3)) await app.streams.add(t.stream, n);
  await t.drained();

  expect(batchesOf(Handler)).toEqual([[0, 1, 2]]);
  expect(Handler.calls[0].at - start).toBeGreaterThanOrEqual(1990);
  expect(app.eventsOf('recovered')).toEqual([]);
});

scenario('concurrency counts whole batches', async (t) => {
  const gate = t.gate();
  const Handler = batchHandler(
    t.stream,
    { size: 3, wait: '1h', concurrency: 2 },
    () => gate.opened,
  );
  const app = await t.boot([Handler]);
  await app.addAll(t.stream, range(12));
  await until(() => Handler.calls.length >= 2);
  expect((await t.view()).unread).toHaveLength(6);
  gate.open();
  await t.drained();

  expect(batchesOf(Handler).flat()).toEqual(range(12));
});

scenario('each failed member has its own outcome, and the rest are acknowledged', async (t) => {
  const errors = {
    flaky: new Error('try again'),
    hopeless: new UnrecoverableError('no such card'),
  };
  const Handler = batchHandler(t.stream, { size: 3, backoff: 0 }, (members) => {
    for (const { payload, ctx, fail } of members)
      if (ctx.attempt === 1 && errors[payload]) fail(errors[payload]);
  });
  await (await t.boot()).addAll(t.stream, ['good', 'flaky', 'hopeless']);
  const app = await t.boot([Handler]);
  await t.drained();

  expect(batchesOf(Handler).flat()).toEqual(['good', 'flaky', 'hopeless', 'flaky']);
  expect(await app.admin.deadLetters(t.stream)).toMatchObject([
    { payload: 'hopeless', reason: 'unrecoverable' },
  ]);
});

for (const [name, retries, error] of [
  ['with retries', 2, new Error('bad row')],
  ['with no retries', 0, new Error('bad row')],
  ['as unrecoverable', 2, new UnrecoverableError('bad row')],
] as const) {
  scenario(`a member that makes its batch throw ${name} is the only dead letter`, async (t) => {
    const done = [];
    const Handler = batchHandler(
      t.stream,
      { size: 5, wait: '1h', retries, backoff: 0 },
      (members) => {
        if (payloadsOf(members).includes(2)) throw error;
        done.push(...payloadsOf(members));
      },
    );
    const app = await t.boot([Handler]);
    await app.addAll(t.stream, range(5));
    await t.drained();

    expect(sorted(done)).toEqual([0, 1, 3, 4]);
    expect(await app.admin.deadLetters(t.stream)).toMatchObject([
      { payload: 2, error: { message: 'bad row' } },
    ]);
    expect(
      await t.redis.exists(`{${t.stream}}:history:${GROUP}`, `{${t.stream}}:retries:${GROUP}`),
    ).toBe(0);
  });
}

scenario('a batch that asks to run later stays a batch, at no cost in attempts', async (t) => {
  const Handler = batchHandler(t.stream, { size: 3, wait: '1h', retries: 0 }, () => {
    if (Handler.calls.length === 1) throw new RetryLaterError(20);
  });
  const app = await t.boot([Handler]);
  await app.addAll(t.stream, range(3));
  await t.drained();

  expect(batchesOf(Handler).map(sorted)).toEqual([range(3), range(3)]);
  expect(Handler.payloads[1].map(({ ctx }) => ctx.attempt)).toEqual([1, 1, 1]);
});

scenario('unreadable, invalid and expired entries never reach the handler', async (t) => {
  const schema = z.number().transform(async (n) => n * 100);
  const Handler = batchHandler(defineStream(t.stream, { schema }), { size: 5, wait: '1h' });
  const app = await t.boot([Handler]);
  for (const fields of [['1'], ['{'], ['"text"'], ['2', '_expires', '1000000000000'], ['3']]) {
    await t.redis.xadd(t.stream, '*', '_payload', ...fields);
  }
  await t.drained();

  expect(batchesOf(Handler)).toEqual([[100, 300]]);
  expect(await app.admin.deadLetters(t.stream)).toMatchObject([
    { reason: 'invalid' },
    { reason: 'invalid' },
  ]);
  expect(app.eventsOf('expired')).toHaveLength(1);
});

scenario('each member has its own steps', async (t) => {
  const [charged, receipts] = [[], []];
  const Handler = batchHandler(t.stream, { size: 3, wait: '1h', backoff: 0 }, async (members) => {
    for (const { payload, ctx } of members) {
      const receipt = await ctx.step('charge', () => (charged.push(payload), payload));
      if (ctx.attempt > 1) receipts[payload] = receipt;
    }
    if (members.length > 1) decline();
  });
  const app = await t.boot([Handler]);
  await app.addAll(t.stream, range(3));
  await t.drained();

  expect(charged).toEqual(range(3));
  expect(receipts).toEqual(range(3));
});

scenario('a batch that returns after its timeout is not acknowledged', async (t) => {
  const Handler = batchHandler(
    t.stream,
    { size: 2, wait: '1h', timeout: 200, backoff: 0 },
    (members) => (members.length > 1 ? until(() => members[1].ctx.signal.aborted) : undefined),
  );
  const app = await t.boot([Handler]);
  await app.addAll(t.stream, range(2));
  await t.drained();

  expect(batchesOf(Handler)).toEqual([[0, 1], [0, 1], [0], [1]]);
});

scenario('shutdown gives a part batch back at once', async (t) => {
  const Waiting = batchHandler(t.stream, { size: 10, wait: '1h' });
  const app = await t.boot([Waiting], { lease: '1h' });
  await app.addAll(t.stream, range(3));
  await until(async () => (await t.view()).pending.length === 3);
  await app.close();
  const Next = t.handler();
  await t.boot([Next], { lease: '1h' });
  await t.drained();

  expect(Waiting.calls).toEqual([]);
  expect(Next.calls.map(({ payload, ctx }) => [payload, ctx.attempt])).toEqual([
    [0, 1],
    [1, 1],
    [2, 1],
  ]);
});

scenario('a bad size or wait stops the boot', async (t) => {
  for (const options of [{ size: 0 }, { size: 10_001 }, { wait: 'a while' }]) {
    await expect(t.boot([batchHandler(t.stream, options)])).rejects.toThrow(
      `Recording.handle: "${Object.keys(options)[0]}"`,
    );
  }
  await expect(t.boot([t.handler({ size: 5 } as any)])).rejects.toThrow('no option "size"');
});

scenario('an expired member is reported once, though its batch throws', async (t) => {
  const Handler = batchHandler(t.stream, { size: 2, wait: '1h', retries: 0 }, decline);
  const app = await t.boot([Handler]);
  await t.redis.xadd(t.stream, '*', '_payload', '1', '_expires', '1000000000000');
  await app.streams.add(t.stream, 2);
  await t.drained();

  expect(app.eventsOf('expired')).toHaveLength(1);
  expect(await app.admin.deadLetters(t.stream)).toMatchObject([{ payload: 2 }]);
});
