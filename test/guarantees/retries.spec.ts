import { expect } from '@jest/globals';
import { RetryLaterError, UnrecoverableError } from 'nestjs-redis-messaging';
import { throwError } from 'rxjs';
import { decline, range, sorted } from '../support/handlers.js';
import { rawEntries } from '../support/outside-view.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const attempts = (handler) => handler.calls.map(({ ctx }) => ctx.attempt);
const refuse = () => {
  throw new UnrecoverableError('no such customer');
};

scenario('S3: a retry and a redrive reach only the group that failed', async (t) => {
  const stopped = t.handler({ group: 'stopped' });
  const running = t.handler({ group: 'running' });
  const failing = t.handler(
    { retries: 1, backoff: 10 },
    () => failing.calls.length < 3 && decline(),
  );
  const app = await t.boot([failing, running, stopped], { consume: [GROUP, 'running'] });
  const id = await app.streams.add(t.stream, 'order');
  await app.untilDeadLetters(t.stream, 1);
  expect(await app.admin.redrive(t.stream)).toBe(1);
  await until(() => failing.calls.length === 3);

  await t.boot([stopped]);
  await Promise.all([t.drained('stopped'), t.drained('running')]);
  expect(attempts(failing)).toEqual([1, 2, 1]);
  expect(failing.calls.map(({ ctx }) => ctx.id)).toEqual([id, id, id]);
  expect(stopped.payloads).toEqual(['order']);
  expect(running.payloads).toEqual(['order']);
  expect(await t.redis.xlen(t.stream)).toBe(1);
});

scenario('S4: a message that waits for its retry holds no slot and delays no other', async (t) => {
  const handler = t.handler({ backoff: '1h' }, (n) => n < 20 && decline());
  const app = await t.boot([handler]);
  const ids = await app.addAll(t.stream, range(50));
  await until(async () => handler.calls.length === 50 && (await t.view()).pending.length === 20);

  expect(handler.payloads).toEqual(range(50));
  expect((await t.view()).pending).toEqual(ids.slice(0, 20));
});

scenario('S4: the wait and the attempt count survive a killed process', async (t) => {
  const options = { retries: 2, backoff: '3s' };
  const worker = await t.worker({ module: { lease: '1s' }, handler: options }, decline);
  const producer = await t.boot();
  await producer.streams.add(t.stream, 'order');
  await until(async () => (await producer.groupStats(t.stream, GROUP)).retrying === 1);
  await worker.kill();

  const handler = t.handler({ ...options, backoff: 10 }, decline);
  await t.boot([handler], { lease: '1s' });
  const [letter] = await producer.untilDeadLetters(t.stream, 1);
  expect(attempts(handler)).toEqual([2, 3]);
  expect(handler.calls[0].at - worker.calls[0].at).toBeGreaterThanOrEqual(3_000 * 0.8);
  expect(letter.attempts).toBe(3);
});

scenario('S4: RetryLaterError waits for its delay and costs no attempt', async (t) => {
  const handler = t.handler({ retries: 0 }, () => {
    if (handler.calls.length < 3) throw new RetryLaterError('300ms');
  });
  const app = await t.boot([handler]);
  await app.streams.add(t.stream, 'order');
  await t.drained();

  expect(attempts(handler)).toEqual([1, 1, 1]);
  expect(handler.calls[2].at - handler.calls[0].at).toBeGreaterThanOrEqual(595);
  expect(await app.admin.deadLetters(t.stream)).toEqual([]);
});

const circular = {};
circular.self = circular;
const thrower = (value) => () => {
  throw value;
};

for (const [way, fail] of Object.entries({
  'a throw': decline,
  'a rejection': () => Promise.reject(new Error('card declined')),
  "an Observable's error": () => throwError(() => new Error('card declined')),
  'throw undefined': thrower(undefined),
  'a thrown circular object': thrower(circular),
  'a thrown object with no prototype': thrower(Object.create(null)),
})) {
  scenario(`S5: ${way} uses up the retries and leaves one dead letter`, async (t) => {
    const handler = t.handler({ retries: 2, backoff: 10 }, fail);
    const app = await t.boot([handler]);
    const messageId = await app.streams.add(t.stream, { order: 8412 });
    await t.drained();

    expect(attempts(handler)).toEqual([1, 2, 3]);
    expect(await app.admin.deadLetters(t.stream)).toMatchObject([
      { messageId, reason: 'failed', attempts: 3, payload: { order: 8412 } },
    ]);
  });
}

scenario('S5: a message is pending or a dead letter, never both and never neither', async (t) => {
  const handler = t.handler({ concurrency: 4 }, refuse);
  const app = await t.boot([handler], { consume: false });
  await app.addAll(t.stream, range(300));
  await t.boot([handler]);

  const totals = new Set();
  const look = `
    local group = redis.call('XINFO', 'GROUPS', KEYS[1])[1]
    local info = {}
    for i = 1, #group, 2 do info[group[i]] = group[i + 1] end
    local unread = #redis.call('XRANGE', KEYS[1], '(' .. info['last-delivered-id'], '+')
    return { unread + info.pending, redis.call('XLEN', KEYS[2]) }`;
  const deadline = Date.now() + 15_000;
  let [open, dead] = [300, 0];
  while (open > 0 && Date.now() < deadline) {
    [open, dead] = await t.redis.eval(look, 2, t.stream, `{${t.stream}}:dlq`);
    totals.add(open + dead);
  }
  expect([...totals]).toEqual([300]);
  expect(dead).toBe(300);
});

