import { expect } from '@jest/globals';
import {
  defineQueue,
  defineSignal,
  QueueHandler,
  RedisQueues,
  Repeat,
  RetryLaterError,
  StreamHandler,
  UnrecoverableError,
} from 'nestjs-redis-messaging';
import { decline, range, recorder, sorted } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const QUICK = { lease: 1500 };
const LATER = { backoff: '1h' };
const stateOf = (t, app, state, group = GROUP) =>
  until(async () =>
    (await app.admin.describe(t.stream)).groups.find(
      (each) => each.name === group && each.state === state,
    ),
  );
const statsReach = (t, app, figures) =>
  until(async () => {
    const stats = await app.groupStats(t.stream, GROUP);
    return Object.entries(figures).every(([name, value]) => stats[name] === value);
  });
/** The question that a repair asks, with a function that answers it. */
async function ask(repair, query) {
  const error = await repair(query).then(
    (result) => new Error(`It asked nothing, and gave ${result}.`),
    (question) => question,
  );
  if (error.code !== 'CONFIRMATION_REQUIRED') throw error;
  return Object.assign(error, { agree: () => repair({ ...query, confirm: error.confirmation }) });
}

scenario('each group has a state that says why, and trouble comes first', async (t) => {
  const gate = t.gate();
  const on = (group, options, behave?) => t.handler({ group, ...options }, behave);
  const prefix = `${t.id}:`;
  await (await t.boot([on('gone', {})], { prefix })).close();
  const app = await t.boot(
    [
      on('fine', {}),
      on('hangs', { timeout: 100, backoff: 0, retries: 100 }, () => gate.opened),
      on('fails', LATER, (n) => Promise.reject(new Error(`order ${n + 10} was declined`))),
      on('later', {}, () => Promise.reject(new RetryLaterError('1h'))),
      on('limited', { rateLimit: { max: 1, per: '1h' } }),
      on('holds', { retries: 0, ordered: { onDeadLetter: 'hold' } }, decline),
      on('paused', {}),
      recorder(StreamHandler('a-calm-one', { group: 'calm' })),
    ],
    { ...QUICK, prefix },
  );
  await Promise.all(range(3).map((n) => app.streams.add(t.stream, n, { key: 'a' })));
  await app.admin.pause(t.stream, { group: 'paused' });

  expect((await stateOf(t, app, 'stuck', 'hangs')).why).toMatch(
    /^Message \d+-\d+ has been running for/,
  );
  expect((await stateOf(t, app, 'stuck', 'holds')).why).toMatch('1 ordered key(s)');
  expect((await stateOf(t, app, 'failing', 'fails')).commonestError).toBe(
    'Error: order <10, 11, …> was declined',
  );
  expect((await stateOf(t, app, 'limited', 'limited')).why).toBe(
    '2 message(s) wait behind its rateLimit.',
  );
  expect((await stateOf(t, app, 'no-consumer', 'gone')).why).toMatch('3 message(s)');
  await stateOf(t, app, 'paused', 'paused');
  await stateOf(t, app, 'fine', 'fine');
  expect(await stateOf(t, app, 'fine', 'later')).toMatchObject({
    retrying: 3,
    commonestError: undefined,
  });

  const { streams, totals } = await app.admin.triage({ limit: 1 });
  expect(streams.map(({ name }) => name)).toEqual([t.stream]);
  expect(totals).toMatchObject({ streams: 2, groups: { fine: 3, paused: 1, 'no-consumer': 1 } });
  expect(await app.admin.triage({ filter: ' CALM ' })).toMatchObject({
    matching: 1,
    totals: { streams: 2 },
  });
  expect((await app.admin.describe('ordres')).exists).toBe(false);
});

scenario(
  'an old backlog is falling behind, and a message that hangs shows for how long',
  async (t) => {
    const gate = t.gate();
    for (const n of range(3))
      await t.redis.xadd(t.stream, `${Date.now() - 300_000}-${n}`, '_payload', n);
    const handler = t.handler({}, () => gate.opened);
    const app = await t.boot([handler], QUICK);
    await until(() => handler.calls.length === 1);

    expect((await stateOf(t, app, 'falling-behind')).why).toMatch('was added 5 min ago');
    await until(async () => {
      const [{ runningFor, idle }] = await app.admin.pending(t.stream, { group: GROUP });
      return runningFor > idle + 600;
    });
  },
);

