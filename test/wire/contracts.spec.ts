import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import {
  Broadcast,
  bytesCodec,
  defineChannel,
  defineStream,
  StreamHandler,
  textCodec,
} from 'nestjs-redis-messaging';
import * as v from 'valibot';
import { z } from 'zod';
import { range, recorder } from '../support/handlers.js';
import { rawEntries } from '../support/outside-view.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const handlerOf = (contract, options = {}) =>
  recorder<any>(StreamHandler(contract, { group: GROUP, ...options }));
const refusal = (pattern) => ({
  code: 'INVALID_PAYLOAD',
  outcome: 'not-sent',
  message: expect.stringMatching(pattern),
});

const LIBRARIES: Record<string, Record<string, any>> = {
  Zod: {
    order: z.object({
      items: z.array(z.object({ price: z.number().transform((price) => price * 100) })),
      currency: z.string().default('EUR'),
    }),
    dated: z.object({ at: z.date() }),
    uneven: z.number().refine(async (n) => sleep(n % 3 === 0 ? 15 : 0, n >= 0)),
  },
  Valibot: {
    order: v.object({
      items: v.array(
        v.object({
          price: v.pipe(
            v.number(),
            v.transform((price) => price * 100),
          ),
        }),
      ),
      currency: v.optional(v.string(), 'EUR'),
    }),
    dated: v.object({ at: v.date() }),
    uneven: v.pipeAsync(
      v.number(),
      v.checkAsync((n) => sleep(n % 3 === 0 ? 15 : 0, n >= 0)),
    ),
  },
};

for (const [library, { order, dated, uneven }] of Object.entries(LIBRARIES)) {
  scenario(`${library}: the input travels, and a transform applies once`, async (t) => {
    const Orders = defineStream(t.stream, { schema: order });
    const News = defineChannel(t.channel, { schema: order });
    const [Handler, Listener] = [handlerOf(Orders), recorder(Broadcast(News))];
    const app = await t.boot([Handler, Listener]);
    const observed = t.collect(app.pubsub.observe(News));
    const input = { items: [{ price: 3 }] };
    const output = { items: [{ price: 300 }], currency: 'EUR' };
    await app.streams.add(Orders, input);
    await app.streams.schedule(Orders, input, { delay: 0 });
    await app.pubsub.publish(News, input);
    await until(() => Handler.calls.length === 2 && Listener.calls.length && observed.length);

    expect(Handler.payloads).toEqual([output, output]);
    expect(Listener.payloads).toEqual([output]);
    expect(observed).toEqual([{ channel: t.channel, payload: output }]);
    expect(String((await rawEntries(t.redis, t.stream))[0]._payload)).toBe(JSON.stringify(input));
    const replayed = [];
    for await (const { payload } of app.streams.replay(Orders)) replayed.push(payload);
    expect(replayed).toEqual([output, output]);
  });

  scenario(`${library}: the sender refuses what the handler would, by its field`, async (t) => {
    const app = await t.boot();
    for (const [schema, payload, field] of [
      [order, { items: [{ price: 1 }, { price: '2' }] }, /payload\.items\[1\]\.price/],
      [dated, { at: new Date() }, /payload\.at/],
    ]) {
      const Orders = defineStream(t.stream, { schema });
      await expect(app.streams.add(Orders, payload)).rejects.toMatchObject(refusal(field));
      await expect(app.streams.schedule(Orders, payload, { delay: 0 })).rejects.toMatchObject(
        refusal(field),
      );
      await expect(
        app.pubsub.publish(defineChannel(t.channel, { schema }), payload),
      ).rejects.toMatchObject(refusal(field));
    }
    expect(await t.redis.exists(t.stream, `{${t.stream}}:scheduled`)).toBe(0);
  });

  scenario(
    `${library}: another program's bad message is set aside, and the next one runs`,
    async (t) => {
      const Handler = handlerOf(defineStream(t.stream, { schema: order }));
      const Listener = recorder(Broadcast(defineChannel(t.channel, { schema: order })));
      const app = await t.boot([Handler, Listener]);
      const bad = { items: [{ price: 'free' }] };
      for (const payload of [bad, { items: [] }]) {
        await app.streams.add(t.stream, payload);
        await app.pubsub.publish(t.channel, payload);
      }
      await t.drained();
      await until(() => Listener.calls.length);

      expect(await app.admin.deadLetters(t.stream)).toMatchObject([
        {
          reason: 'invalid',
          attempts: 1,
          payload: bad,
          error: { message: expect.stringContaining('payload.items[0].price') },
        },
      ]);
      expect(Handler.payloads).toEqual([{ items: [], currency: 'EUR' }]);
      expect(Listener.payloads).toEqual(Handler.payloads);
      expect(app.eventsOf('broadcast-failed')).toHaveLength(1);
    },
  );

  scenario(
    `${library}: an async schema keeps the order, around a refused message too`,
    async (t) => {
      const Orders = defineStream(t.stream, { schema: uneven });
      const News = defineChannel(t.channel, { schema: uneven });
      const [Handler, Listener] = [handlerOf(Orders), recorder(Broadcast(News))];
      const app = await t.boot([Handler, Listener]);
      const observed = t.collect(app.pubsub.observe(News));
      const results = await Promise.allSettled(
        [0, 1, -1, ...range(12).slice(2)].flatMap((n) => [
          app.streams.add(n === 4 ? t.stream : Orders, n),
          app.pubsub.publish(n === 4 ? t.channel : News, n),
        ]),
      );
      await until(() =>
        [Handler.calls, Listener.calls, observed].every(({ length }) => length >= 12),
      );

      expect(results.filter(({ status }) => status === 'rejected')).toHaveLength(2);
      expect(Handler.payloads).toEqual(range(12));
      expect(Listener.payloads).toEqual(range(12));
      expect(observed.map(({ payload }) => payload)).toEqual(range(12));
    },
  );
}

