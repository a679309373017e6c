// One file, since the parser takes a second to load.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { describe, expect, test } from '@jest/globals';
import { Injectable, Scope } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { toStandardJsonSchema } from '@valibot/to-json-schema';
import {
  Broadcast,
  bytesCodec,
  DeadLetterHandler,
  defineChannel,
  defineQueue,
  defineSignal,
  defineStream,
  QueueHandler,
  RedisMessagingModule,
  Repeat,
  StreamBatchHandler,
  StreamHandler,
  textCodec,
} from 'nestjs-redis-messaging';
import { createAsyncApiDocument } from 'nestjs-redis-messaging/asyncapi';
import * as v from 'valibot';
import { z } from 'zod';
import { compile } from '../support/app.js';
import { recorder } from '../support/handlers.js';
import { cleanUps, redis, server, setUpRedis } from '../support/spec-redis.js';
import { until } from '../support/until.js';
import { appWith, checkerOf, documentOf, expectValid, INFO, resolve, UNUSED } from './documents.js';

const order = z.object({ id: z.string(), amount: z.int().positive() });
const Orders = defineStream('orders', { schema: order, result: z.object({ url: z.string() }) });
const Events = defineStream('events', {
  types: {
    placed: z.object({ items: z.array(z.string()) }),
    paid: z.object({ cents: z.number() }),
    lost: z.object({}),
  },
  defaultType: 'placed',
});
const Emails = defineQueue('queue:emails', {
  schema: toStandardJsonSchema(v.object({ to: v.string() })),
});
const UserEvents = defineChannel('user.{userId}.events');

const addressesOf = ({ channels }) => Object.values(channels).map(({ address }) => address);

/** The address as a reader of AsyncAPI fills it in. */
const filledIn = ({ address, parameters }, values = {}) =>
  address.replace(/\{([^}]+)\}/g, (_, name) => values[name] ?? parameters[name].default);

/** The first message that an operation lists. */
const messageOf = (document, operation) =>
  resolve(document, document.operations[operation].messages[0]);

/** The document of an app that only sends this schema, and a check of its payloads. */
async function schemaDocument(schema) {
  const made = await documentOf([], { sends: [defineStream('things', { schema })] });
  const accepts = checkerOf(made.document, made.document.operations.send_things.messages[0]);
  return { ...made, accepts, payload: made.document.components.schemas.things };
}

