import { expect } from '@jest/globals';
import { DeadLetterHandler, defineStream, RetryLaterError } from 'nestjs-redis-messaging';
import {
  BY_GROUP,
  effects,
  LONG,
  partHandler,
  partsOf,
  signalOf,
  untilFinished,
  untilSuspended,
} from '../support/flows.js';
import { decline, range, recorder, sorted, streamHandler } from '../support/handlers.js';
import { sharedPostgres } from '../support/postgres.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';
import { NEW_KEY, OLD_KEY, OLD_ONLY, READS_NEW, WRITES_NEW } from './keys.js';

const databaseOf = sharedPostgres();
const scenario = scenarios();

const QUICK = { lease: 1000 };

const untilPostponed = (t, app, count = 1) =>
  until(async () => {
    const entries = await app.admin.pending(t.stream, BY_GROUP);
    return entries.filter(({ isPostponed }) => isPostponed).length === count && entries;
  });

/** Changes one character of the first encrypted value's data. */
const tampered = (text) =>
  text.replace(/(enc:\w+:[\w-]+:.{17})(.)/, (_, start, next) => start + (next === 'A' ? 'B' : 'A'));

scenario(
  'orders that wait, and dead letters, outlast turning encryption on and rotating its key',
  async (t) => {
    const packed = signalOf(t);
    const [charged, shipped] = [[], []];
    let isFixed = false;
    const orders = () =>
      t.handler({ retries: 0 }, async (order, ctx) => {
        const charge = await ctx.step('charge', () => (charged.push(order), `charge ${order}`));
        const part = await ctx.child('part', partsOf(t), order, BY_GROUP);
        if (order % 2 === 1 && !isFixed) decline();
        shipped.push([order, charge, part, await ctx.waitFor('packed', packed.for(order), LONG)]);
      });
    const parts = () => partHandler(t, {}, (order) => `part ${order}`);
    const deploys = [
      {},
      { encryption: { keys: { old: OLD_KEY } } },
      OLD_ONLY,
      READS_NEW,
      WRITES_NEW,
    ];

    let [app, sent] = [await t.boot([orders(), parts()]), 0];
    for (const options of deploys) {
      const next = await t.boot([orders(), parts()], options);
      for (const each of [app, next]) await each.addAll(t.stream, [sent++, sent++]);
      await next.untilDeadLetters(t.stream, sent / 2);
      await untilSuspended(next, t.stream, sent / 2);
      await app.close();
      app = next;
    }
    const starts = (await t.redis.xrange(t.stream, '-', '+')).map(
      ([, [, payload]]) => payload.split(':')[1],
    );
    expect([...new Set(starts)]).toEqual([undefined, 'old', 'new']);
    const letters = await app.admin.deadLetters(t.stream);
    expect(letters.map(({ steps, error }) => [steps.charge, error.message])).toEqual(
      letters.map(({ payload }) => [`charge ${Number(payload)}`, 'card declined']),
    );
    expect(await app.admin.deadLetterCauses(t.stream)).toMatchObject([{ count: sent / 2 }]);

    isFixed = true;
    await app.admin.redrive(t.stream);
    for (const order of range(sent)) await app.streams.signal(packed.for(order), `box ${order}`);
    await until(() => shipped.length === sent);
    expect(sorted(charged)).toEqual(range(sent));
    expect(shipped.sort(([a], [b]) => a - b)).toEqual(
      range(sent).map((order) => [order, `charge ${order}`, `part ${order}`, `box ${order}`]),
    );
    expect(t.logged('warn', /no "current" key, so this process writes in the clear/)).toHaveLength(
      1,
    );
  },
);

for (const [what, options] of Object.entries({
  'only another key': OLD_ONLY,
  'no encryption': {},
})) {
  scenario(
    `with ${what}, a message waits at no cost in attempts, and keeps its key's order`,
    async (t) => {
      const settings = { retries: 0, ordered: true };
      const Lacking = t.handler(settings);
      const lacking = await t.boot([Lacking], { ...QUICK, ...options });
      const sender = await t.boot([], WRITES_NEW);
      await sender.streams.add(t.stream, 'first', { key: 'a' });
      await lacking.streams.add(t.stream, 'second', { key: 'a' });
      await lacking.streams.add(t.stream, 'other', { key: 'b' });
      await untilPostponed(t, lacking);
      const group = await until(async () => {
        const { groups } = await sender.admin.describe(t.stream);
        return groups[0].state === 'stuck' && Lacking.calls.length > 0 && groups[0];
      });
      expect(group.why).toBe('Messages wait for the encryption key "new", which a process lacks.');
      expect(Lacking.payloads).toEqual(['other']);
      expect(t.logged('warn', /encrypted with the key "new"/)).toHaveLength(1);

      await lacking.close();
      const Handler = t.handler(settings);
      await t.boot([Handler], WRITES_NEW);
      await t.drained();
      expect(Handler.calls.map(({ payload, ctx }) => [payload, ctx.attempt])).toEqual([
        ['first', 1],
        ['second', 1],
      ]);
    },
  );
}