scenario('shutdown waits for a write whose schema is still checking', async (t) => {
  const app = await t.boot();
  const schema = z.number().refine(async () => sleep(300, true));
  const writes = Promise.allSettled([
    app.streams.add(defineStream(t.stream, { schema }), 1),
    app.streams.schedule(defineStream(t.stream, { schema }), 2, { delay: '1h' }),
    app.pubsub.publish(defineChannel(t.channel, { schema }), 3),
  ]);
  await app.close();

  expect((await writes).map(({ status }) => status)).toEqual(Array(3).fill('fulfilled'));
  expect(await t.redis.xlen(t.stream)).toBe(1);
});

scenario(
  'a schema that never answers fails its write in time, and holds up no other',
  async (t) => {
    const app = await t.boot([], { sendTimeout: '1s' });
    const schema = z.number().refine(() => new Promise(() => {}));
    let failure;
    app.streams.add(defineStream(t.stream, { schema }), 1).catch((error) => (failure = error));
    await until(() => failure, 5000);
    await app.streams.add(t.stream, 2);

    expect(failure).toMatchObject({ outcome: 'not-sent' });
    expect(await t.redis.xlen(t.stream)).toBe(1);
  },
);

scenario('a run that was aborted during its schema check never calls the handler', async (t) => {
  const gate = t.gate();
  let checks = 0;
  const validate = (value) => (checks++, gate.opened.then(() => ({ value })));
  const Handler = handlerOf(defineStream(t.stream, { schema: { '~standard': { validate } } }));
  const app = await t.boot([Handler], { shutdownTimeout: 50 });
  await app.streams.add(t.stream, 1);
  await until(() => checks);
  await app.close();
  gate.open();

  expect((await t.view()).pending).toHaveLength(1);
  expect(Handler.calls).toEqual([]);
});

scenario("a channel's parameter stays text, and reaches no other user", async (t) => {
  const Events = defineChannel(`${t.id}:user:{userId}:events`);
  const Listener = recorder<any>(Broadcast(Events));
  const app = await t.boot([Listener], { prefix: 'shop:' });
  const users = ['7', '*', '7:events', 'a:b', 'a%3Ab', '[7]', '?', '{userId}', '\\', 'zoë 😀'];
  const inboxes = users.map((userId) => t.collect(app.pubsub.observe(Events.for({ userId }))));
  const everything = t.collect(app.pubsub.observePattern(Events));
  await app.pubsub.publish(`${t.id}:user:7:admin:events`, 'of another family');
  for (const userId of users) await app.pubsub.publish(Events.for({ userId }), { userId });
  await until(
    () =>
      everything.length >= users.length &&
      Listener.calls.length >= users.length &&
      inboxes.at(-1).length,
  );

  const expected = users.map((userId) => ({ userId }));
  expect(inboxes.map((inbox) => inbox.map(({ payload }) => payload))).toEqual(
    expected.map((one) => [one]),
  );
  expect(Listener.calls.map(({ ctx }) => ctx.params)).toEqual(expected);
  expect(everything.map(({ params }) => params)).toEqual(expected);
  await expect(app.pubsub.publish(Events, 1)).rejects.toThrow('.for({ userId })');
  expect(() => app.pubsub.observe(Events)).toThrow('.for({ userId })');
});

