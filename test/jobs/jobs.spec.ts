import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { Injectable, UseInterceptors } from '@nestjs/common';
import {
  defineStream,
  JobFailedError,
  StreamBatchHandler,
  StreamHandler,
} from 'nestjs-redis-messaging';
import { lastValueFrom, map, of, toArray } from 'rxjs';
import { z } from 'zod';
import { aborted, BY_GROUP, untilFinished, untilState } from '../support/flows.js';
import { decline, range, recorder } from '../support/handlers.js';
import { lastingKeys } from '../support/lasting-keys.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

/** The group exists, and nothing runs it. */
function idleApp(t, options = {}) {
  return t.boot([t.handler()], { consume: false, ...options });
}

const failureOf = (job) => job.result().catch((error) => error);

scenario('J1: any process sees each change of a job, and then its result', async (t) => {
  const watcher = await idleApp(t);
  const { id } = await watcher.streams.submit(t.stream, 20, { ...BY_GROUP, key: 'ada' });
  const job = watcher.streams.job(t.stream, ` ${id} `);
  const seen = t.collect(job.status$);
  await until(() => seen.length === 1);
  const exporter = t.handler({ backoff: 0 }, async (n, { attempt, progress }) => {
    if (attempt === 1) decline();
    await progress({ rows: 1 });
    await progress({ rows: 2 });
    return { at: new Date(0), twice: 2 * n };
  });
  await t.boot([exporter]);

  const result = { at: '1970-01-01T00:00:00.000Z', twice: 40 };
  expect(await job.result()).toEqual(result);
  await until(() => seen.at(-1).state === 'done');
  expect(seen.map(({ state, attempt, progress }) => [state, attempt, progress?.rows])).toEqual([
    ['queued', 0, undefined],
    ['running', 1, undefined],
    ['retrying', 1, undefined],
    ['running', 2, undefined],
    ['running', 2, 1],
    ['running', 2, 2],
    ['done', 2, 2],
  ]);
  expect(seen[2].error.message).toBe('card declined');
  expect(await job.status()).toEqual({
    state: 'done',
    key: 'ada',
    attempt: 2,
    progress: { rows: 2 },
    result,
  });
  expect(await lastValueFrom(job.status$.pipe(toArray()))).toHaveLength(1);
  expect(exporter.calls[0].ctx.headers).toEqual({});
});

scenario(
  'a job is an ordinary message to other groups, and progress does nothing there',
  async (t) => {
    const other = t.handler({ group: 'audit' }, (_, ctx) => ctx.progress(1).then(() => new Map()));
    const gate = t.gate();
    const app = await t.boot([t.handler({}, () => gate.opened.then(() => 'own')), other]);
    const job = await app.streams.submit(t.stream, 1, BY_GROUP);
    await t.drained('audit');
    expect(await untilState(job, 'running')).toMatchObject({ progress: undefined });
    gate.open();

    expect(await job.result()).toBe('own');
    expect(await app.admin.deadLetters(t.stream)).toEqual([]);
  },
);

scenario(
  'a result is what leaves the interceptors, or the last value of an Observable',
  async (t) => {
    const wrap = { intercept: (_context, next) => next.handle().pipe(map((data) => ({ data }))) };
    @Injectable()
    class Wrapped {
      @UseInterceptors(wrap)
      @StreamHandler(t.stream, BY_GROUP)
      handle() {
        return of(1, 2);
      }
    }
    const app = await t.boot([Wrapped, t.handler({ group: 'plain' }, () => of(3, 4))]);
    const resultIn = (group) => app.streams.request(t.stream, 0, { group });

    expect([await resultIn(GROUP), await resultIn('plain')]).toEqual([{ data: 2 }, 4]);
  },
);