describe('handlers and sends', () => {
  const shop = () =>
    documentOf(
      [
        StreamHandler(Orders, { group: 'billing' }),
        StreamBatchHandler(Orders, { group: 'archive' }),
        StreamHandler(Events.types.placed, { group: 'ledger', ordered: true }),
        StreamHandler(Events.types.paid, { group: 'ledger' }),
        QueueHandler(Emails),
        Broadcast(UserEvents),
        Broadcast('cache:?:*'),
        DeadLetterHandler(Orders, { group: 'billing' }),
        Repeat('report', { every: '1h' }),
      ],
      { prefix: 'shop:', channelPrefix: 'live:', sends: [Events, defineStream('audit')] },
    );

  test('Zod, Valibot and no schema give a valid document, with no warning', async () => {
    const { document, warnings } = await shop();
    await expectValid(document);
    expect(warnings).toEqual([]);
    expect(document).toMatchObject({ asyncapi: '3.0.0', info: INFO });
    expect(resolve(document, messageOf(document, 'receive_orders_billing').payload)).toMatchObject({
      required: ['id', 'amount'],
    });
    expect(resolve(document, messageOf(document, 'receive_queue_emails').payload)).toEqual({
      type: 'object',
      properties: { to: { type: 'string' } },
      required: ['to'],
    });
    expect(messageOf(document, 'send_audit').payload).toEqual({});
  });

  test('each group has an operation, and ticks and dead letters have none', async () => {
    const { operations } = (await shop()).document;
    expect(
      Object.entries(operations).map(([id, each]) => [id, each.action, each['x-redis']]),
    ).toEqual([
      ['receive_cache', 'receive', undefined],
      ['receive_user_userId_events', 'receive', undefined],
      ['send_audit', 'send', undefined],
      ['receive_events_ledger', 'receive', { group: 'ledger', orderedBy: '_key' }],
      ['send_events', 'send', undefined],
      ['receive_orders_archive', 'receive', { group: 'archive' }],
      ['receive_orders_billing', 'receive', { group: 'billing' }],
      ['receive_queue_emails', 'receive', { group: 'queue:emails' }],
    ]);
  });

  test('a channel has its name in Redis, and a glob has no address', async () => {
    const { channels } = (await shop()).document;
    expect(Object.values(channels).map((each) => [each.address, each['x-redis']])).toEqual([
      [null, { type: 'pattern', name: 'live:cache:?:*' }],
      ['live:user.{userId}.events', { type: 'channel', name: 'live:user.{userId}.events' }],
      ['shop:audit', { type: 'stream', name: 'shop:audit' }],
      ['shop:events', { type: 'stream', name: 'shop:events' }],
      ['shop:orders', { type: 'stream', name: 'shop:orders' }],
      [null, undefined],
      ['shop:queue:emails', { type: 'list', name: 'shop:queue:emails' }],
    ]);
    expect(channels.user_userId_events.parameters).toEqual({
      userId: { description: expect.stringContaining('["%",":","*","?","[","]","\\\\","."]') },
    });
  });

  test('an operation lists its own event types, and only the default type needs no field', async () => {
    const { document } = await shop();
    const typesOf = (id) =>
      document.operations[id].messages
        .map((each) => resolve(document, each))
        .map(({ name, headers }) => [name, headers.properties._type.const, headers.required]);
    const handled = [
      ['placed', 'placed', undefined],
      ['paid', 'paid', ['_type']],
    ];
    expect(typesOf('receive_events_ledger')).toEqual(handled);
    expect(typesOf('send_events')).toEqual([...handled, ['lost', 'lost', ['_type']]]);
    expect(Object.keys(document.channels.events.messages)).toHaveLength(3);
  });

  test("a result is the reply of a handler's operation, but not of a batch handler's", async () => {
    const { document } = await shop();
    const { reply } = document.operations.receive_orders_billing;
    const accepts = checkerOf(document, reply.messages[0]);
    expect([accepts({ url: 'a' }), accepts({ url: 1 })]).toEqual([true, false]);
    expect(document.operations.receive_orders_archive).not.toHaveProperty('reply');
  });

  test("a handler on a bare name has the messages of the stream's contract", async () => {
    const { document } = await documentOf([StreamHandler('events', { group: 'audit' })], {
      sends: [Events.types.paid, Events.types.lost, Events.types.paid],
    });
    const { receive_events_audit: receive, send_events: send } = document.operations;
    expect(send.messages.map((each) => resolve(document, each).name)).toEqual(['paid', 'lost']);
    expect(receive.messages).toEqual(send.messages);
  });

  test('two contracts for one stream share a message only if they agree', async () => {
    const handlerOf = (group, schema) => StreamHandler(defineStream('a', { schema }), { group });
    const { document } = await documentOf([
      handlerOf('one', z.string()),
      handlerOf('two', z.string()),
      handlerOf('strict', z.string().max(3)),
    ]);
    const { receive_a_one, receive_a_two, receive_a_strict } = document.operations;
    expect(receive_a_one.messages).toEqual(receive_a_two.messages);
    expect(receive_a_one.messages).not.toEqual(receive_a_strict.messages);
    expect(document.channels.a.description).toContain('must fit them all');
  });

  test('a codec gives the content type', async () => {
    const own = { encode: String, decode: Number };
    const { document, warnings } = await documentOf([], {
      sends: [
        defineStream('a', { field: 'line', codec: textCodec }),
        defineQueue('b', { codec: bytesCodec, schema: z.instanceof(Buffer) }),
        defineChannel('c', { codec: own }),
      ],
    });
    expect(['send_a', 'send_b', 'send_c'].map((id) => messageOf(document, id))).toMatchObject([
      { contentType: 'text/plain', payload: { type: 'string' }, 'x-redis': { field: 'line' } },
      { contentType: 'application/octet-stream', payload: { format: 'binary' } },
      { contentType: 'application/octet-stream', description: expect.stringContaining('own') },
    ]);
    expect(warnings).toEqual([]);
  });

  test('a named instance has a document of its own, with its request-scoped handlers', async () => {
    @Injectable({ scope: Scope.REQUEST })
    class Scoped {
      @StreamHandler('clicks', { group: 'count', instance: 'stats' })
      count() {}
    }
    const app = await compile({
      imports: [
        RedisMessagingModule.forRoot({ connection: UNUSED }),
        RedisMessagingModule.forRoot({ name: 'stats', connection: UNUSED, prefix: 'stats:' }),
      ],
      providers: [Scoped, recorder(StreamHandler('orders', { group: 'billing' }))],
    });
    expect(addressesOf(createAsyncApiDocument(app, INFO))).toEqual(['orders']);
    expect(addressesOf(createAsyncApiDocument(app, { ...INFO, instance: 'stats' }))).toEqual([
      'stats:clicks',
    ]);
  });
});

