import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import {
  QueueHandler,
  RedisQueues,
  RetryLaterError,
  StreamBatchHandler,
} from 'nestjs-redis-messaging';
import { BY_GROUP, untilFinished, untilSuspended } from '../support/flows.js';
import { decline, range, recorder, sorted } from '../support/handlers.js';
import { lastingKeys } from '../support/lasting-keys.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

/** Adds messages before any consumer runs. Each payload is its own key, unless options say otherwise. */
async function backlog(t, payloads, optionsOf = (payload) => ({ key: payload })) {
  const app = await t.boot([t.handler()], { consume: false });
  await Promise.all(
    payloads.map((payload) => app.streams.add(t.stream, payload, optionsOf(payload))),
  );
  return app;
}

const times = (count, value) => range(count).map(() => value);
const byPriority = (priority) => ({ priority });

/** Notes the most runs that there have been at once, in all and for each key. */
function meter(work) {
  const [now, most] = [{}, {}];
  const change = (key, by) => {
    for (const each of ['all', key])
      most[each] = Math.max(most[each] ?? 0, (now[each] = (now[each] ?? 0) + by));
  };
  const behave = async (payload, ctx) => {
    change(ctx.key, 1);
    try {
      await work(payload, ctx);
    } finally {
      change(ctx.key, -1);
    }
  };
  return { most, behave };
}

scenario('L1: high goes first, and each lower priority gets one start in 20', async (t) => {
  await backlog(
    t,
    [...times(3, 'low'), ...times(30, ' Normal '), ...times(45, 'high')],
    byPriority,
  );
  const handler = t.handler({ priorities: true });
  const app = await t.boot([handler]);
  await untilFinished(app, t.stream);

  const order = handler.payloads.map((priority) => priority.trim()[0]).join('');
  expect(order).toBe(
    `${'h'.repeat(19)}Nl${'h'.repeat(18)}Nl${'h'.repeat(8)}${'N'.repeat(11)}l${'N'.repeat(17)}`,
  );
  expect(handler.calls[0].ctx.headers).toEqual({});
});

scenario(
  'L1: a retry, a wake-up and a redrive keep their priority, from any kind of write',
  async (t) => {
    const gate = t.gate();
    let isMended = false;
    const handler = t.handler({ priorities: true, retries: 1, backoff: 0 }, async (what, ctx) => {
      if (what === 'blocker') return gate.opened;
      if (what === 'normal') return sleep(20);
      if (what === 'parent')
        return ctx.child('child', t.stream, 'child', { ...BY_GROUP, priority: 'high' });
      return what === 'failing' && !isMended && decline();
    });
    const app = await t.boot([handler]);
    const high = { priority: 'high' };
    await app.streams.add(t.stream, 'failing', high);
    await app.untilDeadLetters(t.stream, 1);
    await app.addAll(t.stream, ['blocker', ...times(300, 'normal')]);
    await until(() => handler.payloads.includes('blocker'));
    isMended = true;
    await app.admin.redrive(t.stream);
    await app.streams.schedule(t.stream, 'scheduled', { ...high, delay: 0 });
    const job = await app.streams.submit(t.stream, 'parent', { ...BY_GROUP, ...high });
    gate.open();
    await job.result();
    await until(
      () => handler.payloads.includes('scheduled') && handler.payloads.lastIndexOf('failing') > 2,
    );

    expect(handler.payloads.filter((what) => what === 'normal').length).toBeLessThan(150);
  },
);

scenario('a handler with no priorities warns once, and a bad priority is refused', async (t) => {
  const app = await backlog(t, ['low', 'high', 'high'], byPriority);
  const [plain, knowing] = [t.handler(), t.handler({ group: 'audit', priorities: false })];
  await t.boot([plain, knowing]);
  await Promise.all([t.drained(), t.drained('audit')]);

  expect(plain.payloads).toEqual(['low', 'high', 'high']);
  expect(t.logged('warn', /got a message with a priority/)).toHaveLength(1);
  await expect(app.streams.add(t.stream, 1, { priority: 1 })).rejects.toThrow(
    "'high', 'normal' or 'low'",
  );
});

scenario('L2: keys take turns, and messages with no key count as one', async (t) => {
  await backlog(t, [...times(1200, 'a'), 'b', 'b', '', '', 'c'], (key) => (key ? { key } : {}));
  const handler = t.handler({ fair: true });
  const app = await t.boot([handler]);
  await untilFinished(app, t.stream);

  const others = handler.payloads.findIndex((key) => key === 'b');
  expect(handler.payloads.slice(others, others + 8)).toEqual([
    'b',
    '',
    'c',
    'a',
    'b',
    '',
    'a',
    'a',
  ]);
  expect(handler.calls).toHaveLength(1205);
});

