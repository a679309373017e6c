import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { RedisMessagingHealth, UnrecoverableError } from 'nestjs-redis-messaging';
import { range, streamHandler } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const lease = 1_000;

/** Starts one process after another, each of which dies when it runs 'poison'. Gives their runs. */
async function die(t, times, handler = {}) {
  const runs = [];
  for (let death = 0; death < times; death++) {
    const poisoned = t.gate();
    const worker = await t.worker({ module: { lease }, handler }, (payload) => {
      if (payload === 'poison') poisoned.open();
      return death < 2 || payload === 'poison' ? t.gate().opened : undefined;
    });
    await poisoned.opened;
    await worker.kill();
    runs.push(worker.calls.map(({ payload }) => payload));
  }
  return runs;
}

scenario('S8: a message that kills five processes is dead-lettered, and it alone', async (t) => {
  const [, id] = await (await t.boot()).addAll(t.stream, ['before', 'poison', 'after']);
  const runs = await die(t, 5, { concurrency: 3, retries: 0 });
  const survivor = t.handler({ retries: 0 });
  const app = await t.boot([survivor], { lease });
  await t.drained();

  expect(runs[2].slice(0, 2)).toEqual(['before', 'poison']);
  expect(runs.slice(3).map((payloads) => payloads.at(-1))).toEqual(['poison', 'poison']);
  expect(survivor.payloads).not.toContain('poison');
  expect([...runs.slice(2).flat(), ...survivor.payloads]).toContain('after');
  expect(await app.admin.deadLetters(t.stream)).toMatchObject([
    {
      messageId: id,
      reason: 'crashed',
      payload: 'poison',
      attempts: 5,
      error: { message: expect.stringMatching(/died or was blocked.*worker thread/) },
    },
  ]);
});

scenario('S8: after three deaths a message runs alone, until a run of it has ended', async (t) => {
  const producer = await t.boot();
  await producer.streams.add(t.stream, 'poison');
  await die(t, 3);

  let running = 0;
  const company = [];
  const other = streamHandler(`${t.id}-mail`, { group: GROUP, concurrency: 2 }, async () => {
    running++;
    await app.streams.add(`${t.id}-mail`, 'next');
    await sleep(20);
    running--;
  });
  const health = [];
  const suspect = t.handler({ retries: 2, backoff: 50 }, async () => {
    health.push((await app.nest.get(RedisMessagingHealth).check('redis')).redis);
    company.push(running);
    await sleep(100);
    company.push(running);
    throw new Error('card declined');
  });
  const app = await t.boot([other, suspect], { lease });
  await producer.addAll(`${t.id}-mail`, ['first', 'second']);

  expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([{ reason: 'failed' }]);
  expect(suspect.calls.map(({ ctx }) => ctx.attempt)).toEqual([1, 2, 3]);
  expect(company.slice(0, 2)).toEqual([0, 0]);
  expect(health).toEqual([
    { status: 'down', message: expect.stringContaining('runs a message alone') },
    { status: 'up' },
    { status: 'up' },
  ]);
  const runsSoFar = other.calls.length;
  await until(() => other.calls.length > runsSoFar);
});

scenario('S8: a redriven message that kills five processes is reported again', async (t) => {
  const refuse = t.handler({}, () => Promise.reject(new UnrecoverableError()));
  const first = await t.boot([refuse]);
  const id = await first.streams.add(t.stream, 'poison');
  await first.untilDeadLetters(t.stream, 1);
  await first.close();
  await (await t.boot()).admin.redrive(t.stream);
  await die(t, 5);

  // A gone consumer whose name sorts last, so that the sweep still has work after the dead letter.
  const redriven = `{${t.stream}}:redriven:${GROUP}`;
  await t.redis.xgroup('CREATECONSUMER', redriven, GROUP, '~gone');
  await until(async () => (await t.redis.xinfo('CONSUMERS', redriven, GROUP)).at(-1)[5] > lease);
  const app = await t.boot([t.handler()], { lease });
  expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([
    { messageId: id, reason: 'crashed', payload: 'poison' },
  ]);
  await app.close();

  expect(app.eventsOf('error')).toEqual([]);
  expect(app.eventsOf('dead-letter')).toMatchObject([{ id, reason: 'crashed' }]);
});

scenario('S8: a process that has just booted gives up no message for one lease', async (t) => {
  const id = await t.redis.xadd(t.stream, '*', '_payload', '"suspect"');
  await t.redis.xgroup('CREATE', t.stream, GROUP, '0');
  await t.redis.xreadgroup('GROUP', GROUP, 'away:lease=1', 'STREAMS', t.stream, '>');
  await t.redis.hset(
    `{${t.stream}}:history:${GROUP}`,
    id,
    '{"crashes":4,"alone":true,"diedAlone":true}',
  );

  const bootedAt = Date.now();
  const app = await t.boot([t.handler()], { lease: 1500 });
  const [letter] = await app.untilDeadLetters(t.stream, 1);
  expect(letter.reason).toBe('crashed');
  expect(letter.failedAt.getTime() - bootedAt).toBeGreaterThanOrEqual(1500);
});

