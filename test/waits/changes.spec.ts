import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { Injectable, UseInterceptors } from '@nestjs/common';
import { StreamBatchHandler, StreamHandler } from 'nestjs-redis-messaging';
import { retry } from 'rxjs';
import { z } from 'zod';
import {
  BY_GROUP,
  effects,
  LONG,
  partHandler,
  partsOf,
  signalOf,
  untilFinished,
  untilState,
  untilSuspended,
} from '../support/flows.js';
import { decline, recorder } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const QUICK = { retries: 1, backoff: 0 };

/** Leaves one order charged and waiting, with no process up. `deploy` starts a handler that begins with `start`. */
async function waitingOrder(t) {
  const [Packed, all] = [signalOf(t), effects()];
  const charge = (ctx) => all.undoable(ctx, 'charge');
  const deploy = (start = charge, options = {}) =>
    t.boot([
      t.handler({ ...QUICK, ...options }, async (n, ctx) => {
        await start(ctx);
        await ctx.waitFor('packed', Packed.for(n), LONG);
        return all.final(ctx, 'ship');
      }),
    ]);
  const first = await deploy();
  const { id } = await first.streams.submit(t.stream, 1, BY_GROUP);
  await untilSuspended(first, t.stream);
  await first.close();
  return { ...all, id, Packed, charge, deploy };
}

const CHANGES = {
  renames: ['pay', ({ undoable }, ctx) => undoable(ctx, 'pay')],
  removes: ['ship', () => undefined],
  'adds a step before': [
    'screen',
    ({ undoable, charge }, ctx) => undoable(ctx, 'screen').then(() => charge(ctx)),
  ],
  'adds a wait before': ['rest', ({ charge }, ctx) => ctx.sleep('rest', 1).then(() => charge(ctx))],
  'renames, under a catch,': [
    'pay',
    ({ undoable }, ctx) => undoable(ctx, 'pay').catch(() => ctx.cancel('Declined.')),
  ],
};

for (const [change, [called, start]] of Object.entries<any>(CHANGES)) {
  scenario(`W9: a deploy ${change} the charge, and a rollback heals it`, async (t) => {
    const order = await waitingOrder(t);
    const changed = await order.deploy((ctx) => start(order, ctx));
    await changed.streams.signal(order.Packed.for(1));
    const [letter] = await changed.untilDeadLetters(t.stream, 1);
    expect(letter).toMatchObject({ reason: 'failed', attempts: 2, notUndone: ['charge'] });
    expect(letter.error.message).toMatch(new RegExp(`"charge".*"${called}"`));
    expect(changed.eventsOf('retry')).toMatchObject([{ error: { code: 'STEPS_CHANGED' } }]);
    await changed.close();

    const app = await order.deploy();
    await app.admin.redrive(t.stream);
    await app.streams.job(t.stream, order.id).result();
    expect(order.log).toEqual(['charge', 'ship']);
  });
}

scenario('W9: a new step keeps a refund from running only until it has a version', async (t) => {
  const { id, log, undoable, charge, deploy } = await waitingOrder(t);
  const screen = (ctx) => undoable(ctx, 'screen');
  const changed = await deploy((ctx) => screen(ctx).then(() => charge(ctx)));
  await changed.streams.job(t.stream, id).cancel();
  const [letter] = await changed.untilDeadLetters(t.stream, 1);
  expect(letter.error.message).toMatch(/called "screen".*Not undone: "charge"/);
  await changed.close();

  const app = await deploy(
    async (ctx) => [ctx.version >= 2 && (await screen(ctx)), await charge(ctx)],
    { version: 2 },
  );
  await app.admin.redrive(t.stream);
  await untilFinished(app, t.stream);
  await app.streams.add(t.stream, 2);
  await untilSuspended(app, t.stream);
  expect(log).toEqual(['charge', 'undo charge', 'screen', 'charge']);
});