scenario('L3: no limit is passed across processes, and all of each is used', async (t) => {
  const keys = ['a', 'b', 'c'];
  await backlog(t, [...times(30, 'a'), ...keys.flatMap((key) => times(10, key))]);
  const full = t.gate();
  const { most, behave } = meter(async (_, { attempt, id }) => {
    if (most.all >= 5) full.open();
    await full.opened;
    await sleep(30);
    if (attempt === 1 && id.endsWith('3')) decline();
  });
  const options = { concurrency: 4, globalConcurrency: 5, perKey: { concurrency: 2 }, backoff: 0 };
  const [app] = await Promise.all(range(3).map(() => t.boot([t.handler(options, behave)])));
  await untilFinished(app, t.stream);

  expect([most.all, most.a]).toEqual([5, 2]);
  expect(Math.max(most.b, most.c)).toBeLessThanOrEqual(2);
});

scenario(
  'L3: a key at its rate limit takes no slot, causes no retry, and delays no other key',
  async (t) => {
    const app = await backlog(t, times(3000, 'big'));
    const handler = t.handler({
      perKey: { rateLimit: { max: 2, per: '1h' } },
      rateLimit: { max: 4, per: '1h' },
    });
    const worker = await t.boot([handler]);
    await until(async () => (await t.view()).unread.length === 0 && handler.calls.length === 2);
    for (const key of ['small', 'other', 'other', 'last'])
      await app.streams.add(t.stream, key, { key });
    await until(() => handler.calls.length === 4);
    await until(async () => (await app.groupStats(t.stream, GROUP)).pending === 0);

    expect(handler.calls).toHaveLength(4);
    expect(worker.eventsOf('retry')).toEqual([]);
    expect((await app.admin.describe(t.stream)).groups[0].oldestPendingAge).toBe(0);
    const { lag } = await app.groupStats(t.stream, GROUP);
    expect(lag).toBeGreaterThanOrEqual(3000);
    expect(await app.admin.seek(t.stream, { ...BY_GROUP, to: 'new', confirm: true })).toEqual({
      replayed: 0,
      skipped: lag,
    });
    await untilFinished(app, t.stream);
  },
);

scenario(
  "L3: a key's rate limit holds in every stretch, and lets it go on by itself",
  async (t) => {
    await backlog(t, [...times(7, 'a'), ...times(7, 'b')]);
    const handlers = range(2).map(() =>
      t.handler({ concurrency: 5, perKey: { rateLimit: { max: 3, per: 600 } } }),
    );
    const booted = Date.now();
    const [app] = await Promise.all(handlers.map((handler) => t.boot([handler])));
    await untilFinished(app, t.stream);

    for (const key of ['a', 'b']) {
      const starts = sorted(
        handlers.flatMap(({ calls }) =>
          calls.filter(({ payload }) => payload === key).map(({ at }) => at),
        ),
      );
      expect(starts.map((at, index) => at - booted >= Math.floor(index / 3) * 600)).toEqual(
        times(7, true),
      );
    }
  },
);

for (const [name, limits] of Object.entries({
  "a key's only slot": { perKey: { concurrency: 1 } },
  "the group's only slot": { globalConcurrency: 1 },
})) {
  scenario(
    `L4: the holder of ${name} is killed and its entry deleted, and the slot comes free`,
    async (t) => {
      const app = await backlog(t, [1, 2], () => ({ key: 'k' }));
      const module = { lease: 1000 };
      const worker = await t.worker({ module, handler: limits }, () => new Promise(() => {}));
      await until(() => worker.calls.length === 1);
      const handler = t.handler(limits);
      await t.boot([handler], module);
      await sleep(200);
      expect(handler.calls).toEqual([]);
      await worker.kill();
      await t.redis.xdel(t.stream, worker.calls[0].ctx.id);
      await untilFinished(app, t.stream);

      expect(handler.payloads).toEqual([2]);
    },
  );
}

