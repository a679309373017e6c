import { expect } from '@jest/globals';
import { Injectable, UseGuards } from '@nestjs/common';
import { defineStream, StreamHandler, UnrecoverableError } from 'nestjs-redis-messaging';
import { z } from 'zod';
import {
  aborted,
  BY_GROUP,
  effects,
  giveUp,
  LONG,
  partHandler,
  partsOf,
  signalOf,
  untilFinished,
  untilState,
  untilSuspended,
} from '../support/flows.js';
import { decline, range, recorder } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const QUICK = { retries: 1, backoff: 0 };

const STOPS = {
  'an outage': [({ final }, ctx) => final(ctx, 'ship', decline), 'failed'],
  'a bug': [(_, ctx) => ctx.order.id, 'failed'],
  'a misused step': [({ final }, ctx) => final(ctx, 'charge'), 'unrecoverable'],
  'a bad option': [(_, ctx) => ctx.step('ship', decline, { backoff: 1 }), 'unrecoverable'],
  'a result that is no JSON': [() => new Map(), 'unrecoverable'],
  "a step's spent retries": [(_, ctx) => ctx.step('ship', decline, { retries: 0 }), 'failed'],
};

for (const [name, [stop, reason]] of Object.entries<any>(STOPS)) {
  scenario(`W7: after ${name} the steps stay, and a redrive goes on`, async (t) => {
    const all = effects();
    let isMended = false;
    const app = await t.boot([
      t.handler(QUICK, async (_, ctx) => {
        await all.undoable(ctx, 'charge');
        return isMended ? ctx.step('ship', () => 'shipped') : stop(all, ctx);
      }),
    ]);
    const job = await app.streams.submit(t.stream, 1, { ...BY_GROUP, keepFor: 1 });
    const [letter] = await app.untilDeadLetters(t.stream, 1);
    expect(letter).toMatchObject({ reason, undone: [], notUndone: ['charge'] });
    expect(await t.redis.pttl(`{${t.stream}}:job:${job.id}`)).toBe(-1);

    isMended = true;
    await app.admin.redrive(t.stream);
    await untilFinished(app, t.stream);
    expect(await app.admin.deadLetters(t.stream)).toEqual([]);
    expect(all.log.filter((what) => what !== 'ship')).toEqual(['charge']);
  });
}

const REFUSALS = {
  'a stricter schema': (t) =>
    recorder(StreamHandler(defineStream(t.stream, { schema: z.string() }), BY_GROUP)),
  'a guard': (t) => {
    @Injectable()
    class Guarded {
      @UseGuards({ canActivate: giveUp })
      @StreamHandler(t.stream, BY_GROUP)
      handle() {}
    }
    return Guarded;
  },
};

for (const [name, handlerOf] of Object.entries(REFUSALS)) {
  scenario(`W7: ${name} stops a waiting order, which goes on after the fix`, async (t) => {
    const [Packed, { log, undoable, final }] = [signalOf(t), effects()];
    const fulfill = async (_, ctx) => {
      await undoable(ctx, 'charge');
      await ctx.waitFor('packed', Packed.for(1), LONG);
      await final(ctx, 'ship');
    };
    const first = await t.boot([t.handler({}, fulfill)]);
    await first.streams.add(t.stream, 1);
    await untilSuspended(first, t.stream);
    await first.close();
    const strict = await t.boot([handlerOf(t)]);
    await strict.streams.signal(Packed.for(1));
    expect(await strict.untilDeadLetters(t.stream, 1)).toMatchObject([{ attempts: 1 }]);
    await strict.close();
    await (await t.boot([t.handler({}, fulfill)])).admin.redrive(t.stream);
    await until(() => log.length === 2);

    expect(log).toEqual(['charge', 'ship']);
  });
}

scenario('W7: ctx.cancel undoes the steps, leaves no letter, and no catch sees it', async (t) => {
  const { log, undoable } = effects();
  const handler = t.handler({}, async (_, ctx) => {
    try {
      const slow = undoable(ctx, 'reserve', () => until(() => log.includes('cancelling')));
      await undoable(ctx, 'charge');
      log.push('cancelling');
      return await Promise.all([slow, ctx.cancel('Never packed.')]);
    } finally {
      log.push('finally');
    }
  });
  const app = await t.boot([handler]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);

  await expect(job.result()).rejects.toThrow(/was cancelled\. Never packed\./);
  expect(await job.status()).toMatchObject({
    state: 'cancelled',
    error: { message: 'Never packed.' },
    standing: [],
  });
  expect(log).toEqual(['reserve', 'charge', 'cancelling', 'undo charge', 'undo reserve']);
  expect(handler.calls[0].ctx.signal.reason.code).toBe('CANCELLED');
  expect(await app.admin.deadLetters(t.stream)).toEqual([]);
});

