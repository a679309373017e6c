import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { Injectable, UseInterceptors } from '@nestjs/common';
import {
  DeadLetterHandler,
  defineQueue,
  defineSignal,
  QueueHandler,
  RedisQueues,
  StreamBatchHandler,
  StreamHandler,
  UnrecoverableError,
} from 'nestjs-redis-messaging';
import { EMPTY, tap } from 'rxjs';
import { z } from 'zod';
import { Engine } from '../../libs/redis-messaging/src/engine.js';
import { compile } from '../support/app.js';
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
import { decline, range, recorder } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

scenario(
  'W1: a sleep is never early, its deadline is fixed the first time, and it outlasts a ttl',
  async (t) => {
    const woke = [];
    const date = new Date(Date.now() + 3500);
    const handler = t.handler({}, async (_, ctx) => {
      await ctx.sleep('first', handler.calls.length === 1 ? 300 : '1h');
      woke[0] ??= Date.now();
      await ctx.sleep('second', date.toISOString());
      woke[1] = Date.now();
    });
    const app = await t.boot([handler]);
    const id = await app.streams.add(t.stream, 1, { ttl: 2000, key: 'k', headers: { a: 'b' } });
    await until(() => woke[1]);

    expect(woke[0]).toBeGreaterThanOrEqual(handler.calls[0].at + 300);
    expect(woke[1]).toBeGreaterThanOrEqual(date.getTime());
    for (const { ctx } of handler.calls)
      expect(ctx).toMatchObject({ id, attempt: 1, key: 'k', headers: { a: 'b' } });
  },
);

scenario(
  'W2: no catch or finally sees a suspension, and nothing of the run starts afterwards',
  async (t) => {
    const [Packed, { log, final }, late] = [signalOf(t), effects(), t.gate()];
    const handler = t.handler({}, async (_, ctx) => {
      if (handler.calls.length === 1)
        void late.opened.then(() => final(ctx, 'late')).catch(() => log.push('late catch'));
      try {
        await ctx.waitFor('packed', Packed.for(1), LONG);
      } catch {
        log.push('catch');
      } finally {
        await final(ctx, 'finally');
      }
    });
    const app = await t.boot([handler]);
    await app.streams.add(t.stream, 1);
    await untilSuspended(app, t.stream);
    late.open();
    expect(handler.calls[0].ctx.signal.reason.code).toBe('SUSPENDED');
    await app.streams.signal(Packed.for('1'), {});
    await untilFinished(app, t.stream);

    expect(log).toEqual(['finally']);
    expect(app.events.filter(({ type }) => type !== 'warning')).toEqual([]);
  },
);

scenario(
  'W2: interceptors end at a suspension, and a slow one after a race suspends nothing',
  async (t) => {
    const ends = [];
    const note = {
      intercept: (_context, next) =>
        next
          .handle()
          .pipe(tap({ error: () => ends.push('error'), complete: () => ends.push('complete') })),
    };
    const dawdle = {
      async intercept(_context, next) {
        await next.handle().forEach(() => {});
        await sleep(50);
        return EMPTY;
      },
    };
    @Injectable()
    class Intercepted {
      @UseInterceptors(dawdle, note)
      @StreamHandler(t.stream, BY_GROUP)
      async handle(_, ctx) {
        await Promise.race([ctx.sleep('short', 200), ctx.sleep('long', '1h')]);
      }
    }
    const app = await t.boot([Intercepted]);
    await app.streams.add(t.stream, 1);
    await until(() => ends.length === 2);
    await untilFinished(app, t.stream);

    expect(ends).toEqual(['complete', 'complete']);
  },
);