scenario("field and prefix: false read and write another program's stream", async (t) => {
  const Theirs = defineStream(t.stream, { field: 'data', prefix: false });
  const Handler = handlerOf(Theirs);
  const app = await t.boot([Handler], { prefix: `${t.id}:` });
  await t.redis.xadd(t.stream, '*', 'type', 'paid', 'data', '{"id":1}');
  await t.redis.xadd(t.stream, '*', 'body', '{"id":2}');
  await app.streams.add(Theirs, { id: 3 });
  await app.streams.schedule(Theirs, { id: 4 }, { delay: 0 });
  await until(() => Handler.calls.length === 3);

  expect(Handler.payloads).toEqual([{ id: 1 }, { id: 3 }, { id: 4 }]);
  expect(Handler.calls[0].ctx.headers).toEqual({ type: 'paid' });
  expect((await rawEntries(t.redis, t.stream))[2]).toEqual({ data: Buffer.from('{"id":3}') });
  expect(await app.untilDeadLetters(Theirs, 1)).toMatchObject([
    { reason: 'invalid', error: { message: expect.stringContaining('"data"') } },
  ]);
});

scenario("format 'fields' writes flat text, which is what the schema sees", async (t) => {
  const flat = (amount) =>
    defineStream(t.stream, { format: 'fields', schema: z.object({ amount }) });
  const Handler = handlerOf(flat(z.coerce.number()));
  const app = await t.boot([Handler]);
  await expect(app.streams.add(flat(z.number()), { amount: 1 })).rejects.toMatchObject(
    refusal(/payload\.amount/),
  );
  await app.streams.add(flat(z.coerce.number()), { amount: 4999 });
  await t.drained();

  expect(await rawEntries(t.redis, t.stream)).toEqual([{ amount: Buffer.from('4999') }]);
  expect(Handler.payloads).toEqual([{ amount: 4999 }]);
});

for (const [name, codec, payloads] of [
  ['textCodec', textCodec, ['42', '', '{"a":1}']],
  ['bytesCodec', bytesCodec, [Buffer.from(range(256)), Buffer.alloc(0), Buffer.from('42')]],
] as any[]) {
  scenario(`${name} carries its payloads unchanged, and refuses others`, async (t) => {
    const Stream = defineStream(t.stream, { codec });
    const Channel = defineChannel(t.channel, { codec });
    const [Handler, Listener] = [handlerOf(Stream), recorder(Broadcast(Channel))];
    const app = await t.boot([Handler, Listener]);
    for (const payload of payloads) await app.streams.add(Stream, payload);
    for (const payload of payloads) await app.streams.schedule(Stream, payload, { delay: 0 });
    for (const payload of payloads) await app.pubsub.publish(Channel, payload);
    await until(() => Handler.calls.length === 6 && Listener.calls.length === 3);

    expect(Handler.payloads).toEqual([...payloads, ...payloads]);
    expect(Listener.payloads).toEqual(payloads);
    await expect(app.streams.add(Stream, 42)).rejects.toMatchObject(refusal(name));
  });
}

test.each<[string, () => unknown]>([
  ['the name', () => defineStream(' orders')],
  ['Standard Schema', () => defineStream('orders', { schema: {} } as any)],
  ['Did you mean "schema"', () => defineStream('orders', { Schema: z.string() } as any)],
  ['encode(value)', () => defineStream('orders', { codec: JSON } as any)],
  ["'json' or 'fields'", () => defineStream('orders', { format: 'xml' } as any)],
  ['leave out', () => defineStream('orders', { format: 'fields', field: 'data' })],
  ['a name other than', () => defineStream('orders', { field: '_key' })],
  ['separator', () => defineChannel('user:{a}{b}')],
  ['used once', () => defineChannel('{a}:{a}')],
  ['"userId"', () => defineChannel('user:{userId}').for({} as any)],
  ['"userId"', () => defineChannel('user:{userId}').for({ userId: '' })],
])('a bad contract is refused: %s', (message, define) => {
  expect(define).toThrow(message);
});

scenario('a contract of the wrong kind is refused', async (t) => {
  const app = await t.boot();
  await expect(app.streams.add(defineChannel(t.channel) as any, 1)).rejects.toThrow('defineStream');
  await expect(app.pubsub.publish(defineStream(t.stream) as any, 1)).rejects.toThrow(
    'defineChannel',
  );
  await expect(t.boot([handlerOf(defineChannel(t.channel))])).rejects.toThrow(
    /Recording\.handle.*defineStream/,
  );
});
