import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import {
  DeadLetterHandler,
  RetryLaterError,
  QueueHandler,
  StreamBatchHandler,
  UnrecoverableError,
} from 'nestjs-redis-messaging';
import { aborted } from '../support/flows.js';
import { decline, range, recorder, sorted } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const ordered = true;

/** Adds messages such as 'a1', whose key is their first letter. */
function addKeyed(t, app, names) {
  return Promise.all(names.map((name) => app.streams.add(t.stream, name, { key: name[0] })));
}

function addRounds(t, app, keys, rounds, first = 0) {
  const messages = range(rounds).flatMap((n) => keys.map((key) => ({ key, n: first + n })));
  return Promise.all(messages.map((each) => app.streams.add(t.stream, each, { key: each.key })));
}

/** Notes, across handlers, what each key has finished and where two of its runs met. */
function ledger() {
  const running = new Set();
  const book = {
    finished: {},
    overlaps: [],
    mostAtOnce: 0,
    watch:
      (work = () => sleep(2)) =>
      async (message, ctx) => {
        if (running.has(message.key)) book.overlaps.push(message);
        book.mostAtOnce = Math.max(book.mostAtOnce, running.add(message.key).size);
        try {
          await work(message, ctx);
          (book.finished[message.key] ??= []).push(message.n);
        } finally {
          running.delete(message.key);
        }
      },
  };
  return book;
}

function inOrder(keys, rounds) {
  return Object.fromEntries(keys.map((key) => [key, range(rounds)]));
}

function untilRead(t) {
  return until(async () => (await t.view()).unread.length === 0);
}

async function expectNothingLeft(t) {
  await t.drained();
  const keys = ['heads', 'chains', 'retries', 'history'].map((k) => `{${t.stream}}:${k}:${GROUP}`);
  expect(await t.redis.exists(keys)).toBe(0);
}

scenario(
  "S16: a key's messages run in order and alone, through retries, in three apps",
  async (t) => {
    const [book, keys] = [ledger(), 'abcdefgh'.split('')];
    const flaky = book.watch(async ({ n }, { attempt }) => {
      await sleep(n % 3);
      if (n % 7 === 3 && attempt < 3) decline();
    });
    const handlers = range(3).map(() => t.handler({ ordered, concurrency: 3, backoff: 5 }, flaky));
    const [app] = await Promise.all(handlers.map((handler) => t.boot([handler])));
    await addRounds(t, app, keys, 30);
    await expectNothingLeft(t);

    expect(book).toMatchObject({ finished: inOrder(keys, 30), overlaps: [] });
    expect(book.mostAtOnce).toBeGreaterThan(1);
  },
);

scenario('S16: different keys run side by side in every app', async (t) => {
  const gate = t.gate();
  const handlers = range(3).map(() => t.handler({ ordered, concurrency: 2 }, () => gate.opened));
  const [app] = await Promise.all(handlers.map((handler) => t.boot([handler])));
  await addRounds(t, app, 'abcdef'.split(''), 3);
  await until(() => handlers.every(({ calls }) => calls.length === 2));

  expect(handlers.flatMap(({ payloads }) => payloads.map(({ n }) => n))).toEqual([
    0, 0, 0, 0, 0, 0,
  ]);
  gate.open();
  await expectNothingLeft(t);
});

scenario('S16: order holds while apps join and leave', async (t) => {
  const [book, keys] = [ledger(), ['a', 'b']];
  const join = async () => {
    const handler = t.handler({ ordered, concurrency: 4 }, book.watch());
    return { handler, app: await t.boot([handler]) };
  };
  const sender = await t.boot();
  await addRounds(t, sender, keys, 60);
  let current = await join();
  for (const _ of range(4)) {
    await until(() => current.handler.calls.length >= 10 || book.finished.b?.length === 60);
    [current] = await Promise.all([join(), current.app.close()]);
  }
  await expectNothingLeft(t);

  expect(book).toMatchObject({ finished: inOrder(keys, 60), overlaps: [] });
});

scenario("S16: a killed process's message runs again before the rest of its key", async (t) => {
  const module = { lease: 1_000 };
  const worker = await t.worker({ module, handler: { ordered } }, () => t.gate().opened);
  await addKeyed(t, await t.boot(), ['a1', 'a2', 'b1', 'a3']);
  await until(() => worker.calls.length === 1);
  const handler = t.handler({ ordered, concurrency: 4 });
  await t.boot([handler], module);
  await until(() => handler.calls.length > 0);
  await worker.kill();
  await expectNothingLeft(t);

  expect(handler.payloads).toEqual(['b1', 'a1', 'a2', 'a3']);
});