scenario(
  'after an hour it is an invalid letter, which a redrive finishes once the key is there',
  async (t) => {
    const Letters = recorder(DeadLetterHandler(t.stream, BY_GROUP));
    const lacking = await t.boot([t.handler(), Letters], OLD_ONLY);
    const sender = await t.boot([], WRITES_NEW);
    const id = await sender.streams.add(t.stream, 'order', { key: 'a', headers: { user: 'ann' } });
    const attempts = `{${t.stream}}:history:${GROUP}`;
    const { keyWaitSince } = await until(async () => JSON.parse(await t.redis.hget(attempts, id)));
    await until(async () => {
      const record = { failures: 0, keyWaitSince: keyWaitSince - 3_600_000 };
      await t.redis.hset(attempts, id, JSON.stringify(record));
      return Letters.calls.length > 0;
    });
    expect(Letters.payloads).toMatchObject([
      {
        reason: 'invalid',
        key: 'a',
        payload: '(A value is encrypted with the key "new", which this process lacks.)',
        error: {
          message: expect.stringContaining('Add the key to "encryption.keys", and redrive.'),
        },
      },
    ]);

    await lacking.close();
    const Handler = t.handler();
    await (await t.boot([Handler], WRITES_NEW)).admin.redrive(t.stream);
    await until(() => Handler.calls.length > 0);
    expect(Handler.calls).toMatchObject([
      { payload: 'order', ctx: { id, headers: { user: 'ann' } } },
    ]);
  },
);

scenario('a signal under a missing key ends no wait, and no step runs again', async (t) => {
  const { log, undoable } = effects();
  const packed = signalOf(t);
  const handler = () =>
    t.handler({ retries: 0 }, async (_, ctx) => {
      await undoable(ctx, 'charge');
      log.push(await ctx.waitFor('packed', packed.for(1), LONG).catch(() => 'fallback'));
    });
  const lacking = await t.boot([handler()], OLD_ONLY);
  await (await t.boot([], WRITES_NEW)).streams.signal(packed.for(1), 'box 7');
  await lacking.streams.add(t.stream, 1);
  await untilPostponed(t, lacking);
  await lacking.close();
  await untilFinished(await t.boot([handler()], WRITES_NEW), t.stream);
  expect(log).toEqual(['charge', 'box 7']);
});

scenario(
  'an entry that was changed, or copied from another stream, is invalid at once',
  async (t) => {
    const Handler = t.handler();
    const app = await t.boot([Handler], WRITES_NEW);
    await app.streams.add(partsOf(t), { amount: 1 });
    const [[, copied]] = await t.redis.xrange(partsOf(t), '-', '+');
    await app.streams.add(t.stream, { amount: 2 });
    const [[, [name, payload]]] = await t.redis.xrange(t.stream, '-', '+');
    await t.redis.xadd(t.stream, '*', ...copied);
    await t.redis.xadd(t.stream, '*', name, tampered(payload));
    await t.redis.xadd(t.stream, '*', name, '{"amount":3}');
    const letters = await app.untilDeadLetters(t.stream, 2);
    await t.drained();
    expect(letters.map(({ reason, error }) => [reason, error.message])).toEqual(
      range(2).map(() => [
        'invalid',
        expect.stringContaining(`can't be decrypted with the key "new"`),
      ]),
    );
    expect(Handler.payloads).toEqual([{ amount: 2 }, { amount: 3 }]);
  },
);

scenario(
  "a step's result that can't be decrypted neither runs the step again nor undoes it",
  async (t) => {
    const { log, undoable } = effects();
    const handler = () =>
      t.handler({ retries: 0 }, async (_, ctx) => {
        await undoable(ctx, 'charge');
        decline();
      });
    const first = await t.boot([handler()], WRITES_NEW);
    await t.redis.xadd(t.stream, '*', '_payload', '1');
    await first.untilDeadLetters(t.stream, 1);
    await first.close();

    const wrongKey = { encryption: { current: 'new', keys: { new: OLD_KEY } } };
    const app = await t.boot([handler()], wrongKey);
    await app.admin.redrive(t.stream);
    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([
      { reason: 'invalid', notUndone: ['charge'] },
    ]);
    expect(log).toEqual(['charge']);
  },
);

