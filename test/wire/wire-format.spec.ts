import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect } from '@jest/globals';
import { broadcastHandler, decline, range, streamHandler } from '../support/handlers.js';
import { rawEntries } from '../support/outside-view.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

async function handled(t, ...entries) {
  const handler = t.handler();
  await t.boot([handler]);
  for (const fields of entries) await t.redis.xadd(t.stream, '*', ...fields);
  await t.drained();
  return handler.payloads;
}

scenario('add writes _payload, and _headers and _key only where given', async (t) => {
  const { streams } = await t.boot();
  const bare = await streams.add(t.stream, { order: 1 });
  await streams.add(t.stream, 'text', { key: 'ann', headers: { trace: 'abc' } });

  expect((await t.redis.xrange(t.stream, '-', '+'))[0]).toEqual([
    bare,
    ['_payload', '{"order":1}'],
  ]);
  expect((await rawEntries(t.redis, t.stream))[1]).toEqual({
    _payload: Buffer.from('"text"'),
    _headers: Buffer.from('{"trace":"abc"}'),
    _key: Buffer.from('ann'),
  });
});

scenario('adds made together keep their order, and each gets its own id', async (t) => {
  const ids = await (await t.boot()).addAll(t.stream, range(10_000));

  const entries = await t.redis.xrange(t.stream, '-', '+');
  expect(entries.map(([id, [, n]]) => `${id} ${n}`)).toEqual(ids.map((id, n) => `${id} ${n}`));
});

scenario.ownServer('an add whose reply is lost makes one entry', async (t) => {
  const server = await t.server();
  const proxy = await t.proxy(server);
  const { streams } = await t.boot([], { connection: proxy.url });
  const first = await streams.add(t.stream, 'first');
  const cut = proxy.cutBeforeReply(/second/);
  const second = await streams.add(t.stream, 'second');
  await cut;

  const entries = await t.client(server.url).xrange(t.stream, '-', '+');
  expect(entries.map(([id]) => id)).toEqual([first, second]);
});

scenario("another program's entry arrives as an object of strings", async (t) => {
  expect(await handled(t, ['order_id', 8412, 'amount', 4999], ['data', '{"a":1}'])).toEqual([
    { order_id: '8412', amount: '4999' },
    { data: '{"a":1}' },
  ]);
});

scenario('a 64-bit integer arrives as its digits', async (t) => {
  const json = '{"id":9223372036854775807,"low":-9007199254740993,"safe":9007199254740991}';
  expect(await handled(t, ['_payload', json])).toEqual([
    { id: '9223372036854775807', low: '-9007199254740993', safe: 9007199254740991 },
  ]);
});

scenario('a field named __proto__ is plain data', async (t) => {
  const payloads = await handled(t, ['__proto__', 'x'], ['_payload', '{"__proto__":{"admin":1}}']);

  expect(payloads.map((payload) => Object.entries(payload))).toEqual([
    [['__proto__', 'x']],
    [['__proto__', { admin: 1 }]],
  ]);
  expect(payloads[1].admin).toBeUndefined();
});

scenario('what is sent is what arrives, on a stream and on a channel', async (t) => {
  const texts = [
    'refresh',
    '',
    ' ',
    '42',
    '1.10',
    'null',
    'true',
    '"quoted"',
    '{"a":1}',
    '\ufeffé😀',
  ];
  const values = [...texts, 0, -1.5, false, null, [], [1, [2]], { _payload: 1, data: { id: 2 } }];
  const [handler, listener] = [t.handler(), broadcastHandler(t.channel)];
  const app = await t.boot([handler, listener]);
  const sent = [...values, { at: new Date(0), gone: undefined }];
  await app.addAll(t.stream, sent);
  await Promise.all(sent.map((value) => app.pubsub.publish(t.channel, value)));
  await until(() => [handler, listener].every(({ calls }) => calls.length === sent.length));

  const expected = JSON.stringify([...values, { at: '1970-01-01T00:00:00.000Z' }]);
  expect(JSON.stringify(handler.payloads)).toBe(expected);
  expect(JSON.stringify(listener.payloads)).toBe(expected);
});