/** Kills a process that runs `count` messages, none of which ends. Gives how many it ran. */
async function killAt(t, count, handler) {
  const worker = await t.worker({ module: { lease }, handler }, () => t.gate().opened);
  await until(() => worker.calls.length >= count);
  await worker.kill();
  return worker.calls.length;
}

scenario(
  'S8: two innocent kills hold up no other handler, and not for long their own',
  async (t) => {
    const options = { concurrency: 200 };
    await (await t.boot()).addAll(t.stream, range(200));
    for (const _ of range(2)) await killAt(t, 200, options);

    const [gate, mail] = [t.gate(), `${t.id}-mail`];
    let [running, most] = [0, 0];
    const suspects = t.handler(options, async () => {
      most = Math.max(most, ++running);
      await gate.opened;
      await sleep(300);
      running--;
    });
    const other = streamHandler(mail, { group: GROUP });
    const app = await t.boot([suspects, other], { lease });
    await until(() => suspects.calls.length > 0);
    await app.addAll(mail, range(100));
    await until(() => other.calls.length === 100);

    gate.open();
    await t.drained();
    expect(most).toBeGreaterThan(16);
  },
);

scenario('S8: a death counts against no suspect that had yet to start', async (t) => {
  const options = { concurrency: 20 };
  await (await t.boot()).addAll(t.stream, range(20));
  for (const count of [20, 20, 1]) await killAt(t, count, options);

  const app = await t.boot([t.handler(options, () => t.gate().opened)], {
    lease,
    shutdownTimeout: 0,
  });
  await until(() => app.eventsOf('recovered').length > 0);
  const pending = await app.admin.pending(t.stream, { group: GROUP });
  expect(pending.map(({ crashes }) => crashes)).toEqual([3, ...range(19).map(() => 2)]);
});

scenario('S8: one death alone makes no dead letter', async (t) => {
  await (await t.boot()).streams.add(t.stream, 'poison');
  await die(t, 4);
  const survivor = t.handler();
  const app = await t.boot([survivor], { lease });
  await t.drained();
  expect(survivor.payloads).toEqual(['poison']);
  expect(await app.admin.deadLetters(t.stream)).toEqual([]);
});

scenario('S8: a suspect that waits its turn does not start in a paused group', async (t) => {
  const options = { concurrency: 3 };
  await (await t.boot()).addAll(t.stream, range(3));
  for (const _ of range(2)) await killAt(t, 3, options);
  const gate = t.gate();
  const handler = t.handler(options, () => gate.opened);
  const app = await t.boot([handler], { lease });
  await until(() => handler.calls.length === 1);

  await app.admin.pause(t.stream, { group: GROUP });
  await until(async () => (await app.groupStats(t.stream, GROUP)).lag === 2);
  gate.open();
  await until(async () => (await app.groupStats(t.stream, GROUP)).pending === 0);
  expect(handler.calls).toHaveLength(1);
});

scenario(
  'S8: a suspect that waits for a permit is not marked, and holds up no other',
  async (t) => {
    const history = `{${t.stream}}:history:${GROUP}`;
    const id = await t.redis.xadd(t.stream, '*', '_payload', '1');
    await t.redis.xgroup('CREATE', t.stream, GROUP, '0');
    await t.redis.xreadgroup('GROUP', GROUP, '_released', 'STREAMS', t.stream, '>');
    await t.redis.hset(history, id, '{"crashes":3}');
    await t.redis.rpush(`{${t.stream}}:starts:${GROUP}`, Date.now());
    const limited = t.handler({ rateLimit: { max: 1, per: '1h' } });
    const other = streamHandler(`${t.id}-mail`, { group: GROUP });
    const app = await t.boot([limited, other]);
    await until(
      async () => (await app.admin.pending(t.stream, { group: GROUP }))[0].state === 'held',
    );
    for (const n of range(20)) {
      await app.streams.add(`${t.id}-mail`, n);
      await until(() => other.calls.length > n);
    }
    expect(await t.redis.hget(history, id)).toBe('{"crashes":3}');

    await t.redis.del(`{${t.stream}}:starts:${GROUP}`);
    await app.close();
    const next = t.handler({ rateLimit: { max: 1, per: '1h' } });
    await t.boot([next]);
    await until(() => next.calls.length === 1);
  },
);
