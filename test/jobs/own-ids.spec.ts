import { expect } from '@jest/globals';
import { defineStream } from 'nestjs-redis-messaging';
import { lastValueFrom, toArray } from 'rxjs';
import { z } from 'zod';
import { BY_GROUP, giveUp, LONG, signalOf, untilState, untilSuspended } from '../support/flows.js';
import { decline, range } from '../support/handlers.js';
import { lastingKeys } from '../support/lasting-keys.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const CONFIRMED = { group: GROUP, confirm: true };
const typesOf = (t) => defineStream(t.stream, { types: { paid: z.any(), sent: z.any() } }).types;

scenario('J4: a job goes by its own id in any process, and a repeat gives the first', async (t) => {
  const Handler = t.handler({}, (payload) => payload);
  const [app, other] = [await t.boot([Handler]), await t.boot()];
  const submit = (payload, id) => app.streams.submit(t.stream, payload, { ...BY_GROUP, id });
  const jobs = await Promise.all([submit('first', 8412), submit('second', ' 8412 ')]);
  expect(jobs.map(({ id }) => id)).toEqual(['8412', '8412']);

  expect(await other.streams.job(t.stream, 8412n).result()).toBe('first');
  expect(await (await submit('third', '8412')).result()).toBe('first');
  const states = await lastValueFrom(other.streams.job(t.stream, 8412).status$.pipe(toArray()));
  expect(states).toMatchObject([{ state: 'done' }]);
  expect(await t.redis.xlen(t.stream)).toBe(1);
  const [{ ctx }] = Handler.calls;
  expect(ctx.id).toMatch(/^\d+-\d+$/);
  expect(await app.streams.job(t.stream, ctx.id).result()).toBe('first');
  expect(await app.streams.job(t.stream, 8413).status()).toBeUndefined();
  await expect(app.streams.job(t.stream, 8413).result()).rejects.toMatchObject({
    code: 'NOT_FOUND',
  });
});

scenario('an id is text, whatever it holds', async (t) => {
  const app = await t.boot([t.handler({ concurrency: 10 }, (payload) => payload)]);
  const ids = [
    '{a}',
    '%7Ba%7D',
    '}{',
    'a b',
    'A b',
    '<b>"\\',
    '\x1b[31m',
    'é'.repeat(256),
    '-',
    'x',
  ];
  await Promise.all(ids.map((id) => app.streams.submit(t.stream, id, { ...BY_GROUP, id })));
  expect(await Promise.all(ids.map((id) => app.streams.job(t.stream, id).result()))).toEqual(ids);
  expect(await t.redis.exists(`{${t.stream}}:own-id:%7Ba%7D`)).toBe(1);

  const later = (id) => app.streams.schedule(t.stream, id, { delay: '1h', id });
  expect(await Promise.all(ids.map(later))).toEqual(ids);
  for (const id of ids) expect(await app.streams.cancel(t.stream, id)).toBe(true);
});

scenario('a bad id is refused by name, and nothing is added', async (t) => {
  const { streams } = await t.boot([t.handler()]);
  for (const id of [
    '',
    '  ',
    'x'.repeat(257),
    {},
    undefined,
    null,
    1.5,
    '1767225600000-0',
    '7-1',
  ]) {
    const refusal = { code: 'INVALID_OPTION', message: expect.stringContaining('"id"') };
    await expect(streams.submit(t.stream, 1, { ...BY_GROUP, id })).rejects.toMatchObject(refusal);
    await expect(streams.schedule(t.stream, 1, { delay: 1, id })).rejects.toMatchObject(refusal);
  }
  await expect(streams.submit(t.stream, 1, { ...BY_GROUP, id: 1, dedupeKey: 1 })).rejects.toThrow(
    '"id" and "dedupeKey"',
  );
  await expect(streams.schedule(t.stream, 1, { delay: 1, id: 1, debounceKey: 1 })).rejects.toThrow(
    '"id" and "debounceKey"',
  );
  expect(() => streams.job(t.stream, undefined)).toThrow('the id must be');
  expect(await t.redis.xlen(t.stream)).toBe(0);
});

scenario('a repeat for another group or type is refused', async (t) => {
  const { paid, sent } = typesOf(t);
  const { streams } = await t.boot([t.handler(), t.handler({ group: 'audit' })]);
  await streams.submit(paid, 1, { ...BY_GROUP, id: 1 });
  await streams.schedule(paid, 1, { delay: '1h', id: 1 });
  const results = await Promise.allSettled([
    streams.submit(paid, 2, { group: 'audit', id: 1 }),
    streams.submit(sent, 2, { ...BY_GROUP, id: 1 }),
    streams.schedule(sent, 2, { delay: '1h', id: 1 }),
  ]);
  expect(results.map(({ reason }) => `${reason.code} ${reason.message}`)).toEqual([
    expect.stringMatching(/^ID_IN_USE .* job for another group with the id "1"/),
    expect.stringMatching(/^ID_IN_USE .* job of another type/),
    expect.stringMatching(/^ID_IN_USE .* schedule of another type/),
  ]);
  expect(await t.redis.xlen(t.stream)).toBe(1);
});