scenario(
  "an inbox's result under a missing key waits, and its function doesn't run again",
  async (t) => {
    const db = databaseOf(t);
    const [booked, results] = [[], []];
    let app;
    const boot = async (options) => {
      const Handler = t.handler({ retries: 0 }, async (_, ctx) => {
        const book = () => `entry ${booked.push(1)}`;
        const once = () => db.transaction((tx) => app.inbox.once(tx, ctx, 'book', book));
        results.push(await ctx.step('book', once, { retries: 0 }));
      });
      await app?.close();
      app = await db.boot([Handler], {}, options);
    };
    await boot(WRITES_NEW);
    await t.redis.xadd(t.stream, '*', '_payload', '1');
    await t.drained();
    await boot(OLD_ONLY);
    await app.admin.seek(t.stream, { ...BY_GROUP, to: 'beginning', confirm: true });
    await untilPostponed(t, app);
    await app.admin.pause(t.stream, BY_GROUP);
    await boot(WRITES_NEW);
    await app.admin.resume(t.stream, BY_GROUP);
    await until(() => results.length === 2);
    expect([booked, results]).toEqual([[1], ['entry 1', 'entry 1']]);
  },
);

scenario(
  'a caller who lacks the key gets an error that names it, and never a wrong value',
  async (t) => {
    await t.boot([t.handler({}, () => 'receipt')], WRITES_NEW);
    const { streams, admin } = await t.boot([]);
    const missing = { code: 'MISSING_KEY', keyId: 'new' };
    const job = await streams.submit(t.stream, 1, BY_GROUP);
    await expect(job.result()).rejects.toMatchObject(missing);
    await expect(job.status()).rejects.toMatchObject(missing);
    await expect(streams.request(t.stream, 1, BY_GROUP)).rejects.toMatchObject(missing);
    await (await t.boot([], WRITES_NEW)).streams.add(partsOf(t), 'order');
    await expect(streams.replay(partsOf(t))[Symbol.asyncIterator]().next()).rejects.toThrow(
      'the key "new"',
    );
    const feed = streams.follow(partsOf(t), { after: '0-0' });
    await expect(feed[Symbol.asyncIterator]().next()).rejects.toThrow('the key "new"');
    await expect(admin.find(partsOf(t), { text: 'order' })).rejects.toMatchObject(missing);
  },
);

scenario('maxMessageBytes counts the values in the clear', async (t) => {
  const full = 'x'.repeat(990 - '_payload""'.length);
  const Handler = t.handler({}, async (payload, ctx) => {
    if (payload === 'steps') return (await ctx.step('big', () => full)).length;
    return payload === 'child' ? (await ctx.child('big', partsOf(t), 1, BY_GROUP)).length : 0;
  });
  const options = { ...WRITES_NEW, maxMessageBytes: 1000 };
  const app = await t.boot([Handler, partHandler(t, {}, () => full)], options);
  await app.streams.add(t.stream, full);
  for (const payload of ['steps', 'child'])
    expect(await app.streams.request(t.stream, payload, BY_GROUP)).toBe(full.length);
  await until(() => Handler.payloads.includes(full));
  await expect(app.streams.add(t.stream, `${full}${'x'.repeat(11)}`)).rejects.toThrow(
    'maxMessageBytes',
  );
});

scenario('a group is never ordered by an encrypted field', async (t) => {
  const Flat = defineStream(t.stream, { format: 'fields' });
  const options = { ...BY_GROUP, ordered: { by: 'account' } };
  await expect(t.boot([streamHandler(Flat, options)], WRITES_NEW)).rejects.toThrow(
    '"encrypt: false"',
  );

  const Handler = t.handler(options);
  const app = await t.boot([Handler], WRITES_NEW);
  await app.streams.add(Flat, { account: 'a' });
  await app.streams.add(defineStream(t.stream, { format: 'fields', encrypt: false }), {
    account: 'b',
  });
  expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([
    { reason: 'invalid', payload: { account: 'a' } },
  ]);
  await t.drained();
  expect(Handler.payloads).toEqual([{ account: 'b' }]);
});

scenario('a key of the wrong length stops the boot, and is in no error or log line', async (t) => {
  const key = NEW_KEY.slice(4);
  const booting = t.boot([], { encryption: { current: 'new', keys: { new: key } } });
  await expect(booting).rejects.toThrow('the key "new" must be 32 bytes');
  await expect(booting).rejects.not.toThrow(key);
  expect(JSON.stringify(t.logs)).not.toContain(key);
});

