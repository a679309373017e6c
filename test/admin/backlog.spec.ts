import { expect } from '@jest/globals';
import { QueueHandler, RedisQueues, Repeat } from 'nestjs-redis-messaging';
import {
  BY_GROUP,
  LONG,
  partHandler,
  partsOf,
  signalOf,
  untilSuspended,
} from '../support/flows.js';
import { decline, range, recorder } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

async function untilBacklog(app, stream, ready, running = 0, group = GROUP) {
  let stats;
  await until(async () => {
    stats = await app.groupStats(stream, group);
    return stats?.ready === ready && stats.running === running;
  }).catch(() => expect(stats).toMatchObject({ ready, running }));
}

scenario('with no worker up, ready counts what is unread or has fallen due', async (t) => {
  const Packed = signalOf(t);
  const Handler = t.handler({ backoff: '1h' }, (payload, ctx) =>
    payload === 'fails' ? decline() : ctx.waitFor('packed', Packed.for(payload), LONG),
  );
  const [worker, app] = [await t.boot([Handler]), await t.boot()];
  await app.addAll(t.stream, ['fails', 'fails', 'a', 'a', 'a', 'b']);
  await until(async () => (await app.groupStats(t.stream, GROUP)).suspended === 4);
  await worker.close();
  await untilBacklog(app, t.stream, 0);

  await app.admin.retryNow(t.stream, { ...BY_GROUP, all: true, confirm: true });
  await untilBacklog(app, t.stream, 2);
  await app.streams.signal(Packed.for('a'), true);
  await untilBacklog(app, t.stream, 5);
  await app.addAll(t.stream, range(10));
  await untilBacklog(app, t.stream, 15);
  await t.redis.set(`{${t.stream}}:paused:${GROUP}`, 1);
  await untilBacklog(app, t.stream, 0);
});

for (const [options, running] of [
  [{ ordered: true }, 2],
  [{ ordered: true, priorities: true }, 2],
  [{ perKey: { concurrency: 2 } }, 4],
]) {
  scenario(
    `ready leaves out what waits behind a busy key, with ${JSON.stringify(options)}`,
    async (t) => {
      const gate = t.gate();
      const Handler = t.handler({ ...options, concurrency: 10 }, () => gate.opened);
      const [worker, app] = [await t.boot([Handler], { shutdownTimeout: 0 }), await t.boot()];
      await Promise.all(range(20).map((n) => app.streams.add(t.stream, n, { key: n % 2 })));
      await untilBacklog(app, t.stream, 0, running);
      await worker.close();
      await untilBacklog(app, t.stream, options.ordered ? 2 : 20);
    },
  );
}

scenario('what a killed worker held is ready once its lease is over', async (t) => {
  const app = await t.boot();
  const gate = t.gate();
  const options = { module: { lease: '2s' }, handler: { concurrency: 3 } };
  const worker = await t.worker(options, () => gate.opened);
  await app.addAll(t.stream, range(5));
  await untilBacklog(app, t.stream, 2, 3);
  await worker.kill();
  await untilBacklog(app, t.stream, 5);
});

scenario('while the breaker is open, ready is 1 only once a trial is due', async (t) => {
  const Handler = t.handler({ breaker: { minimumRuns: 1, openFor: '1h' } }, decline);
  const [worker, app] = [await t.boot([Handler]), await t.boot()];
  await app.addAll(t.stream, range(10));
  await until(() => worker.eventsOf('breaker').length);
  await worker.close();
  await untilBacklog(app, t.stream, 0);
  await t.redis.hset(`{${t.stream}}:tripped:${GROUP}`, 'trialAt', 0);
  await untilBacklog(app, t.stream, 1);
});

scenario.ownServer('ready counts a list, and the schedules and ticks that are due', async (t) => {
  const { url } = await t.server();
  const redis = t.client(url);
  const handlers = [
    t.handler(),
    recorder(QueueHandler('mail')),
    recorder(Repeat('report', { every: 100 })),
  ];
  const worker = await t.boot(handlers, { connection: url });
  await until(() => handlers[2].calls.length);
  await worker.close();
  const app = await t.boot([], { connection: url });
  await untilBacklog(app, 'redis-messaging:repeat:report', 1, 0, 'report');
  await app.nest.get(RedisQueues).push('mail', 1);
  await untilBacklog(app, 'mail', 1, 0, 'mail');

  await app.streams.schedule(t.stream, 1, { delay: '1h', debounceKey: 'put off' });
  await app.streams.repeat(t.stream, 1, { name: 'hourly', every: '1h' });
  const ids = await Promise.all(
    range(3).map(() => app.streams.schedule(t.stream, 1, { delay: '1h' })),
  );
  await app.streams.cancel(t.stream, ids[0]);
  const rows = [
    `${ids[0]} ${t.stream}`,
    ...(await redis.zrange('redis-messaging:timetable', 0, -1)),
  ];
  // With one transaction and one look, no process has moved them yet, or else they are unread.
  await redis.zadd('redis-messaging:timetable', ...rows.flatMap((row) => [1, row]));
  await untilBacklog(app, t.stream, 2);
});

