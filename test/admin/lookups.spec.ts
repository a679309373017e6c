import { expect } from '@jest/globals';
import { defineSignal, defineStream } from 'nestjs-redis-messaging';
import { BY_GROUP, LONG, untilSuspended } from '../support/flows.js';
import { scenarios } from '../support/suite.js';

const scenario = scenarios();

scenario('JSON that was copied from a page matches, however the payload is spaced', async (t) => {
  const app = await t.boot();
  await app.streams.add(t.stream, { id: 8412, note: 'a: b', tags: ['x', 'y'] });
  await t.redis.xadd(t.stream, '*', '_payload', '{"id": 8412, "note": "a: b"}');
  await app.streams.add(defineStream(t.stream, { format: 'fields' }), { sku: 'mug' });
  const found = async (term) => (await app.admin.find(t.stream, { term })).matches.length;

  expect(await found('"id": 8412')).toBe(2);
  expect(await found('"id":8412')).toBe(2);
  expect(await found('"id": 8412,   "note": "a: b"')).toBe(2);
  expect(await found('"tags": [     "x",     "y"   ]')).toBe(1);
  expect(await found('"sku": "mug"')).toBe(1);
  expect(await found('"note": "a:b"')).toBe(0);
});

scenario('a search and the schedules can cover every stream', async (t) => {
  const { streams, admin } = await t.boot([], { prefix: `${t.id}:` });
  await streams.add('orders', { order: 8412 });
  await streams.add('orders', { order: 8412, again: true });
  await streams.add('mail', { about: 8412 });
  await streams.schedule('orders', { order: 1 }, { delay: '2h' });
  await streams.schedule('reviews', { order: 8412 }, { delay: '1h' });

  const seen = [];
  let after;
  do {
    const { matches, next } = await admin.findInAll({ term: 8412, limit: 1, after });
    seen.push(...matches.map(({ stream, kind }) => `${stream} ${kind}`));
    after = next;
  } while (after);
  expect(seen).toEqual(['mail message', 'orders message', 'orders message', 'reviews scheduled']);
  expect(await admin.upcomingInAll()).toMatchObject({
    total: 2,
    messages: [{ stream: 'reviews' }, { stream: 'orders' }],
  });
  expect((await admin.upcomingInAll({ offset: 1 })).messages).toMatchObject([{ stream: 'orders' }]);
  await expect(admin.findInAll({ term: 1, after: '1//0' })).rejects.toThrow('"next"');
});

scenario('waits are counted by signal, and a sent signal can be read', async (t) => {
  const names = ['packed', 'packed', 'pack', 'say "yes",', 'é'];
  const app = await t.boot([
    t.handler({ version: 2 }, (n, ctx) =>
      ctx.waitFor('wait', defineSignal(t.stream, names[n]).for(n), LONG),
    ),
  ]);
  await app.addAll(t.stream, [...names.keys()]);
  await untilSuspended(app, t.stream, names.length);
  expect(await app.admin.awaitedSignals(t.stream, BY_GROUP)).toEqual([
    { name: 'pack', waits: 1 },
    { name: 'packed', waits: 2 },
    { name: 'say "yes",', waits: 1 },
    { name: 'é', waits: 1 },
  ]);

  const signal = { name: 'packed', id: 7 };
  expect(await app.admin.sentSignal(t.stream, signal)).toBeUndefined();
  await app.admin.signal(t.stream, { ...signal, payload: { box: 1 }, confirm: true });
  expect(await app.admin.sentSignal(t.stream, signal)).toEqual({
    payload: { box: 1 },
    sentAt: expect.any(Date),
    isKept: true,
  });
  await expect(app.admin.signal(t.stream, signal)).rejects.toThrow('would change nothing');
});