scenario('S5: a message whose dead letter cannot be written is not acknowledged', async (t) => {
  const app = await t.boot([t.handler({}, refuse)], { lease: '1s' });
  await t.redis.set(`{${t.stream}}:dlq`, 'in the way');
  const id = await app.streams.add(t.stream, 'order');
  await until(() => t.logs.some(({ text }) => /WRONGTYPE|wrong kind|another type/i.test(text)));
  expect((await t.view()).pending).toEqual([id]);

  await t.redis.del(`{${t.stream}}:dlq`);
  await t.drained();
  expect(await app.admin.deadLetters(t.stream)).toMatchObject([{ messageId: id }]);
});

scenario.ownServer('S5: a dead letter whose reply is lost is written once', async (t) => {
  const proxy = await t.proxy(await t.server());
  const app = await t.boot([t.handler({}, refuse)], { connection: proxy.url });
  const cut = proxy.cutBeforeReply(/no such customer/);
  await app.streams.add(t.stream, 'order');
  await cut;
  await app.close();

  const { admin } = await t.boot([], { connection: proxy.url });
  expect(await admin.deadLetters(t.stream)).toMatchObject([{ payload: 'order' }]);
});

scenario('S5: redrives that race move each dead letter once', async (t) => {
  const first = await t.boot([t.handler({ concurrency: 8 }, refuse)]);
  await first.addAll(t.stream, range(250));
  await t.drained();
  await first.close();

  const handler = t.handler();
  const apps = [await t.boot([handler]), await t.boot(), await t.boot()];
  const counts = await Promise.all(apps.map((app) => app.admin.redrive(t.stream)));
  expect(counts.reduce((sum, count) => sum + count)).toBe(250);
  await until(() => handler.calls.length >= 250);
  expect(sorted(handler.payloads)).toEqual(range(250));
  expect(await apps[0].admin.deadLetters(t.stream)).toEqual([]);
});

scenario(
  'S5: a redrive works after the source entry was trimmed, with all its retries',
  async (t) => {
    const handler = t.handler({ retries: 1, backoff: 10 }, decline);
    const app = await t.boot([handler]);
    const id = await app.streams.add(
      t.stream,
      { order: 1 },
      { key: 'ann', headers: { via: 'web' } },
    );
    await app.untilDeadLetters(t.stream, 1);
    await t.redis.xtrim(t.stream, 'MAXLEN', 0);

    expect(await app.admin.redrive(t.stream)).toBe(1);
    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([
      { messageId: id, attempts: 2, payload: { order: 1 } },
    ]);
    expect(attempts(handler)).toEqual([1, 2, 1, 2]);
    expect(handler.calls[3]).toMatchObject({
      payload: { order: 1 },
      ctx: { id, stream: t.stream, key: 'ann', headers: { via: 'web' } },
    });
    expect(handler.calls[3].ctx.timestamp).toEqual(handler.calls[0].ctx.timestamp);
  },
);

scenario(
  'S5: an unreadable entry is dead-lettered at once and whole, and the rest run',
  async (t) => {
    const handler = t.handler({ backoff: '1h' });
    const app = await t.boot([handler]);
    const notUtf8 = Buffer.from([0xff, 0xfe, 0x00, 0x80]);
    for (const fields of [
      ['_payload', '"first"'],
      ['_payload', '{"order":'],
      ['_payload', ''],
      ['colour', 'teal', 'note', ''],
      ['image', notUtf8],
      ['_payload', Buffer.concat([Buffer.from('"'), notUtf8.subarray(0, 2), Buffer.from('"')])],
      ['_payload', '"last"'],
    ]) {
      await t.redis.xadd(t.stream, '*', ...fields);
    }
    await t.drained();

    expect(handler.payloads).toEqual([
      'first',
      { colour: 'teal', note: '' },
      { image: notUtf8 },
      'last',
    ]);
    const letters = await app.admin.deadLetters(t.stream);
    expect(letters.map(({ reason }) => reason)).toEqual(['invalid', 'invalid', 'invalid']);
    const stored = await rawEntries(t.redis, `{${t.stream}}:dlq`);
    expect(stored.map((fields) => fields._payload.toString('latin1'))).toEqual([
      '{"order":',
      '',
      '"\xff\xfe"',
    ]);
  },
);

scenario('S5: an entry of 5,000 fields is dead-lettered and redriven whole', async (t) => {
  const wide = Object.fromEntries(range(5_000).map((n) => [`field${n}`, String(n)]));
  const handler = t.handler({}, () => handler.calls.length === 1 && refuse());
  const app = await t.boot([handler]);
  await t.redis.xadd(t.stream, '*', ...Object.entries(wide).flat());

  const [letter] = await app.untilDeadLetters(t.stream, 1);
  expect(letter.payload).toEqual(wide);
  await app.admin.redrive(t.stream);
  await until(() => handler.calls.length === 2);
  expect(handler.payloads[1]).toEqual(wide);
});