scenario('W7: ctx.cancel is a misuse inside a step, and then undoes nothing', async (t) => {
  const { undoable, final } = effects();
  const app = await t.boot([
    t.handler({}, async (_, ctx) => {
      await undoable(ctx, 'charge');
      await final(ctx, 'ship', () => ctx.cancel('No.'));
    }),
  ]);
  await app.streams.add(t.stream, 1);
  const [letter] = await app.untilDeadLetters(t.stream, 1);

  expect(letter.error.message).toContain('ctx.cancel was called inside a step');
  expect(letter.notUndone).toEqual(['charge']);
});

const CANCELS = {
  'job.cancel': (_app, job) => job.cancel(),
  skip: (app, job, t) => app.admin.skip(t.stream, { ...BY_GROUP, id: job.id, confirm: true }),
  'ctx.cancel': (app, _job, t) => app.streams.signal(signalOf(t).for(1), false),
};

for (const [name, cancel] of Object.entries(CANCELS)) {
  scenario(`W8: after ${name}, a redrive only tries the refund again`, async (t) => {
    const { log, undoable, final } = effects();
    let isMended = false;
    const app = await t.boot([
      t.handler({ retries: 0 }, async (_, ctx) => {
        await undoable(ctx, 'charge', undefined, () => isMended || decline());
        const isPacked = await ctx.waitFor('packed', signalOf(t).for(1), LONG);
        return isPacked === false ? ctx.cancel('Out of stock.') : final(ctx, 'ship');
      }),
    ]);
    const job = await app.streams.submit(t.stream, 1, BY_GROUP);
    await untilSuspended(app, t.stream);
    await cancel(app, job, t);
    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([
      { reason: 'cancelled', notUndone: ['charge'] },
    ]);

    isMended = true;
    await app.streams.signal(signalOf(t).for(1), true);
    await app.admin.redrive(t.stream);
    await untilFinished(app, t.stream);
    expect(log).toEqual(['charge', 'undo charge', 'undo charge']);
    expect((await job.status()).state).toBe('cancelled');
    expect(await app.admin.deadLetters(t.stream)).toEqual([]);
  });
}

