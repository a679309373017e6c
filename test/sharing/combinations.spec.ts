import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import {
  defineQueue,
  QueueHandler,
  RedisQueues,
  StreamBatchHandler,
  StreamHandler,
} from 'nestjs-redis-messaging';
import { BY_GROUP, giveUp, partHandler, partsOf } from '../support/flows.js';
import { decline, range, recorder, sorted } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const batchHandler = (stream, options, behave?) =>
  recorder(StreamBatchHandler(stream, { group: GROUP, ...options }), behave);

/** Counts what runs at once under each name, and notes the most. */
function gauge() {
  const [now, most] = [new Map(), new Map()];
  const during = async (names, work) => {
    for (const name of names) {
      now.set(name, (now.get(name) ?? 0) + 1);
      most.set(name, Math.max(most.get(name) ?? 0, now.get(name)));
    }
    try {
      return await work();
    } finally {
      for (const name of names) now.set(name, now.get(name) - 1);
    }
  };
  return { now, most, during };
}

scenario('a group is ordered by key and limited by tenant', async (t) => {
  const [{ now, most, during }, gate] = [gauge(), t.gate()];
  const options = { ordered: true, perKey: { concurrency: 2 }, concurrency: 10 };
  const Handler = t.handler(options, (_, { key, tenant }) =>
    during([key, tenant], () => gate.opened),
  );
  const app = await t.boot([Handler]);
  await t.boot([Handler]);
  await Promise.all(
    range(40).map((n) => app.streams.add(t.stream, n, { key: n % 8, tenant: `t${n % 2}` })),
  );
  await until(() => now.get('t0') === 2 && now.get('t1') === 2);
  gate.open();
  await t.drained();

  expect([most.get('t0'), most.get('t1')]).toEqual([2, 2]);
  for (const key of range(8)) {
    expect(most.get(String(key))).toBe(1);
    expect(Handler.payloads.filter((n) => n % 8 === key)).toEqual(range(5).map((n) => n * 8 + key));
  }
});

scenario('a tenant travels with a schedule, a request, a child and a dead letter', async (t) => {
  const Part = partHandler(t, {}, (_, ctx) => ctx.tenant);
  const Handler = t.handler({}, (payload, ctx) =>
    payload === 'fails'
      ? giveUp()
      : ctx.child('part', partsOf(t), 1, { ...BY_GROUP, tenant: ctx.tenant }),
  );
  const app = await t.boot([Handler, Part]);
  expect(await app.streams.request(t.stream, 1, { ...BY_GROUP, tenant: 7 })).toBe('7');
  await app.streams.schedule(t.stream, 'fails', { delay: 0, tenant: 'acme' });
  expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([{ tenant: 'acme', headers: {} }]);
  expect(await app.admin.entries(t.stream)).toMatchObject([{ tenant: 'acme' }, { tenant: '7' }]);
});

scenario('an ordered batch has one message of a key', async (t) => {
  const Handler = batchHandler(t.stream, { size: 4, wait: 100 });
  const app = await t.boot();
  await Promise.all(range(30).map((n) => app.streams.add(t.stream, n, { key: n < 4 ? n : n % 3 })));
  await t.boot([Handler], { defaults: { ordered: true } });
  await t.drained();

  const batches = Handler.payloads.map((batch) => batch.map(({ ctx }) => ctx.key));
  expect(batches.filter((keys) => new Set(keys).size < keys.length)).toEqual([]);
  const ofKey = Handler.payloads.flat().filter(({ ctx }) => ctx.key === '1');
  expect(ofKey.map(({ payload }) => payload)).toEqual(range(10).map((n) => 3 * n + 1));
});

for (const options of [{}, { globalConcurrency: 2 }, { priorities: true }]) {
  scenario(`an ordered batch fills with free keys, with ${JSON.stringify(options)}`, async (t) => {
    const Handler = batchHandler(t.stream, { ...options, ordered: true, size: 5, wait: '1h' });
    const app = await t.boot([Handler]);
    for (const key of range(5)) {
      await app.streams.add(t.stream, key, { key });
      await sleep(15);
    }
    await t.drained();
    expect(Handler.payloads.map(({ length }) => length)).toEqual([5]);
  });

  scenario(
    `a hot key needs no wait between batches, with ${JSON.stringify(options)}`,
    async (t) => {
      // Only a message that finds its key free waits. If each did, this would take 40 s.
      const Handler = batchHandler(t.stream, { ...options, ordered: true, wait: '1s' });
      const app = await t.boot();
      await Promise.all(range(40).map((n) => app.streams.add(t.stream, n, { key: 'hot' })));
      await t.boot([Handler]);
      await t.drained();
      expect(Handler.payloads.flat()).toHaveLength(40);
    },
  );
}

scenario('a batch that has its permits starts without waiting to fill', async (t) => {
  const options = { globalConcurrency: 2, rateLimit: { max: 10, per: '1s' }, wait: '1h' };
  const Handler = batchHandler(t.stream, options);
  await (await t.boot([Handler])).streams.add(t.stream, 1);
  await t.drained();
  expect(Handler.calls).toHaveLength(1);
});