scenario(
  'L4: a slot comes free where its message waits, retries, or is acknowledged by another program',
  async (t) => {
    const handler = t.handler(
      { concurrency: 2, perKey: { concurrency: 1 }, backoff: '1h' },
      async (what, ctx) => {
        if (what === 'waits') await ctx.sleep('rest', '1h');
        if (what === 'retries') decline();
        if (what === 'hangs')
          await t.redis.xack(t.stream, GROUP, ctx.id).then(() => t.gate().opened);
      },
    );
    await backlog(t, ['waits', 'retries', 'hangs', 'last'], () => ({ key: 'k' }));
    await t.boot([handler], { lease: 1000 });

    await until(() => handler.payloads.includes('last'));
  },
);

scenario('L3: a queue keeps its jobs in its list under a global limit', async (t) => {
  const [queue, gate] = [`${t.id}-mails`, t.gate()];
  const { most, behave } = meter(() => gate.opened.then(() => sleep(5)));
  const handlers = range(2).map(() =>
    recorder(QueueHandler(queue, { concurrency: 2, globalConcurrency: 3 }), behave),
  );
  const [app] = await Promise.all(handlers.map((handler) => t.boot([handler])));
  await Promise.all(range(30).map((n) => app.nest.get(RedisQueues).push(queue, n)));
  await until(() => most.all === 3);
  expect(await t.redis.llen(queue)).toBeGreaterThan(20);
  gate.open();
  await until(() => handlers.flatMap(({ payloads }) => payloads).length === 30);

  expect([most.all, sorted(handlers.flatMap(({ payloads }) => payloads))]).toEqual([3, range(30)]);
});

scenario('a batch goes by priority and key too', async (t) => {
  await backlog(t, ['a', 'a', 'a', 'b', 'high'], (key) => ({
    key,
    priority: key === 'high' ? key : 'normal',
  }));
  const handler = recorder(
    StreamBatchHandler(t.stream, { ...BY_GROUP, size: 3, priorities: true, fair: true }),
  );
  await untilFinished(await t.boot([handler]), t.stream);

  const batches = handler.payloads.map((members) =>
    members.map(({ payload }) => payload).toSorted(),
  );
  expect(batches).toEqual([
    ['a', 'b', 'high'],
    ['a', 'a'],
  ]);
});

scenario('S16: an ordered key keeps its order under the other limits', async (t) => {
  await backlog(t, range(60), (n) => ({ key: n % 3 }));
  const done = [[], [], []];
  const { most, behave } = meter(async (n, { attempt }) => {
    await sleep(2);
    if (n % 7 === 0 && attempt === 1) decline();
    done[n % 3].push(n);
  });
  const options = {
    ordered: true,
    concurrency: 3,
    globalConcurrency: 2,
    perKey: { rateLimit: { max: 100, per: '1s' } },
    backoff: 10,
  };
  const [app] = await Promise.all(range(2).map(() => t.boot([t.handler(options, behave)])));
  await untilFinished(app, t.stream);

  expect([done, most.all]).toEqual([range(3).map((key) => range(20).map((n) => 3 * n + key)), 2]);
});

const FREEING = {
  'is discarded': (t, app) => app.admin.discard(t.stream, { confirm: true }),
  'is deleted by another program': (t, _app, id) => t.redis.xdel(`{${t.stream}}:dlq`, id),
  'is redriven and has finished': (t, app) => app.admin.redrive(t.stream),
};

for (const [how, free] of Object.entries(FREEING)) {
  scenario(
    `S16: a dead letter holds its key, past deadLetterMaxAge, until it ${how}`,
    async (t) => {
      const done = [];
      let isMended = false;
      const handler = t.handler(
        { ordered: { onDeadLetter: 'Hold' }, retries: 0, concurrency: 3 },
        async (what) => {
          if (what === 'keyless' || (what === 'a1' && !isMended)) decline();
          if (what === 'a1') await sleep(100);
          done.push(what);
        },
      );
      const app = await t.boot([handler], {
        lease: 1000,
        retention: { [t.stream]: { deadLetterMaxAge: 1 } },
      });
      for (const what of ['a1', 'a2', 'b1'])
        await app.streams.add(t.stream, what, { key: what[0] });
      await until(() => app.eventsOf('dead-letter').length === 1);
      await app.streams.add(t.stream, 'keyless');
      await until(
        async () =>
          app.eventsOf('dead-letter').length === 2 &&
          (await t.redis.xlen(`{${t.stream}}:dlq`)) === 1,
      );
      const [letter] = await app.admin.deadLetters(t.stream);
      expect([done, letter.payload, (await app.groupStats(t.stream, GROUP)).lag]).toEqual([
        ['b1'],
        'a1',
        1,
      ]);

      isMended = true;
      await free(t, app, letter.id);
      await until(() => done.includes('a2'));
      expect(done).toEqual(how.includes('redriven') ? ['b1', 'a1', 'a2'] : ['b1', 'a2']);
    },
  );
}

