import { expect } from '@jest/globals';
import {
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
import { decline, range } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const ONCE = { retries: 0 };

/** As their expiry would, a day after their parent had their outcomes. */
const FORGET_SETS =
  "for _, key in ipairs(redis.call('KEYS', KEYS[1])) do redis.call('DEL', key) end";

const lateLinesOf = (t) => `{${t.stream}}:late-lines:${BY_GROUP.group}`;

const WAYS_TO_GO_ON = {
  'ran a step': (ctx) => ctx.step('invoice', () => 1),
  'began a wait': (ctx) => ctx.sleep('rest', '1h'),
  finished: () => undefined,
  'ran a step and then failed': (ctx) => ctx.step('invoice', () => 1).then(decline),
};

for (const [index, [name, goOn]] of Object.entries(WAYS_TO_GO_ON).entries()) {
  scenario(`W5: a failed child's letter is locked once its parent ${name}`, async (t) => {
    const parent = t.handler(ONCE, (_, ctx) =>
      ctx.child('card', partsOf(t), 1, BY_GROUP).catch(() => goOn(ctx)),
    );
    const app = await t.boot([parent, partHandler(t, ONCE, decline)]);
    const job = await app.streams.submit(t.stream, 1, BY_GROUP);
    const ids = (await app.untilDeadLetters(partsOf(t), 1)).map(({ id }) => id);
    await until(() => t.redis.exists(`{${partsOf(t)}}:dlq-holds`));
    await untilState(job, ['done', 'suspended', 'done', 'failed'][index]);

    expect(await app.admin.redrive(partsOf(t))).toBe(0);
    await expect(app.admin.redrive(partsOf(t), { ids })).rejects.toThrow(
      /parent has gone on from its failure.*Discard it/,
    );
    const undo = [undefined, true, false][index];
    expect(await app.admin.discard(partsOf(t), { ids, undo })).toBe(1);
    expect(await t.redis.exists(`{${partsOf(t)}}:dlq-holds`)).toBe(0);
  });
}

for (const state of ['done', 'running']) {
  scenario(`W5: a parent doesn't fall back on a redriven child that is ${state}`, async (t) => {
    const { log, final } = effects();
    const [failing, charging] = [t.gate(), t.gate()];
    const child = partHandler(t, ONCE, async (_, ctx) => {
      if (child.calls.length === 1) await failing.opened.then(decline);
      return charging.opened.then(() => final(ctx, 'card'));
    });
    const app = await t.boot([
      child,
      t.handler(ONCE, (_, ctx) =>
        ctx.child('card', partsOf(t), 1, BY_GROUP).catch(() => final(ctx, 'invoice')),
      ),
    ]);
    const job = await app.streams.submit(t.stream, 1, BY_GROUP);
    await untilSuspended(app, t.stream);
    await app.admin.pause(t.stream, BY_GROUP);
    failing.open();
    await app.untilDeadLetters(partsOf(t), 1);
    expect(await app.admin.redrive(partsOf(t))).toBe(1);
    if (state === 'done') charging.open();
    await untilState(app.streams.job(partsOf(t), child.calls[0].ctx.id), state);
    await app.admin.resume(t.stream, BY_GROUP);
    if (state === 'running') await untilSuspended(app, t.stream);
    charging.open();

    expect([await job.result(), log, child.calls.length]).toEqual(['card', ['card'], 2]);
  });
}

scenario('W5: a fallback locks the letter of the grandchild that failed', async (t) => {
  const app = await t.boot([
    partHandler(t, ONCE, (n, ctx) => (n ? ctx.child('card', partsOf(t), 0, BY_GROUP) : decline())),
    t.handler({}, (_, ctx) => ctx.child('pay', partsOf(t), 1, BY_GROUP).catch(() => 'invoice')),
  ]);
  await (await app.streams.submit(t.stream, 1, BY_GROUP)).result();

  expect(await app.admin.deadLetters(partsOf(t))).toHaveLength(2);
  expect(await app.admin.redrive(partsOf(t))).toBe(0);
});

scenario("W5: a child's failure wins a race in every run, though it is locked first", async (t) => {
  const [winners, failing, late] = [new Set(), t.gate(), signalOf(t).for(1)];
  const app = await t.boot([
    partHandler(t, ONCE, () => failing.opened.then(decline)),
    t.handler({}, async (_, ctx) => {
      const card = ctx.child('card', partsOf(t), 1, BY_GROUP).catch(() => 'card');
      winners.add(await Promise.race([card, ctx.waitFor('late', late, LONG)]));
      await ctx.sleep('rest', 20);
    }),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await untilSuspended(app, t.stream);
  await app.admin.pause(t.stream, BY_GROUP);
  failing.open();
  await until(async () => (await app.groupStats(t.stream, BY_GROUP.group)).lag === 1);
  await app.streams.signal(late, 'late');
  await app.admin.resume(t.stream, BY_GROUP);
  await job.result();

  expect([...winners]).toEqual(['card']);
});

scenario('W5: a failed child of ctx.children runs again only if it is unlocked', async (t) => {
  const child = partHandler(t, ONCE, () => child.calls.length > 1 || decline());
  const app = await t.boot([
    child,
    t.handler(
      {},
      async (_, ctx) => (await ctx.children('mails', partsOf(t), range(2), BY_GROUP)).length,
    ),
  ]);
  await (await app.streams.submit(t.stream, 1, BY_GROUP)).result();

  expect(await app.admin.redrive(partsOf(t))).toBe(0);
  await expect(app.admin.redrive(partsOf(t), { confirm: false })).rejects.toMatchObject({
    messages: 0,
    spared: 1,
  });
  await expect(app.admin.redrive(partsOf(t), { unlock: true, confirm: false })).rejects.toThrow(
    /1 of them are children whose parent has gone on/,
  );
  expect(await app.admin.redrive(partsOf(t), { unlock: true })).toBe(1);
  await untilState(app.streams.job(partsOf(t), child.calls[0].ctx.id), 'done');
  await until(async () => !(await t.redis.exists(`{${partsOf(t)}}:notices:${BY_GROUP.group}`)));
  for (const key of [lateLinesOf(t), `{${partsOf(t)}}:dlq-holds`])
    expect(await t.redis.exists(key)).toBe(0);
});

scenario('W5: a parent waits for the child that was redriven, and reruns no other', async (t) => {
  const failing = t.gate();
  const child = partHandler(t, ONCE, (n) =>
    child.calls.length > 3 ? n : failing.opened.then(decline),
  );
  const app = await t.boot([
    child,
    t.handler(ONCE, async (_, ctx) => {
      const outcomes = await ctx.children('cards', partsOf(t), range(3), BY_GROUP);
      return outcomes.map(({ status }) => status);
    }),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await untilSuspended(app, t.stream);
  await app.admin.pause(t.stream, BY_GROUP);
  failing.open();
  const letters = await app.untilDeadLetters(partsOf(t), 3);
  const idsOf = (n) => letters.filter(({ payload }) => payload === n).map(({ id }) => id);
  await app.admin.redrive(partsOf(t), { ids: idsOf(0) });
  await app.admin.discard(partsOf(t), { ids: idsOf(1) });
  await app.admin.resume(t.stream, BY_GROUP);

  expect(await job.result()).toEqual(['fulfilled', 'rejected', 'rejected']);
  expect([child.calls.length, await app.admin.redrive(partsOf(t))]).toEqual([4, 0]);
});

scenario('W5: a parent that waits again for one child locks no other', async (t) => {
  const [failing, rerun] = [t.gate(), t.gate()];
  const child = partHandler(t, ONCE, () =>
    child.calls.length > 2 ? rerun.opened : failing.opened.then(decline),
  );
  const parent = t.handler(ONCE, async (_, ctx) => {
    const outcomes = await ctx.children('cards', partsOf(t), range(2), BY_GROUP);
    return outcomes.map(({ status }) => status);
  });
  const app = await t.boot([child, parent]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await untilSuspended(app, t.stream);
  await app.admin.pause(t.stream, BY_GROUP);
  failing.open();
  const letters = await app.untilDeadLetters(partsOf(t), 2);
  await app.admin.redrive(partsOf(t), { ids: [letters.find(({ payload }) => payload === 1).id] });
  const runs = parent.calls.length;
  await app.admin.resume(t.stream, BY_GROUP);
  await until(() => parent.calls.length > runs + 1);

  expect(await app.admin.redrive(partsOf(t))).toBe(1);
  rerun.open();
  expect(await job.result()).toEqual(['fulfilled', 'fulfilled']);
});

scenario('W5: a parent that has gone on locks no letter again in its later runs', async (t) => {
  const [paid, paying] = [signalOf(t).for(1), t.gate()];
  const app = await t.boot([
    partHandler(t, ONCE, decline),
    t.handler(ONCE, async (_, ctx) => {
      await ctx.children('cards', partsOf(t), [1], BY_GROUP);
      await ctx.step('invoice', () => paying.open());
      await ctx.waitFor('paid', paid, LONG);
    }),
  ]);
  const locks = () => t.redis.hvals(`{${partsOf(t)}}:dlq-holds`);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await paying.opened;
  await untilSuspended(app, t.stream);
  const [holder] = await locks();
  await app.streams.signal(paid);
  await job.result();

  expect(await locks()).toEqual([holder]);
});

scenario('W5: a parent whose fallback was cut off stays on it after an unlock', async (t) => {
  const [invoicing, invoiced] = [t.gate(), t.gate()];
  const child = partHandler(t, ONCE, () => child.calls.length > 1 || decline());
  const parent = t.handler({}, (_, ctx) =>
    ctx.child('card', partsOf(t), 1, BY_GROUP).catch(() =>
      ctx.step('invoice', () => {
        invoicing.open();
        return invoiced.opened.then(() => 'by invoice');
      }),
    ),
  );
  const [app, first] = [await t.boot([child]), await t.boot([parent], { shutdownTimeout: 1 })];
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await invoicing.opened;
  await first.close();
  await app.admin.redrive(partsOf(t), { unlock: true });
  await until(() => child.calls.length > 1);
  invoiced.open();
  await t.boot([parent]);

  expect(await job.result()).toBe('by invoice');
});

scenario('W5: a parent stays on its fallback after its child is unlocked', async (t) => {
  const { log, final } = effects();
  const [first, second] = [signalOf(t).for(1), signalOf(t).for(2)];
  const child = partHandler(t, ONCE, () => child.calls.length > 1 || decline());
  const app = await t.boot([
    child,
    t.handler(ONCE, async (_, ctx) => {
      const fallBack = () => final(ctx, 'invoice').then(() => ctx.waitFor('paid', second, LONG));
      const card = ctx.child('card', partsOf(t), 1, BY_GROUP).catch(fallBack);
      return (await Promise.all([card, ctx.waitFor('packed', first, LONG)]))[0];
    }),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await until(() => log.length);
  await untilSuspended(app, t.stream);
  expect(await app.admin.redrive(partsOf(t), { unlock: true })).toBe(1);
  await untilState(app.streams.job(partsOf(t), child.calls[0].ctx.id), 'done');
  for (const signal of [first, second]) await app.streams.signal(signal, 'by invoice');

  expect([await job.result(), log]).toEqual(['by invoice', ['invoice']]);
});

for (const [failure, fail] of Object.entries({ failed: decline, 'gave up': giveUp })) {
  for (const ending of ['cancelled', 'done']) {
    scenario(`W8: a parent that ${failure} remembers a lone child that is ${ending}`, async (t) => {
      const child = partHandler(t, ONCE, (_, ctx) => {
        if (child.calls.length === 1) decline();
        return ending === 'done' ? 'done' : ctx.cancel('No.');
      });
      const parent = t.handler(ONCE, async (_, ctx) => {
        const [{ value, reason }] = await ctx.children('parts', partsOf(t), [1], BY_GROUP);
        return reason?.reason === 'failed' ? fail() : (value ?? reason.reason);
      });
      const app = await t.boot([parent, child]);
      const job = await app.streams.submit(t.stream, 1, BY_GROUP);
      await app.untilDeadLetters(t.stream, 1);
      await t.redis.eval(FORGET_SETS, 1, `{${partsOf(t)}}:children:*`);
      await app.admin.redrive(partsOf(t));
      await until(() => t.redis.hget(lateLinesOf(t), job.id));
      // As its expiry would, 30 days later.
      await t.redis.del(`{${partsOf(t)}}:job:${child.calls[0].ctx.id}`);
      await app.admin.redrive(t.stream);

      expect([await job.result(), child.calls.length]).toEqual([ending, 2]);
      expect(await t.redis.exists(lateLinesOf(t))).toBe(0);
    });
  }
}

const REMOVALS = {
  discarded: (t, app) => app.admin.discard(t.stream, { confirm: true }),
  'too old': (t) => t.boot([t.handler()], { retention: { [t.stream]: { deadLetterMaxAge: 1 } } }),
};

for (const [name, remove] of Object.entries(REMOVALS)) {
  scenario(`W8: a lone child's outcome goes once its parent's letter is ${name}`, async (t) => {
    const child = partHandler(t, ONCE, () => child.calls.length > 1 || decline());
    const parent = t.handler({}, (_, ctx) => ctx.child('card', partsOf(t), 1, BY_GROUP));
    const app = await t.boot([parent, child]);
    const job = await app.streams.submit(t.stream, 1, BY_GROUP);
    await app.untilDeadLetters(t.stream, 1);
    expect(await app.admin.redrive(partsOf(t))).toBe(1);
    await until(() => t.redis.hget(lateLinesOf(t), job.id));
    await untilFinished(app, partsOf(t));
    await remove(t, app);

    await until(async () => !(await t.redis.exists(lateLinesOf(t))));
  });
}