const NAMES = ['a:b', 'a/b', 'a.b', 'a_b', 'a_b_2', '{a}b', '{a:b}', 'a}{', 'a?b#c', 'a~1 %b'];
const names = [...NAMES, '注文', '請求', '__proto__', 'constructor', 'x-a'];
const oddHandlers = names.map((name, index) =>
  StreamHandler(defineStream(name, { schema: z.literal(index) }), { group: name }),
);

describe('odd names', () => {
  test('each has a valid id, its own schema, and an address that gives its key', async () => {
    const { document } = await documentOf(oddHandlers, {
      sends: [defineChannel('a:b'), defineStream('t', { types: ['a:b', 'a/b'] })],
    });
    const { channels, operations, components } = document;
    const messages = Object.values(channels).map((each) => each.messages);
    const ids = [channels, operations, components.schemas, ...messages].flatMap(Object.keys);
    expect(ids.filter((id) => !/^[\w-]+$/.test(id))).toEqual([]);
    expect(Object.keys(channels)).toHaveLength(names.length + 2);
    expect(Object.keys(channels.t.messages)).toHaveLength(2);

    const found = names.map((name) => {
      const [id, { channel }] = Object.entries(operations).find(
        ([, each]) => each['x-redis']?.group === name,
      );
      const schema = resolve(document, messageOf(document, id).payload);
      return [filledIn(resolve(document, channel)), schema.const];
    });
    expect(found).toEqual(names.map((name, index) => [name, index]));
  });

  test('the order of providers changes nothing', async () => {
    const [first, second] = [
      await documentOf(oddHandlers),
      await documentOf(oddHandlers.toReversed()),
    ];
    expect(JSON.stringify(second)).toBe(JSON.stringify(first));
  });

  test("a prefix's hash tag stays apart from a parameter of the same name", async () => {
    const { document } = await documentOf([], {
      prefix: '{shop}:',
      sends: [defineStream('orders'), defineChannel('open#{shop}:{_id}')],
    });
    const [channel, stream] = Object.values(document.channels);
    expect([stream.address, filledIn(stream)]).toEqual(['{shop}:orders', '{shop}:orders']);
    expect(filledIn(channel, { shop: 'oslo', _id: '7' })).toBe('{shop}:open#oslo:7');
  });
});

const zodTree = z.object({
  name: z.string(),
  get children() {
    return z.array(zodTree);
  },
});
const valibotTree = v.object({ name: v.string(), children: v.array(v.lazy(() => valibotTree)) });
const tree = (name) => ({
  name: 'a',
  children: [{ name: 'b', children: [{ name, children: [] }] }],
});
const RECURSIVE = [
  ['the root', zodTree, tree],
  ['a definition', z.object({ default: zodTree }), (name) => ({ default: tree(name) })],
  ['a definition with an odd name', zodTree.meta({ id: 'a/b ~c%' }), tree],
  ["Valibot's $defs", toStandardJsonSchema(valibotTree), tree],
];

