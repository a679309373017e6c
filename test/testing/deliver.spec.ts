import { expect, test } from '@jest/globals';
import { UseGuards } from '@nestjs/common';
import {
  Broadcast,
  defineChannel,
  defineSignal,
  defineStream,
  RedisMessagingModule,
  RetryLaterError,
  StreamBatchHandler,
  StreamHandler,
} from 'nestjs-redis-messaging';
import { deliver, deliverBroadcast } from 'nestjs-redis-messaging/testing';
import { z } from 'zod';
import { compile } from '../support/app.js';
import { recorder } from '../support/handlers.js';

const Orders = defineStream('orders', {
  schema: z.object({ cents: z.string().transform(Number) }),
});
const UserEvents = defineChannel('user:{userId}');
const declined = new Error('Declined');

class Handlers {
  readonly seen: unknown[] = [];

  @StreamHandler(Orders, { group: 'billing', retries: 1, backoff: '7s' })
  async bill({ cents }, ctx) {
    await ctx.step('charge', () => this.seen.push([cents, ctx.id, ctx.key, ctx.headers]));
    if (cents === 13) throw declined;
    if (cents === 0) throw new RetryLaterError('1m');
  }

  @StreamHandler('mails', { group: 'guarded' })
  @UseGuards({ canActivate: () => false })
  guarded() {}

  @StreamHandler('mails', { group: 'slow', timeout: 10 })
  slow(_mail, ctx) {
    return new Promise((resolve) => ctx.signal.addEventListener('abort', resolve));
  }

  @StreamBatchHandler('rows', { group: 'import' })
  load([row]) {
    if (row.payload === 'bad') row.fail(declined);
  }

  @Broadcast(UserEvents)
  onUser(event, ctx) {
    if (event === 'bad') throw declined;
    this.seen.push([event, ctx.params]);
  }

  @Broadcast('user:*')
  onAny(_event, ctx) {
    this.seen.push(ctx.pattern);
  }
}

async function setUp(imports: any[] = []) {
  const module = await compile({ imports, providers: [Handlers] });
  return { module, seen: module.get(Handlers).seen };
}

test("the handler gets the schema's output and the context", async () => {
  const { module, seen } = await setUp();
  const options = { id: '5-1', key: 'ada', headers: { trace: 't' } };
  expect(await deliver(module, Orders, { cents: '99' }, options)).toEqual({
    status: 'acknowledged',
    steps: { charge: 1 },
  });
  expect(seen).toEqual([[99, '5-1', 'ada', { trace: 't' }]]);
});

test('a failure is retried, and then dead-lettered without repeating its step', async () => {
  const { module, seen } = await setUp();
  const first = await deliver(module, Orders, { cents: '13' });
  expect(first).toEqual({ status: 'retry', error: declined, delay: 7000, steps: { charge: 1 } });
  const second = await deliver(module, Orders, { cents: '13' }, { attempt: 2, steps: first.steps });
  expect(second).toMatchObject({ status: 'dead-letter', reason: 'failed', error: declined });
  expect(seen).toHaveLength(1);
});

test.each([
  ['orders', { cents: '0' }, { attempt: 9 }, { status: 'retry', delay: 60_000 }],
  ['orders', { cents: 5 }, {}, { status: 'dead-letter', reason: 'invalid' }],
  ['mails', 1, { group: 'guarded' }, { status: 'dead-letter', reason: 'unrecoverable' }],
  ['mails', 1, { group: 'slow' }, { status: 'retry', error: { code: 'HANDLER_TIMEOUT' } }],
  ['rows', 'good', {}, { status: 'acknowledged' }],
  ['rows', 'bad', {}, { status: 'retry', error: declined }],
])('%s takes %j with %j', async (stream, payload, options, outcome) => {
  expect(await deliver((await setUp()).module, stream, payload, options)).toMatchObject(outcome);
});

test("the module's overrides apply", async () => {
  const overrides = [{ stream: 'orders', retries: 0 }];
  const connection = { path: '/dev/null' };
  const { module } = await setUp([RedisMessagingModule.forRoot({ connection, overrides })]);
  expect(await deliver(module, Orders, { cents: '13' })).toMatchObject({ reason: 'failed' });
});

test('says which handlers there are, where the choice is unclear', async () => {
  const { module } = await setUp();
  await expect(deliver(module, 'mails', 1)).rejects.toThrow(/several handlers, so name a "group"/);
  await expect(deliver(module, 'order', 1)).rejects.toThrow(
    /no handler.*"orders" \(group "billing"/,
  );
  await expect(deliverBroadcast(module, 'news', 1)).rejects.toThrow(/no handler takes "news"/);
});

test('a broadcast reaches the handlers of its channel, and a named glob', async () => {
  const { module, seen } = await setUp();
  await deliverBroadcast(module, UserEvents.for({ userId: 'ada' }), new Date(0));
  await deliverBroadcast(module, 'user:bob', 2, { pattern: 'user:*' });
  expect(seen).toEqual([
    ['1970-01-01T00:00:00.000Z', { userId: 'ada' }],
    [2, { userId: 'bob' }],
    'user:*',
  ]);
  await expect(deliverBroadcast(module, 'user:ada', 'bad')).rejects.toBe(declined);
});

test('deliver keeps a step that is still running when the handler throws', async () => {
  class Hasty {
    @StreamHandler('orders', { group: 'billing' })
    bill(_order, ctx) {
      void ctx.step('charge', () => new Promise((resolve) => setImmediate(resolve, 'ch_1')));
      throw declined;
    }
  }
  class Slower {
    @StreamHandler('orders', { group: 'billing' })
    async bill(order, ctx) {
      new Hasty().bill(order, ctx);
    }
  }

  for (const provider of [Hasty, Slower]) {
    const outcome = await deliver(await compile({ providers: [provider] }), 'orders', 1);
    expect(outcome).toMatchObject({ status: 'retry', steps: { charge: 'ch_1' } });
  }
});

test('deliver stops at a wait, goes past one that has an outcome, and undoes what it gives up', async () => {
  const Flows = defineStream('flows', { result: z.number() });
  const Packed = defineSignal(Flows, 'packed');
  const refunds = [];
  const handler = recorder(
    StreamHandler(Flows, { group: 'shop', retries: 0, onExhausted: 'undo' }),
    async (_, ctx) => {
      await ctx.step('charge', () => 'ch_1', { undo: (charge) => refunds.push(charge) });
      const [parcel, label] = await Promise.all([
        ctx.waitFor('packed', Packed.for(1), { timeout: '3d' }),
        ctx.child('label', 'labels', 1, { group: 'printer', undo: () => {} }),
      ]);
      if (parcel === undefined) throw declined;
      return parcel + label;
    },
  );
  const module = await compile({ providers: [handler] });
  const run = (steps) => deliver(module, Flows, 1, { steps });

  const { steps, ...first } = await run({});
  expect([first, steps]).toEqual([
    { status: 'suspended', waits: ['packed', 'label'] },
    { charge: 'ch_1' },
  ]);
  expect(await run({ ...steps, packed: 1, label: 2 })).toMatchObject({
    status: 'acknowledged',
    result: 3,
  });
  expect(await run({ ...steps, packed: undefined, label: 2 })).toMatchObject({
    status: 'dead-letter',
    error: declined,
    undone: ['charge', 'label'],
  });
  expect(refunds).toEqual(['ch_1']);
  expect((await run({ ...steps, packed: 'a', label: 'b' })).error.message).toContain(
    "result can't be stored",
  );
});