scenario('a postponement is no error, hides none, and logs nothing', async (t) => {
  const handler = t.handler({ backoff: 0 }, (_, { attempt }) => {
    throw attempt === 1 ? new Error('declined') : new RetryLaterError('1h');
  });
  const app = await t.boot([handler]);
  await app.streams.add(t.stream, 1);
  await until(() => app.eventsOf('retry').length === 2);

  expect(await app.admin.pending(t.stream, { group: GROUP })).toMatchObject([
    { isPostponed: true, attempts: 1, error: { message: 'declined' } },
  ]);
  expect(t.logged('warn', /runs again/)).toHaveLength(1);
});

scenario("a search finds an order wherever it is, with each group's outcome", async (t) => {
  const on = (group, options, behave?) =>
    t.handler({ group, ...options }, (order, ctx) => order.id === 8412 && behave?.(ctx));
  await (await t.boot([on('e-idle', {})])).close();
  const app = await t.boot([
    on('a-done', {}),
    on('b-dead', { retries: 0 }, decline),
    on('c-retries', LATER, decline),
    on('d-sleeps', {}, (ctx) => ctx.sleep('rest', '1h')),
  ]);
  const id = await app.streams.add(t.stream, { id: 8412, name: 'Émile "Z"' }, { key: 'emile' });
  await app.addAll(
    t.stream,
    range(1200).map((n) => ({ id: n })),
  );
  const scheduled = await app.streams.schedule(t.stream, { review: 8412 }, { delay: '1d' });
  const outcomes = async (query) =>
    (await app.admin.find(t.stream, query)).matches.map(({ id, kind, groups }) => [
      id,
      kind,
      ...groups.map(({ state }) => state),
    ]);
  const whole = [id, 'message', 'finished', 'dead-letter', 'retrying', 'suspended', 'unread'];
  await until(async () => String(await outcomes({ id })) === String(whole));

  expect(await outcomes({ term: ' 8412 ' })).toEqual([[scheduled, 'scheduled'], whole]);
  for (const query of [
    { term: id },
    { term: 'emile' },
    { key: 'emile' },
    { text: 'éMILE "z"' },
    { text: '8412', to: id },
  ])
    expect(await outcomes(query)).toEqual([whole]);
  expect(await outcomes({ key: 'emil' })).toEqual([]);

  await t.redis.xdel(t.stream, id);
  expect((await outcomes({ key: 'emile' })).map(([found]) => found)).toEqual([id]);
  expect(await app.admin.message(t.stream, id)).toMatchObject({
    isInStream: false,
    payload: { id: 8412 },
  });
  expect(await app.admin.message(t.stream, '1-1')).toBeUndefined();
  await expect(app.admin.find(`${t.stream}-typo`, { term: 1 })).rejects.toThrow(
    'There is no stream',
  );
  await expect(app.admin.find(t.stream, {})).rejects.toThrow('give a "term"');
});

scenario('a search goes on where it stopped, and misses nothing', async (t) => {
  const app = await t.boot();
  await app.addAll(
    t.stream,
    range(2000).map((n) => (n % 100 ? n : `hit ${n}`)),
  );
  for (const slice of [{ within: 0 }, { limit: 3 }]) {
    const found = [];
    let result;
    do {
      result = await app.admin.find(t.stream, { text: 'HIT', after: result?.next, ...slice });
      found.push(...result.matches.map(({ payload }) => Number(payload.slice(4))));
    } while (result.next);
    expect(found).toEqual(range(20).map((n) => 1900 - n * 100));
    expect(result).toMatchObject({ searched: 2000, total: 2000 });
  }
  const stop = new AbortController();
  const stopped = await app.admin.find(t.stream, {
    text: 'none',
    signal: stop.signal,
    onProgress: ({ searched }) => searched && stop.abort(),
  });
  expect(stopped.searched).toBeLessThan(600);
  expect(stopped.next).toBeDefined();
});

scenario("a search covers a queue's list", async (t) => {
  const app = await t.boot([recorder(QueueHandler(t.stream))], { consume: false });
  await Promise.all(
    range(700).map((n) => app.nest.get(RedisQueues).push(defineQueue(t.stream), { n })),
  );
  expect((await app.admin.find(t.stream, { term: '"n":3}' })).matches).toMatchObject([
    { kind: 'listed', payload: { n: 3 } },
  ]);
});

