import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { beforeAll, describe, expect, jest, test } from '@jest/globals';
import { FlowProducer, Queue, Worker } from 'bullmq';
import { build } from 'esbuild';
import { defineStream, RedisMessagingModule } from 'nestjs-redis-messaging';
import { examples, setUpExamples } from '../docs/set-up.js';
import { App, compile } from '../support/app.js';
import { range, streamHandler } from '../support/handlers.js';
import { cleanUps, redis, server } from '../support/spec-redis.js';
import { until } from '../support/until.js';

const DAY = 86_400_000;
const BATCH = 'moving:bull:payments';
const SCHEDULED = '{payments}:scheduled';
const TIMETABLE = 'redis-messaging:timetable';

setUpExamples();

const pageFile = (name: string) => join(examples, 'leaving-bullmq', name);
const connection = () => ({ host: server.host, port: server.port });

function closedLater<T extends { close(): Promise<void> }>(client: T): T {
  cleanUps.push(() => client.close());
  return client;
}

const openQueue = (name = 'payments') => closedLater(new Queue(name, { connection: connection() }));

/** It takes a job only when the test calls `getNextJob`. */
const openWorker = (name = 'payments') =>
  closedLater(new Worker(name, null, { connection: connection() }));

async function closeWorker(worker: Worker, queue: Queue) {
  await worker.close(true);
  await until(async () => (await queue.getWorkersCount()) === 0);
}

async function boot(providers = [], options = {}) {
  const imports = [RedisMessagingModule.forRoot({ connection: server.url, ...options })];
  return closedLater(new App(await (await compile({ imports, providers })).init()));
}

const priorityOf = (priority: number) =>
  priority === 0 ? 'high' : priority <= 10 ? 'normal' : 'low';

async function move(queue: Queue, streams): Promise<number> {
  const { moveJobs } = await import(pageFile('move-jobs.ts'));
  return moveJobs(queue, streams, { stream: 'payments', priorityOf });
}

/** Sends as `streams` does, and calls `next` after each write, before the mover learns of it. */
function afterEachWrite(streams, next: () => unknown) {
  const wrap =
    (method: string) =>
    async (...args) => {
      await streams[method](...args);
      await next();
    };
  return { add: wrap('add'), schedule: wrap('schedule') };
}

function copyOf(fields: string[]) {
  const valueOf = (name: string) => fields.find((_, at) => at % 2 === 1 && fields[at - 1] === name);
  return {
    id: JSON.parse(valueOf('_headers'))['bullmq-id'],
    name: valueOf('_type'),
    data: JSON.parse(valueOf('_payload')),
    priority: valueOf('_priority') ?? 'normal',
  };
}

const added = async () =>
  (await redis.xrange('payments', '-', '+')).map(([, fields]) => copyOf(fields));

const addedIds = async () => (await added()).map(({ id }) => id);

async function dueTimes(app: App) {
  const times: Record<string, number> = {};
  const limit = 10_000;
  for (let offset = 0; ; offset += limit) {
    const { messages, total } = await app.admin.upcoming('payments', { limit, offset });
    for (const { headers, dueAt } of messages) times[headers['bullmq-id']] = +dueAt;
    if (offset + limit >= total) return times;
  }
}

/** BullMQ's keys for jobs and their states, and the mover's list. */
async function leftInBullmq() {
  const keys = await redis.keys('*bull:payments*');
  return keys.filter((key) => !/^bull:payments:(meta|id|events|marker|pc)$|:dedupe:/.test(key));
}