scenario('W9: a message of a higher version waits for a process that has it', async (t) => {
  const { log, Packed, charge, deploy } = await waitingOrder(t);
  const newer = await deploy(charge, { version: '2' });
  const { id } = await newer.streams.submit(t.stream, 2, BY_GROUP);
  await untilSuspended(newer, t.stream, 2);
  await newer.close();
  const versions = [];
  const note = (ctx) => versions.push(ctx.version) && charge(ctx);
  const older = await deploy(note, { retries: 0 });
  for (const n of [2, 1]) await older.streams.signal(Packed.for(n));
  await until(() => log.includes('ship'));
  await until(async () => (await older.groupStats(t.stream, BY_GROUP.group)).retrying === 1);
  expect(versions).toEqual([1]);

  await deploy(note, { version: 3 });
  await older.streams.job(t.stream, id).result();
  expect([versions, older.eventsOf('retry')]).toEqual([[1, 2], []]);
});

const FIRST_RUNS = {
  'failed under version 1': [undefined, decline, 1],
  'failed under version 2 before any step': [2, decline, 2],
  'was cut short in a step under version 1': [
    undefined,
    (ctx, t) => ctx.step('a', () => t.gate().opened),
    1,
  ],
  'was cut short before any step': [undefined, (_, t) => t.gate().opened, 3],
};

for (const [name, [version, behave, expected]] of Object.entries<any>(FIRST_RUNS)) {
  scenario(`W9: a message that ${name} goes on as version ${expected}`, async (t) => {
    const old = t.handler({ version, retries: 0 }, (_, ctx) => behave(ctx, t));
    const first = await t.boot([old], { shutdownTimeout: 0 });
    await first.streams.add(t.stream, 1);
    await (behave === decline ? first.untilDeadLetters(t.stream, 1) : until(() => old.calls[0]));
    await first.close();
    const handler = t.handler({ version: 3 });
    await (await t.boot([handler])).admin.redrive(t.stream);

    expect((await until(() => handler.calls[0])).ctx.version).toBe(expected);
  });
}

scenario(
  'W9: a message that a dead process of version 2 never began is no version 1',
  async (t) => {
    const [module, options] = [{ lease: 500 }, { version: 2 }];
    const worker = await t.worker(
      { module, handler: { ...BY_GROUP, ...options } },
      () => t.gate().opened,
    );
    await t.redis.xadd(t.stream, '*', '_payload', '1');
    await until(() => worker.calls[0]);
    await worker.kill();
    const handler = t.handler(options);
    await t.boot([handler], module);

    expect((await until(() => handler.calls[0])).ctx.version).toBe(2);
  },
);

for (const [version, expected] of [
  [undefined, ['a', 'b']],
  [1, ['a']],
] as const) {
  scenario(
    `W9: a loop over a fresh query, with version ${version}, runs ${expected.join()}`,
    async (t) => {
      const { log, final } = effects();
      const app = await t.boot([
        t.handler({ ...QUICK, version }, async (_, ctx) => {
          await final(ctx, ctx.attempt === 1 ? 'a' : 'b');
          if (ctx.attempt === 1) decline();
          await ctx.sleep('rest', 1);
        }),
      ]);
      await app.streams.add(t.stream, 1);
      await until(() => app.eventsOf('retry')[0]);
      await until(() => log.length === 2 || app.eventsOf('dead-letter')[0]);

      expect(log).toEqual(expected);
    },
  );
}

scenario('W9: a batch handler has versions, and a changed step fails its member', async (t) => {
  const { log, final } = effects();
  const app = await t.boot([
    recorder(StreamBatchHandler(t.stream, { ...BY_GROUP, ...QUICK, version: 2 }), async (all) => {
      for (const { ctx, fail } of all)
        await final(ctx, `${ctx.version}.${ctx.attempt}`).then(decline).catch(fail);
    }),
  ]);
  await app.streams.add(t.stream, 1);
  const [letter] = await app.untilDeadLetters(t.stream, 1);

  expect([log, letter.error.message]).toEqual([['2.1'], expect.stringMatching(/"2.1".*"2.2"/)]);
});

const NO_CHANGES = {
  'a branch that reaches its stored step late': async ({ final }, ctx, isRerun) =>
    Promise.all([
      ctx.sleep('rest', 300).then(() => final(ctx, 'a')),
      (isRerun ? sleep(200) : Promise.resolve()).then(() => final(ctx, 'b')),
    ]),
  'a step inside a step': async ({ final }, ctx) => {
    await ctx.step('outer', () => sleep(1).then(() => final(ctx, 'b')));
    await ctx.sleep('rest', 50);
    await final(ctx, 'a');
  },
  'a step that an attempt before the first wait left out': async ({ final }, ctx, isRerun) => {
    if (!isRerun) await final(ctx, 'b').then(decline);
    await ctx.sleep('rest', 50);
    await final(ctx, 'a');
  },
};