scenario(
  "a message's page has its timeline, its parent and its children, and a signal wakes it",
  async (t) => {
    const [gate, Packed, parts] = [t.gate(), defineSignal(t.stream, 'packed'), `${t.stream}-parts`];
    const child = recorder(StreamHandler(parts, { group: 'maker' }), () => gate.opened);
    const app = await t.boot([
      child,
      t.handler({ retries: 0, onExhausted: 'undo' }, async (_, ctx) => {
        await ctx.step('charge', () => 'ch_1', { undo: () => {} });
        await ctx.progress('charged');
        await ctx.children('parts', parts, [1, 2], { group: 'maker', undo: () => {} });
        throw new Error('no van', {
          cause: new Error(await ctx.waitFor('packed', Packed.for(7), { timeout: '3d' })),
        });
      }),
    ]);
    const { id } = await app.streams.submit(
      t.stream,
      { order: 7 },
      { group: GROUP, key: 7, headers: { a: 'b' } },
    );
    const page = (isReady) =>
      until(async () => {
        const [group] = (await app.admin.message(t.stream, id)).groups;
        return isReady(group) && group;
      });
    const { children } = (await page(({ state }) => state === 'suspended')).steps[1];
    expect(children).toMatchObject({ stream: parts, group: 'maker', total: 2, ended: 0 });
    expect((await app.admin.message(parts, children.ids[1])).groups[0].parent).toEqual({
      stream: t.stream,
      group: GROUP,
      id,
    });

    gate.open();
    const waiting = await page(({ waitsFor }) => waitsFor.length > 0);
    expect(waiting).toMatchObject({
      waitsFor: [{ name: 'packed', id: '7' }],
      job: { state: 'suspended', progress: 'charged' },
      steps: [
        { name: 'charge', kind: 'step', state: 'done', value: 'ch_1', hasUndo: true },
        { kind: 'children', state: 'done' },
        { kind: 'signal', state: 'waiting', until: waiting.wakesAt },
      ],
    });
    const question = await ask((query) => app.admin.signal(t.stream, query), {
      name: 'packed',
      id: 7,
      payload: 'flat tyre',
    });
    expect([question.messages, await question.agree(), await question.agree()]).toEqual([
      1,
      true,
      false,
    ]);
    expect(await page(({ state }) => state === 'dead-letter')).toMatchObject({
      error: { message: 'no van', cause: expect.stringContaining('flat tyre') },
      steps: [{ state: 'undone' }, { state: 'undone' }, { state: 'done', value: 'flat tyre' }],
    });
  },
);

scenario('what is to come is listed by time, and can be cancelled or run once', async (t) => {
  const handler = t.handler();
  const app = await t.boot([handler]);
  const { admin, streams } = app;
  await Promise.all(
    range(600).map((n) => streams.schedule(t.stream, n, { delay: 86_400_000 * (600 - n) })),
  );
  await streams.repeat(t.stream, 'digest', { name: 'digest:ann', every: '2h' });
  await streams.schedule(t.stream, 'edit', { debounceKey: 'doc', delay: '1h' });
  const { total, messages } = await admin.upcoming(t.stream, { limit: 3 });
  expect(total).toBe(602);
  expect(messages).toMatchObject([
    { kind: 'debounced', name: 'doc' },
    { kind: 'repeat', name: 'digest:ann', recurrence: { every: 7_200_000 } },
    { kind: 'scheduled', payload: 599 },
  ]);

  const run = await ask((query) => admin.runRepeat(t.stream, query), { id: 'digest:ann' });
  await run.agree();
  await expect(run.agree()).rejects.toThrow('not run again');
  await until(() => handler.calls.length === 1);
  expect((await admin.upcoming(t.stream, { offset: 1, limit: 1 })).messages).toEqual([messages[1]]);

  for (const { id } of messages) {
    const cancel = await ask((query) => admin.cancelSchedule(t.stream, query), { id });
    expect([await cancel.agree(), await cancel.agree()]).toEqual([true, false]);
  }
  expect((await admin.upcoming(t.stream)).total).toBe(599);
});