describe("the page's script", () => {
  const [TOTAL, DELAYED] = [100_000, 20_000];
  const PATIENCE = 180_000;
  /** How late `schedule` may leave a message if its sender dies: `sendTimeout` and a second. */
  const MARGIN = 11_000;

  beforeAll(async () => {
    await build({
      entryPoints: [pageFile('leave-bullmq.ts')],
      outfile: pageFile('leave-bullmq.mjs'),
      bundle: true,
      platform: 'node',
      format: 'esm',
      packages: 'external',
    });
  });

  function start() {
    const child = spawn(process.execPath, [pageFile('leave-bullmq.mjs')]);
    let output = '';
    for (const pipe of [child.stdout, child.stderr]) pipe.on('data', (text) => (output += text));
    const ended = once(child, 'close').then(([code]) => ({ code, output }));
    const kill = () => (child.kill('SIGKILL'), ended);
    cleanUps.push(kill);
    return { child, ended, kill };
  }

  /** The hash has two fields for each scheduled message. */
  const scheduledCount = async () => (await redis.hlen(SCHEDULED)) / 2;

  /** How many jobs have a copy, and are still in BullMQ or in the mover's list. */
  async function countInTwoPlaces() {
    const counts = await Promise.all([
      redis.llen('bull:payments:wait'),
      redis.zcard('bull:payments:prioritized'),
      redis.zcard('bull:payments:delayed'),
      redis.llen(BATCH),
      redis.xlen('payments'),
      scheduledCount(),
    ]);
    return counts.reduce((sum, count) => sum + count) - TOTAL;
  }

  /**
   * Kills a run at the worst moment: Redis has copies of jobs that the mover has yet to cross off.
   * Writes are paused for each look, so that the moment can't pass. Resolves to the batch's ids.
   */
  async function runAndKill(hasGotFar: () => Promise<boolean>): Promise<string[]> {
    const { child, ended, kill } = start();
    try {
      await until(async () => {
        if (child.exitCode !== null) throw new Error(`It ended first: ${(await ended).output}`);
        if (!(await hasGotFar())) return false;
        await redis.call('CLIENT', 'PAUSE', PATIENCE, 'WRITE');
        if ((await countInTwoPlaces()) > 0) return true;
        await redis.call('CLIENT', 'UNPAUSE');
      }, PATIENCE);
      await kill();
      await redis.call('CLIENT', 'KILL', 'TYPE', 'normal');
    } finally {
      await redis.call('CLIENT', 'UNPAUSE');
    }
    expect(child.signalCode).toBe('SIGKILL');
    expect(await countInTwoPlaces()).toBeGreaterThan(0);
    return (await redis.lrange(BATCH, 0, -1)).map((row) => JSON.parse(row).id);
  }

  /** Comparing line by line keeps a failure's report short. */
  function expectSame(actual: unknown[], expected: unknown[]) {
    expect(actual.length).toBe(expected.length);
    const at = expected.findIndex(
      (each, at) => JSON.stringify(each) !== JSON.stringify(actual[at]),
    );
    expect({ at, job: actual[at] }).toEqual({ at: -1, job: expected[at] });
  }

  test(
    'moves 100,000 jobs exactly once, though it is killed twice',
    async () => {
      const timestamp = Date.now();
      const jobs = range(TOTAL).map((n) => ({
        name: ['charge', 'refund', 'send receipt'][n % 3],
        data: { n, note: 'Zoë paid "10/10"' },
        opts: {
          jobId: `job-${n}`,
          timestamp,
          priority: [0, 0, 0, 0, 20, 3, 11][n % 7],
          delay: n % (TOTAL / DELAYED) === 0 ? 30 * DAY + (n % 9973) : 0,
        },
      }));
      const queue = openQueue();
      for (let at = 0; at < TOTAL; at += 2000) await queue.addBulk(jobs.slice(at, at + 2000));
      await queue.close();

      const interrupted = new Set([
        ...(await runAndKill(async () => (await redis.xlen('payments')) > 10_000)),
        ...(await runAndKill(async () => (await scheduledCount()) > 1000)),
      ]);
      expect(await start().ended).toEqual({
        code: 0,
        output: expect.stringMatching(/^Moved \d+ jobs\. 0 failed jobs stay in BullMQ\.$/m),
      });

      expect(await leftInBullmq()).toEqual([]);
      const expectedCopy = ({ name, data, opts }) => ({
        id: opts.jobId,
        name,
        data,
        priority: priorityOf(opts.priority),
      });
      const waiting = jobs.filter(({ opts }) => !opts.delay);
      waiting.sort((a, b) => a.opts.priority - b.opts.priority);
      expectSame(await added(), waiting.map(expectedCopy));

      const app = await boot();
      const delayed = jobs.filter(({ opts }) => opts.delay);
      const due = await dueTimes(app);
      const offTime = delayed.filter(({ opts: { jobId, delay } }) => {
        const lateness = due[jobId] - timestamp - delay;
        return lateness !== 0 && !(lateness === MARGIN && interrupted.has(jobId));
      });
      expect(offTime.slice(0, 3)).toEqual([]);

      // Halving each due time puts it in the past, so that the scheduled messages arrive now.
      await redis.del('payments');
      await redis.zunionstore(TIMETABLE, 1, TIMETABLE, 'WEIGHTS', 0.5);
      await until(async () => (await scheduledCount()) === 0, PATIENCE);
      const arrived = (await added()).sort((a, b) => a.data.n - b.data.n);
      expectSame(arrived, delayed.map(expectedCopy));
    },
    3 * PATIENCE,
  );
});