scenario('redriven messages of one key are in separate batches', async (t) => {
  const failing = await t.boot([t.handler({}, giveUp)]);
  await Promise.all(range(3).map((n) => failing.streams.add(t.stream, n, { key: 'a' })));
  await failing.untilDeadLetters(t.stream, 3);
  await failing.close();
  await (await t.boot()).admin.redrive(t.stream);
  const Handler = batchHandler(t.stream, { ordered: true, wait: 10 });
  await t.boot([Handler]);
  await until(() => Handler.payloads.flat().length === 3);
  expect(Handler.payloads).toHaveLength(3);
});

scenario('globalConcurrency counts batches, also small ones and halves', async (t) => {
  const [{ now, most, during }, gate] = [gauge(), t.gate()];
  const options = {
    size: 8,
    wait: 5,
    concurrency: 4,
    globalConcurrency: 3,
    backoff: 0,
    retries: 1,
  };
  const Handler = batchHandler(t.stream, options, (batch) =>
    during(['all'], async () => {
      await gate.opened.then(() => sleep(2));
      if (batch.some(({ payload }) => payload === 'poison')) decline();
    }),
  );
  const [app] = await Promise.all(range(3).map(() => t.boot([Handler])));
  for (const n of range(3)) {
    await app.streams.add(t.stream, n);
    await until(() => now.get('all') === n + 1);
  }
  await app.addAll(t.stream, [...range(50), 'poison', ...range(50)]);
  await until(async () => (await app.groupStats(t.stream, GROUP)).lag === 101);
  gate.open();
  await app.untilDeadLetters(t.stream, 1);
  await t.drained();
  expect(most.get('all')).toBe(3);
  expect(Math.max(...Handler.payloads.map(({ length }) => length))).toBe(8);
});

const OPTIONS = [
  { ordered: true },
  { priorities: true },
  { fair: true },
  { perKey: { concurrency: 2 } },
  { perKey: { rateLimit: { max: 3, per: 20 } } },
  { globalConcurrency: 2 },
  { rateLimit: { max: 5, per: 20 } },
  { breaker: { minimumRuns: 2, openFor: 10 } },
];
const PAIRS = OPTIONS.flatMap((first, at) =>
  OPTIONS.slice(at + 1).map((second) => {
    const perKey = (first.perKey ?? second.perKey) && { ...first.perKey, ...second.perKey };
    return { ...first, ...second, ...(perKey && { perKey }) };
  }),
);
const KINDS = {
  stream: {
    decorator: (name, options) => StreamHandler(name, { ...options, ...BY_GROUP }),
    refuses: [],
  },
  batch: {
    decorator: (name, options) =>
      StreamBatchHandler(name, { ...options, ...BY_GROUP, size: 3, wait: 1 }),
    refuses: ['perKey'],
  },
  queue: { decorator: QueueHandler, refuses: ['ordered', 'priorities', 'fair', 'perKey'] },
};

for (const [kind, { decorator, refuses }] of Object.entries(KINDS)) {
  scenario.ownServer(
    `a ${kind} handler keeps each pair of options through an outage, or refuses it`,
    async (t) => {
      const isRefused = (options) => refuses.some((name) => name in options);
      for (const options of PAIRS.filter(isRefused)) {
        const booting = t.boot([recorder(decorator(`${t.stream}-refused`, options))]);
        await expect(booting).rejects.toThrow(
          new RegExp(`"(${refuses.join('|')})".*@StreamHandler`),
        );
      }

      const cases = PAIRS.filter((options) => !isRefused(options)).map((options, index) => {
        const [name, { most, during }, served] = [`${t.stream}-${index}`, gauge(), []];
        let failuresLeft = 6;
        const run = (input) => {
          const numbers = kind === 'batch' ? input.map(({ payload }) => payload) : [input];
          const names = numbers.flatMap((n) => [`key ${n % 6}`, `tenant ${n % 2}`]);
          return during(['all', ...names], async () => {
            await sleep(1);
            if (failuresLeft-- > 0) decline();
            served.push(...numbers);
          });
        };
        const settings = { ...options, concurrency: 4, backoff: 0, retries: 9 };
        return { options, name, most, served, Handler: recorder(decorator(name, settings), run) };
      });
      const [app] = await Promise.all(
        range(2).map(() => t.boot(cases.map(({ Handler }) => Handler))),
      );
      const send = (name, n) =>
        kind === 'queue'
          ? app.nest.get(RedisQueues).push(defineQueue(name), n)
          : app.streams.add(name, n, {
              key: n % 6,
              tenant: n % 2,
              priority: n % 5 ? 'low' : 'high',
            });
      await Promise.all(cases.flatMap(({ name }) => range(18).map((n) => send(name, n))));
      await until(() => cases.every(({ served }) => served.length >= 18), 60_000);

      for (const { options, most, served } of cases) {
        const byKey = served.toSorted((a, b) => (a % 6) - (b % 6));
        const broken = {
          once: String(sorted(served)) !== String(range(18)),
          order: options.ordered && byKey.some((n, at) => at % 3 > 0 && n < byKey[at - 1]),
          overlap: options.ordered && range(6).some((key) => most.get(`key ${key}`) > 1),
          tenant: range(2).some((n) => most.get(`tenant ${n}`) > options.perKey?.concurrency),
          all: most.get('all') > options.globalConcurrency,
        };
        expect([options, Object.keys(broken).filter((name) => broken[name])]).toEqual([
          options,
          [],
        ]);
      }
    },
  );
}