scenario.ownServer('J4: an id lasts as long as its record, through a redrive too', async (t) => {
  const { url } = await t.server();
  const redis = t.client(url);
  const gate = t.gate();
  let behave = giveUp;
  const app = await t.boot([t.handler({}, (payload) => behave(payload))], { connection: url });
  const submit = (payload, keepFor) =>
    app.streams.submit(t.stream, payload, { ...BY_GROUP, id: 'a', keepFor });
  const byId = app.streams.job(t.stream, 'a');
  const key = `{${t.stream}}:own-id:a`;

  await submit('first', 50);
  await app.untilDeadLetters(t.stream, 1);
  await until(async () => !(await redis.exists(key)));
  behave = async (payload) => gate.opened.then(() => payload);
  await app.admin.redrive(t.stream);
  await untilState(byId, 'running');
  expect(await redis.pttl(key)).toBe(-1);
  gate.open();
  await until(async () => !(await byId.status()) && !(await redis.exists(key)));

  expect(await (await submit('second', '1h')).result()).toBe('second');
  expect(await lastingKeys(redis)).toEqual([t.stream]);
});

scenario('the redrive of an earlier job leaves its id to the job that has it now', async (t) => {
  let fails = true;
  const Handler = t.handler({ retries: 0 }, (payload) => (fails ? decline() : payload));
  const app = await t.boot([Handler]);
  const byId = app.streams.job(t.stream, 'a');
  await app.streams.submit(t.stream, 'first', { ...BY_GROUP, id: 'a', keepFor: 1 });
  await until(async () => Handler.calls.length === 1 && !(await byId.status()));
  fails = false;
  await (await app.streams.submit(t.stream, 'second', { ...BY_GROUP, id: 'a' })).result();

  await app.admin.redrive(t.stream);
  await until(() => Handler.calls.length === 3);
  await until(async () => !(await app.streams.job(t.stream, Handler.calls[0].ctx.id).status()));
  expect(await byId.result()).toBe('second');
});

scenario("the admin takes a job's own id", async (t) => {
  const Packed = signalOf(t);
  const Handler = t.handler({ backoff: '1h' }, (payload, ctx) =>
    payload === 'fails' ? decline() : ctx.waitFor('packed', Packed.for('x'), LONG),
  );
  const { admin, streams } = await t.boot([Handler]);
  const [failing, waiting] = await Promise.all([
    streams.submit(t.stream, 'fails', { ...BY_GROUP, id: 1 }),
    streams.submit(t.stream, 'waits', { ...BY_GROUP, id: 'two' }),
  ]);
  await Promise.all([untilState(failing, 'retrying'), untilState(waiting, 'suspended')]);

  const shown = { payload: 'waits', groups: [{ state: 'suspended', jobId: 'two' }] };
  expect(await admin.message(t.stream, 'two')).toMatchObject(shown);
  expect((await admin.find(t.stream, { id: 'two' })).matches).toMatchObject([shown]);
  expect((await admin.find(t.stream, { term: 'two' })).matches).toMatchObject([shown]);
  expect(await admin.pending(t.stream, BY_GROUP)).toMatchObject([{ jobId: '1' }]);
  expect(await admin.message(t.stream, 'three')).toBeUndefined();
  expect(await admin.skip(t.stream, { ...CONFIRMED, id: 'three' })).toBe(0);

  expect(await admin.retryNow(t.stream, { ...CONFIRMED, id: 1 })).toBe(1);
  await until(async () => (await failing.status()).attempt === 2);
  await untilState(failing, 'retrying');
  expect(await admin.skip(t.stream, { ...CONFIRMED, id: 1 })).toBe(1);
  expect(await admin.cancelJob(t.stream, { id: 'two', confirm: true })).toBe(true);
  await expect(waiting.result()).rejects.toThrow(`The job two of "${t.stream}" was cancelled.`);
});

scenario("a schedule's id counts until it is sent or cancelled", async (t) => {
  const Handler = t.handler();
  const app = await t.boot([Handler]);
  const { streams, admin } = app;
  const later = (payload, delay) => streams.schedule(t.stream, payload, { delay, id: 7 });
  expect(await Promise.all([later('first', '1h'), later('repeat', 0)])).toEqual(['7', '7']);
  const { messages } = await admin.upcoming(t.stream);
  expect(messages).toMatchObject([{ id: '7', kind: 'scheduled', payload: 'first' }]);
  expect((await admin.find(t.stream, { id: 7 })).matches).toMatchObject([{ payload: 'first' }]);
  expect(await admin.cancelSchedule(t.stream, { id: 7, confirm: true })).toBe(true);
  expect(await streams.cancel(t.stream, 7)).toBe(false);

  for (const round of range(2)) {
    await later(round, 10);
    await until(() => Handler.calls.length > round);
  }
  await untilSuspended(app, t.stream, 0);
  expect(Handler.payloads).toEqual([0, 1]);
  expect(await streams.cancel(t.stream, 7)).toBe(false);
  expect(await t.redis.exists(`{${t.stream}}:scheduled`)).toBe(0);
});

scenario("a repeat is found by its name where that is a schedule's own id too", async (t) => {
  const { streams, admin } = await t.boot();
  await streams.repeat(t.stream, 'charge', { name: '42', every: '30d' });
  await streams.schedule(t.stream, 'reminder', { id: 42, delay: '1h' });
  const query = { id: '42', confirm: true };
  expect(await admin.runRepeat(t.stream, query)).toMatch(/^\d+-\d+$/);
  expect(await admin.cancelSchedule(t.stream, { ...query, isRepeat: true })).toBe(true);
  expect((await admin.upcoming(t.stream)).messages).toMatchObject([{ payload: 'reminder' }]);
});
