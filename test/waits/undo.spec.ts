import { AsyncLocalStorage } from 'node:async_hooks';
import { expect } from '@jest/globals';
import { defineStream, RetryLaterError, StreamHandler } from 'nestjs-redis-messaging';
import { z } from 'zod';
import {
  BY_GROUP,
  effects,
  giveUp,
  LONG,
  replayBesideLetters,
  signalOf,
  untilFinished,
  untilSuspended,
} from '../support/flows.js';
import { decline, recorder } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const QUICK = { retries: 1, backoff: 0 };
const UNDO = { ...QUICK, onExhausted: 'undo' };
const REPLAY = { ...BY_GROUP, to: 'beginning', confirm: true };

/** Takes a message from the consumer that holds it, as a sweep does once its process has frozen. */
function takeOver(t, id) {
  return t.redis.xclaim(t.stream, GROUP, '_released', 0, id, 'JUSTID');
}

async function letterOf(t, behave, options = QUICK) {
  const app = await t.boot([t.handler(options, behave)]);
  await app.streams.add(t.stream, 1);
  return [(await app.untilDeadLetters(t.stream, 1))[0], app];
}

scenario(
  'W6: steps are undone last first, each with its result and key, and one that threw too',
  async (t) => {
    const { log, keys, undoable, final } = effects();
    const [tenant, given] = [new AsyncLocalStorage(), []];
    const undo = (result) => given.push([result, tenant.getStore()]);
    const [letter, app] = await letterOf(
      t,
      (_, ctx) =>
        tenant.run('acme', async () => {
          await final(ctx, 'load');
          await undoable(ctx, 'charge', undefined, undo);
          await ctx.sleep('rest', 10);
          await undoable(ctx, 'ship', decline, undo);
        }),
      UNDO,
    );

    expect(log).toEqual(['load', 'charge', 'ship', 'ship', 'undo ship', 'undo charge']);
    expect(given).toEqual([
      [undefined, 'acme'],
      ['charge', 'acme'],
    ]);
    expect(keys['undo charge']).toEqual(keys.charge);
    expect(letter).toMatchObject({
      reason: 'failed',
      attempts: 2,
      error: { message: 'card declined' },
      undone: ['charge', 'ship'],
      notUndone: [],
    });
    expect(letter.steps).toEqual({ load: 'load', rest: undefined });
    expect(app.eventsOf('dead-letter')).toHaveLength(1);
  },
);

scenario(
  'W6: a step that was undone runs again with a new key, after a redrive or a replay',
  async (t) => {
    const { log, keys, undoable, final } = effects();
    let isMended = false;
    const [, app] = await letterOf(t, async (_, ctx) => {
      await undoable(ctx, 'charge');
      await final(ctx, 'ship', () => isMended || giveUp());
    });
    await replayBesideLetters(t);
    const [stale] = await app.untilDeadLetters(t.stream, 2);
    isMended = true;
    await app.admin.redrive(t.stream, { ids: [stale.id] });
    await until(() => log.length === 8);

    const life = ['charge', 'ship', 'undo charge'];
    expect(log).toEqual([...life, ...life, 'charge', 'ship']);
    expect(new Set(keys.charge).size).toBe(3);
    expect(keys['undo charge']).toEqual(keys.charge.slice(0, 2));
    expect(new Set(keys.ship).size).toBe(1);
  },
);

scenario('W6: a replay of an order that had shipped refunds nothing', async (t) => {
  const { log, keys, undoable } = effects();
  const handler = t.handler({}, async (_, ctx) => {
    await undoable(ctx, 'charge');
    if (handler.calls.length > 1) giveUp();
  });
  const app = await t.boot([handler]);
  await app.streams.add(t.stream, 1);
  await t.drained();
  await app.admin.seek(t.stream, REPLAY);
  const [letter] = await app.untilDeadLetters(t.stream, 1);

  expect([log, keys.charge[0]]).toEqual([['charge', 'charge'], keys.charge[1]]);
  expect(letter.error.message).toMatch(/has been replayed.*Not undone: "charge"/);
});

