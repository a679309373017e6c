import 'reflect-metadata';
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { startRedis } from '../../../build/check-orms/tools/redis/index.js';
import { until } from '../support/app.js';
import { RedisMessagingAdmin, RedisMessagingModule, RedisStreams } from '../support/library.js';
import { compileRecipe } from '../support/recipe.js';

const ENDLESS = { below: Number.MAX_SAFE_INTEGER };
const LEASE_MS = 1000;

const server = await startRedis();
const redis = new Redis(server.url);
after(async () => {
  redis.disconnect();
  await server.stop();
});
const { Primes } = await compileRecipe('piscina', server.url)('primes');

async function boot(t, options) {
  await redis.flushall();
  const app = await NestFactory.createApplicationContext(
    {
      module: class App {},
      imports: [RedisMessagingModule.forRoot({ connection: server.url, ...options })],
      providers: [Primes],
    },
    { logger: false, abortOnError: false },
  );
  t.after(() => app.close());
  const events = [];
  app.get(RedisMessagingAdmin).events$.subscribe(({ type }) => events.push(type));
  const { pool } = app.get(Primes);
  const run = t.mock.method(pool, 'run');
  const submit = (payload) => app.get(RedisStreams).submit('primes', payload, { group: 'counter' });

  /** Gives each thread a job, so that none of them can end for being idle. */
  async function occupy(payload) {
    const jobs = await Promise.all([submit(payload), submit(payload)]);
    await until(() => run.mock.callCount() === jobs.length);
    const { threads } = pool;
    assert.equal(threads.length, jobs.length);
    return { jobs, running: () => threads.filter(({ threadId }) => threadId !== -1).length };
  }
  return { app, pool, events, submit, occupy };
}

const pending = () => redis.xpending('primes', 'counter', '-', '+', 10);

void test('the lease is kept while a thread computes, and a cancel ends that thread', async (t) => {
  const { events, submit, occupy } = await boot(t, { lease: LEASE_MS });
  const { jobs, running } = await occupy(ENDLESS);
  const holders = async () => (await pending()).map(([id, owner, , count]) => [id, owner, count]);
  const before = await holders();
  const startedAt = Date.now();
  await until(() => Date.now() > startedAt + 2.5 * LEASE_MS);

  assert.deepEqual([await holders(), running(), events], [before, 2, []]);
  assert.ok((await pending()).every(([, , idle]) => idle < 2 * LEASE_MS));

  await Promise.all(jobs.map((job) => job.cancel()));
  await until(() => running() === 0);
  for (const job of jobs) await assert.rejects(job.result(), { code: 'JOB_CANCELLED' });
  assert.equal(await (await submit({ below: 100 })).result(), 25);
});

void test('a timeout ends the thread, and fails the run', async (t) => {
  const { occupy } = await boot(t, {
    overrides: [{ stream: 'primes', timeout: 1500, retries: 0 }],
  });
  const { jobs, running } = await occupy(ENDLESS);

  for (const job of jobs) {
    await assert.rejects(job.result(), { code: 'JOB_FAILED', message: /past its timeout/ });
  }
  await until(() => running() === 0);
});

void test('shutdown lets the runs finish before the pool goes', async (t) => {
  const { app, pool, events, occupy } = await boot(t);
  await occupy({ below: 2_000_000 });
  await app.close();

  assert.deepEqual([pool.completed, await pending(), events], [2, [], []]);
});