scenario(
  'W1: two signals and the timeout pass while no process is up, and every run sees one winner',
  async (t) => {
    const [Paid, Refused] = [signalOf(t, 'paid'), signalOf(t, 'refused')];
    const winners = [];
    const decide = async (n, ctx) => {
      const options = LONG;
      const [any, race] = await Promise.all([
        ctx.waitForAny('any', [Paid.for(n), Refused.for(n)], options),
        Promise.race([
          ctx.waitFor('paid', Paid.for(n), options).then((payload) => payload ?? 'timeout'),
          ctx
            .waitFor('refused', Refused.for(n), options)
            .then((payload) => payload)
            .then((payload) => payload ?? 'timeout'),
        ]),
      ]);
      winners.push([n, any?.name, race]);
      if (ctx.attempt < 3) decline();
    };
    const first = await t.boot([t.handler({}, decide)]);
    await first.addAll(t.stream, [1, 2]);
    await untilSuspended(first, t.stream, 2);
    await first.close();
    const sender = await t.boot();
    await Promise.all([
      sender.streams.signal(Refused.for(1), 'no'),
      sender.streams.signal(Paid.for(1), 'yes'),
    ]);
    sender.nest.get(Engine).runtime.skew = 7_200_000;
    await sender.streams.signal(Paid.for(2), 'late');
    const later = await compile({
      imports: [t.module()],
      providers: [t.handler({ backoff: 0 }, decide)],
    });
    later.get(Engine).runtime.skew = 7_200_000;
    await t.start(later);
    await until(() => winners.length === 6);

    expect(winners.filter(([n]) => n === 1)).toEqual(range(3).map(() => [1, 'refused', 'no']));
    expect(winners.filter(([n]) => n === 2)).toEqual(range(3).map(() => [2, undefined, 'timeout']));
  },
);

scenario('W2: a wait runs beside a step, and a signal that comes meanwhile is seen', async (t) => {
  const [Packed, { log, final }, gate] = [signalOf(t), effects(), t.gate()];
  const winners = [];
  const handler = t.handler({ backoff: 0 }, async (_, ctx) => {
    const slow = final(ctx, 'slow', () => gate.opened);
    winners.push(await Promise.race([slow, ctx.waitFor('packed', Packed.for(1), LONG)]));
    await slow;
    if (ctx.attempt === 1) decline();
  });
  const app = await t.boot([handler]);
  await app.streams.add(t.stream, 1);
  await until(() => log.length === 1);
  await app.streams.signal(Packed.for(1), 'parcel');
  await until(() => winners.length === 1);
  gate.open();
  await until(() => winners.length === 2);

  expect([winners, log]).toEqual([['parcel', 'parcel'], ['slow']]);
});

scenario(
  'W3: a message has fresh retries after each wait, and a redrive forgets a timeout',
  async (t) => {
    const Packed = signalOf(t);
    const attempts = [];
    const handler = t.handler({ retries: 1, backoff: 0 }, async (_, ctx) => {
      attempts.push(ctx.attempt);
      if (attempts.length === 1) decline();
      await ctx.sleep('rest', 100);
      const parcel = await ctx.waitFor('packed', Packed.for(1), {
        timeout: attempts.length < 5 ? 0 : '1h',
      });
      if (parcel === undefined) throw new Error('Never packed.');
      return parcel;
    });
    const app = await t.boot([handler]);
    const job = await app.streams.submit(t.stream, 1, {
      ...BY_GROUP,
      key: 'k',
      headers: { a: 'b' },
    });
    const [letter] = await app.untilDeadLetters(t.stream, 1);
    expect(letter).toMatchObject({ messageId: job.id, attempts: 2, key: 'k', headers: { a: 'b' } });
    expect(Object.keys(letter.steps)).toEqual(['rest', 'packed']);

    await app.admin.redrive(t.stream);
    await untilState(job, 'suspended');
    await app.streams.signal(Packed.for(1), 'parcel');
    expect(await job.result()).toBe('parcel');
  },
);

scenario('W3: a suspended message keeps its key, and is neither stuck nor pending', async (t) => {
  const Packed = signalOf(t);
  const done = [];
  const handler = t.handler({ ordered: true }, async (what, ctx) => {
    if (what === 'a1') await ctx.waitFor('first', Packed.for(1), LONG);
    if (what === 'a1') await ctx.sleep('second', 300);
    done.push(what);
  });
  const app = await t.boot([handler], { lease: 500 });
  await app.streams.add(t.stream, 'a1', { key: 'a' });
  await untilSuspended(app, t.stream);
  // Several sweeps find nothing pending.
  await sleep(400);
  for (const what of ['a2', 'b1']) await app.streams.add(t.stream, what, { key: what[0] });
  await until(
    async () => done.length === 1 && (await app.groupStats(t.stream, GROUP)).pending === 0,
  );
  await sleep(400);
  expect((await app.admin.describe(t.stream)).groups[0]).toMatchObject({
    lag: 1,
    suspended: 1,
    oldestPendingAge: 0,
    finished: 1,
  });

  await app.streams.signal(Packed.for(1));
  await until(() => done.length === 3);
  expect(done).toEqual(['b1', 'a1', 'a2']);
});