scenario('a @Repeat runs out of turn, but never beside itself', async (t) => {
  const gate = t.gate();
  const handler = recorder(Repeat(t.id, { every: '1d' }), () => gate.opened);
  const { admin } = await t.boot([handler]);
  const [stream, query] = [`redis-messaging:repeat:${t.id}`, { id: t.id, confirm: true }];
  await until(async () => (await admin.upcoming(stream)).total === 1);
  await admin.runRepeat(stream, query);

  await expect(admin.runRepeat(stream, query)).rejects.toThrow("don't overlap");
  await expect(admin.cancelSchedule(stream, query)).rejects.toThrow('Pause its group');
  await until(() => handler.payloads[0]?.dueAt.getTime() > 0);
});

scenario('a retry now touches what it counted, and nothing later', async (t) => {
  const [done, declined] = [[], new Error('declined')];
  const app = await t.boot([
    t.handler(LATER, (n, { attempt }) => (attempt === 1 ? Promise.reject(declined) : done.push(n))),
  ]);
  const retry = (query) => app.admin.retryNow(t.stream, { group: GROUP, ...query });
  const ids = await Promise.all(
    range(500).map((n) => app.streams.add(t.stream, n, { key: n % 100 })),
  );
  await statsReach(t, app, { retrying: 500 });
  expect(await retry({ id: ids[1], confirm: true })).toBe(1);
  expect(await retry({ key: 7, confirm: true })).toBe(5);
  await statsReach(t, app, { pending: 494 });
  expect(sorted(done)).toEqual([1, 7, 107, 207, 307, 407]);

  const question = await ask(retry, { all: true });
  await app.streams.add(t.stream, 500);
  await statsReach(t, app, { retrying: 495 });
  expect([question.messages, await question.agree()]).toEqual([494, 494]);
  await statsReach(t, app, { pending: 1 });
  expect(sorted(done)).toEqual(range(500));
  await expect(retry({})).rejects.toThrow('one of "id", "key" and "all"');
  await expect(retry({ key: 8, confirm: question.confirmation })).rejects.toThrow('another call');
});

for (const options of [{}, { ordered: true }, { fair: true }]) {
  scenario(
    `a skipped key's messages never run, and all others do, with ${JSON.stringify(options)}`,
    async (t) => {
      const gate = t.gate();
      const handler = t.handler({ ...LATER, ...options }, (n) =>
        n === 0 ? decline() : gate.opened,
      );
      const app = await t.boot([handler]);
      await app.streams.add(t.stream, 0, { key: 'news' });
      await statsReach(t, app, { retrying: 1 });
      await app.streams.add(t.stream, 1, { key: 'reset' });
      await until(() => handler.calls.length === 2);
      await app.admin.pause(t.stream, { group: GROUP });
      await Promise.all(
        range(1500).map((n) =>
          app.streams.add(t.stream, n + 2, { key: n % 500 ? 'news' : 'reset' }),
        ),
      );
      expect(await app.admin.keyBacklogs(t.stream, { group: GROUP })).toEqual({
        keys: [
          { key: 'news', messages: 1498 },
          { key: 'reset', messages: 3 },
        ],
        isComplete: true,
      });

      const question = await ask((query) => app.admin.skip(t.stream, query), {
        group: GROUP,
        key: 'news',
      });
      await app.streams.add(t.stream, 2000, { key: 'news' });
      expect(question.consequence).toMatch('1497 not started, 1 waiting for a retry');
      expect([await question.agree(), await question.agree()]).toEqual([1498, 0]);
      expect(await app.groupStats(t.stream, GROUP)).toMatchObject({ lag: 4, pending: 1 });
      gate.open();
      await app.admin.resume(t.stream, { group: GROUP });
      await t.drained();
      expect(sorted(handler.payloads)).toEqual([0, 1, 2, 502, 1002, 2000]);
      expect(await app.admin.deadLetters(t.stream)).toEqual([]);
    },
  );
}

scenario('skipping a line that waits behind its first message starts none of it', async (t) => {
  const handler = t.handler({ ...LATER, ordered: true }, (n) => n === 0 && decline());
  const app = await t.boot([handler]);
  await Promise.all(range(2000).map((n) => app.streams.add(t.stream, n, { key: 'a' })));
  await until(async () => (await t.redis.xpending(t.stream, GROUP))[0] === 2000);
  await statsReach(t, app, { retrying: 1 });

  expect(await app.admin.skip(t.stream, { group: GROUP, all: true, confirm: true })).toBe(2000);
  await app.streams.add(t.stream, 'next', { key: 'a' });
  await t.drained();
  expect(handler.payloads).toEqual([0, 'next']);
});