scenario('S16: a failing key holds up no other, and waits through a restart', async (t) => {
  const first = t.handler({ ordered }, (name) => {
    if (name === 'a1') throw new RetryLaterError('1h');
  });
  const app = await t.boot([first]);
  const [head] = await addKeyed(t, app, ['a1', 'a2', 'b1', 'b2']);
  await until(async () => first.calls.length === 3 && (await t.view()).pending.length === 2);
  expect(await app.groupStats(t.stream, GROUP)).toMatchObject({
    lag: 1,
    pending: 1,
    retrying: 1,
    consumers: 1,
  });
  await app.close();

  const second = t.handler({ ordered });
  await addKeyed(t, await t.boot([second]), ['a3', 'b3']);
  await until(() => second.calls.length > 0);
  await t.redis.zadd(`{${t.stream}}:retries:${GROUP}`, 0, head);
  await expectNothingLeft(t);

  expect(first.payloads).toEqual(['a1', 'b1', 'b2']);
  expect(second.payloads).toEqual(['b3', 'a1', 'a2', 'a3']);
});

scenario(
  'S16: a key moves on past a dead letter, an unreadable entry and an expired one',
  async (t) => {
    const handler = t.handler({ ordered, concurrency: 4, retries: 1, backoff: 20 }, (name) => {
      if (name === 'a1') decline();
      if (name === 'a2') throw new UnrecoverableError('no such account');
    });
    const sender = await t.boot();
    await addKeyed(t, sender, ['a1', 'a2']);
    await t.redis.xadd(t.stream, '*', '_payload', '{broken', '_key', 'a');
    await sender.streams.add(t.stream, 'stale', { key: 'a', ttl: 1 });
    await addKeyed(t, sender, ['a3']);
    await t.boot([handler]);
    await expectNothingLeft(t);

    expect(handler.payloads).toEqual(['a1', 'a1', 'a2', 'a3']);
    const letters = await sender.admin.deadLetters(t.stream);
    expect(letters.map(({ reason }) => reason)).toEqual(['failed', 'unrecoverable', 'invalid']);
  },
);

scenario('S16: a run past its timeout keeps its key until it settles', async (t) => {
  const gate = t.gate();
  const handler = t.handler(
    { ordered, concurrency: 4, timeout: 50, retries: 0 },
    (name) => name === 'a1' && gate.opened,
  );
  const app = await t.boot([handler]);
  await addKeyed(t, app, ['a1', 'a2']);
  await until(() => handler.calls[0]?.ctx.signal.aborted);
  await addKeyed(t, app, ['b1']);
  await until(() => handler.calls.length > 1);
  gate.open();
  await expectNothingLeft(t);

  expect(handler.payloads).toEqual(['a1', 'b1', 'a2']);
});

scenario('S16: a redriven message neither waits for its key nor frees it', async (t) => {
  const gate = t.gate();
  const handler = t.handler({ ordered, concurrency: 4, retries: 0 }, (name) => {
    if (handler.calls.length === 1) decline();
    return name === 'a2' && gate.opened;
  });
  const app = await t.boot([handler]);
  await addKeyed(t, app, ['a1', 'a2', 'a3']);
  await until(() => handler.calls.length === 2);
  await app.admin.redrive(t.stream);
  await until(async () => !(await t.redis.exists(`{${t.stream}}:redriven:${GROUP}`)));
  await addKeyed(t, app, ['b1']);
  await until(() => handler.calls.length > 3);
  gate.open();
  await expectNothingLeft(t);

  expect(handler.payloads).toEqual(['a1', 'a2', 'a1', 'b1', 'a3']);
});

scenario('S16: a message with no key waits for none', async (t) => {
  const gate = t.gate();
  const handler = t.handler({ ordered, concurrency: 5 }, () => gate.opened);
  const app = await t.boot([handler]);
  await addKeyed(t, app, ['a1', 'a2']);
  await app.addAll(t.stream, ['x', 'y']);
  await until(() => handler.calls.length >= 3);

  expect(handler.payloads).toEqual(['a1', 'x', 'y']);
  expect(handler.calls.map(({ ctx }) => ctx.key)).toEqual(['a', undefined, undefined]);
});

scenario("S16: `by` takes the key from another program's field, whatever it holds", async (t) => {
  const gate = t.gate();
  const users = ['7', 'tail:7', '__proto__', 'ü {x}', Buffer.from([0xff]), Buffer.from([0xfe])];
  for (const n of range(2)) {
    for (const user of users) await t.redis.xadd(t.stream, '*', 'n', n, 'user_id', user);
  }
  const handler = t.handler({ ordered: { by: 'user_id' }, concurrency: 20 }, () => gate.opened);
  await t.boot([handler]);
  await untilRead(t);
  await until(() => handler.calls.length >= users.length);

  expect(handler.payloads).toEqual(users.map((user_id) => ({ n: '0', user_id })));
  gate.open();
  await expectNothingLeft(t);
  expect(handler.calls).toHaveLength(2 * users.length);
});

