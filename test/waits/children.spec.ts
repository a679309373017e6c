import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { defineStream, JobFailedError, UnrecoverableError } from 'nestjs-redis-messaging';
import { z } from 'zod';
import {
  aborted,
  BY_GROUP,
  effects,
  giveUp,
  partHandler,
  partsOf,
  replayBesideLetters,
  untilFinished,
  untilState,
  untilSuspended,
} from '../support/flows.js';
import { decline, range } from '../support/handlers.js';
import { lastingKeys } from '../support/lasting-keys.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const ONCE = { retries: 0 };

const run = async (t, app, payload = 1) =>
  (await app.streams.submit(t.stream, payload, BY_GROUP)).result();

scenario('W5: a child is submitted once, however often its parent runs', async (t) => {
  const Parts = defineStream(partsOf(t), { result: z.coerce.date() });
  const child = partHandler(t, {}, (n, { key, headers }) =>
    key === 'k' && headers.a === 'b' ? new Date(n) : 'wrong',
  );
  const parent = t.handler({ backoff: 0 }, async (_, ctx) => {
    const date = ctx.child('part', Parts, 7, { ...BY_GROUP, key: 'k', headers: { a: 'b' } });
    if (parent.calls.length < 3) decline();
    const time = (await date).getTime();
    await ctx.sleep('rest', 10);
    return time;
  });

  expect(await run(t, await t.boot([parent, child]))).toBe(7);
  expect(child.calls).toHaveLength(1);
});

scenario('W5: a parent and its child share a handler with one slot, and both finish', async (t) => {
  const app = await t.boot([
    t.handler({}, async (n, ctx) =>
      n === 0 ? 0 : n + (await ctx.child('rest', t.stream, n - 1, BY_GROUP)),
    ),
  ]);

  expect(await run(t, app, 5)).toBe(15);
});

scenario.ownServer(
  'W5: 10,000 children wake their parent once, with every outcome, and leave nothing that lasts',
  async (t) => {
    const server = await t.server();
    const child = partHandler(t, { ...ONCE, concurrency: 200 }, (n) => (n === 5 ? decline() : n));
    const parent = t.handler({}, async (_, ctx) => {
      expect(await ctx.children('none', partsOf(t), [], BY_GROUP)).toEqual([]);
      const all = await ctx.children('parts', partsOf(t), range(10_000), BY_GROUP);
      return all.map(
        ({ value, reason }) => value ?? [reason instanceof JobFailedError, reason.error.message],
      );
    });
    const app = await t.boot([parent, child], { connection: server.url });

    expect(await run(t, app)).toEqual(range(10_000).with(5, [true, 'card declined']));
    expect(parent.calls.length).toBeLessThanOrEqual(3);
    await app.admin.discard(partsOf(t), { confirm: true });
    await until(
      async () =>
        String(await lastingKeys(t.client(server.url))) === String([t.stream, partsOf(t)]),
    );
  },
);

const ENDINGS = {
  trimmed: (t) => t.redis.xtrim(partsOf(t), 'MAXLEN', 0),
  skipped: (t, app) => app.admin.seek(partsOf(t), { ...BY_GROUP, to: 'new', confirm: true }),
  removed: (t, app) => app.admin.removeGroup(partsOf(t), { ...BY_GROUP, confirm: true }),
  cancelled: async (t, app) =>
    app.streams.job(partsOf(t), (await app.admin.describe(partsOf(t))).lastId).cancel(),
};

for (const [reason, end] of Object.entries(ENDINGS)) {
  scenario(`W5: a child that is ${reason} wakes its parent`, async (t) => {
    await (await t.boot([partHandler(t)])).close();
    const app = await t.boot([
      t.handler({}, (_, ctx) =>
        ctx.child('part', partsOf(t), 1, BY_GROUP).catch((error) => error.reason),
      ),
    ]);
    const result = run(t, app);
    await untilSuspended(app, t.stream);
    await end(t, app);
    // Only a consumer of its group finds these two.
    if (reason === 'trimmed' || reason === 'skipped') await t.boot([partHandler(t)]);

    expect(await result).toBe(reason);
  });
}