for (const [name, behave] of Object.entries(NO_CHANGES)) {
  scenario(`W9: ${name} is no change`, async (t) => {
    const all = effects();
    const handler = t.handler(QUICK, (_, ctx) => behave(all, ctx, handler.calls.length > 1));
    const app = await t.boot([handler]);
    await (await app.streams.submit(t.stream, 1, BY_GROUP)).result();

    expect(all.log).toEqual(['b', 'a']);
    expect(app.eventsOf('retry').filter(({ error }) => error.code)).toEqual([]);
  });
}

scenario("W1: a provider can't succeed after its fallback has begun", async (t) => {
  const [{ log, undoable, final }, seen] = [effects(), []];
  const refuse = () => {
    throw Object.assign(new TypeError('No funds.'), { code: 402 });
  };
  const behave = (wallet) => async (_, ctx) => {
    await undoable(ctx, 'reserve');
    await final(ctx, 'card', () => log.length > 2 || refuse()).catch(({ name, message, code }) => {
      seen.push([name, message, code]);
      return final(ctx, 'wallet', wallet);
    });
  };
  const hang = () => t.gate().opened;
  const first = await t.boot([t.handler({}, behave(hang))], { shutdownTimeout: 0 });
  await first.streams.add(t.stream, 1);
  await until(() => log.includes('wallet'));
  await first.close();
  await untilFinished(await t.boot([t.handler({}, behave(undefined))]), t.stream);

  expect(log).toEqual(['reserve', 'card', 'wallet', 'wallet']);
  expect(seen).toEqual([seen[0], ['TypeError', 'No funds.', 402]]);
});

scenario('W1: a step that is tried again after a sleep is called once in each round', async (t) => {
  const { log, final } = effects();
  const app = await t.boot([
    t.handler({ retries: 0 }, async (_, ctx) => {
      for (let round = 0; ; round++) {
        const result = await final(ctx, 'poll', () => log.length === 3 || decline()).catch(() => 0);
        if (result) return round;
        await ctx.sleep(`pause ${round}`, 20);
      }
    }),
  ]);

  expect(await (await app.streams.submit(t.stream, 1, BY_GROUP)).result()).toBe(2);
});

scenario('W1: a step that fails its run is called again, though another went on', async (t) => {
  const { log, undoable, final } = effects();
  const app = await t.boot([
    t.handler(QUICK, async (_, ctx) => {
      await undoable(ctx, 'charge');
      await Promise.all([
        final(ctx, 'mail', () => ctx.attempt > 1 || decline()),
        final(ctx, 'pick').then(() => final(ctx, 'ship')),
      ]);
    }),
  ]);
  await (await app.streams.submit(t.stream, 1, BY_GROUP)).result();

  expect(log.toSorted()).toEqual(['charge', 'mail', 'mail', 'pick', 'ship']);
});

scenario('W1: no fallback begins once another branch has failed the job', async (t) => {
  const { log, undoable, final } = effects();
  const app = await t.boot([
    t.handler(QUICK, async (_, ctx) => {
      const once = () => ctx.attempt > 1 || decline();
      await undoable(ctx, 'reserve');
      const [card, mail] = [final(ctx, 'card', once), final(ctx, 'mail', once)];
      const payment = card.catch(async () => {
        await mail.catch(() => new Promise((resolve) => process.nextTick(resolve)));
        return final(ctx, 'wallet');
      });
      await Promise.all([mail, payment]);
    }),
  ]);
  await (await app.streams.submit(t.stream, 1, BY_GROUP)).result();

  expect(log).toEqual(['reserve', 'card', 'mail', 'card', 'mail']);
});

scenario(
  'W1: a handler that an interceptor runs again stores the error that it catches',
  async (t) => {
    const { log, undoable, final } = effects();
    let calls = 0;
    @Injectable()
    class Retried {
      @UseInterceptors({ intercept: (_context, next) => next.handle().pipe(retry(1)) })
      @StreamHandler(t.stream, BY_GROUP)
      async handle(_, ctx) {
        if (++calls === 1) decline();
        await undoable(ctx, 'reserve');
        await final(ctx, 'card', decline).catch(() => final(ctx, 'wallet'));
        await ctx.sleep('rest', 20);
        await final(ctx, 'ship');
      }
    }
    await (await t.boot([Retried])).streams.add(t.stream, 1);
    await until(() => log.includes('ship'));

    expect(log).toEqual(['reserve', 'card', 'wallet', 'ship']);
  },
);