scenario(
  'W6: undoing stops at a finished step that has no undo, and the letter says so',
  async (t) => {
    const { log, undoable, final } = effects();
    const [letter] = await letterOf(t, async (_, ctx) => {
      await undoable(ctx, 'charge');
      const gate = t.gate();
      await Promise.all([
        undoable(ctx, 'insure', () => gate.opened),
        final(ctx, 'ship').then(() => gate.open()),
      ]);
      await undoable(ctx, 'invoice');
      giveUp();
    });

    expect(log.filter((what) => what.startsWith('undo'))).toEqual(['undo invoice']);
    expect(letter.error.message).toBe(
      'Never packed. Undoing stopped at "ship": it has finished, and has no undo. Not undone: "charge", "insure".',
    );
    expect(letter).toMatchObject({ undone: ['invoice'], notUndone: ['charge', 'insure'] });
  },
);

scenario(
  'W6: a refund lands but keeps timing out, and neither a replay nor a redrive ships unpaid',
  async (t) => {
    const { log, keys, undoable, final } = effects();
    let isMended = false;
    const [letter, app] = await letterOf(t, async (_, ctx) => {
      await undoable(ctx, 'reserve');
      await undoable(
        ctx,
        'charge',
        undefined,
        () => isMended || Promise.reject(new Error('timed out')),
      );
      await final(ctx, 'ship', () => isMended || giveUp());
    });
    expect(log.splice(0)).toEqual(['reserve', 'charge', 'ship', 'undo charge', 'undo charge']);
    expect(letter.error.message).toMatch(
      /^Never packed\. .*"charge": its undo failed \(timed out\)/,
    );

    isMended = true;
    await replayBesideLetters(t);
    const [, replayed] = await app.untilDeadLetters(t.stream, 2);
    expect(replayed.error.message).toMatch(/undo of this step began and never finished/);
    expect(log.splice(0)).toEqual(['reserve']);

    await app.admin.redrive(t.stream, { ids: [letter.id] });
    await until(() => log.includes('ship'));
    expect(log).toEqual(['undo charge', 'charge', 'ship']);
    expect(keys.charge[1]).not.toBe(keys.charge[0]);
  },
);

scenario(
  'W6: each undo has retries of its own, and a shutdown among them starts no step again',
  async (t) => {
    const { log, undoable } = effects();
    const count = (what) => log.filter((each) => each === what).length;
    const behave = async (_, ctx) => {
      await undoable(ctx, 'a', undefined, () => count('undo a') === 1 && decline());
      await undoable(ctx, 'b', undefined, () => count('undo b') === 1 && new Promise(() => {}));
      await undoable(ctx, 'c', undefined, () => count('undo c') === 1 && decline());
      giveUp();
    };
    const first = await t.boot([t.handler(QUICK, behave)], { shutdownTimeout: 0 });
    await first.streams.add(t.stream, 1);
    await until(() => log.includes('undo b'));
    await first.close();
    const [letter] = await (await t.boot([t.handler(QUICK, behave)])).untilDeadLetters(t.stream, 1);

    expect(log).toEqual([
      'a',
      'b',
      'c',
      'undo c',
      'undo c',
      'undo b',
      'undo b',
      'undo a',
      'undo a',
    ]);
    expect(letter).toMatchObject({ reason: 'unrecoverable', attempts: 1, notUndone: [] });
  },
);

for (const next of ['acknowledge', 'start a step']) {
  scenario(`W6: a run that was frozen while another gave up can't ${next}`, async (t) => {
    const { log, undoable, final } = effects();
    const [thaw, refund] = [t.gate(), t.gate()];
    let hasThawed = false;
    const frozen = t.handler({}, async (_, ctx) => {
      await undoable(ctx, 'charge');
      await thaw.opened;
      if (next === 'start a step') await final(ctx, 'ship').catch(({ code }) => log.push(code));
      hasThawed = true;
    });
    // Its lease is so long that it doesn't learn of the loss by renewing.
    const first = await t.boot([frozen], { lease: '10m' });
    const id = await first.streams.add(t.stream, 1);
    await until(async () =>
      (await t.redis.hget(`{${t.stream}}:history:${GROUP}`, `steps:${id}`))?.includes('["charge"'),
    );
    const second = await t.boot([
      t.handler({}, (_, ctx) =>
        undoable(ctx, 'charge', undefined, () => refund.opened).then(giveUp),
      ),
    ]);
    await takeOver(t, id);
    await until(() => log.includes('undo charge'));
    thaw.open();
    await until(() => hasThawed);
    await first.close();
    refund.open();

    expect((await second.untilDeadLetters(t.stream, 1))[0].undone).toEqual(['charge']);
    expect(log).toEqual([
      'charge',
      'undo charge',
      ...(next === 'acknowledge' ? [] : ['LEASE_LOST']),
    ]);
  });
}