scenario('a dead letter holds the fields byte for byte, and the failure under _dlq.', async (t) => {
  const app = await t.boot([t.handler({ retries: 0 }, decline)]);
  const fields = { image: Buffer.from(range(256)), reason: Buffer.from('mine') };
  await t.redis.xadd(t.stream, '*', ...Object.entries(fields).flat());
  const [letter] = await app.untilDeadLetters(t.stream, 1);

  const [stored] = await rawEntries(t.redis, `{${t.stream}}:dlq`);
  const own = Object.entries(stored).filter(([name]) => !name.startsWith('_dlq.'));
  expect(own).toEqual(Object.entries(fields));
  expect(Object.values(stored).join()).toContain('card declined');
  expect(letter).toMatchObject({ reason: 'failed', payload: { reason: 'mine' } });
});

scenario(
  "another program's broadcast is parsed if JSON, and never taken for an envelope",
  async (t) => {
    const bytes = Buffer.from(range(256));
    const cases = [
      ['hello', 'hello'],
      ['{"id":1,"data":2}', { id: 1, data: 2 }],
      [bytes, bytes],
      ['42', 42],
      ['1.10', '1.10'],
      ['123e4567', '123e4567'],
      ['9223372036854775807', '9223372036854775807'],
      ['{"cut":', '{"cut":'],
    ];
    const listener = broadcastHandler(t.channel);
    await t.boot([listener]);
    for (const [sent] of cases) await t.redis.publish(t.channel, sent);
    await until(() => listener.calls.length === cases.length);

    expect(listener.payloads).toEqual(cases.map(([, arrives]) => arrives));
  },
);

scenario.ownServer(
  'a string is published bare, unless it would read back as something else',
  async (t) => {
    const { url } = await t.server();
    const outside = t.client(url);
    const heard = [];
    outside.on('message', (_, text) => heard.push(text));
    await outside.subscribe(t.channel);
    const { pubsub } = await t.boot([], { connection: url });
    for (const value of ['refresh', '42', 42, { a: 1 }]) await pubsub.publish(t.channel, value);
    await until(() => heard.length === 4);

    expect(heard).toEqual(['refresh', '"42"', '42', '{"a":1}']);
  },
);

scenario('a handler can store and send on its payload and headers', async (t) => {
  const onward = `${t.stream}-onward`;
  const next = streamHandler(onward, { group: 'next' });
  const listener = broadcastHandler(t.channel);
  const handler = t.handler({}, async (payload, ctx) => {
    const stored = await ctx.step('keep', () => payload);
    await app.streams.add(onward, stored, { headers: ctx.headers });
    await app.pubsub.publish(t.channel, stored);
  });
  const app = await t.boot([handler, next, listener]);
  const headers = '{"try":3,"tags":["a"],"tenant":"acme"}';
  for (const json of ['{"atoms":6.022e23,"wei":1e20,"id":9223372036854775807}', '[1e20]'])
    await t.redis.xadd(t.stream, '*', '_payload', json, '_headers', headers);
  await until(() => next.calls.length === 2 && listener.calls.length === 2);

  const expected = [{ atoms: 6.022e23, wei: 1e20, id: '9223372036854775807' }, [1e20]];
  expect([next.payloads, listener.payloads]).toEqual([expected, expected]);
  expect(next.calls[0].ctx.headers).toEqual({ try: '3', tags: '["a"]', tenant: 'acme' });
});

scenario("a failed fetch says why in the log, the retry's record and the letter", async (t) => {
  const server = createServer((socket) => socket.once('data', () => socket.end()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.defer(() => once(server.close(), 'close'));
  const call = () => fetch(`http://127.0.0.1:${server.address().port}/charge`);
  const waiting = t.handler({ group: 'waiting', backoff: '1h' }, call);
  const app = await t.boot([t.handler({ retries: 0 }, call), waiting]);
  await app.streams.add(t.stream, 'order');

  const [letter] = await app.untilDeadLetters(t.stream, 1);
  const { error } = await until(async () =>
    (await app.admin.pending(t.stream, { group: 'waiting' })).find((entry) => entry.error),
  );
  const cause = 'SocketError: other side closed (code UND_ERR_SOCKET)';
  for (const failure of [letter.error, error])
    expect(failure).toMatchObject({ message: 'fetch failed', cause });
  for (const level of ['warn', 'error'] as const)
    await until(() => t.logged(level, /fetch failed \(SocketError: other side closed/).length);
  const [stored] = await rawEntries(t.redis, `{${t.stream}}:dlq`);
  const members = Object.keys(JSON.parse(String(stored['_dlq.error'])));
  expect(members).toEqual(['name', 'message', 'cause', 'stack']);
});