scenario('progress never goes back while a run catches up', async (t) => {
  const [Packed, shown] = [signalOf(t), []];
  const app = await t.boot([
    t.handler({}, async (_, ctx) => {
      await ctx.progress(0);
      await ctx.step('charge', () => 1);
      await ctx.progress(1);
      await ctx.progress(2);
      await ctx.waitFor('packed', Packed.for(1), LONG);
      await ctx.progress(3);
    }),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await untilState(job, 'suspended');
  const watching = job.status$.forEach(({ progress }) => void shown.push(progress));
  await until(() => shown.length > 0);
  await app.streams.signal(Packed.for(1));
  await watching;

  expect([...new Set(shown)]).toEqual([2, 3]);
});

scenario('W1: an error that won a race wins it on every run', async (t) => {
  const [{ log, undoable, final }, gate] = [effects(), t.gate()];
  const app = await t.boot([
    t.handler(QUICK, async (_, ctx) => {
      const slow = final(ctx, 'slow', () => gate.opened);
      try {
        return await Promise.race([slow, undoable(ctx, 'quick', decline)]);
      } catch {
        gate.open();
        await slow;
        return final(ctx, 'fallback', () => (ctx.attempt === 1 ? decline() : undefined));
      }
    }),
  ]);

  expect(await (await app.streams.submit(t.stream, 1, BY_GROUP)).result()).toBe('fallback');
  expect(log).toEqual(['slow', 'quick', 'fallback', 'fallback']);
});

scenario("W9: a bug in a later run doesn't rerun a child whose fallback has charged", async (t) => {
  const { log, undoable } = effects();
  const child = partHandler(t, { retries: 0 }, decline);
  let hasBug = false;
  const app = await t.boot([
    child,
    t.handler({ retries: 0 }, async (_, ctx) => {
      await ctx
        .child('card', partsOf(t), 1, BY_GROUP)
        .catch(() => (hasBug ? decline() : undoable(ctx, 'wallet')));
      await ctx.waitFor('packed', signalOf(t).for(1), LONG);
    }),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await until(() => log[0]);
  await untilState(job, 'suspended');
  hasBug = true;
  await app.streams.signal(signalOf(t).for(1));
  await untilState(job, 'failed');
  hasBug = false;
  await app.admin.redrive(t.stream);
  await job.result();

  expect([log, child.calls.length]).toEqual([['wallet'], 1]);
});

scenario('W9: a step that a run reaches again after a redrive is checked again', async (t) => {
  const { log, undoable } = effects();
  let name = 'charge';
  const child = partHandler(t, { retries: 0 }, () => child.calls.length > 1 || decline());
  const app = await t.boot([
    child,
    t.handler({ retries: 0 }, async (_, ctx) => {
      await ctx.child('stock', partsOf(t), 1, BY_GROUP).finally(() => undoable(ctx, name));
      log.push('waiting');
      await ctx.waitFor('packed', signalOf(t).for(1), LONG);
    }),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await untilState(job, 'failed');
  await app.admin.redrive(t.stream);
  await until(() => log.includes('waiting'));
  await untilState(job, 'suspended');
  name = 'pay';
  await app.streams.signal(signalOf(t).for(1));

  await expect(job.result()).rejects.toThrow(/"charge".*"pay"/);
});

scenario(
  'W4: a signal that a schema refused counts after the rollback, though it has expired',
  async (t) => {
    let schema = z.string();
    const app = await t.boot([
      t.handler({}, (_, ctx) =>
        ctx.waitFor('packed', signalOf(t, 'packed', { schema }).for(1), LONG),
      ),
    ]);
    await app.streams.signal(signalOf(t).for(1), 5);
    const job = await app.streams.submit(t.stream, 1, BY_GROUP);
    await untilState(job, 'failed');
    expect(await t.redis.del(`{${t.stream}}:signal:["packed","1"]`)).toBe(1);
    schema = z.number();
    await app.admin.redrive(t.stream);

    expect(await job.result()).toBe(5);
  },
);