scenario('S16: entries with no key in an ordered group bring one warning', async (t) => {
  const app = await t.boot([t.handler({ ordered: { by: 'user_id' } })]);
  await app.addAll(t.stream, [{ user_id: 7 }, { user_id: 7 }]);
  await t.drained();

  expect(app.eventsOf('warning')).toMatchObject([{ message: expect.stringContaining('no key') }]);
});

scenario("S16: one group's stuck key holds up no other group", async (t) => {
  const stuck = t.handler({ ordered, backoff: '1h' }, decline);
  const other = t.handler({ ordered, group: 'audit' });
  await addKeyed(t, await t.boot([stuck, other]), ['a1', 'a2']);
  await t.drained('audit');
  await until(() => stuck.calls.length > 0);

  expect([stuck.payloads, other.payloads]).toEqual([['a1'], ['a1', 'a2']]);
});

scenario.ownServer(
  'S16: 100,000 messages behind a stuck key wait in Redis, and other keys run',
  async (t) => {
    // On a server of its own, since the others' leases would feel this load.
    const server = await t.server();
    const redis = t.client(server.url);
    const fill = `for n = 1, 100001 do redis.call('XADD', KEYS[1], '*', '_payload', n, '_key', 'a') end`;
    await redis.eval(fill, 1, t.stream);
    const handler = t.handler({ ordered, backoff: '1h' }, (name) => name === 1 && decline());
    const app = await t.boot([handler], { connection: server.url });
    await addKeyed(t, app, ['b0']);
    await until(() => handler.calls.length === 2, 30_000);

    await redis.config('RESETSTAT');
    const later = range(20).map((n) => `b${n + 1}`);
    await addKeyed(t, app, later);
    await until(
      async () =>
        (await redis.xpending(t.stream, GROUP))[0] === 100_001 && handler.calls.length === 22,
    );

    expect(handler.payloads).toEqual([1, 'b0', ...later]);
    expect((await redis.xpending(t.stream, GROUP))[3]).toEqual([
      ['_retrying', '1'],
      ['_waiting', '100000'],
    ]);
    const stats = await redis.info('stats');
    expect(Number(/total_commands_processed:(\d+)/.exec(stats)[1])).toBeLessThan(10_000);
    expect(Number(/total_net_output_bytes:(\d+)/.exec(stats)[1])).toBeLessThan(200_000);
  },
);

scenario('S16: switching `ordered` off loses nothing that waited', async (t) => {
  const before = t.handler({ ordered, backoff: 300, retries: 100 }, decline);
  const app = await t.boot([before]);
  await addKeyed(t, app, ['a1', 'a2', 'b1', 'a3', 'b2']);
  await untilRead(t);
  await app.close();
  const after = t.handler();
  await t.boot([after]);
  await expectNothingLeft(t);

  expect(after.payloads.filter(([key]) => key === 'a')).toEqual(['a1', 'a2', 'a3']);
  expect(after.payloads.filter(([key]) => key === 'b')).toEqual(['b1', 'b2']);
});

scenario('S16: switching `ordered` on in a rolling deploy runs each message once', async (t) => {
  const [book, keys] = [ledger(), 'abcd'.split('')];
  const flaky = book.watch(({ n }, { attempt }) => (n % 9 || attempt > 1 ? sleep(2) : decline()));
  const handlers = [false, true].map((ordered) => t.handler({ ordered, backoff: 30 }, flaky));
  const [old, fresh] = await Promise.all(handlers.map((handler) => t.boot([handler])));
  // One ordered read can put a whole burst in its lines, so it takes more to give both apps work.
  let rounds = 0;
  do {
    await addRounds(t, fresh, keys, 50, rounds);
    rounds += 50;
    await untilRead(t);
  } while (handlers.some(({ calls }) => calls.length === 0));
  await old.close();
  await expectNothingLeft(t);

  expect(keys.map((key) => sorted(book.finished[key]))).toEqual(keys.map(() => range(rounds)));
});

/** The key 'a' has four messages, and its first waits an hour for a retry. */
async function stuckKey(t) {
  const handler = t.handler(
    { ordered, backoff: '1h' },
    () => handler.calls.length === 1 && decline(),
  );
  const app = await t.boot([handler], { lease: 1_000 });
  const ids = await addKeyed(t, app, ['a1', 'a2', 'a3', 'a4']);
  await until(() => app.eventsOf('retry').length === 1);
  await untilRead(t);
  return { handler, app, ids };
}

scenario('S16: a key moves on when another program acknowledges its messages', async (t) => {
  const { handler, ids } = await stuckKey(t);
  await t.redis.xack(t.stream, GROUP, ids[0], ids[2]);
  await expectNothingLeft(t);

  expect(handler.payloads).toEqual(['a1', 'a2', 'a4']);
});