scenario(
  'W3: a move back passes over a suspended message, and removeGroup counts it',
  async (t) => {
    const handler = t.handler({}, (n, ctx) => n === 1 && ctx.sleep('rest', '1h'));
    const app = await t.boot([handler]);
    await app.addAll(t.stream, [0, 1, 2]);
    await untilSuspended(app, t.stream);

    expect(await app.admin.seek(t.stream, { ...BY_GROUP, to: 'beginning', confirm: true })).toEqual(
      { replayed: 2, skipped: 0 },
    );
    await until(() => handler.calls.length >= 5);
    await untilSuspended(app, t.stream);
    expect(handler.payloads).toEqual([0, 1, 2, 0, 2]);
    await app.close();

    const { admin } = await t.boot();
    await expect(admin.removeGroup(t.stream, BY_GROUP)).rejects.toThrow('would drop 1 message');
    expect(await admin.removeGroup(t.stream, { ...BY_GROUP, confirm: true })).toBe(1);
    expect(await t.redis.exists(`{${t.stream}}:suspended:${GROUP}`)).toBe(0);
  },
);

scenario(
  'W1: a deploy adds a step after the last one, or removes the wait, and the messages finish',
  async (t) => {
    const [Packed, { log, final }] = [signalOf(t), effects()];
    const old = await t.boot([
      t.handler({}, async (n, ctx) => [
        await final(ctx, `charge ${n}`),
        await ctx.waitFor('packed', Packed.for(0), LONG),
      ]),
    ]);
    await old.addAll(t.stream, [1, 2]);
    await untilSuspended(old, t.stream, 2);
    await old.close();
    const app = await t.boot([
      t.handler({}, async (n, ctx) => {
        await final(ctx, `charge ${n}`);
        await final(ctx, `check ${n}`);
        if (n === 1) await ctx.waitFor('packed', Packed.for(0), LONG);
        await final(ctx, `ship ${n}`);
      }),
    ]);
    await app.streams.signal(Packed.for(0));
    await until(() => log.length === 6);
    await untilFinished(app, t.stream);

    expect(log.toSorted()).toEqual([
      'charge 1',
      'charge 2',
      'check 1',
      'check 2',
      'ship 1',
      'ship 2',
    ]);
  },
);

scenario('queue and dead-letter handlers can wait too', async (t) => {
  const Mails = defineQueue(`${t.id}-mails`);
  const Opened = defineSignal(Mails, 'opened');
  const done = [];
  const app = await t.boot([
    recorder(QueueHandler(Mails), async (_, ctx) =>
      done.push(await ctx.waitFor('opened', Opened.for(1), LONG)),
    ),
    t.handler({ retries: 0 }, decline),
    recorder(DeadLetterHandler(t.stream, BY_GROUP), async (letter, ctx) => {
      await ctx.sleep('rest', 100);
      await ctx.step('discard', () => app.admin.discard(t.stream, { ids: [letter.id] }));
      await ctx.sleep('rest again', 100);
      done.push(letter.payload);
    }),
  ]);
  await app.nest.get(RedisQueues).push(Mails, 1);
  await app.streams.submit(t.stream, 'order', BY_GROUP);
  await until(
    async () => done.length === 1 && (await app.admin.stats(Mails)).groups[0].suspended === 1,
  );
  await app.streams.signal(Opened.for(1), 'mail');
  await until(() => done.length === 2);

  expect(done).toEqual(['order', 'mail']);
});

const Elsewhere = defineSignal('elsewhere', 'packed');
const inTransaction = async (work) => {
  await sleep(5);
  return work().finally(() => undefined);
};

