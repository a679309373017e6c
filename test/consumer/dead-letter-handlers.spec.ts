import { expect } from '@jest/globals';
import {
  DeadLetterHandler,
  defineStream,
  StreamHandler,
  UnrecoverableError,
} from 'nestjs-redis-messaging';
import { z } from 'zod';
import { decline, recorder, streamHandler } from '../support/handlers.js';
import { lastingKeys } from '../support/lasting-keys.js';
import { viewGroup } from '../support/outside-view.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const letterHandler = (stream, options = {}, behave?) =>
  recorder<any>(DeadLetterHandler(stream, { group: GROUP, ...options }), behave);
const seenBy = (Handler) => Handler.payloads.map(({ payload }) => payload);
const lettersDrained = (t, redis = t.redis) =>
  until(async () => {
    const { pending, unread } = await viewGroup(redis, `{${t.stream}}:dlq`, GROUP);
    return pending.length + unread.length === 0;
  });

scenario("it gets its own group's letters, whatever the reason, and they stay", async (t) => {
  const Orders = defineStream(t.stream, { schema: z.number() });
  const Failing = recorder(StreamHandler(Orders, { group: GROUP, retries: 0 }), (n) => {
    throw n === 1 ? new Error('declined') : new UnrecoverableError('no card');
  });
  const Handler = letterHandler(Orders);
  const app = await t.boot([Failing, t.handler({ group: 'mail', retries: 0 }, decline), Handler]);
  await app.streams.add(t.stream, 1, { key: 'k', headers: { trace: 'x' } });
  await app.addAll(t.stream, [2, 'three']);
  await app.untilDeadLetters(t.stream, 6);
  await lettersDrained(t);

  expect(Handler.payloads).toEqual(await app.admin.deadLetters(t.stream, { group: GROUP }));
  expect(Handler.payloads.map(({ reason, payload }) => [reason, payload])).toEqual([
    ['failed', 1],
    ['unrecoverable', 2],
    ['invalid', 'three'],
  ]);
  expect(Handler.calls[0].ctx).toMatchObject({ key: 'k', headers: { trace: 'x' }, attempt: 1 });
});

scenario('it hears of an entry that was trimmed, or that nobody can read', async (t) => {
  const Handler = letterHandler(t.stream);
  const app = await t.boot([t.handler({ backoff: 300, retries: 100 }, decline), Handler]);
  await t.redis.xadd(t.stream, '*', '_payload', '{');
  const id = await app.streams.add(t.stream, 1);
  await until(() => app.eventsOf('retry').length);
  await t.redis.xdel(t.stream, id);
  await until(() => Handler.calls.length === 2);

  expect(Handler.payloads).toMatchObject([
    { reason: 'invalid', payload: '{' },
    { reason: 'trimmed', messageId: id, payload: undefined },
  ]);
});

scenario('it catches up on earlier letters, except those redriven or discarded', async (t) => {
  const first = await t.boot([t.handler({ retries: 0 }, decline)]);
  await first.addAll(t.stream, ['redriven', 'discarded', 'kept']);
  const [redriven, discarded] = await first.untilDeadLetters(t.stream, 3);
  await first.close();
  const { admin } = await t.boot();
  await admin.redrive(t.stream, { ids: [redriven.id] });
  await admin.discard(t.stream, { ids: [discarded.id] });
  const Handler = letterHandler(t.stream);
  await t.boot([Handler], { defaults: { startFrom: 'new' } });
  await lettersDrained(t);

  expect(seenBy(Handler)).toEqual(['kept']);
});

scenario(
  'it is retried with its steps, and its failure is a letter that can be redriven',
  async (t) => {
    let refunds = 0;
    const Handler = letterHandler(t.stream, { retries: 1, backoff: 0 }, async (_, { step }) => {
      await step('refund', () => ++refunds);
      if (Handler.calls.length < 3) decline();
    });
    const Failing = t.handler({ retries: 0 }, (_, { step }) =>
      step('refund', () => 0).then(decline),
    );
    const app = await t.boot([Failing, Handler]);
    await app.streams.add(t.stream, 'order');
    await app.untilDeadLetters(`{${t.stream}}:dlq`, 1);
    expect(await app.admin.redrive(`{${t.stream}}:dlq`)).toBe(1);
    await until(() => Handler.calls.length === 3);

    const [letter] = await app.admin.deadLetters(t.stream);
    expect(Handler.payloads).toEqual([letter, letter, letter]);
    expect(refunds).toBe(1);
  },
);

scenario.ownServer(
  'a letter discarded while it waits for a retry is skipped, and leaves nothing',
  async (t) => {
    const { url } = await t.server();
    const redis = t.client(url);
    const Handler = letterHandler(t.stream, { backoff: '1h' }, (_, { step }) =>
      step('alert', () => 1).then(decline),
    );
    const app = await t.boot([t.handler({ retries: 0 }, decline), Handler], { connection: url });
    await app.streams.add(t.stream, 1);
    await until(() => app.eventsOf('retry').length);
    const [{ id }] = Handler.payloads;
    await app.admin.discard(t.stream, { ids: [id] });
    await redis.zadd(`{${t.stream}}:dlq:retries:${GROUP}`, 'XX', 0, id);
    await lettersDrained(t, redis);
    await app.close();

    expect(Handler.calls).toHaveLength(1);
    expect(await lastingKeys(redis)).toEqual([t.stream, `{${t.stream}}:dlq`]);
  },
);

scenario('it still runs after the dead letters have been emptied', async (t) => {
  const Handler = letterHandler(t.stream);
  const app = await t.boot([t.handler({ retries: 0 }, decline), Handler]);
  await app.streams.add(t.stream, 1);
  await until(() => Handler.calls.length === 1);
  await app.admin.redrive(t.stream);
  await until(() => Handler.calls.length === 2);

  expect(Handler.payloads[1].messageId).toBe(Handler.payloads[0].messageId);
  expect(app.eventsOf('warning').filter(({ message }: any) => /vanished/.test(message))).toEqual(
    [],
  );
});

scenario('deadLetterMaxAge spares a letter that its handler has yet to finish', async (t) => {
  const Handler = letterHandler(
    t.stream,
    { backoff: '2500ms' },
    (_, { attempt }) => attempt === 1 && decline(),
  );
  const app = await t.boot([t.handler({ retries: 0 }, decline), Handler], {
    retention: { [t.stream]: { deadLetterMaxAge: '1s' } },
  });
  await app.streams.add(t.stream, 1);
  await until(() => Handler.calls.length);
  await lettersDrained(t);

  expect(seenBy(Handler)).toEqual([1, 1]);
});

for (const name of ['orders', '{eu}:orders', '{orders}']) {
  scenario(`it finds the letters of "${name}" under a prefix`, async (t) => {
    const Handler = letterHandler(name);
    const app = await t.boot(
      [streamHandler(name, { group: GROUP, retries: 0 }, decline), Handler],
      { prefix: `${t.id}:` },
    );
    await app.streams.add(name, 1);
    await until(() => Handler.calls.length, 5000);

    expect(seenBy(Handler)).toEqual([1]);
  });
}