scenario(
  "W5: a child's outcome outlasts its record, and waits for a parent that is down",
  async (t) => {
    const gate = t.gate();
    const child = partHandler(t, {}, () => gate.opened.then(() => 'part'));
    const behave = (_, ctx) => ctx.child('part', partsOf(t), 1, { ...BY_GROUP, keepFor: 1 });
    const children = await t.boot([child]);
    const first = await t.boot([t.handler({}, behave)]);
    const { id } = await first.streams.submit(t.stream, 1, BY_GROUP);
    await untilSuspended(first, t.stream);
    await first.close();
    gate.open();
    await until(
      async () =>
        child.calls[0] && !(await children.streams.job(partsOf(t), child.calls[0].ctx.id).status()),
    );

    expect(await (await t.boot([t.handler({}, behave)])).streams.job(t.stream, id).result()).toBe(
      'part',
    );
  },
);

scenario(
  'W5: a cancelled parent cancels its children, and is undone only after them',
  async (t) => {
    const { log, undoable } = effects();
    const child = partHandler(t, {}, async (n, ctx) => {
      await undoable(ctx, `pick ${n}`);
      await (n === 0 ? ctx.sleep('rest', '1h') : aborted(ctx.signal));
    });
    const parent = t.handler({}, async (_, ctx) => [
      await undoable(ctx, 'charge'),
      await ctx.children('parts', partsOf(t), range(3), BY_GROUP),
    ]);
    const app = await t.boot([parent, child]);
    const job = await app.streams.submit(t.stream, 1, BY_GROUP);
    await until(() => log.includes('pick 1'));
    await job.cancel();
    await untilState(job, 'cancelled');

    expect([log.slice(0, 3), log.slice(3, 5).toSorted(), log.slice(5)]).toEqual([
      ['charge', 'pick 0', 'pick 1'],
      ['undo pick 0', 'undo pick 1'],
      ['undo charge'],
    ]);
    for (const stream of [t.stream, partsOf(t)])
      expect(await app.admin.deadLetters(stream)).toEqual([]);
  },
);

scenario(
  'W5: redriving a parent redrives the children that failed it, with their ids and steps',
  async (t) => {
    const { log, final } = effects();
    let isMended = false;
    const child = partHandler(t, ONCE, async (n, ctx) => {
      await final(ctx, `pick ${n}`);
      return n === 0 || isMended ? ctx.id : decline();
    });
    const parent = t.handler({}, async (_, ctx) => {
      const all = await ctx.children('parts', partsOf(t), range(3), BY_GROUP);
      if (all.some(({ reason }) => reason)) throw new UnrecoverableError('Some parts failed.');
      return all.map(({ value }) => value);
    });
    const app = await t.boot([parent, child]);
    const job = await app.streams.submit(t.stream, 1, BY_GROUP);
    await app.untilDeadLetters(t.stream, 1);
    isMended = true;
    // One of them has been redriven by hand already.
    await app.admin.redrive(partsOf(t), { ids: [(await app.admin.deadLetters(partsOf(t)))[0].id] });
    await app.admin.redrive(t.stream);

    expect(await job.result()).toEqual(child.calls.slice(0, 3).map(({ ctx }) => ctx.id));
    expect(log).toEqual(['pick 0', 'pick 1', 'pick 2']);
    expect([
      child.calls.length,
      await t.redis.xlen(partsOf(t)),
      await app.admin.deadLetters(partsOf(t)),
    ]).toEqual([5, 3, []]);
  },
);