scenario("a reply under a missing key fails its step, which doesn't ask again", async (t) => {
  const Charges = partHandler(t, {}, () => 'receipt');
  await t.boot([Charges], WRITES_NEW);
  const Orders = t.handler({}, (order, ctx) =>
    ctx.step('charge', () => app.streams.request(partsOf(t), order, BY_GROUP), { retries: 0 }),
  );
  const app = await t.boot([Orders], OLD_ONLY);
  await app.streams.add(t.stream, 1);
  expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([
    { reason: 'failed', error: { message: expect.stringContaining('the key "new"') } },
  ]);
  expect(Charges.payloads).toEqual([1]);
});

scenario("an inbox's result that can't be decrypted is invalid, and undoes nothing", async (t) => {
  const db = databaseOf(t);
  const { log, undoable } = effects();
  const Handler = t.handler({ onExhausted: 'undo' }, async (_, ctx) => {
    await undoable(ctx, 'charge');
    const book = async () => {
      await db.transaction((tx) => app.inbox.once(tx, ctx, 'book', () => 'entry'));
      throw new RetryLaterError('1h');
    };
    await ctx.step('book', book, { retries: 0 });
  });
  const app = await db.boot([Handler], {}, WRITES_NEW);
  await app.streams.add(t.stream, 1);
  await untilPostponed(t, app);
  await db.transaction((tx) => tx.query(`UPDATE ${db.schema}.inbox SET result = result || 'AAAA'`));
  await app.admin.retryNow(t.stream, { ...BY_GROUP, all: true, confirm: true });
  expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([
    { reason: 'invalid', notUndone: ['charge'] },
  ]);
  expect(log).toEqual(['charge']);
});

scenario(
  'a dead-letter handler waits for the key of a letter that failed its schema',
  async (t) => {
    const refuse = () => ({ issues: [{ message: 'No amount' }] });
    const Orders = defineStream(t.stream, { schema: { '~standard': { validate: refuse } } });
    const Lacking = recorder(DeadLetterHandler(t.stream, BY_GROUP));
    const lacking = await t.boot([Lacking], OLD_ONLY);
    const app = await t.boot([streamHandler(Orders, BY_GROUP)], WRITES_NEW);
    await app.streams.add(t.stream, 'order');
    await until(() => Lacking.calls.length + t.logged('warn', /with the key "new"/).length > 0);
    expect(Lacking.payloads).toEqual([]);

    await lacking.close();
    const Letters = recorder(DeadLetterHandler(t.stream, BY_GROUP));
    await t.boot([Letters], WRITES_NEW);
    await until(() => Letters.calls.length > 0);
    expect(Letters.payloads).toMatchObject([{ reason: 'invalid', payload: 'order' }]);
  },
);

scenario('an entry whose type is encrypted is invalid, and is never passed over', async (t) => {
  const Events = defineStream(t.stream, {
    format: 'fields',
    typeField: 'event',
    types: ['paid'],
    ignoreOtherTypes: true,
  });
  const app = await t.boot([streamHandler(Events.types.paid, BY_GROUP)], WRITES_NEW);
  await app.streams.add(defineStream(t.stream, { format: 'fields' }), { event: 'paid' });
  await t.drained();
  expect(await app.admin.deadLetters(t.stream)).toMatchObject([
    { reason: 'invalid', error: { message: expect.stringContaining('"typeField"') } },
  ]);
});

for (const method of ['waitFor', 'waitForAny']) {
  scenario(`a signal under a wrong key stops its ${method} until it is replaced`, async (t) => {
    const { log, undoable } = effects();
    const packed = signalOf(t).for(1);
    const Handler = t.handler({}, async (_, ctx) => {
      await undoable(ctx, 'charge');
      const outcome = await ctx[method]('packed', method === 'waitFor' ? packed : [packed], LONG);
      log.push(outcome.payload ?? outcome);
    });
    const app = await t.boot([Handler], WRITES_NEW);
    const mistaken = await t.boot([], { encryption: { current: 'new', keys: { new: OLD_KEY } } });
    await app.streams.add(t.stream, 1);
    await untilSuspended(app, t.stream);
    await mistaken.streams.signal(packed, 'box 6');
    const stopped = [
      { reason: 'invalid', error: { message: expect.stringContaining('"replace"') } },
    ];
    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject(stopped);
    await app.admin.redrive(t.stream);
    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject(stopped);

    await app.admin.signal(t.stream, {
      name: 'packed',
      id: 1,
      payload: 'box 7',
      replace: true,
      confirm: true,
    });
    await app.admin.redrive(t.stream);
    await untilFinished(app, t.stream);
    expect(log).toEqual(['charge', 'box 7']);
  });
}