scenario('W8: a cancel holds that comes while an UnrecoverableError is being undone', async (t) => {
  const [{ log, undoable }, gate] = [effects(), t.gate()];
  const app = await t.boot([
    t.handler({ retries: 0 }, async (_, ctx) => {
      await undoable(ctx, 'charge', undefined, () => log.length > 2 || gate.opened.then(decline));
      giveUp();
    }),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await until(() => log.length === 2);
  expect(await job.cancel()).toBe(true);
  gate.open();
  await app.untilDeadLetters(t.stream, 1);
  await app.admin.redrive(t.stream);
  await untilFinished(app, t.stream);

  expect(log).toEqual(['charge', 'undo charge', 'undo charge']);
  expect((await job.status()).state).toBe('cancelled');
});

scenario('W7: job.cancel undoes a job that has failed with its steps standing', async (t) => {
  const { log, undoable } = effects();
  const app = await t.boot([t.handler(QUICK, (_, ctx) => undoable(ctx, 'charge').then(decline))]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await untilState(job, 'failed');

  expect(await job.cancel()).toBe(true);
  await untilState(job, 'cancelled');
  expect([log, await app.admin.deadLetters(t.stream)]).toEqual([['charge', 'undo charge'], []]);
});

const SHIPPING = {
  'is in flight': ['running', (t) => t.gate().opened],
  'has finished': ['suspended', () => 'parcel'],
  'has thrown': ['retrying', decline],
};

for (const [name, [state, ship]] of Object.entries<any>(SHIPPING)) {
  scenario(`W6: a cancel is refused once a step with no undo ${name}`, async (t) => {
    const { log, undoable, final } = effects();
    const app = await t.boot(
      [
        t.handler({ backoff: '1h' }, async (_, ctx) => {
          await undoable(ctx, 'charge');
          await final(ctx, 'ship "now"\\', () => ship(t));
          await ctx.sleep('a week', '7d');
        }),
      ],
      { shutdownTimeout: 0 },
    );
    const job = await app.streams.submit(t.stream, 1, BY_GROUP);
    await until(() => log.length === 2);
    await untilState(job, state);

    expect(await job.cancel()).toBe(false);
    expect([(await job.status()).state, log.length]).toEqual([state, 2]);
  });
}

scenario('W6: a job with no undo can always be cancelled, and names what stands', async (t) => {
  const { final } = effects();
  const app = await t.boot([
    t.handler({}, async (_, ctx) => [await final(ctx, 'ship'), await ctx.sleep('rest', '1h')]),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await untilSuspended(app, t.stream);

  expect(await job.cancel()).toBe(true);
  expect(await job.status()).toMatchObject({ state: 'cancelled', standing: ['ship'] });
});

const DECISIONS = {
  'onExhausted stops at a step that threw': [{ onExhausted: ' Undo' }, {}, decline, undefined, []],
  'the handler passes a step that threw': [{}, {}, decline, giveUp, ['charge']],
  "the handler stops at a step's timeout": [{}, { timeout: 20 }, aborted, giveUp, []],
  // On a busy machine any run may time out, also before it has reached the step.
  "the handler stops at the run's timeout": [
    { timeout: 300, retries: 30 },
    {},
    (signal, call) => (call === 1 ? aborted(signal).then(decline) : giveUp()),
    undefined,
    [],
  ],
};

for (const [name, [options, stepOptions, ship, recover, undone]] of Object.entries<any>(
  DECISIONS,
)) {
  scenario(`W6: ${name}`, async (t) => {
    const { undoable } = effects();
    let calls = 0;
    const app = await t.boot([
      t.handler({ ...QUICK, ...options }, async (_, ctx) => {
        await undoable(ctx, 'charge');
        await ctx
          .step('ship', (_key, { signal }) => ship(signal, ++calls), stepOptions)
          .catch(recover);
      }),
    ]);
    await app.streams.add(t.stream, 1);
    const [letter] = await app.untilDeadLetters(t.stream, 1);

    expect(letter.undone).toEqual(undone);
    expect(letter.error.message.includes('stopped at "ship"')).toBe(undone.length === 0);
  });
}

scenario('W7: a parent waits for a child that has stopped with a step to undo', async (t) => {
  const { log, undoable, final } = effects();
  const app = await t.boot([
    partHandler(t, QUICK, (_, ctx) => undoable(ctx, 'card').then(decline)),
    t.handler({}, (_, ctx) =>
      ctx.child('pay', partsOf(t), 1, BY_GROUP).catch(() => final(ctx, 'wallet')),
    ),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  const [{ messageId }] = await app.untilDeadLetters(partsOf(t), 1);
  await untilSuspended(app, t.stream);
  await app.streams.job(partsOf(t), messageId).cancel();

  expect([await job.result(), log]).toEqual(['wallet', ['card', 'undo card', 'wallet']]);
});

scenario("W7: a cancelled parent undoes its stopped child's steps first", async (t) => {
  const { log, undoable } = effects();
  const app = await t.boot([
    partHandler(t, QUICK, (_, ctx) => undoable(ctx, 'pick').then(decline)),
    t.handler({}, async (_, ctx) => [
      await undoable(ctx, 'charge'),
      await ctx.child('part', partsOf(t), 1, BY_GROUP),
    ]),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await app.untilDeadLetters(partsOf(t), 1);
  await job.cancel();
  await untilState(job, 'cancelled');

  expect(log).toEqual(['charge', 'pick', 'undo pick', 'undo charge']);
});

const CHILD_FAILURES = {
  'spent its retries': [decline, []],
  'misused a step': [(ctx) => ctx.sleep('rest', 'soon'), []],
  'threw UnrecoverableError': [giveUp, ['charge']],
  'cancelled itself': [(ctx) => ctx.cancel('No.'), ['charge']],
};

for (const [name, [fail, undone]] of Object.entries<any>(CHILD_FAILURES)) {
  scenario(`W7: a parent whose child ${name} undoes [${undone}]`, async (t) => {
    const { undoable } = effects();
    const app = await t.boot([
      partHandler(t, QUICK, (_, ctx) => fail(ctx)),
      t.handler({}, async (_, ctx) => [
        await undoable(ctx, 'charge'),
        await ctx.child('part', partsOf(t), 1, BY_GROUP),
      ]),
    ]);
    await app.streams.add(t.stream, 1);

    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([{ undone }]);
  });
}

scenario('W7: children go on while their parent is a letter, and run once', async (t) => {
  const gate = t.gate();
  let isMended = false;
  const child = partHandler(t, {}, (n) => gate.opened.then(() => n));
  const app = await t.boot([
    child,
    t.handler({ retries: 0 }, async (_, ctx) => {
      const all = ctx.children('parts', partsOf(t), range(2), BY_GROUP);
      await ctx.step('mail', () => isMended || until(() => child.calls[0]).then(decline));
      return (await all).map(({ value }) => value);
    }),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await app.untilDeadLetters(t.stream, 1);
  gate.open();
  // As its expiry would, a day after its outcomes were sent.
  const forget =
    "local key = redis.call('KEYS', KEYS[1])[1] return redis.call('PTTL', key) > 0 and redis.call('DEL', key)";
  await until(() => t.redis.hget(`{${t.stream}}:late-lines:${BY_GROUP.group}`, job.id));
  await until(() => t.redis.eval(forget, 1, `{${partsOf(t)}}:children:*`));
  isMended = true;
  await app.admin.redrive(t.stream);

  expect([await job.result(), child.payloads]).toEqual([range(2), range(2)]);
});

scenario("W8: a parent's redrive after a bug leaves a cancelled child as it is", async (t) => {
  let isMended = false;
  const child = partHandler(t, {}, (n, ctx) => n || ctx.cancel('No.'));
  const app = await t.boot([
    child,
    t.handler({ retries: 0 }, async (_, ctx) => {
      const all = await ctx.children('parts', partsOf(t), range(2), BY_GROUP);
      return isMended ? all.map(({ value, reason }) => value ?? reason.reason) : decline();
    }),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await app.untilDeadLetters(t.stream, 1);
  isMended = true;
  await app.admin.redrive(t.stream);

  expect([await job.result(), child.calls.length]).toEqual([['cancelled', 1], 2]);
});

scenario('W6: a cancelled parent keeps its charge behind a child that has thrown', async (t) => {
  const { undoable, final } = effects();
  const child = partHandler(t, { backoff: '1h' }, (_, ctx) => final(ctx, 'ship', decline));
  const app = await t.boot([
    child,
    t.handler({}, async (_, ctx) => [
      await undoable(ctx, 'charge'),
      await ctx.child('ship', partsOf(t), 1, BY_GROUP),
    ]),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await until(() => app.eventsOf('retry')[0]);
  await job.cancel();

  expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([{ notUndone: ['charge'] }]);
});

scenario('W7: an error that only has the name of UnrecoverableError decides nothing', async (t) => {
  const { undoable } = effects();
  const app = await t.boot([
    t.handler(QUICK, async (_, ctx) => {
      await undoable(ctx, 'charge');
      throw Object.assign(new Error(), { name: UnrecoverableError.name, code: 'UNRECOVERABLE' });
    }),
  ]);
  await app.streams.add(t.stream, 1);

  expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([{ reason: 'failed', undone: [] }]);
});

scenario('W6: a cancel is refused for a step that began just before the first undo', async (t) => {
  const { log, undoable, final } = effects();
  const behave = (_, ctx) =>
    Promise.all([final(ctx, 'ship', () => t.gate().opened), undoable(ctx, 'charge')]);
  const app = await t.boot([t.handler({ version: 1 }, behave)], { shutdownTimeout: 0 });
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await until(() => log.length === 2);

  expect(await job.cancel()).toBe(false);
});

scenario('W7: a step in flight at a ctx.cancel can finish the steps inside it', async (t) => {
  const { log, final } = effects();
  const inner = (ctx) => until(() => log.includes('cancelling')).then(() => final(ctx, 'inner'));
  const app = await t.boot([
    t.handler({}, async (_, ctx) => {
      void ctx.step('outer', () => inner(ctx));
      log.push('cancelling');
      return ctx.cancel('No.');
    }),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);

  expect((await untilState(job, 'cancelled')).standing.toSorted()).toEqual(['inner', 'outer']);
});