scenario(
  'a result is checked by its schema, and one that fails it or JSON is a dead letter',
  async (t) => {
    const Exports = defineStream(t.stream, { result: z.object({ at: z.coerce.date() }) });
    const results = [{ at: new Date(5) }, { at: 'soon' }, new Map(), 'x'.repeat(3000)];
    const handler = recorder(StreamHandler(Exports, BY_GROUP), (index) => results[index]);
    const app = await t.boot([handler], { maxMessageBytes: 2000 });
    const jobs = await Promise.all(
      range(4).map((index) => app.streams.submit(Exports, index, BY_GROUP)),
    );

    const [good, ...bad] = await Promise.all(jobs.map(failureOf));
    expect(good.at.getTime()).toBe(5);
    expect(bad.map(({ reason, error }) => [reason, error.message])).toEqual([
      ['unrecoverable', expect.stringMatching(/result can't be stored.*result\.at/)],
      ['unrecoverable', expect.stringMatching(/result can't be stored.*Map/)],
      ['unrecoverable', expect.stringMatching(/result can't be stored.*maxMessageBytes/)],
    ]);
    expect(handler.calls).toHaveLength(4);
  },
);

scenario("J1: a failed job has its handler's error, and a redrive queues it again", async (t) => {
  const handler = t.handler({ retries: 0 }, () =>
    handler.calls.length === 1 ? decline() : 'mended',
  );
  const app = await t.boot([handler]);
  const job = await app.streams.submit(t.stream, 1, { ...BY_GROUP, keepFor: '1h' });
  const failure = await failureOf(job);
  expect(failure).toBeInstanceOf(JobFailedError);
  expect(failure).toMatchObject({
    code: 'JOB_FAILED',
    id: job.id,
    reason: 'failed',
    error: { message: 'card declined' },
  });

  // A short `keepFor` could run out before the caller had looked, so the test ends a long one.
  const record = `{${t.stream}}:job:${job.id}`;
  expect(await t.redis.pttl(record)).toBeCloseTo(3_600_000, -5);
  await t.redis.pexpire(record, 0);
  expect(await job.status()).toBeUndefined();
  await expect(job.result()).rejects.toMatchObject({ code: 'NOT_FOUND' });
  await app.admin.pause(t.stream, BY_GROUP);
  await app.admin.redrive(t.stream);
  expect(await job.status()).toMatchObject({ state: 'queued', error: undefined });
  await app.admin.resume(t.stream, BY_GROUP);
  expect(await job.result()).toBe('mended');
});

const ENDINGS = {
  'a trim': [(t) => t.redis.xtrim(t.stream, 'MAXLEN', 0), 'trimmed'],
  'a skip': [
    (t, app) => app.admin.seek(t.stream, { ...BY_GROUP, to: 'new', confirm: true }),
    'skipped',
  ],
  "another program's acknowledgement": [
    (t) => t.redis.xreadgroup('GROUP', GROUP, 'other', 'NOACK', 'STREAMS', t.stream, '>'),
    'skipped',
  ],
  'the removal of its group': [
    (t, app) => app.admin.removeGroup(t.stream, { ...BY_GROUP, confirm: true }),
    'removed',
  ],
};

for (const [name, [end, reason]] of Object.entries(ENDINGS)) {
  scenario(`J1: a caller who waits is told of ${name}`, async (t) => {
    const app = await idleApp(t);
    const job = await app.streams.submit(t.stream, 1, BY_GROUP);
    const seen = t.collect(job.status$);
    const failure = failureOf(job);
    await until(() => seen.length === 1);
    await end(t, app);

    expect(await failure).toMatchObject({ code: 'JOB_FAILED', reason });
    expect(await job.cancel()).toBe(false);
  });
}

scenario('J1: an expired job fails, and skipped ones end though nobody asks', async (t) => {
  const app = await idleApp(t);
  const skipped = await Promise.all(
    range(700).map((n) => app.streams.submit(t.stream, n, BY_GROUP)),
  );
  await app.admin.seek(t.stream, { ...BY_GROUP, to: 'new', confirm: true });
  const late = await app.streams.submit(t.stream, 1, { ...BY_GROUP, ttl: 1 });
  await sleep(20);
  const handler = t.handler();
  await t.boot([handler]);

  expect(await failureOf(late)).toMatchObject({ reason: 'expired' });
  await until(async () => (await t.redis.exists(`{${t.stream}}:unended:${GROUP}`)) === 0);
  expect(await t.redis.pttl(`{${t.stream}}:job:${skipped[699].id}`)).toBeGreaterThan(0);
  expect(handler.calls).toEqual([]);
});

scenario('J1: a caller who waits is told of a job that keeps killing its process', async (t) => {
  const app = await idleApp(t);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  const module = { lease: 500 };
  const worker = await t.worker({ module }, () => worker.kill());
  await worker.exited();
  // As the sweeps after its earlier deaths would have left it.
  await t.redis.hset(
    `{${t.stream}}:history:${GROUP}`,
    job.id,
    '{"crashes":3,"alone":true,"diedAlone":true}',
  );
  await t.boot([t.handler()], module);

  expect(await failureOf(job)).toMatchObject({ reason: 'crashed' });
});

scenario(
  'J2: a cancelled job never starts, wherever it waits, and other groups still get it',
  async (t) => {
    const gate = t.gate();
    const handler = t.handler({ backoff: '1h', ordered: true }, (what, ctx) => {
      if (what === 'retrying') decline();
      return what === 'suspended' ? ctx.sleep('rest', '1h') : gate.opened;
    });
    const other = t.handler({ group: 'audit' });
    const app = await t.boot([handler, other]);
    const submit = (what, options = {}) =>
      app.streams.submit(t.stream, what, { ...BY_GROUP, key: what, ...options });
    const jobs = [
      await submit('retrying'),
      await submit('suspended'),
      await submit('in line', { key: 'suspended' }),
    ];
    await untilState(jobs[1], 'suspended');
    await untilState(await submit('running'), 'running');
    await app.admin.pause(t.stream, BY_GROUP);
    jobs.push(await submit('unread', { keepFor: 1 }));

    for (const job of jobs.toReversed())
      expect([await job.cancel(), await job.cancel()]).toEqual([true, false]);
    await expect(jobs[0].result()).rejects.toMatchObject({ code: 'JOB_CANCELLED' });
    await until(async () => (await jobs[3].status()) === undefined);
    await app.admin.resume(t.stream, BY_GROUP);
    gate.open();
    await untilFinished(app, t.stream);

    expect(handler.payloads).toEqual(['retrying', 'suspended', 'running']);
    expect(other.payloads).toHaveLength(5);
    expect(await app.admin.deadLetters(t.stream)).toEqual([]);
  },
);

scenario('J2: a running job is aborted in its own process, and is not retried', async (t) => {
  const reasons = [];
  const handler = t.handler({ backoff: 0 }, async (_, { signal }) => {
    reasons.push((await aborted(signal)).code);
    decline();
  });
  const [worker, caller] = [await t.boot([handler]), await idleApp(t)];
  const job = await caller.streams.submit(t.stream, 1, BY_GROUP);
  await until(() => handler.calls.length === 1);

  expect(await job.cancel()).toBe(true);
  await untilState(job, 'cancelled');
  await untilFinished(worker, t.stream);
  expect([reasons, handler.calls.length]).toEqual([['CANCELLED'], 1]);
  expect(worker.events.filter(({ type }) => type !== 'warning')).toEqual([]);
});

scenario(
  'J2: a job whose cancel was accepted ends cancelled, though its handler finishes first',
  async (t) => {
    const cancels = [];
    const app = await t.boot([
      t.handler({ backoff: '1h' }, async (fails, { id }) => {
        cancels.push(await app.streams.job(t.stream, id).cancel());
        if (fails) decline();
      }),
    ]);
    for (const fails of [false, true])
      await untilState(await app.streams.submit(t.stream, fails, BY_GROUP), 'cancelled');

    expect(cancels).toEqual([true, true]);
  },
);

scenario('the jobs of a batch end one by one', async (t) => {
  const seen = [];
  const handler = recorder(StreamBatchHandler(t.stream, { ...BY_GROUP, retries: 0 }), (members) => {
    seen.push(...members.map(({ payload }) => payload));
    members.find(({ payload }) => payload === 1)?.fail(new Error('bad row'));
  });
  const app = await idleApp(t);
  const jobs = await Promise.all(range(3).map((n) => app.streams.submit(t.stream, n, BY_GROUP)));
  await jobs[2].cancel();
  await t.boot([handler]);

  expect((await Promise.all(jobs.map(failureOf))).map((end) => end?.code)).toEqual([
    undefined,
    'JOB_FAILED',
    'JOB_CANCELLED',
  ]);
  expect(seen).toEqual([0, 1]);
});

scenario('a repeated dedupeKey gives the first job, and a timeout leaves it alone', async (t) => {
  const app = await idleApp(t);
  await app.streams.add(t.stream, 0, { dedupeKey: 'k' });
  const submit = (n) => app.streams.submit(t.stream, n, { ...BY_GROUP, dedupeKey: 'k' });
  const [first, second] = [await submit(1), await submit(2)];
  expect(second.id).toBe(first.id);
  await expect(first.result({ timeout: 20 })).rejects.toMatchObject({ code: 'TIMEOUT' });
  await t.boot([t.handler({}, (n) => n)]);

  expect(await second.result()).toBe(1);
  expect(JSON.stringify(first)).toBe(JSON.stringify({ id: first.id }));
});

scenario('an unknown group or job is named, and nothing is added', async (t) => {
  const app = await idleApp(t);
  for (const method of ['submit', 'request']) {
    await expect(app.streams[method](t.stream, 1, { group: 'Billing' })).rejects.toMatchObject({
      code: 'NOT_FOUND',
      message: expect.stringContaining('no group "Billing"'),
    });
    await expect(app.streams[method](t.stream, 1)).rejects.toThrow('"group" is required');
  }
  expect(await t.redis.xlen(t.stream)).toBe(0);

  for (const id of [await app.streams.add(t.stream, 1), 'no id }']) {
    const job = app.streams.job(t.stream, id);
    expect([await job.status(), await job.cancel()]).toEqual([undefined, false]);
    await expect(lastValueFrom(job.status$)).rejects.toMatchObject({ code: 'NOT_FOUND' });
  }
});

scenario.ownServer('J1: a result that comes while its caller is cut off arrives', async (t) => {
  const server = await t.server();
  const proxy = await t.proxy(server);
  const gate = t.gate();
  const handler = t.handler({ concurrency: 2 }, (n) => gate.opened.then(() => n));
  const worker = await t.boot([handler], { connection: server.url });
  const caller = await t.boot([], { connection: proxy.url });
  const job = await caller.streams.submit(t.stream, 1, BY_GROUP);
  const results = Promise.all([job.result(), caller.streams.request(t.stream, 2, BY_GROUP)]);
  await until(() => handler.calls.length === 2);
  proxy.down();
  gate.open();
  await untilFinished(worker, t.stream);
  proxy.up();

  expect(await results).toEqual([1, 2]);
});

scenario.ownServer(
  'many callers on many streams share one connection, and leave nothing that lasts',
  async (t) => {
    const server = await t.server();
    const redis = t.client(server.url);
    const streams = range(5).map((n) => `s${n}`);
    await t.boot(
      streams.map((stream) =>
        recorder(StreamHandler(stream, { ...BY_GROUP, concurrency: 50 }), (n) => n),
      ),
      { connection: server.url },
    );
    const caller = await t.boot([], { connection: server.url });
    const clients = async () => (await redis.client('LIST')).trim().split('\n').length;
    await until(async () => (await clients()) === 8);

    const ask = async (n) =>
      n % 2
        ? caller.streams.request(streams[n % 5], n, BY_GROUP)
        : (await caller.streams.submit(streams[n % 5], n, BY_GROUP)).result();
    expect(await Promise.all(range(1000).map(ask))).toEqual(range(1000));
    expect(await clients()).toBe(9);
    expect(await lastingKeys(redis)).toEqual(streams);
    expect(await redis.keys('*:job:*')).toHaveLength(500);
    expect((await caller.admin.overview()).map(({ name }) => name)).toEqual(streams);
  },
);

scenario('shutdown ends what waits for a job', async (t) => {
  const app = await idleApp(t);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  const [failure, statuses] = [
    failureOf(job),
    lastValueFrom(job.status$, { defaultValue: undefined }),
  ];
  await app.close();

  expect(await failure).toMatchObject({ code: 'SHUTDOWN' });
  await statuses;
});

scenario(
  "J3: a request's first failure goes to its caller, with no retry and no dead letter",
  async (t) => {
    const handler = t.handler({ backoff: 0 }, (n, { key }) => (n === 1 ? decline() : key));
    const app = await t.boot([handler]);

    await expect(app.streams.request(t.stream, 1, BY_GROUP)).rejects.toMatchObject({
      code: 'JOB_FAILED',
      error: { message: 'card declined' },
    });
    expect(await app.streams.request(t.stream, 2, { ...BY_GROUP, key: 'ada' })).toBe('ada');
    expect(handler.payloads).toEqual([1, 2]);
    expect(await app.admin.deadLetters(t.stream)).toEqual([]);
  },
);

scenario(
  'J3: a request that has not started by its timeout never does, except in other groups',
  async (t) => {
    const app = await t.boot([t.handler(), t.handler({ group: 'audit' })], { consume: false });
    await expect(
      app.streams.request(t.stream, 1, { ...BY_GROUP, timeout: 100 }),
    ).rejects.toMatchObject({ code: 'TIMEOUT' });
    await until(async () => (await t.redis.xlen(t.stream)) === 1);
    // Its deadline counts from its arrival.
    await sleep(150);
    const [own, other] = [t.handler(), t.handler({ group: 'audit' })];
    await t.boot([own, other]);
    await Promise.all([t.drained(), t.drained('audit')]);

    expect([own.payloads, other.payloads]).toEqual([[], [1]]);
  },
);

scenario('a handler retries after its own request has failed', async (t) => {
  const prices = recorder(StreamHandler(`${t.id}-prices`, BY_GROUP), () =>
    prices.calls.length === 1 ? decline() : 7,
  );
  const app = await t.boot([
    prices,
    t.handler({ backoff: 0 }, () => app.streams.request(`${t.id}-prices`, 1, BY_GROUP)),
  ]);

  expect(await (await app.streams.submit(t.stream, 1, BY_GROUP)).result()).toBe(7);
});