scenario.ownServer(
  'L5: switching queues off and on again, or losing them, runs each message once',
  async (t) => {
    const server = await t.server();
    const [redis, module] = [t.client(server.url), { connection: server.url, lease: 1000 }];
    const seen = [];
    const limited = (max, concurrency = 1) =>
      t.handler(
        {
          concurrency,
          priorities: true,
          perKey: { concurrency: 2, rateLimit: { max, per: '1h' } },
        },
        (n) => seen.push(n),
      );
    const add = (app, from) =>
      Promise.all(range(700).map((n) => app.streams.add(t.stream, from + n, { key: n % 5 })));
    const first = await t.boot([limited(1)], module);
    await add(first, 0);
    await until(async () => (await redis.zcard(`{${t.stream}}:lines:${GROUP}`)) === 695);
    await first.close();
    const plain = await t.boot([t.handler({ concurrency: 20 }, (n) => seen.push(n))], module);
    await untilFinished(plain, t.stream);
    await plain.close();

    const second = await t.boot([limited(1)], module);
    await add(second, 700);
    await until(async () => (await redis.zcard(`{${t.stream}}:lines:${GROUP}`)) === 700);
    await second.close();
    await redis.del(`{${t.stream}}:turns:${GROUP}:2`);
    await untilFinished(await t.boot([limited(1000, 10)], module), t.stream);

    expect(sorted(seen)).toEqual(range(1400));
    await until(async () => String(await lastingKeys(redis)) === t.stream);
  },
);

scenario('a warning names the key that holds up retention', async (t) => {
  const app = await t.boot([t.handler({ perKey: { rateLimit: { max: 1, per: '1h' } } })], {
    retention: { [t.stream]: { maxAge: 1000 } },
  });
  await Promise.all(range(510).map((n) => app.streams.add(t.stream, n, { key: 'acme' })));

  const warning = /can't trim .* over 500 messages wait in the group "billing", .* the key "acme"/;
  await until(() => t.logged('warn', warning).length === 1);
});

scenario('a suspended parent leaves the only slot to its child', async (t) => {
  const options = { globalConcurrency: 1, perKey: { concurrency: 1 } };
  const app = await t.boot([
    t.handler(
      options,
      (n, ctx) => n && ctx.child('rest', t.stream, n - 1, { ...BY_GROUP, key: 'k' }),
    ),
  ]);

  expect(await app.streams.request(t.stream, 3, { ...BY_GROUP, key: 'k' })).toBe(0);
  await untilSuspended(app, t.stream, 0);
});

scenario('options that contradict each other stop the boot, with the cause', async (t) => {
  const batch = (options) => recorder(StreamBatchHandler(t.stream, { ...BY_GROUP, ...options }));
  for (const [handler, cause] of [
    [t.handler({ fair: false, perKey: { concurrency: 2 } }), `"fair" can't be false`],
    [t.handler({ perKey: {} }), 'needs "concurrency" or "rateLimit"'],
    [t.handler({ ordered: { onDeadLetter: 'stop' } }), "'hold' or 'continue'"],
    [t.handler({ globalConcurrency: 0 }), 'a whole number from 1'],
    [batch({ perKey: { concurrency: 2 } }), 'a batch has many keys'],
    [recorder(QueueHandler(t.stream, { fair: true })), 'is for streams'],
  ]) {
    await expect(t.boot([handler])).rejects.toThrow(cause);
  }
});

scenario("L2: the group's rate limit goes to the keys in turn", async (t) => {
  await backlog(
    t,
    range(30).flatMap((key) => times(3, key)),
  );
  const handler = t.handler({ fair: true, concurrency: 30, rateLimit: { max: 10, per: 1200 } });
  await t.boot([handler]);
  await until(() => handler.calls.length >= 30);

  expect(sorted(handler.payloads.slice(0, 30))).toEqual(range(30));
});