scenario(
  'pending lists suspended messages by signal and by version, a page at a time',
  async (t) => {
    const [Packed, Paid] = [signalOf(t), signalOf(t, 'paid')];
    const deadline = new Date(Date.now() + 3_600_000);
    const behave = (n, ctx) => {
      if (n === 'fails') decline();
      if (n === 'parent') return ctx.child('part', partsOf(t), 1, BY_GROUP);
      if (n % 3 === 0) return ctx.sleep('rest', deadline);
      const signals = n % 3 === 1 ? [Packed.for(n), Packed.for(`${n}]`)] : [Paid.for(n)];
      return ctx.waitForAny('next', signals, { timeout: deadline });
    };
    const old = await t.boot([
      t.handler({}, behave),
      partHandler(t, {}, (_, ctx) => ctx.sleep('rest', '1h')),
    ]);
    await old.addAll(t.stream, [...range(6), 'parent']);
    await untilSuspended(old, t.stream, 7);
    await old.close();
    const app = await t.boot([t.handler({ version: 2, backoff: '1h' }, behave)]);
    await Promise.all(
      range(24).map((n) =>
        app.streams.submit(t.stream, n + 6, { ...BY_GROUP, id: n + 6, key: 'k' }),
      ),
    );
    await untilSuspended(app, t.stream, 31);
    await app.streams.add(t.stream, 'fails');
    await until(() => app.eventsOf('retry').length);

    const list = async (query, onPage = async (_page) => undefined) => {
      const payloads = [];
      for (let after; ;) {
        const page = await app.admin.pending(t.stream, { ...BY_GROUP, ...query, limit: 4, after });
        payloads.push(...page.map(({ payload }) => payload));
        if (page.length < 4) return payloads.map(String).sort();
        await onPage(page);
        after = page.at(-1).id;
      }
    };
    const expected = (test, ...others) => [...range(30).filter(test), ...others].map(String).sort();
    expect(await list({ state: 'Suspended' })).toEqual(expected(() => true, 'parent'));
    expect(await list({ waitingFor: 'packed' })).toEqual(expected((n) => n % 3 === 1));
    expect(await list({ waitingFor: 'pa' })).toEqual([]);
    expect(await list({ waitingFor: 'paid', version: 1 })).toEqual(['2', '5']);
    expect(await list({ state: 'suspended', version: 1 })).toEqual(
      expected((n) => n < 6, 'parent'),
    );
    expect(await list({ version: 2 })).toEqual(expected((n) => n >= 6, 'fails'));
    expect(await list({ state: 'retrying' })).toEqual(['fails']);
    expect(await list({ state: 'held' })).toEqual([]);
    const query = { ...BY_GROUP, waitingFor: 'paid', version: 2, limit: 1 };
    expect(await app.admin.pending(t.stream, query)).toMatchObject([
      {
        jobId: '11',
        state: 'suspended',
        key: 'k',
        version: 2,
        waits: [{ name: 'next', kind: 'signal', until: deadline }],
        waitsFor: [{ name: 'paid', id: '11' }],
        wakesAt: deadline,
      },
    ]);

    const skipLast = (page) =>
      app.admin.skip(t.stream, { ...BY_GROUP, id: page.at(-1).messageId, confirm: true });
    expect(await list({ state: 'suspended' }, skipLast)).toEqual(expected(() => true, 'parent'));
    for (const bad of [
      { state: 'held', waitingFor: 'paid' },
      { state: 'suspended', after: '1-0' },
      { state: 'x' },
    ])
      await expect(app.admin.pending(t.stream, { ...BY_GROUP, ...bad })).rejects.toMatchObject({
        code: 'INVALID_OPTION',
      });
  },
);