const MISTAKES = {
  'a wait inside a step': [
    (ctx) => ctx.step('outer', () => ctx.sleep('inner', '1h')),
    /ctx.sleep\("inner"\) was called inside a step/,
  ],
  'a wait deep inside a step': [
    (ctx) =>
      ctx.step('outer', () =>
        inTransaction(() => Promise.all([sleep(1), inTransaction(() => ctx.sleep('inner', '1h'))])),
      ),
    /inside a step/,
  ],
  'a wait behind a callback in a step': [
    (ctx) =>
      ctx.step(
        'outer',
        () => new Promise((resolve) => setTimeout(() => resolve(ctx.sleep('inner', '1h')), 1)),
      ),
    /inside a step/,
  ],
  'an undo inside a step': [
    (ctx) => ctx.step('outer', () => ctx.step('inner', decline, { undo: decline })),
    /"inner" has an undo inside a step/,
  ],
  'a loop that waits for one signal': [
    async (ctx, Packed) => {
      for (let round = 0; ; round++) await ctx.waitFor(`round ${round}`, Packed.for('sent'), LONG);
    },
    /"round 1" is for the signal "packed", which .* already received.*round in the signal's id/,
  ],
  'a name that is used twice': [(ctx) => ctx.sleep('before', '1h'), /"before" was used twice/],
  'a missing timeout': [(ctx, Packed) => ctx.waitFor('w', Packed.for(1)), /"timeout" is required/],
  'a signal with no id': [(ctx, Packed) => ctx.waitFor('w', Packed, LONG), /a signal with its id/],
  "another stream's signal": [
    (ctx) => ctx.waitFor('w', Elsewhere.for(1), LONG),
    /was defined for "elsewhere"/,
  ],
  'a signal that fails its schema': [
    (ctx, Packed) => ctx.waitFor('w', Packed.for('bad'), LONG),
    /signal "packed" for ".+" can't be read.*payload/,
  ],
  'an epoch time as a duration': [(ctx) => ctx.sleep('w', Date.now()), /give new Date/],
  'an invalid date': [(ctx) => ctx.sleep('w', new Date(NaN)), /ctx.sleep: the time must be/],
  'no signals': [(ctx) => ctx.waitForAny('w', [], LONG), /at least one signal/],
  'too many children': [
    (ctx) => ctx.children('w', 'parts', range(10_001), BY_GROUP),
    /up to 10000 payloads/,
  ],
  "a child's bad payload": [(ctx) => ctx.child('w', 'parts', new Map(), BY_GROUP), /payload.*Map/],
};

scenario(
  'a mistake is a dead letter that names its cause, and keeps the steps that ran',
  async (t) => {
    const Packed = signalOf(t, 'packed', { schema: z.number() });
    const app = await t.boot([
      t.handler({}, async (name, ctx) => {
        await ctx.step('before', () => 1);
        await MISTAKES[name][0](ctx, Packed);
      }),
    ]);
    await app.streams.signal(signalOf(t).for('bad'), 'text');
    await app.streams.signal(Packed.for('sent'), 1);
    await app.addAll(t.stream, Object.keys(MISTAKES));

    for (const { payload, reason, error, steps } of await app.untilDeadLetters(
      t.stream,
      Object.keys(MISTAKES).length,
    )) {
      expect([payload, reason, steps.before, error.message]).toEqual([
        payload,
        'unrecoverable',
        1,
        expect.stringMatching(MISTAKES[payload][1]),
      ]);
    }
  },
);