for (const options of [{ globalConcurrency: 1 }, { priorities: true }]) {
  scenario(`retries and new messages take turns, with ${Object.keys(options)[0]}`, async (t) => {
    await backlog(t, [...times(5, 'again'), 'new', 'waits', ...times(300, 'later')], () => ({}));
    const handler = t.handler(options, async (what, ctx) => {
      await sleep(10);
      if (what === 'again') throw new RetryLaterError(0);
      if (what === 'waits') await ctx.sleep('rest', 10).then(() => handler.payloads.push('woke'));
    });
    await t.boot([handler]);
    await until(() => handler.payloads.includes('woke'));

    expect(handler.payloads.filter((what) => what === 'later').length).toBeLessThan(150);
  });
}

scenario(
  "L1: a key's low message gets its start, though its queue mostly waits for a slot",
  async (t) => {
    await backlog(t, ['a low', ...times(100, 'a high'), ...times(100, 'b high')], (what) => ({
      key: what[0],
      priority: what.slice(2),
    }));
    const handler = t.handler(
      { priorities: true, concurrency: 2, perKey: { concurrency: 1 } },
      (what) => sleep(what[0] === 'a' ? 3 : 1),
    );
    await t.boot([handler]);
    await until(() => handler.payloads.includes('a low'));

    expect(handler.payloads.filter((what) => what[0] === 'a').indexOf('a low')).toBeLessThanOrEqual(
      20,
    );
  },
);

scenario(
  'L5: a backlog that was queued by priority alone comes under new limits for each key',
  async (t) => {
    const gate = t.gate();
    const first = await t.boot([t.handler({ priorities: true }, () => gate.opened)], {
      shutdownTimeout: 0,
    });
    await Promise.all(range(40).map((n) => first.streams.add(t.stream, n % 20, { key: n % 20 })));
    await until(async () => (await t.view()).unread.length === 0);
    await first.close();
    const handler = t.handler({ perKey: { rateLimit: { max: 1, per: '1h' } } });
    const app = await t.boot([handler]);
    await until(
      async () =>
        handler.calls.length >= 20 && (await app.groupStats(t.stream, GROUP)).pending === 0,
    );

    expect(sorted(handler.payloads)).toEqual(range(20));
  },
);

scenario('requests that have timed out use up no rate limit', async (t) => {
  const app = await backlog(t, []);
  await Promise.allSettled(
    range(40).map((n) => app.streams.request(t.stream, n, { ...BY_GROUP, timeout: 1 })),
  );
  await until(async () => (await t.redis.xlen(t.stream)) === 40);
  await sleep(200);
  await t.boot([t.handler({ globalConcurrency: 5, rateLimit: { max: 1, per: '1h' } }, (n) => n)]);

  expect(await app.streams.request(t.stream, 'live', { ...BY_GROUP, timeout: '10s' })).toBe('live');
});

scenario(
  'L3: a run whose entry is deleted is told to stop before its slot is given on',
  async (t) => {
    const handler = t.handler({ concurrency: 2, perKey: { concurrency: 1 } }, (n, { id }) =>
      n === 1
        ? t.redis.xdel(t.stream, id).then(() => t.gate().opened)
        : handler.payloads.push(handler.calls[0].ctx.signal.aborted),
    );
    await backlog(t, [1, 2], () => ({ key: 'k' }));
    await t.boot([handler], { lease: 2000 });
    await until(() => handler.calls.length === 2);

    expect(handler.payloads).toEqual([1, 2, true]);
  },
);

scenario.ownServer('S15: a full Redis is not swollen by queues, and still drains', async (t) => {
  const server = await t.server();
  const [redis, module] = [t.client(server.url), { connection: server.url }];
  await (await t.boot([t.handler()], { ...module, consume: false })).addAll(t.stream, range(3000));
  await redis.config('SET', 'maxmemory', 1);
  const gate = t.gate();
  const handler = t.handler({ fair: true, concurrency: 50 }, () => gate.opened);
  await t.boot([handler], module);
  await until(() => handler.calls.length === 50);
  expect(await redis.zcard(`{${t.stream}}:lines:${GROUP}`)).toBeLessThan(200);
  gate.open();

  await until(() => handler.calls.length === 3000);
});

scenario("a removed group's letters no longer hold a key, and can age", async (t) => {
  const app = await t.boot([t.handler({ ordered: { onDeadLetter: 'hold' }, retries: 0 }, decline)]);
  await app.streams.add(t.stream, 1, { key: 'k' });
  await app.untilDeadLetters(t.stream, 1);
  await app.close();
  await (await t.boot()).admin.removeGroup(t.stream, { ...BY_GROUP, confirm: true });

  expect(await t.redis.exists(`{${t.stream}}:dlq-keeps`)).toBe(0);
});
