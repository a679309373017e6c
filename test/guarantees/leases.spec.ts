import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { RetryLaterError } from 'nestjs-redis-messaging';
import { decline, range, sorted } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

scenario("S6: a killed process's messages run elsewhere, in its group alone", async (t) => {
  const lease = 6_000;
  const never = t.gate();
  const options = { concurrency: 3, retries: 0 };
  const worker = await t.worker({ module: { lease }, handler: options }, () => never.opened);
  const audit = t.handler({ group: 'audit' });
  const producer = await t.boot([audit], { lease });
  const ids = await producer.addAll(t.stream, range(3));
  await until(() => worker.calls.length === 3);
  const survivor = t.handler(options);
  const app = await t.boot([survivor], { lease });

  await worker.kill();
  // They are free by 1.25 leases. The rest is for a busy machine to start them.
  await until(() => survivor.calls.length === 3, 1.25 * lease + 1_000);
  await t.drained();
  expect(survivor.calls.map(({ ctx }) => [ctx.id, ctx.attempt])).toEqual(ids.map((id) => [id, 1]));
  expect(app.eventsOf('recovered')).not.toEqual([]);
  expect(audit.payloads).toEqual(range(3));
  expect(await t.redis.xlen(t.stream)).toBe(3);
});

scenario('S6: 500 entries that redis-cli read and left run under steady traffic', async (t) => {
  const producer = await t.boot();
  await producer.addAll(t.stream, range(500));
  await t.redis.xgroup('CREATE', t.stream, GROUP, '0');
  await t.redis.xreadgroup('GROUP', GROUP, 'ghost', 'COUNT', 500, 'STREAMS', t.stream, '>');

  // Recovered entries are taken only for free slots, so one slot would need 500 round trips.
  const handler = t.handler({ concurrency: 20 });
  await t.boot([handler], { lease: '2s' });
  let added = 500;
  await until(async () => {
    await producer.addAll(t.stream, [added++, added++, added++]);
    return handler.payloads.filter((n) => n < 500).length >= 500;
  });
  await t.drained();
  expect(sorted(handler.payloads)).toEqual(range(added));
});

scenario('S6: entries that XNACK has left with no owner run, where Redis has it', async (t) => {
  const [command] = await t.redis.command('INFO', 'xnack');
  if (!command) return;
  const ids = await (await t.boot()).addAll(t.stream, range(3));
  await t.redis.xgroup('CREATE', t.stream, GROUP, '0');
  await t.redis.xreadgroup('GROUP', GROUP, 'ghost', 'STREAMS', t.stream, '>');
  const nack = `redis.call('XNACK', KEYS[1], ARGV[1], ARGV[2], 'IDS', 1, ARGV[3])`;
  for (const [n, mode] of ['SILENT', 'FAIL', 'FATAL'].entries())
    await t.redis.eval(nack, 1, t.stream, GROUP, mode, ids[n]);

  const handler = t.handler({ backoff: 10 }, (_, { attempt }) => attempt === 1 && decline());
  await t.boot([handler], { lease: '1h' });
  await t.drained();
  expect(sorted(handler.payloads)).toEqual([0, 0, 1, 1, 2, 2]);
});

scenario('S6: a redriven message outlives its process too', async (t) => {
  const never = t.gate();
  const worker = await t.worker({ module: { lease: '1s' }, handler: { retries: 0 } }, () =>
    worker.calls.length === 1 ? decline() : never.opened,
  );
  const producer = await t.boot();
  const id = await producer.streams.add(t.stream, 'order');
  await producer.untilDeadLetters(t.stream, 1);
  await producer.admin.redrive(t.stream);
  await until(() => worker.calls.length === 2);
  await worker.kill();

  const survivor = t.handler();
  await t.boot([survivor], { lease: '1s' });
  await until(() => survivor.calls.length === 1);
  expect(survivor.calls).toMatchObject([{ payload: 'order', ctx: { id } }]);
});

scenario.ownServer(
  'S6: entries that Redis sent into a dead socket run, under a live name too',
  async (t) => {
    const server = await t.server();
    const proxy = await t.proxy(server);
    const redis = t.client(server.url);
    const handler = t.handler();
    const connection = { host: server.host, port: proxy.port, socketTimeout: 2_000 };
    await t.boot([handler], { connection, lease: '1s' });
    await until(async () => (await redis.info('clients')).includes('blocked_clients:1'));
    proxy.blackHole();
    await redis.xadd(t.stream, '*', '_payload', '"order"');
    await until(() => handler.calls.length === 1);

    expect(handler.calls).toMatchObject([{ payload: 'order', ctx: { attempt: 1 } }]);
  },
);

for (const processes of [1, 2]) {
  scenario(`S7: a 5 s handler keeps its message on a 1 s lease, among ${processes}`, async (t) => {
    const handler = t.handler({ concurrency: 2 }, () => sleep(5_000));
    const [app] = await Promise.all(range(processes).map(() => t.boot([handler], { lease: '1s' })));
    await app.streams.add(t.stream, 'order');
    await t.drained();

    expect(handler.calls).toHaveLength(1);
    expect(handler.calls[0].ctx.signal.aborted).toBe(false);
  });
}

scenario("S7: a process with a short lease respects another's longer one", async (t) => {
  const patient = t.handler({}, () => sleep(3_000));
  const app = await t.boot([patient], { lease: '60s' });
  await app.streams.add(t.stream, 'order');
  await until(() => patient.calls.length === 1);
  const hasty = t.handler();
  await t.boot([hasty], { lease: '1s' });
  await t.drained();

  expect(hasty.calls).toEqual([]);
});