describe('what carries over', () => {
  test("a typed handler gets a job's name, data and id", async () => {
    const Payments: any = defineStream<any>('payments', { types: ['charge', 'unnamed'] });
    const handler = streamHandler(Payments, { group: 'billing', priorities: false });
    const queue = openQueue();
    const data = { cents: 4999, rate: 0.1 + 0.2, big: 2 ** 53 - 1, items: [], note: '\0💶' };
    await queue.add('charge', data, { jobId: 'order-1' });
    await queue.add(' charge ', null, { jobId: 'order-2' });
    await queue.add('', undefined, { jobId: 'order-3' });

    expect(await move(queue, (await boot([handler])).streams)).toBe(3);

    await until(() => handler.calls.length >= 3);
    expect(handler.calls.map(({ payload, ctx }) => [ctx.type, payload, ctx.headers])).toEqual([
      ['charge', data, { 'bullmq-id': 'order-1' }],
      ['charge', null, { 'bullmq-id': 'order-2' }],
      ['unnamed', {}, { 'bullmq-id': 'order-3' }],
    ]);
  });

  test('a paused queue moves in order, with the jobs that BullMQ 5 set aside', async () => {
    const queue = openQueue();
    for (const jobId of ['a', 'b']) await queue.add('charge', {}, { jobId });
    await queue.pause();
    // What version 5 does to pause, with the marker that earlier versions kept in the list.
    await redis.rename('bull:payments:wait', 'bull:payments:paused');
    await redis.rpush('bull:payments:paused', '0:0');
    for (const jobId of ['c', 'd']) await queue.add('charge', {}, { jobId });

    await move(queue, (await boot()).streams);

    expect(await addedIds()).toEqual(['a', 'b', 'c', 'd']);
    expect(await leftInBullmq()).toEqual([]);
  });

  test('changePriority and lifo count', async () => {
    const queue = openQueue();
    const lowered = await queue.add('charge', {}, { jobId: 'lowered' });
    const raised = await queue.add('charge', {}, { jobId: 'raised', priority: 50 });
    await queue.add('charge', {}, { jobId: 'plain' });
    await queue.add('charge', {}, { jobId: 'lifo', lifo: true });
    await lowered.changePriority({ priority: 50 });
    await raised.changePriority({ priority: 2 });

    await move(queue, (await boot()).streams);

    expect((await added()).map(({ id, priority }) => [id, priority])).toEqual([
      ['lifo', 'high'],
      ['plain', 'high'],
      ['raised', 'normal'],
      ['lowered', 'low'],
    ]);
  });

  test('a due time counts from changeDelay, and from the failure of a retried job', async () => {
    const [queue, worker, app] = [openQueue(), openWorker(), await boot()];
    const timestamp = Date.now() - DAY;
    const changed = await queue.add('charge', {}, { jobId: 'changed', timestamp, delay: 9 * DAY });
    await queue.add('charge', {}, { jobId: 'retried', timestamp, attempts: 2, backoff: 3 * DAY });
    const retried = await worker.getNextJob('token');
    const now = Date.now();
    const clock = jest.spyOn(Date, 'now').mockReturnValue(now);
    await changed.changeDelay(2 * DAY);
    await retried.moveToFailed(new Error('Declined'), 'token');
    clock.mockRestore();
    await closeWorker(worker, queue);

    await move(queue, app.streams);

    expect(await dueTimes(app)).toEqual({ changed: now + 2 * DAY, retried: now + 3 * DAY });
  });

  test("a job's logs and deduplication key go with it", async () => {
    const queue = openQueue();
    const job = await queue.add('charge', {}, { deduplication: { id: 'order-1' } });
    await job.log('Created');

    await move(queue, (await boot()).streams);

    expect(await leftInBullmq()).toEqual([]);
  });

  test('a failed job stays until it is retried', async () => {
    const [queue, worker, { streams }] = [openQueue(), openWorker(), await boot()];
    await queue.add('charge', {}, { jobId: 'declined' });
    await (await worker.getNextJob('token')).moveToFailed(new Error('Declined'), 'token');
    await closeWorker(worker, queue);

    expect(await move(queue, streams)).toBe(0);
    await queue.retryJobs();
    await move(queue, streams);

    expect(await addedIds()).toEqual(['declined']);
  });
});