scenario('S16: a key moves on past trimmed messages, and each is reported', async (t) => {
  const { handler, app, ids } = await stuckKey(t);
  await t.redis.xtrim(t.stream, 'MAXLEN', 1);
  await t.redis.zadd(`{${t.stream}}:retries:${GROUP}`, 0, ids[0]);
  await expectNothingLeft(t);

  expect(handler.payloads).toEqual(['a1', 'a4']);
  expect(await app.admin.deadLetters(t.stream)).toMatchObject(
    ids.slice(0, 3).map((messageId) => ({ messageId, reason: 'trimmed' })),
  );
});

/** The key 'a' has two messages, and the first is deleted from the stream while it runs. */
async function trimmedInMidRun(t, lease) {
  const gate = t.gate();
  const handler = t.handler({ ordered, concurrency: 2 }, (name) => name === 'a1' && gate.opened);
  const app = await t.boot([handler], { lease });
  const [head] = await addKeyed(t, app, ['a1', 'a2']);
  await untilRead(t);
  await t.redis.xdel(t.stream, head);
  return { gate, handler, app, head };
}

scenario('S16: a run whose entry is trimmed keeps its key for a while', async (t) => {
  const { gate, handler, app, head } = await trimmedInMidRun(t, 5_000);
  await until(async () => {
    const [row] = await t.redis.xpending(t.stream, GROUP, head, head, 1);
    const isPastRenewal = !row || row[2] > 1_500;
    return isPastRenewal;
  });
  await addKeyed(t, app, ['b1']);
  await until(() => handler.calls.length > 1);
  gate.open();
  await expectNothingLeft(t);

  expect(handler.payloads).toEqual(['a1', 'b1', 'a2']);
  expect(await app.admin.deadLetters(t.stream)).toEqual([]);
});

scenario('S16: a longer run whose entry is trimmed loses its lease, and is told', async (t) => {
  const { handler, app, head } = await trimmedInMidRun(t, 3_000);
  const { ctx } = await until(() => handler.calls[0]);
  // The sweep that frees the key can come right behind the abort, and so before any poll.
  await aborted(ctx.signal);
  expect(handler.payloads).toEqual(['a1']);
  await expectNothingLeft(t);

  expect(handler.payloads).toEqual(['a1', 'a2']);
  expect(await app.admin.deadLetters(t.stream)).toMatchObject([
    { messageId: head, reason: 'trimmed' },
  ]);
});

scenario('S16: a group that vanished with a busy key goes on in order', async (t) => {
  const { handler } = await stuckKey(t);
  await t.redis.xgroup('DESTROY', t.stream, GROUP);
  await until(() => handler.calls.length >= 5);
  await expectNothingLeft(t);

  expect(handler.payloads).toEqual(['a1', 'a1', 'a2', 'a3', 'a4']);
});

scenario('S16: a group that is moved back over a busy key goes on in order', async (t) => {
  const gate = t.gate();
  const handler = t.handler({ ordered, concurrency: 2 }, () => gate.opened);
  const app = await t.boot([handler]);
  await addKeyed(t, app, ['a1', 'a2', 'a3']);
  await untilRead(t);
  await t.redis.xgroup('SETID', t.stream, GROUP, '0');
  await addKeyed(t, app, ['a4']);
  await untilRead(t);
  gate.open();
  await expectNothingLeft(t);

  expect(handler.payloads).toEqual(['a1', 'a2', 'a3', 'a4']);
});

scenario("S16: the module's default orders stream handlers, and spares other kinds", async (t) => {
  const [book, keys] = [ledger(), ['a']];
  const batch = recorder(StreamBatchHandler(t.stream, { group: 'audit' }));
  const letters = recorder(DeadLetterHandler(t.stream, { group: GROUP }));
  const handler = t.handler({ concurrency: 5 }, book.watch());
  await addRounds(t, await t.boot([handler, batch, letters], { defaults: { ordered } }), keys, 10);
  await Promise.all([t.drained(), t.drained('audit')]);

  expect(book).toMatchObject({ finished: inOrder(keys, 10), overlaps: [] });
});

scenario('S16: an option that contradicts `ordered` stops the boot', async (t) => {
  const letters = recorder(DeadLetterHandler(t.stream, { group: GROUP, ordered }));
  const advice = /Recording\.handle.*"ordered".*@StreamHandler/;
  const overrides = [{ stream: t.stream, ordered }];

  await expect(t.boot([recorder(QueueHandler(t.stream))], { overrides })).rejects.toThrow(advice);
  await expect(t.boot([letters])).rejects.toThrow(advice);
  for (const bad of ['user_id', {}, { by: '' }, { by: 7 }, { key: 'user_id' }]) {
    await expect(t.boot([t.handler({ ordered: bad })])).rejects.toThrow(/handle.*"ordered"/);
  }
});