scenario('a mistyped signal is corrected by replacing it, and a redrive', async (t) => {
  const Packed = signalOf(t, 'packed', { schema: z.number() });
  const parcels = [];
  const app = await t.boot([
    t.handler({}, async (_, ctx) => {
      await ctx.step('charge', () => parcels.push('charge'), {
        undo: () => parcels.push('refund'),
      });
      parcels.push(await ctx.waitFor('packed', Packed.for(1), LONG));
    }),
  ]);
  await app.streams.add(t.stream, 'order');
  const send = (payload, replace?) =>
    app.admin.signal(t.stream, { name: 'packed', id: 1, payload, replace, confirm: true });
  await send('five');
  const [letter] = await app.untilDeadLetters(t.stream, 1);
  expect(letter.error.message).toMatch(/can't be read.*"replace"/);

  expect([await send(4), await send(5, true)]).toEqual([false, true]);
  await app.admin.redrive(t.stream);
  await until(() => parcels.length > 1);
  expect(parcels).toEqual(['charge', 5]);
});

scenario('a batch can neither wait nor undo', async (t) => {
  const app = await t.boot([
    recorder(StreamBatchHandler(t.stream, BY_GROUP), async (members) => {
      for (const { payload, ctx, fail } of members) {
        await (
          payload ? ctx.sleep('rest', 1) : ctx.step('charge', decline, { undo: decline })
        ).catch(fail);
      }
    }),
  ]);
  await app.addAll(t.stream, [0, 1]);

  for (const { error } of await app.untilDeadLetters(t.stream, 2)) {
    expect(error).toMatchObject({
      name: UnrecoverableError.name,
      message: expect.stringContaining('in a batch handler'),
    });
  }
});

for (const next of ['a step', 'its end']) {
  scenario(
    `W2: the loser of a race doesn't keep a handler from ${next}, behind an await of its own`,
    async (t) => {
      const [Packed, { log, final }] = [signalOf(t), effects()];
      const app = await t.boot([
        t.handler({}, async (_, ctx) => {
          const winner = await Promise.race([
            ctx.waitFor('packed', Packed.for(1), LONG),
            ctx.sleep('late', '1h'),
          ]);
          await sleep(100);
          return next === 'a step' ? final(ctx, winner) : winner;
        }),
      ]);
      const job = await app.streams.submit(t.stream, 1, BY_GROUP);
      await untilSuspended(app, t.stream);
      await app.streams.signal(Packed.for(1), 'ship');

      expect([await job.result({ timeout: '10s' }), log]).toEqual([
        'ship',
        next === 'a step' ? ['ship'] : [],
      ]);
    },
  );
}

scenario(
  'W4: a signal outlasts a short keepFor for a message that was waiting, and for no later one',
  async (t) => {
    const Packed = signalOf(t, 'packed', { keepFor: 50 });
    const app = await t.boot([
      t.handler({}, (timeout, ctx) => ctx.waitFor('packed', Packed.for(1), { timeout })),
    ]);
    const job = await app.streams.submit(t.stream, '1h', BY_GROUP);
    await untilSuspended(app, t.stream);
    await app.admin.pause(t.stream, BY_GROUP);
    await app.streams.signal(Packed.for(1), 'parcel');
    await sleep(100);
    await app.admin.resume(t.stream, BY_GROUP);

    expect([await job.result(), await app.streams.request(t.stream, 50, BY_GROUP)]).toEqual([
      'parcel',
      undefined,
    ]);
    expect(await app.streams.signal(Packed.for(1), 'next')).toBe(true);
  },
);

for (const [failure, afterRedrive] of [
  ['a later step fails', 'mail'],
  ['the handler fails', 'mail'],
  ['the handler gives up', 'refund'],
]) {
  scenario(
    `W1: after a timeout and a step, ${failure}, and a redrive goes on to ${afterRedrive}`,
    async (t) => {
      const [Withdrawn, { log, final }] = [signalOf(t, 'withdrawn'), effects()];
      let isMended = false;
      const app = await t.boot([
        t.handler({ retries: 0 }, async (_, ctx) => {
          if (await ctx.waitFor('cooling off', Withdrawn.for(1), { timeout: 10 }))
            return final(ctx, 'refund');
          await final(ctx, 'ship');
          if (failure === 'the handler gives up') giveUp();
          if (failure === 'the handler fails' && !isMended) decline();
          return final(ctx, 'mail', () => isMended || decline());
        }),
      ]);
      const job = await app.streams.submit(t.stream, 1, BY_GROUP);
      await app.untilDeadLetters(t.stream, 1);
      isMended = true;
      await app.streams.signal(Withdrawn.for(1), true);
      await app.admin.redrive(t.stream);
      await job.result();

      expect(log.at(-1)).toBe(afterRedrive);
    },
  );
}

scenario(
  "W2: a race's loser holds nothing up if the process ends in a read after it",
  async (t) => {
    const Packed = signalOf(t);
    let isReading = false;
    const behave = (read) => async (_, ctx) => {
      const winner = await Promise.race([
        ctx.waitFor('packed', Packed.for(1), LONG),
        ctx.sleep('late', '30d'),
      ]);
      isReading = true;
      await read();
      return winner;
    };
    const first = await t.boot([
      t.handler(
        {},
        behave(() => t.gate().opened),
      ),
    ]);
    const { id } = await first.streams.submit(t.stream, 1, BY_GROUP);
    await first.streams.signal(Packed.for(1), 'ship');
    await until(() => isReading);
    await untilSuspended(first, t.stream);
    await first.close();
    const app = await t.boot([
      t.handler(
        {},
        behave(() => sleep(100)),
      ),
    ]);

    expect(await app.streams.job(t.stream, id).result()).toBe('ship');
  },
);

scenario('W2: a branch that is behind an await of its own is not held up by a wait', async (t) => {
  const Packed = signalOf(t);
  const app = await t.boot([
    t.handler({}, async (_, ctx) => {
      const ask = () => ctx.step('ask', () => app.streams.signal(Packed.for(1), 'parcel'));
      return Promise.all([ctx.waitFor('packed', Packed.for(1), LONG), sleep(100).then(ask)]);
    }),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);

  expect(await job.result()).toEqual(['parcel', true]);
});

for (const state of ['suspended', 'failed']) {
  scenario(
    `W4: a signal that came in time counts for a ${state} waiter, despite a late repeat`,
    async (t) => {
      const Packed = signalOf(t, 'packed', { keepFor: 20 });
      let isMended = state === 'suspended';
      const app = await t.boot([
        t.handler({ retries: 0 }, async (_, ctx) => {
          const packed = ctx.waitFor('packed', Packed.for(1), { timeout: '1h' });
          if (state === 'failed') await ctx.step('mail', () => isMended || sleep(50).then(decline));
          return packed;
        }),
      ]);
      const job = await app.streams.submit(t.stream, 1, BY_GROUP);
      await untilState(job, state);
      await app.admin.pause(t.stream, BY_GROUP);
      await app.streams.signal(Packed.for(1), 'in time');
      await sleep(50);
      const sender = await t.boot();
      for (const hours of range(20)) {
        sender.nest.get(Engine).runtime.skew = (hours + 2) * 3_600_000;
        expect(await sender.streams.signal(Packed.for(1), 'late')).toBe(true);
      }
      isMended = true;
      await app.admin.redrive(t.stream);
      await app.admin.resume(t.stream, BY_GROUP);

      expect(await job.result()).toBe('in time');
    },
  );
}

scenario(
  'W4: after one of two ids of a signal has come, the other can be waited for',
  async (t) => {
    const Approved = signalOf(t, 'approved');
    const app = await t.boot([
      t.handler({}, async (_, ctx) => {
        await ctx.waitForAny('first', [Approved.for('ann'), Approved.for('bob')], LONG);
        return ctx.waitFor('second', Approved.for('ann'), LONG);
      }),
    ]);
    await app.streams.signal(Approved.for('bob'), 'bob');
    const job = await app.streams.submit(t.stream, 1, BY_GROUP);
    await untilState(job, 'suspended');
    await app.streams.signal(Approved.for('ann'), 'ann');

    expect(await job.result()).toBe('ann');
  },
);

scenario('W4: a signal counts for a waiter that failed when it was woken early', async (t) => {
  const Packed = signalOf(t, 'packed', { keepFor: 20 });
  const handler = t.handler({ retries: 0 }, (_, ctx) =>
    handler.calls.length === 2 ? decline() : ctx.waitFor('packed', Packed.for(1), LONG),
  );
  const app = await t.boot([handler]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await untilState(job, 'suspended');
  await app.admin.retryNow(t.stream, { ...BY_GROUP, all: true, state: 'suspended', confirm: true });
  await untilState(job, 'failed');
  await app.streams.signal(Packed.for(1), 'in time');
  await sleep(50);
  await app.admin.redrive(t.stream);

  expect(await job.result()).toBe('in time');
});

for (const ending of ['cancels', 'waits'])
  scenario(
    `W7: a dead-letter handler's unrun undo leaves a letter, though its own has gone, if it then ${ending}`,
    async (t) => {
      const app = await t.boot([
        t.handler({ retries: 0 }, decline),
        recorder(DeadLetterHandler(t.stream, BY_GROUP), async (letter, ctx) => {
          await effects().undoable(ctx, 'credit');
          await app.admin.discard(t.stream, { ids: [letter.id] });
          return ending === 'cancels' ? ctx.cancel('No.') : ctx.sleep('rest', '1h');
        }),
      ]);
      await app.streams.add(t.stream, 1);

      expect(await app.untilDeadLetters(`{${t.stream}}:dlq`, 1)).toMatchObject([
        { notUndone: ['credit'] },
      ]);
    },
  );

scenario('a wait inside a step is caught on a path that the step seldom takes', async (t) => {
  const app = await t.boot([
    t.handler({ concurrency: 10 }, (n, ctx) =>
      ctx.step('outer', () => sleep(2).then(() => n === 150 && ctx.sleep('inner', '1h'))),
    ),
  ]);
  await app.addAll(t.stream, range(151));

  expect((await app.untilDeadLetters(t.stream, 1))[0].error.message).toContain('inside a step');
});