scenario('W5: a redrive keeps the failure of a child that the parent had got past', async (t) => {
  const { log, final } = effects();
  const child = partHandler(t, ONCE, decline);
  const app = await t.boot([
    child,
    t.handler(ONCE, async (_, ctx) => {
      await ctx.child('express', partsOf(t), 1, BY_GROUP).catch(() => final(ctx, 'standard'));
      await final(ctx, 'mail', () => log.length === 2 && decline());
    }),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await app.untilDeadLetters(t.stream, 1);
  await app.admin.redrive(t.stream);
  await job.result();

  expect([log, child.calls.length]).toEqual([['standard', 'mail', 'mail'], 1]);
});

scenario(
  "W6: a refunded parent's failed child can be redriven only through the parent",
  async (t) => {
    const { log, keys, undoable, final } = effects();
    let isMended = false;
    const app = await t.boot([
      partHandler(t, ONCE, (_, ctx) => final(ctx, 'ship', () => isMended || giveUp())),
      t.handler({}, async (_, ctx) => [
        await undoable(ctx, 'charge'),
        await ctx.child('ship', partsOf(t), 1, BY_GROUP),
      ]),
    ]);
    await app.streams.add(t.stream, 1);
    const [letter] = await app.untilDeadLetters(t.stream, 1);
    expect(letter).toMatchObject({
      reason: 'unrecoverable',
      attempts: 1,
      error: { name: 'JobFailedError' },
      undone: ['charge'],
    });

    isMended = true;
    const ids = (await app.admin.deadLetters(partsOf(t))).map(({ id }) => id);
    expect(await app.admin.redrive(partsOf(t))).toBe(0);
    await expect(app.admin.redrive(partsOf(t), { ids })).rejects.toThrow(
      "Redrive the parent's letter",
    );
    await app.admin.redrive(t.stream);
    await until(() => log.length === 5);
    await untilFinished(app, t.stream);

    expect(log).toEqual(['charge', 'ship', 'undo charge', 'charge', 'ship']);
    expect(keys.ship[1]).toBe(keys.ship[0]);
  },
);

const WORK_THAT_STANDS = {
  finished: () => undefined,
  'failed after a step': (ctx) => ctx.step('ship', () => 1).then(giveUp),
  'ran on to its end though it was cancelled': async (ctx, app) =>
    app.streams.job(ctx.stream, ctx.id).cancel(),
};

for (const [name, behave] of Object.entries(WORK_THAT_STANDS)) {
  scenario(`W6: nothing is refunded behind a child that ${name}`, async (t) => {
    const { log, undoable } = effects();
    const app = await t.boot([
      partHandler(t, ONCE, (_, ctx) => behave(ctx, app)),
      t.handler(ONCE, async (_, ctx) => [
        await undoable(ctx, 'charge'),
        await ctx.child('ship', partsOf(t), 1, BY_GROUP),
        giveUp(),
      ]),
    ]);
    await app.streams.add(t.stream, 1);

    expect((await app.untilDeadLetters(t.stream, 1))[0].error.message).toMatch(
      /stopped at "ship": a child of it has/,
    );
    expect(log).toEqual(['charge']);
  });
}

scenario("W6: a child's undo gets its result, and a redrive submits a new child", async (t) => {
  const undone = [];
  const child = partHandler(t, {}, (_, { id }) => id);
  const app = await t.boot([
    child,
    t.handler(ONCE, async (_, ctx) => {
      const id = await ctx.child('book', partsOf(t), 1, {
        ...BY_GROUP,
        undo: (result) => undone.push(result),
      });
      return undone.length === 0 ? giveUp() : id;
    }),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await app.untilDeadLetters(t.stream, 1);
  await app.admin.redrive(t.stream);

  expect([...undone, await job.result()]).toEqual(child.calls.map(({ ctx }) => ctx.id));
  expect(child.calls).toHaveLength(2);
});

scenario("W2: a child that would queue behind an ancestor's key is refused", async (t) => {
  const app = await t.boot([
    t.handler(
      { ordered: true },
      (via, ctx) => via && ctx.child('next', via, 0, { ...BY_GROUP, key: ctx.key }),
    ),
    partHandler(t, {}, (_, ctx) => ctx.child('back', t.stream, 0, { ...BY_GROUP, key: ctx.key })),
  ]);
  for (const via of [t.stream, partsOf(t)]) await app.streams.add(t.stream, via, { key: 'k' });

  for (const { error } of await app.untilDeadLetters(t.stream, 2))
    expect(error.message).toContain('so it could never start');
});

scenario('a missing group, and results that are too large, are named', async (t) => {
  const app = await t.boot(
    [
      partHandler(t, {}, () => 'x'.repeat(900)),
      t.handler(ONCE, (group, ctx) => ctx.children('parts', partsOf(t), range(3), { group })),
    ],
    { maxMessageBytes: 2000 },
  );

  await expect(run(t, app, 'nobody')).rejects.toThrow('has no group "nobody"');
  await expect(run(t, app, GROUP)).rejects.toThrow('their results hold more than maxMessageBytes');
});

scenario(
  "W6: no redrive or replay of their own stream ships a refunded parent's descendants",
  async (t) => {
    const { log, undoable, final } = effects();
    const app = await t.boot([
      partHandler(t, ONCE, async (what, ctx) => {
        if (what === 'middle') return ctx.child('ship', partsOf(t), 'grandchild', BY_GROUP);
        if (what === 'child') await final(ctx, 'address');
        return final(ctx, 'ship', giveUp);
      }),
      t.handler({}, async (what, ctx) => {
        await undoable(ctx, 'charge');
        await ctx.child('ship', partsOf(t), what, {
          ...BY_GROUP,
          undo: what === 'child' ? () => {} : undefined,
        });
      }),
    ]);
    await app.addAll(t.stream, ['child', 'middle']);
    expect((await app.untilDeadLetters(t.stream, 2)).map(({ notUndone }) => notUndone)).toEqual([
      [],
      [],
    ]);
    log.length = 0;

    expect(await app.admin.redrive(partsOf(t))).toBe(0);
    expect(
      await app.admin.seek(partsOf(t), { ...BY_GROUP, to: 'beginning', confirm: true }),
    ).toMatchObject({ replayed: 0, deadLetters: 3 });
    await replayBesideLetters(t, partsOf(t));
    await untilFinished(app, partsOf(t));
    expect(log).toEqual([]);
  },
);

scenario('W6: a redriven child gets the payload of the step that was done again', async (t) => {
  const child = partHandler(t, ONCE, () => child.calls.length > 1 || giveUp());
  const { keys, undoable } = effects();
  const app = await t.boot([
    child,
    t.handler({}, async (_, ctx) =>
      ctx.child('ship', partsOf(t), await undoable(ctx, 'charge', (key) => key), BY_GROUP),
    ),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await app.untilDeadLetters(t.stream, 1);
  await app.admin.redrive(t.stream);
  await job.result();

  expect(child.payloads).toEqual(keys.charge);
});

scenario(
  "W5: a late replay of a parent gives its child the same keys, and can't refund it",
  async (t) => {
    const { log, keys, undoable } = effects();
    const app = await t.boot([
      partHandler(t, ONCE, async (_, ctx) => [
        await undoable(ctx, 'charge'),
        log.length > 1 && giveUp(),
      ]),
      t.handler({}, (_, ctx) => ctx.child('pay', partsOf(t), 1, BY_GROUP)),
    ]);
    await run(t, app);
    // As its expiry would, a day later.
    const forget =
      "local key = redis.call('KEYS', KEYS[1])[1] return redis.call('PTTL', key) > 0 and redis.call('DEL', key)";
    await until(() => t.redis.eval(forget, 1, `{${partsOf(t)}}:children:*`));
    await app.admin.seek(t.stream, { ...BY_GROUP, to: 'beginning', confirm: true });
    const [letter] = await app.untilDeadLetters(partsOf(t), 1);

    expect(letter.error.message).toMatch(/has been replayed.*Not undone: "charge"/);
    expect([log, keys.charge[1]]).toEqual([['charge', 'charge'], keys.charge[0]]);
  },
);

scenario('W6: nothing is refunded behind a child that was once cut short', async (t) => {
  const { log, undoable } = effects();
  const first = await t.boot(
    [partHandler(t, {}, () => log.push('ship') && new Promise(() => {}))],
    { shutdownTimeout: 0 },
  );
  const app = await t.boot([
    t.handler({}, async (_, ctx) => [
      await undoable(ctx, 'charge'),
      await ctx.child('ship', partsOf(t), 1, BY_GROUP),
    ]),
  ]);
  await app.streams.add(t.stream, 1);
  await until(() => log.includes('ship'));
  await first.close();
  await t.boot([partHandler(t, ONCE, giveUp)]);

  expect((await app.untilDeadLetters(t.stream, 1))[0].notUndone).toEqual(['charge']);
});

scenario.ownServer(
  'W5: children are submitted once, though the reply to that is lost',
  async (t) => {
    const proxy = await t.proxy(await t.server());
    const child = partHandler(t, { concurrency: 10 }, (n) => n);
    const parent = t.handler(
      {},
      async (_, ctx) => (await ctx.children('parts', partsOf(t), range(300), BY_GROUP)).length,
    );
    const app = await t.boot([parent, child], { connection: proxy.url, lease: 1000 });
    const cut = proxy.cutBeforeReply(/_job\.parent/);

    expect(await run(t, app)).toBe(300);
    await cut;
    expect((await app.admin.describe(partsOf(t))).added).toBe(300);
  },
);

scenario(
  'W5: a parent that is replayed at once gets the results of its own children',
  async (t) => {
    const results = [];
    const parent = t.handler({}, async (_, ctx) => {
      results.push(await ctx.child('part', partsOf(t), results.length, BY_GROUP));
    });
    const app = await t.boot([parent, partHandler(t, {}, (n) => n)]);
    await app.streams.add(t.stream, 1);
    await until(() => results.length === 1);
    await untilFinished(app, t.stream);
    await app.admin.seek(t.stream, { ...BY_GROUP, to: 'beginning', confirm: true });
    await until(() => results.length === 2);

    expect(results).toEqual([0, 1]);
  },
);

scenario("W5: a new child doesn't wait behind the letter of one that was undone", async (t) => {
  const child = partHandler(
    t,
    { ordered: { onDeadLetter: 'hold' } },
    () => child.calls.length > 1 || giveUp(),
  );
  const app = await t.boot([
    child,
    t.handler({}, (_, ctx) =>
      ctx.child('book', partsOf(t), 1, { ...BY_GROUP, key: 'k', undo: () => {} }),
    ),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await app.untilDeadLetters(t.stream, 1);
  await app.admin.redrive(t.stream);

  expect(await job.result()).toBe(true);
});

scenario.ownServer('a child that is cancelled as it starts warns of no lost lease', async (t) => {
  const server = await t.server();
  const proxy = await t.proxy(server);
  const child = partHandler(t);
  const worker = await t.boot([child], { connection: proxy.url, lease: 500 });
  const allow = proxy.refuseScripts('start child');
  const parent = t.handler({}, (_, ctx) => ctx.child('part', partsOf(t), 1, BY_GROUP));
  const app = await t.boot([parent], { connection: server.url });
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await until(async () => (await app.groupStats(partsOf(t), GROUP)).pending === 1);
  await job.cancel();
  await untilState(job, 'cancelled');
  // Several renewals find it gone.
  await sleep(400);
  allow();
  await worker.close();

  expect([child.calls, worker.eventsOf('lease-lost')]).toEqual([[], []]);
});

for (const cause of ['cancel', 'timeout']) {
  scenario(`W6: nothing is refunded behind a child that threw because of a ${cause}`, async (t) => {
    const { log, undoable, final } = effects();
    const app = await t.boot([
      // The run must reach its step before the timeout, also on a busy machine.
      partHandler(t, { ...ONCE, timeout: cause === 'timeout' ? 800 : '1h' }, (_, ctx) =>
        final(ctx, 'ship', () => aborted(ctx.signal).then(decline)),
      ),
      t.handler({}, async (_, ctx) => {
        await undoable(ctx, 'charge');
        await ctx.child('ship', partsOf(t), 1, BY_GROUP).catch(() => ctx.cancel('No shipment.'));
      }),
    ]);
    const job = await app.streams.submit(t.stream, 1, BY_GROUP);
    await until(() => log.includes('ship'));
    if (cause === 'cancel') await job.cancel();

    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([{ notUndone: ['charge'] }]);
  });
}

scenario("W8: a parent's redrive leaves a child that was cancelled since it failed", async (t) => {
  const { log, undoable } = effects();
  const child = partHandler(t, ONCE, async (_, ctx) => {
    if (child.calls.length === 1) decline();
    await undoable(ctx, 'charge');
    await ctx.sleep('rest', '1h');
  });
  const app = await t.boot([
    child,
    t.handler({}, (_, ctx) => ctx.child('order', partsOf(t), 1, { ...BY_GROUP, keepFor: 1 })),
  ]);
  const parent = await app.streams.submit(t.stream, 1, BY_GROUP);
  await app.untilDeadLetters(t.stream, 1);
  await app.admin.redrive(partsOf(t));
  await untilSuspended(app, partsOf(t));
  const job = app.streams.job(partsOf(t), child.calls[0].ctx.id);
  await job.cancel();
  await untilState(job, 'cancelled');
  await app.admin.redrive(t.stream);

  await expect(parent.result()).rejects.toThrow('(cancelled)');
  expect(log).toEqual(['charge', 'undo charge']);
});

scenario("W6: a person's undo of a parent holds the letter of its half-done child", async (t) => {
  const { log, undoable, final } = effects();
  const app = await t.boot([
    partHandler(t, ONCE, (_, ctx) => final(ctx, 'label').then(decline)),
    t.handler({}, async (_, ctx) => [
      await undoable(ctx, 'charge'),
      await ctx.child('ship', partsOf(t), 1, BY_GROUP),
    ]),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  const [{ id }] = await app.untilDeadLetters(t.stream, 1);
  await app.admin.discard(t.stream, { ids: [id], undo: true, confirm: true });
  await untilState(job, 'cancelled');

  expect([log, await app.admin.redrive(partsOf(t))]).toEqual([
    ['charge', 'label', 'undo charge'],
    0,
  ]);
});

const EARLIER_RUNS = {
  threw: [{}, decline],
  'was cut short': [{ timeout: 200 }, (signal) => aborted(signal).then(decline)],
};

for (const [name, [options, ship]] of Object.entries<any>(EARLIER_RUNS)) {
  scenario(`W6: a redrive doesn't forget that a child's run ${name}`, async (t) => {
    const { undoable, final } = effects();
    const children = await t.boot([
      partHandler(t, { ...ONCE, ...options }, (_, ctx) =>
        final(ctx, 'ship', () => ship(ctx.signal)),
      ),
    ]);
    const app = await t.boot([
      t.handler({}, async (_, ctx) => [
        await undoable(ctx, 'charge'),
        await ctx.child('ship', partsOf(t), 1, { ...BY_GROUP, keepFor: 1 }),
      ]),
    ]);
    const job = await app.streams.submit(t.stream, 1, BY_GROUP);
    await app.untilDeadLetters(t.stream, 1);
    expect(await job.cancel()).toBe(false);
    await children.close();
    await app.admin.redrive(t.stream);
    await untilState(job, 'suspended');
    await job.cancel();
    await t.boot([partHandler(t)]);

    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([{ notUndone: ['charge'] }]);
  });
}

scenario(
  "W6: a parent's undo holds the letters that an outage left of its descendants",
  async (t) => {
    const { log, undoable } = effects();
    const app = await t.boot([
      partHandler(t, ONCE, (n, ctx) =>
        n ? ctx.child('ship', partsOf(t), n - 1, BY_GROUP) : decline(),
      ),
      t.handler({}, async (_, ctx) => [
        await undoable(ctx, 'charge'),
        await ctx.child('deliver', partsOf(t), 2, { ...BY_GROUP, undo: () => {} }),
      ]),
    ]);
    const job = await app.streams.submit(t.stream, 1, BY_GROUP);
    await untilState(job, 'failed');
    await job.cancel();
    await untilState(job, 'cancelled');

    expect([log, await app.admin.redrive(partsOf(t))]).toEqual([['charge', 'undo charge'], 0]);
  },
);

scenario('W6: a bulk undo spares a parent whose child has shipped', async (t) => {
  const { undoable } = effects();
  const app = await t.boot([
    partHandler(t),
    t.handler(ONCE, async (_, ctx) => [
      await undoable(ctx, 'charge'),
      await ctx.child('ship', partsOf(t), 1, BY_GROUP).then(decline),
    ]),
  ]);
  await app.streams.add(t.stream, 1);
  await app.untilDeadLetters(t.stream, 1);

  expect(await app.admin.discard(t.stream, { undo: true, confirm: true })).toBe(0);
});