// They share one document, since each run of the parser takes half a second.
test('odd names, a hash tag, and recursive and partial schemas give a valid document', async () => {
  const { document } = await documentOf(oddHandlers, {
    prefix: '{shop}:',
    sends: [
      ...RECURSIVE.map(([name, schema]) => defineStream(name, { schema })),
      defineStream('dates', { schema: z.object({ at: z.coerce.date(), other: z.custom() }) }),
      defineStream('t', { types: ['a:b', 'a/b'], format: 'fields' }),
      defineChannel('open#{shop}:{$id}'),
      defineQueue('bytes', { codec: bytesCodec }),
    ],
  });
  await expectValid(document);
});

describe('schemas', () => {
  test.each(RECURSIVE)('a reference to %s checks nested values', async (_, schema, payloadWith) => {
    const { accepts } = await schemaDocument(schema);
    expect([accepts(payloadWith('c')), accepts(payloadWith(3))]).toEqual([true, false]);
  });

  test('data that looks like a reference stays as it is', async () => {
    const { payload } = await schemaDocument(z.object({ $ref: z.string() }).default({ $ref: '#' }));
    expect(payload).toMatchObject({
      properties: { $ref: { type: 'string' } },
      default: { $ref: '#' },
    });
  });

  test('the payload is what a sender gives, before transforms and defaults', async () => {
    const { accepts, warnings } = await schemaDocument(
      z.object({ count: z.string().transform(Number), note: z.string().default('') }),
    );
    expect([accepts({ count: '1' }), accepts({ count: 1 })]).toEqual([true, false]);
    expect(warnings).toEqual([]);
  });

  test('z.coerce.date() is ISO text, and the rest is kept, with a warning', async () => {
    const { payload, warnings } = await schemaDocument(
      z.object({ id: z.string(), at: z.coerce.date(), other: z.custom() }),
    );
    expect(payload.properties).toEqual({
      id: { type: 'string' },
      at: { type: 'string', format: 'date-time' },
      other: {},
    });
    expect(warnings).toEqual([expect.stringMatching(/"things" can't be converted whole \(Date/)]);
  });

  test("a Valibot schema keeps all but its own check, and warns once for all of a contract's uses", async () => {
    const schema = toStandardJsonSchema(v.pipe(v.string(), v.check(Boolean), v.minLength(2)));
    const Things = defineStream('things', { schema });
    const { document, warnings } = await documentOf([StreamHandler(Things, { group: 'a' })], {
      sends: [Things],
    });
    expect(document.components.schemas).toEqual({ things: { type: 'string', minLength: 2 } });
    expect(warnings).toEqual([expect.stringContaining('"check"')]);
  });

  const failing = () => {
    throw new Error('No draft 7');
  };
  test.each([
    ['no converter', v.string(), /"things" has no JSON Schema.*toStandardJsonSchema/],
    [
      'a converter that throws',
      { '~standard': { validate: (value) => ({ value }), jsonSchema: { input: failing } } },
      /"things" can't be converted \(No draft 7\)/,
    ],
  ])('a schema with %s allows any value, with a warning', async (_, schema, warning) => {
    const { payload, warnings } = await schemaDocument(schema);
    expect(payload).toEqual({});
    expect(warnings).toEqual([expect.stringMatching(warning)]);
  });
});

describe('bad options', () => {
  test.each([
    [undefined, /must be an object of options/],
    [{ version: '1' }, /"title" must be text, but it is undefined/],
    [{ title: 'Shop', version: 1 }, /"version" must be text, but it is 1/],
    [{ ...INFO, send: [] }, /no option "send". Did you mean "sends"/],
    [{ ...INFO, sends: Orders }, /"sends" must be an array/],
    [{ ...INFO, sends: [Orders, 'orders'] }, /"sends"\[1\] must be a contract from defineStream/],
    [{ ...INFO, sends: [defineSignal(Orders, 'packed')] }, /"sends"\[0\] must be a contract/],
    [{ ...INFO, instance: 'stats' }, /instance "stats", and no RedisMessagingModule.forRoot/],
  ])('case %# is refused with its cause', async (options, cause) => {
    const app = await appWith([]);
    expect(() => createAsyncApiDocument(app, options)).toThrow(
      expect.objectContaining({ code: 'INVALID_OPTION', message: expect.stringMatching(cause) }),
    );
  });

  test('an app that was not awaited, or lacks the module, is refused', async () => {
    const compiling = compile({});
    expect(() => createAsyncApiDocument(compiling, INFO)).toThrow('the app must be a Nest app');
    const app = await compiling;
    expect(() => createAsyncApiDocument(app, INFO)).toThrow('no RedisMessagingModule');
  });
});

describe('Redis', () => {
  setUpRedis();

  test('before the boot nothing connects, and the document has no address or password', async () => {
    const peers = [];
    const listener = createServer((socket) => {
      peers.push(socket.remotePort);
      socket.destroy();
    }).listen(0, '127.0.0.1');
    await once(listener, 'listening');
    cleanUps.push(() => new Promise((closed) => listener.close(closed)));
    const { port } = listener.address();

    const { document } = await documentOf(
      [StreamHandler(Orders, { group: 'billing' }), Broadcast(UserEvents)],
      { connection: `redis://ada:hunter2@127.0.0.1:${port}`, sends: [Emails] },
    );
    expect(addressesOf(document)).toContain('orders');
    expect(JSON.stringify(document)).not.toMatch(new RegExp(`hunter2|127\\.0|:${port}|servers`));

    // The listener accepts in order, so any earlier connection comes before this one.
    const probe = connect(port, '127.0.0.1');
    await once(probe, 'connect');
    const { localPort } = probe;
    await until(() => peers.includes(localPort));
    probe.destroy();
    expect(peers).toEqual([localPort]);
  });

  test('a program that reads only the document reaches every handler', async () => {
    const Payments = defineStream('payments', {
      field: 'data',
      prefix: false,
      typeField: 'kind',
      types: { sent: order },
    });
    const Readings = defineStream('readings', {
      format: 'fields',
      schema: z.object({ id: z.string() }),
    });
    const handlers = [
      StreamHandler(Orders, { group: 'billing' }),
      StreamHandler(Payments, { group: 'billing' }),
      StreamHandler(Readings, { group: 'billing' }),
      QueueHandler(Emails),
      Broadcast(UserEvents),
    ].map((decorator) => recorder(decorator));
    const app = await compile({
      imports: [
        RedisMessagingModule.forRoot({ connection: server.url, prefix: '{shop}:' }),
        RedisMessagingModule.forFeature({ overrides: [{ stream: 'orders', ordered: true }] }),
      ],
      providers: handlers,
    });
    cleanUps.push(() => app.close());
    const document = createAsyncApiDocument(app, INFO);
    await app.init();
    expect(createAsyncApiDocument(app.get(ModuleRef), INFO)).toEqual(document);
    expect(document.operations.receive_orders_billing['x-redis'].orderedBy).toBe('_key');

    const payload = { id: 'a', amount: 4999, to: 'ada' };
    for (const [id, operation] of Object.entries(document.operations)) {
      const channel = resolve(document, operation.channel);
      const address = filledIn(channel, { userId: '7' });
      const { type } = channel['x-redis'];
      if (type !== 'stream') {
        await redis.call(type === 'list' ? 'LPUSH' : 'PUBLISH', address, JSON.stringify(payload));
        continue;
      }
      const { headers, 'x-redis': entry } = messageOf(document, id);
      const fields = entry.field ? { [entry.field]: JSON.stringify(payload) } : { ...payload };
      for (const name of headers.required ?? []) fields[name] = headers.properties[name].const;
      await redis.xadd(address, '*', ...Object.entries(fields).flat());
    }

    await until(() => handlers.every(({ calls }) => calls.length > 0));
    const parsed = { id: 'a', amount: 4999 };
    expect(handlers.map(({ payloads }) => payloads)).toEqual(
      [parsed, parsed, { id: 'a' }, { to: 'ada' }, payload].map((each) => [each]),
    );
  });
});

test('an app that encrypts says so of each stream that it sends to, unless the contract opts out', async () => {
  const encryption = { current: 'a', keys: { a: '01'.repeat(32) } };
  const sends = [Orders, defineStream('public', { encrypt: false })];
  const { document } = await documentOf([], { sends, encryption });
  await expectValid(document);
  expect(document.operations.send_orders.description).toContain('encrypted');
  expect(document.operations.send_public.description).toBeUndefined();
  expect(JSON.stringify(document)).not.toContain('0101');
});