describe('another run', () => {
  const dying = (streams) => afterEachWrite(streams, () => Promise.reject(new Error('Died')));

  test('a year later adds nothing, though the copies have fallen due and finished', async () => {
    const handler = streamHandler('payments', { group: 'billing', priorities: false });
    const [queue, app] = [openQueue(), await boot([handler])];
    await queue.add('charge', 'waiting');
    await queue.add('charge', 'delayed', { delay: 200 });
    await expect(move(queue, dying(app.streams))).rejects.toThrow('Died');
    await until(() => handler.calls.length >= 2);
    await until(async () => (await app.groupStats('payments', 'billing')).pending === 0);
    await redis.xtrim('payments', 'MAXLEN', 0);
    for (const key of await redis.keys('*')) {
      const ttl = await redis.pttl(key);
      if (ttl >= 0 && ttl <= 365 * DAY) await redis.del(key);
    }

    expect(await move(queue, app.streams)).toBe(2);

    expect([await redis.hlen(SCHEDULED), await redis.xlen('payments')]).toEqual([0, 0]);
    expect(handler.calls.map(({ payload, ctx }) => [ctx.type, payload])).toEqual([
      ['charge', 'waiting'],
      ['charge', 'delayed'],
    ]);
    expect(await leftInBullmq()).toEqual([]);
  });

  test('over a year later refuses, and keeps the batch', async () => {
    const [queue, { streams }] = [openQueue(), await boot()];
    await queue.add('charge', {});
    await expect(move(queue, dying(streams))).rejects.toThrow('Died');
    jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 366 * DAY);

    await expect(move(queue, streams)).rejects.toThrow('taken over a year ago');

    expect(await redis.llen(BATCH)).toBe(1);
  });

  test('is not raced by an old worker that starts in between', async () => {
    const [queue, { streams }] = [openQueue(), await boot()];
    await queue.add('charge', {}, { jobId: 'waiting' });
    await queue.add('charge', {}, { jobId: 'due', timestamp: Date.now() - DAY, delay: 1 });
    await expect(move(queue, dying(streams))).rejects.toThrow('Died');

    const worker = openWorker();
    expect(await worker.getNextJob('token', { block: false })).toBeUndefined();
    await closeWorker(worker, queue);
    await move(queue, streams);

    await until(async () => (await redis.hlen(SCHEDULED)) === 0);
    expect(await addedIds()).toEqual(['waiting', 'due']);
  });

  test('moves a new job that has the id of a moved one', async () => {
    const [queue, { streams }] = [openQueue(), await boot()];
    for (const data of ['first', 'second']) {
      await queue.add('charge', data, { jobId: 'order-1' });
      await move(queue, streams);
    }

    expect((await added()).map(({ data }) => data)).toEqual(['first', 'second']);
  });

  test('sends the job that the stream refused', async () => {
    const queue = openQueue();
    await queue.add('charge', 'small', { jobId: 'small' });
    await queue.add('charge', 'x'.repeat(5000), { jobId: 'large' });
    const strict = await boot([], { maxMessageBytes: 2048 });
    await expect(move(queue, strict.streams)).rejects.toThrow(/^Job large .*maxMessageBytes/);
    await strict.close();

    await move(queue, (await boot()).streams);

    expect(await addedIds()).toEqual(['small', 'large']);
  });

  test("at the same time doesn't cross off a batch that it has not sent", async () => {
    const [queue, { streams }] = [openQueue(), await boot()];
    await queue.add('charge', {}, { jobId: 'first' });
    let other: Promise<void> | undefined;
    // It sends the first batch too, takes the second, and fails before that is sent.
    async function runOther() {
      await queue.add('charge', 'unsent', { jobId: 'second' });
      const add = (stream, payload, options) =>
        payload === 'unsent'
          ? Promise.reject(new Error('Died'))
          : streams.add(stream, payload, options);
      await expect(move(openQueue(), { add })).rejects.toThrow('Died');
    }

    await move(
      queue,
      afterEachWrite(streams, () => (other ??= runOther())),
    );

    expect(await addedIds()).toEqual(['first', 'second']);
  });
});