for (const [action, retries] of [
  ['park', 3],
  ['dead-letter', 0],
]) {
  scenario(`S7: a process frozen past its lease is told so, and can't ${action}`, async (t) => {
    const thaw = t.gate();
    const frozen = await t.worker(
      { module: { lease: '1s' }, handler: { retries, backoff: '1h' } },
      () => thaw.opened.then(decline),
    );
    const producer = await t.boot();
    const id = await producer.streams.add(t.stream, 'order');
    await until(() => frozen.calls.length === 1);
    frozen.signal('SIGSTOP');

    const finish = t.gate();
    const successor = t.handler({}, () => finish.opened);
    await t.boot([successor], { lease: '3s' });
    await until(() => successor.calls.length === 1);
    frozen.signal('SIGCONT');
    await until(() => frozen.aborted.includes(id));
    thaw.open();
    frozen.close();
    await frozen.exited();

    const stats = await producer.groupStats(t.stream, GROUP);
    expect(stats).toMatchObject({ pending: 1, retrying: 0, deadLetters: 0 });
    finish.open();
    await t.drained();
    expect(successor.calls).toHaveLength(1);
  });
}

for (const [action, retries, fail] of [
  ['park', 3, decline],
  ['postpone', 3, () => Promise.reject(new RetryLaterError('1h'))],
  ['dead-letter', 0, decline],
] as const) {
  scenario(`S7: a consumer yet to learn that it lost a message can't ${action} it`, async (t) => {
    const gate = t.gate();
    const handler = t.handler({ retries, backoff: '1h' }, () => gate.opened.then(fail));
    const app = await t.boot([handler], { lease: '10m' });
    const id = await app.streams.add(t.stream, 'order');
    await until(() => handler.calls.length === 1);
    await t.redis.xclaim(t.stream, GROUP, 'successor', 0, id);
    gate.open();
    await app.close();

    const pending = await t.redis.xpending(t.stream, GROUP, '-', '+', 10);
    expect(pending.map(([entry, owner]) => [entry, owner])).toEqual([[id, 'successor']]);
    expect(await t.redis.xlen(`{${t.stream}}:dlq`)).toBe(0);
  });
}

scenario(
  'S7: past its timeout a run that took its signal has failed, even if it then returns',
  async (t) => {
    const handler = t.handler(
      { timeout: '200ms', retries: 1, backoff: 10 },
      (_, { signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve)),
    );
    const app = await t.boot([handler]);
    const sentAt = Date.now();
    await app.streams.add(t.stream, 'order');

    const [letter] = await app.untilDeadLetters(t.stream, 1);
    expect(letter).toMatchObject({ reason: 'failed', attempts: 2 });
    expect(`${letter.error.name} ${letter.error.message}`).toMatch(/time/i);
    expect(handler.calls[1].at - sentAt).toBeGreaterThanOrEqual(200);
  },
);

scenario('S7: a run that never took its signal succeeds, though it returns late', async (t) => {
  const handler = t.handler({ timeout: '2s', concurrency: 2 }, () => sleep(2_500, 'charged'));
  const app = await t.boot([handler]);
  await app.streams.add(t.stream, 'order');
  const job = await app.streams.submit(t.stream, 'job', { group: GROUP });

  expect(await job.result()).toBe('charged');
  await t.drained();
  expect(handler.calls).toHaveLength(2);
  expect(app.events).toEqual([]);
});

for (const [what, behave] of [
  ['throws', () => sleep(300).then(decline)],
  [
    'was refused a step',
    (_, ctx) => sleep(300).then(() => ctx.step('ship', () => 1).catch(() => {})),
  ],
] as const) {
  scenario(`S7: a late run that ${what} has failed of its timeout`, async (t) => {
    const app = await t.boot([t.handler({ timeout: 50, retries: 0 }, behave)]);
    await app.streams.add(t.stream, 'order');
    const [letter] = await app.untilDeadLetters(t.stream, 1);
    expect(letter.error.message).toMatch('past its timeout');
  });
}

scenario('S7: a late run that has lost its lease acknowledges nothing', async (t) => {
  const gate = t.gate();
  const handler = t.handler({ timeout: 1 }, () => gate.opened);
  const app = await t.boot([handler], { lease: '3s' });
  const id = await app.streams.add(t.stream, 'order');
  await until(() => handler.calls.length === 1);
  await t.redis.xclaim(t.stream, GROUP, 'successor:lease=600000', 0, id);
  await until(() => app.eventsOf('lease-lost').length === 1);
  gate.open();
  await app.close();

  expect((await t.view()).pending).toHaveLength(1);
});

scenario('S7: a timed-out run keeps its slot and its message for one more lease', async (t) => {
  const never = t.gate();
  const handler = t.handler({ timeout: 200, retries: 0 }, (job) => job === 'hangs' && never.opened);
  const app = await t.boot([handler], { lease: '2s' });
  // A run's time counts from before its handler is called, so `hung.at` may be late.
  const sentAt = Date.now();
  await app.addAll(t.stream, ['hangs', 'next']);
  await t.drained();

  const [hung, next] = handler.calls;
  const [letter] = await app.admin.deadLetters(t.stream);
  expect(handler.payloads).toEqual(['hangs', 'next']);
  expect(hung.ctx.signal.aborted).toBe(true);
  expect(letter).toMatchObject({ payload: 'hangs', reason: 'failed' });
  expect(next.at - sentAt).toBeGreaterThanOrEqual(2_195);
  expect(letter.failedAt.getTime() - sentAt).toBeGreaterThanOrEqual(2_195);
});