scenario('W6: a cancel undoes a suspended job, and leaves no letter', async (t) => {
  const [Packed, { log, undoable }] = [signalOf(t), effects()];
  const app = await t.boot([
    t.handler({}, async (_, ctx) => [
      await undoable(ctx, 'charge'),
      await ctx.waitFor('packed', Packed.for(1), LONG),
    ]),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await untilSuspended(app, t.stream);

  expect(await job.cancel()).toBe(true);
  await expect(job.result()).rejects.toMatchObject({ code: 'JOB_CANCELLED' });
  expect(log).toEqual(['charge', 'undo charge']);
  expect(await app.admin.deadLetters(t.stream)).toEqual([]);
});

scenario('W6: undoing gets past a step whose error the handler caught', async (t) => {
  const { log, undoable, final } = effects();
  const [letter] = await letterOf(t, async (_, ctx) => {
    await undoable(ctx, 'card', decline)
      .catch(() => final(ctx, 'wallet', decline))
      .catch(() => undoable(ctx, 'invoice'));
    giveUp();
  });

  expect(log).toEqual(['card', 'wallet', 'invoice', 'undo invoice', 'undo card']);
  expect(letter.notUndone).toEqual([]);
});

const DEPLOYS = {
  'has dropped the step': [
    (t) => t.handler(QUICK, (_, ctx) => ctx.sleep('rest', '1h')),
    /"charge": the handler did not reach it/,
  ],
  'has dropped its undo': [
    (t) => t.handler(QUICK, (_, ctx) => ctx.step('charge', decline)),
    /"charge": The step "charge" no longer has an undo/,
  ],
  'has a bug beside an open wait': [
    (t) =>
      t.handler({ retries: 0 }, (_, ctx) =>
        Promise.all([ctx.sleep('rest', '1h'), Promise.resolve().then(decline)]),
      ),
    /"charge": the handler did not reach it \(card declined\)/,
  ],
  'refuses the payload': [
    (t) => recorder(StreamHandler(defineStream(t.stream, { schema: z.string() }), BY_GROUP)),
    /"charge": the handler did not reach it \(The payload/,
  ],
};

for (const [name, [handlerOf, why]] of Object.entries(DEPLOYS)) {
  scenario(`W6: a cancel leaves a letter where a deploy ${name}`, async (t) => {
    const { log, undoable } = effects();
    const old = await t.boot([
      t.handler({}, async (_, ctx) => [
        await undoable(ctx, 'charge'),
        await ctx.sleep('rest', '1h'),
      ]),
    ]);
    const { id } = await old.streams.submit(t.stream, 1, BY_GROUP);
    await untilSuspended(old, t.stream);
    await old.close();
    const app = await t.boot([handlerOf(t)]);
    await app.streams.job(t.stream, id).cancel();

    expect((await app.untilDeadLetters(t.stream, 1))[0].error.message).toMatch(why);
    expect(log).toEqual(['charge']);
  });
}

scenario('W6: a step that a deploy has given an undo is undone', async (t) => {
  const { log, undoable, final } = effects();
  const [, app] = await letterOf(
    t,
    async (_, ctx) => {
      await (log.length === 0 ? final : undoable)(ctx, 'charge');
      decline();
    },
    UNDO,
  );
  await untilFinished(app, t.stream);

  expect(log).toEqual(['charge', 'undo charge']);
});

scenario("W6: a request's steps are undone before its caller is told", async (t) => {
  const { log, undoable } = effects();
  const app = await t.boot([
    t.handler(QUICK, (_, ctx) =>
      undoable(ctx, 'hold', undefined, () => log.length === 2 && decline()).then(decline),
    ),
  ]);

  await expect(app.streams.request(t.stream, 1, BY_GROUP)).rejects.toMatchObject({
    reason: 'failed',
  });
  expect(log).toEqual(['hold', 'undo hold', 'undo hold']);
  expect(await app.admin.deadLetters(t.stream)).toEqual([]);
});

scenario(
  'an undo can start no step, and a step that keeps throwing grows no journal',
  async (t) => {
    const { log, undoable, final } = effects();
    const sizes = new Set();
    const [letter] = await letterOf(t, async (_, ctx) => {
      await undoable(ctx, 'charge', undefined, () => ctx.step('refund', () => 1));
      await final(ctx, 'poll', async () => {
        sizes.add(await t.redis.hstrlen(`{${t.stream}}:history:${GROUP}`, `steps:${ctx.id}`));
        if (log.length < 10) throw new RetryLaterError(0);
        giveUp();
      });
    });

    expect(sizes.size).toBe(1);
    expect(letter.error.message).toContain('"refund" was started inside an undo');
  },
);

scenario(
  'W6: a step that was cut short may have finished, though it throws the next time',
  async (t) => {
    const { log, undoable, final } = effects();
    const behave = async (_, ctx) => [
      await undoable(ctx, 'charge'),
      await final(ctx, 'ship', () => (log.length === 2 ? new Promise(() => {}) : giveUp())),
    ];
    const first = await t.boot([t.handler({}, behave)], { shutdownTimeout: 0 });
    await first.streams.add(t.stream, 1);
    await until(() => log.includes('ship'));
    await first.close();
    const [letter] = await (await t.boot([t.handler({}, behave)])).untilDeadLetters(t.stream, 1);

    expect([log, letter.notUndone]).toEqual([['charge', 'ship', 'ship'], ['charge']]);
  },
);

scenario("W6: an old letter's redrive refunds nothing that a replay has shipped", async (t) => {
  const { log, undoable, final } = effects();
  const [, app] = await letterOf(t, async (_, ctx) => {
    await undoable(ctx, 'charge');
    await final(ctx, 'ship', () => log.length === 5 || giveUp());
  });
  await replayBesideLetters(t);
  await until(() => log.length === 5);
  await t.drained();
  await app.admin.redrive(t.stream);
  const [letter] = await app.untilDeadLetters(t.stream, 1);

  expect([log.slice(3), letter.notUndone]).toEqual([
    ['charge', 'ship', 'charge', 'ship'],
    ['charge'],
  ]);
});

scenario(
  'W6: a message that was suspended during a move back is no replay, and is undone',
  async (t) => {
    const [Packed, { log, undoable }] = [signalOf(t), effects()];
    const app = await t.boot([
      t.handler(
        {},
        async (n, ctx) =>
          n && [
            await ctx.waitFor('packed', Packed.for(1), LONG),
            await undoable(ctx, 'charge'),
            giveUp(),
          ],
      ),
    ]);
    await app.addAll(t.stream, [0, 1]);
    await untilSuspended(app, t.stream);
    await app.admin.seek(t.stream, REPLAY);
    await app.streams.signal(Packed.for(1));
    await app.untilDeadLetters(t.stream, 1);

    expect(log).toEqual(['charge', 'undo charge']);
  },
);

scenario('W6: a message that awaits a retry at each move back is no replay', async (t) => {
  const { log, undoable } = effects();
  const handler = t.handler({ backoff: '1h' }, async (n, ctx) => {
    if (n === 0) return;
    if (handler.calls.length === 2) decline();
    await undoable(ctx, 'charge');
    giveUp();
  });
  const app = await t.boot([handler]);
  await app.addAll(t.stream, [0, 1]);
  await until(() => app.eventsOf('retry')[0]);
  for (const runs of [3, 4]) {
    await app.admin.seek(t.stream, REPLAY);
    await until(() => handler.calls.length === runs);
    await until(async () => (await app.groupStats(t.stream, GROUP)).pending === 1);
  }
  expect(await app.admin.retryNow(t.stream, { ...BY_GROUP, all: true, confirm: true })).toBe(1);
  await app.untilDeadLetters(t.stream, 1);

  expect(log).toEqual(['charge', 'undo charge']);
});