describe('refusals', () => {
  const flows = () => closedLater(new FlowProducer({ connection: connection() }));
  const addFlow = (parentQueue: string, childQueue: string) =>
    flows().add({
      name: 'parent',
      queueName: parentQueue,
      children: [{ name: 'child', queueName: childQueue }],
    });

  test.each<[string, RegExp, (queue: Queue) => Promise<unknown>]>([
    ['a parent that waits', /part of a flow/, () => addFlow('payments', 'other')],
    ['a child of another queue', /^Job \S+ is part of a flow/, () => addFlow('other', 'payments')],
    [
      'a parent whose children have finished',
      /^Job \S+ is part of a flow/,
      async () => {
        await addFlow('payments', 'other');
        await (await openWorker('other').getNextJob('token')).moveToCompleted(1, 'token', false);
      },
    ],
    [
      'a job scheduler',
      /job scheduler "nightly"/,
      (queue) => queue.upsertJobScheduler('nightly', { pattern: '0 2 * * *' }),
    ],
    [
      'a connected worker',
      /worker is still connected/,
      (queue) => (openWorker(), until(() => queue.getWorkersCount())),
    ],
    [
      'the active job of a dead worker',
      /active jobs/,
      async (queue) => {
        const worker = openWorker();
        await worker.getNextJob('token');
        await closeWorker(worker, queue);
      },
    ],
    [
      'a job that BullMQ is about to fail',
      /^Job stuck has stalled too many times/,
      async (queue) => {
        await queue.add('charge', {}, { jobId: 'stuck' });
        await redis.hset('bull:payments:stuck', 'defa', 'job stalled more than allowable limit');
      },
    ],
  ])('%s is refused, and nothing moves', async (_, message, arrange) => {
    const [queue, { streams }] = [openQueue(), await boot()];
    // More than a batch, so that a late refusal would have moved some.
    await queue.addBulk(range(1002).map((n) => ({ name: 'charge', data: n })));
    await arrange(queue);
    const counts = await queue.getJobCounts();

    await expect(move(queue, streams)).rejects.toThrow(message);

    expect(await queue.getJobCounts()).toEqual(counts);
    expect(await redis.exists('payments', SCHEDULED, BATCH)).toBe(0);
  });

  test('a flow that is added during the move stays whole', async () => {
    const [queue, { streams }] = [openQueue(), await boot()];
    await queue.add('charge', {}, { jobId: 'first' });
    let adding: Promise<unknown> | undefined;
    const addMore = () =>
      queue.add('charge', {}, { jobId: 'second' }).then(() => addFlow('other', 'payments'));

    const moving = move(
      queue,
      afterEachWrite(streams, () => (adding ??= addMore())),
    );

    await expect(moving).rejects.toThrow('is part of a flow');
    expect(await addedIds()).toEqual(['first', 'second']);
    expect((await queue.getWaiting()).map(({ name }) => name)).toEqual(['child']);
    expect(await openQueue('other').getWaitingChildrenCount()).toBe(1);
    expect(await redis.exists(BATCH)).toBe(0);
  });
});