scenario('a skip undoes steps and ends jobs, and leaves an undo that is under way', async (t) => {
  const refunds = [];
  const app = await t.boot([
    t.handler(LATER, async (what, ctx) => {
      await ctx.step('charge', () => 1, {
        undo: () => (what === 'stubborn' ? decline() : refunds.push(what)),
      });
      await ctx.sleep('rest', '1h');
    }),
  ]);
  const skip = (query) => app.admin.skip(t.stream, { group: GROUP, confirm: true, ...query });
  const [stubborn] = await app.addAll(t.stream, ['stubborn', 'plain']);
  const [first, second] = await Promise.all(
    ['first', 'second'].map((what) => app.streams.submit(t.stream, what, { group: GROUP })),
  );
  await statsReach(t, app, { suspended: 4 });
  expect(await skip({ id: stubborn })).toBe(1);
  expect(
    await (await ask((query) => app.admin.cancelJob(t.stream, query), { id: first.id })).agree(),
  ).toBe(true);
  await expect(app.admin.cancelJob(t.stream, { id: stubborn })).rejects.toThrow('skip it');
  await statsReach(t, app, { suspended: 2, retrying: 1, pending: 1, lag: 0 });

  expect(await skip({ all: true })).toBe(2);
  await expect(second.result()).rejects.toMatchObject({ code: 'JOB_CANCELLED' });
  await statsReach(t, app, { suspended: 0, retrying: 1, pending: 1, lag: 0, deadLetters: 0 });
  expect(refunds.toSorted((a, b) => a.localeCompare(b))).toEqual(['first', 'plain', 'second']);
});

scenario('a consumer counts the redriven messages that it runs', async (t) => {
  const gate = t.gate();
  const handler = t.handler({ retries: 0 }, () =>
    handler.calls.length === 1 ? decline() : gate.opened,
  );
  const app = await t.boot([handler]);
  await app.streams.add(t.stream, 1);
  await app.untilDeadLetters(t.stream, 1);
  await app.admin.redrive(t.stream);
  await until(() => handler.calls.length === 2);
  expect((await app.admin.describe(t.stream)).groups[0].consumerList).toMatchObject([
    { pending: 1 },
  ]);
});

scenario('a search looks inside large payloads too', async (t) => {
  const app = await t.boot();
  const [id] = await app.addAll(
    t.stream,
    ['Émile', 'Emma'].map((name) => 'x'.repeat(300_000) + name),
  );
  expect(
    (await app.admin.find(t.stream, { term: 'éMILE' })).matches.map((match) => match.id),
  ).toEqual([id]);
});

scenario('a skip touches nothing that began to wait after its question', async (t) => {
  const gate = t.gate();
  const handler = t.handler({ ...LATER, concurrency: 4 }, async (what, ctx) => {
    if (what === 'dead' && handler.calls.length <= 4) throw new UnrecoverableError('no');
    if (what.startsWith('then')) await gate.opened;
    return what === 'then fails' ? decline() : ctx.sleep('rest', '1h');
  });
  const app = await t.boot([handler]);
  const ids = await app.addAll(t.stream, ['dead', 'then fails', 'then sleeps', 'sleeps']);
  await statsReach(t, app, { suspended: 1, deadLetters: 1 });
  const question = await ask((query) => app.admin.skip(t.stream, query), {
    group: GROUP,
    all: true,
  });
  gate.open();
  await statsReach(t, app, { suspended: 2, retrying: 1 });
  await app.admin.pause(t.stream, { group: GROUP });
  await app.admin.redrive(t.stream);

  expect([question.messages, await question.agree(), await question.agree()]).toEqual([1, 1, 0]);
  const pages = await Promise.all(ids.map((id) => app.admin.message(t.stream, id)));
  expect(pages.map(({ groups }) => groups[0].state)).toEqual([
    'unread',
    'retrying',
    'suspended',
    'finished',
  ]);
});

scenario.ownServer(
  'nothing asks Redis for what lies before the first entry, which costs it the whole stream',
  async (t) => {
    const server = await t.server();
    const redis = t.client(server.url);
    const { admin, streams } = await t.boot([], { connection: server.url });
    const id = await streams.add(t.stream, 1);
    await admin.find(t.stream, { term: 'none' });
    await admin.find(t.stream, { to: '1-0' });
    await admin.entries(t.stream, { after: id });
    expect(await redis.info('commandstats')).toMatch('cmdstat_xrevrange:calls=1,');
  },
);
