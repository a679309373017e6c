import { expect } from '@jest/globals';
import { ConfirmationRequiredError } from 'nestjs-redis-messaging';
import {
  BY_GROUP,
  effects,
  giveUp,
  LONG,
  partHandler,
  partsOf,
  signalOf,
  untilFinished,
  untilState,
  untilSuspended,
} from '../support/flows.js';
import { decline } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const ONCE = { retries: 0 };
const ALL = { ...BY_GROUP, all: true };

async function questionOf(call) {
  const error = await call.catch((thrown) => thrown);
  expect(error).toBeInstanceOf(ConfirmationRequiredError);
  return error;
}

/** The payload says how far an order gets, and whether it then fails or waits. */
function orders(t, options = ONCE) {
  const { log, undoable, final } = effects();
  const handler = t.handler(options, async ({ upTo, waits }, ctx) => {
    if (upTo !== 'nothing') await undoable(ctx, 'charge');
    if (upTo === 'ship') await final(ctx, 'ship');
    if (waits) await ctx.waitFor('packed', signalOf(t).for(ctx.id), LONG);
    else decline();
  });
  return { log, handler };
}

async function submitEach(t, app, payloads, state) {
  const jobs = [];
  for (const payload of payloads) {
    jobs.push(await app.streams.submit(t.stream, payload, BY_GROUP));
    await untilState(jobs.at(-1), state);
  }
  return jobs;
}

/** A parent that has charged, and waits for three children that wait for a signal. */
async function family(t, afterWait = () => undefined) {
  const { log, undoable } = effects();
  const parent = t.handler(ONCE, async (_, ctx) => {
    await undoable(ctx, 'charge');
    await Promise.all([
      ctx.children('payouts', partsOf(t), [1, 2, 3], BY_GROUP),
      ctx.waitFor('news', signalOf(t).for(1), LONG).then(afterWait),
    ]);
  });
  const app = await t.boot([partHandler(t, {}, (_, ctx) => ctx.sleep('rest', '1h'))]);
  const parents = await t.boot([parent]);
  const [job] = await submitEach(t, app, [1], 'suspended');
  await untilSuspended(app, partsOf(t), 3);
  return { app, parents, job, log };
}

scenario('discard deletes nothing until it is told what to do about steps to undo', async (t) => {
  const { log, handler } = orders(t);
  const app = await t.boot([handler]);
  const [, job] = await submitEach(t, app, [{ upTo: 'nothing' }, { upTo: 'charge' }], 'failed');
  const ids = (await app.admin.deadLetters(t.stream)).map(({ id }) => id);
  for (const options of [{}, { confirm: true }, { ids }]) {
    await expect(app.admin.discard(t.stream, options)).rejects.toMatchObject({
      code: 'STEPS_TO_UNDO',
      message: expect.stringMatching(/^1 of these 2 .*undo: true.*undo: false/),
    });
  }
  const { confirmation } = await questionOf(app.admin.discard(t.stream, { undo: false }));
  await expect(app.admin.discard(t.stream, { undo: true, confirm: confirmation })).rejects.toThrow(
    /another call/,
  );
  expect(await app.admin.countDeadLetters(t.stream)).toBe(2);

  const record = `{${t.stream}}:job:${job.id}`;
  expect(await t.redis.pttl(record)).toBe(-1);
  expect(await app.admin.discard(t.stream, { undo: false, confirm: confirmation })).toBe(2);
  expect(await t.redis.pttl(record)).toBeGreaterThan(0);
  expect(await t.redis.exists(`{${t.stream}}:dlq-keeps`)).toBe(0);
  expect(log).toEqual(['charge']);
});

scenario('discard undoes past a point of no return only for a letter that is named', async (t) => {
  const { log, handler } = orders(t);
  const app = await t.boot([handler]);
  const payloads = ['nothing', 'charge', 'ship'].map((upTo) => ({ upTo }));
  const [, charged, shipped] = await submitEach(t, app, payloads, 'failed');

  const ofAll = await questionOf(app.admin.discard(t.stream, { undo: true }));
  expect(ofAll).toMatchObject({ messages: 2, unsettled: 1, spared: 1 });
  expect(ofAll.consequence).toMatch(/1 more are past their point of no return/);
  expect(await app.admin.discard(t.stream, { undo: true, confirm: ofAll.confirmation })).toBe(2);
  await untilState(charged, 'cancelled');
  const [left, ...others] = await app.admin.deadLetters(t.stream);
  expect([left.messageId, left.reason, others]).toEqual([shipped.id, 'failed', []]);

  const named = { undo: true, ids: [left.id] };
  const { consequence, confirmation } = await questionOf(app.admin.discard(t.stream, named));
  expect(consequence).toMatch(/will stand: "ship"\./);
  expect(await app.admin.discard(t.stream, { ...named, confirm: confirmation })).toBe(1);
  expect(await untilState(shipped, 'cancelled')).toMatchObject({ standing: ['ship'] });
  expect(log.filter((line) => line === 'undo charge')).toHaveLength(2);
  expect(await app.admin.deadLetters(t.stream)).toEqual([]);
});

scenario('a letter of format 2 with a step that was not undone needs the choice too', async (t) => {
  const { log, handler } = orders(t);
  const app = await t.boot([handler]);
  const error = '{"name":"Error","message":"Down."}';
  const steps = `{"begin":"charge","generation":0}\n["charge",1]\n{"undoing":"failed","attempts":1,"error":${error}}\n{"undo":"charge"}\n`;
  const record = { id: '1-0', group: GROUP, reason: 'failed', error, attempts: 1, steps };
  const fields = Object.entries(record).flatMap(([name, value]) => [`_dlq.${name}`, value]);
  await t.redis.xadd(`{${t.stream}}:dlq`, '*', '_payload', '{"upTo":"charge"}', ...fields);

  await expect(app.admin.discard(t.stream, { confirm: true })).rejects.toThrow(/undo: true/);
  expect(await app.admin.discard(t.stream, { undo: true, confirm: true })).toBe(1);
  await untilFinished(app, t.stream);
  expect([log, await app.admin.deadLetters(t.stream)]).toEqual([['undo charge'], []]);
});

scenario("discard has cancelled a letter's children by the time it resolves", async (t) => {
  const { app, job, log } = await family(t, decline);
  await app.streams.signal(signalOf(t).for(1));
  await untilState(job, 'failed');
  await app.admin.discard(t.stream, { undo: true, confirm: true });
  expect(await app.groupStats(partsOf(t), GROUP)).toMatchObject({ suspended: 0 });
  await untilState(job, 'cancelled');
  expect(log).toEqual(['charge', 'undo charge']);
});

scenario('skip spares what is past its point of no return, unless it is not to undo', async (t) => {
  const { log, handler } = orders(t);
  const app = await t.boot([handler]);
  const payloads = ['charge', 'ship'].map((upTo) => ({ upTo, waits: true }));
  const [charged, shipped] = await submitEach(t, app, payloads, 'suspended');
  await app.streams.add(t.stream, payloads[1]);
  await untilSuspended(app, t.stream, 3);

  const question = await questionOf(app.admin.skip(t.stream, ALL));
  expect(question).toMatchObject({ messages: 1, unsettled: 1, spared: 2 });
  const agreed = { ...ALL, confirm: question.confirmation };
  await expect(app.admin.skip(t.stream, { ...agreed, undo: false })).rejects.toThrow(
    /another call/,
  );
  expect(await app.admin.skip(t.stream, agreed)).toBe(1);
  await untilState(charged, 'cancelled');
  expect(await app.admin.skip(t.stream, { ...ALL, confirm: true })).toBe(0);
  expect((await questionOf(app.admin.skip(t.stream, ALL))).consequence).toMatch(/drop nothing: 2/);

  expect(await app.admin.skip(t.stream, { ...ALL, undo: false, confirm: true })).toBe(2);
  expect(await shipped.status()).toMatchObject({
    state: 'cancelled',
    standing: ['charge', 'ship'],
  });
  await untilFinished(app, t.stream);
  expect(log.filter((line) => line === 'undo charge')).toHaveLength(1);
  expect(await app.admin.deadLetters(t.stream)).toEqual([]);
});

scenario(
  "a child that is skipped with no undo frees its key, and stops its parent's undo",
  async (t) => {
    const { log, undoable } = effects();
    const parent = t.handler(ONCE, async (_, ctx) => {
      await undoable(ctx, 'charge');
      await ctx.child('payout', partsOf(t), 'child', { ...BY_GROUP, key: 'a' });
    });
    const child = partHandler(t, { ordered: true }, async (payload, ctx) => {
      if (payload !== 'child') return void log.push(payload);
      await undoable(ctx, 'pay');
      await ctx.sleep('rest', '1h');
    });
    const app = await t.boot([parent, child]);
    await app.streams.add(t.stream, 1);
    await untilSuspended(app, partsOf(t));
    const [{ id }] = await app.admin.entries(partsOf(t));
    await app.streams.add(partsOf(t), 'next', { key: 'a' });

    await app.admin.skip(partsOf(t), { ...BY_GROUP, id, undo: false, confirm: true });
    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([{ notUndone: ['charge'] }]);
    await until(() => log.includes('next'));
    expect(log).toEqual(['charge', 'pay', 'next']);
  },
);

scenario(
  'cancelJob undoes a failed job, and says why it leaves one that has shipped',
  async (t) => {
    const app = await t.boot([orders(t).handler]);
    const payloads = ['nothing', 'charge', 'ship'].map((upTo) => ({ upTo }));
    const [plain, charged, failed] = await submitEach(t, app, payloads, 'failed');
    const [waiting] = await submitEach(t, app, [{ upTo: 'ship', waits: true }], 'suspended');
    const cancel = ({ id }, confirm) => app.admin.cancelJob(t.stream, { id, confirm });

    expect(await cancel(plain)).toBe(false);
    expect(await cancel(charged, (await questionOf(cancel(charged))).confirmation)).toBe(true);
    await untilState(charged, 'cancelled');
    for (const job of [failed, waiting]) {
      const { messages, consequence } = await questionOf(cancel(job));
      expect([messages, consequence]).toEqual([
        0,
        expect.stringMatching(/no return, since "ship"/),
      ]);
      expect(await cancel(job, true)).toBe(false);
    }
  },
);

scenario("redrive's question says what would become of each kind of letter", async (t) => {
  const { undoable } = effects();
  const app = await t.boot([
    t.handler(ONCE, async (end, ctx) => {
      if (end !== 'fresh')
        await undoable(ctx, 'charge', undefined, () => end === 'cancelled' && decline());
      if (end === 'cancelled') return ctx.cancel('Never packed.');
      return end === 'undone' ? giveUp() : decline();
    }),
  ]);
  await app.addAll(t.stream, ['fresh', 'kept', 'kept', 'undone', 'cancelled']);
  await app.untilDeadLetters(t.stream, 5);
  expect((await questionOf(app.admin.redrive(t.stream, { confirm: false }))).consequence).toMatch(
    /1 would start .*; 2 would go on from where .*; 1 would run their undone .*; 1 were cancelled/,
  );
});

scenario(
  'removeGroup refuses to drop a parent of three payouts, until it is skipped',
  async (t) => {
    const { app, parents, job, log } = await family(t);
    await parents.close();
    await app.admin.seek(t.stream, { ...BY_GROUP, to: 'new', confirm: true });
    const remove = () => app.admin.removeGroup(t.stream, { ...BY_GROUP, confirm: true });
    const refusal = { code: 'STEPS_TO_UNDO', message: expect.stringMatching(/^1 message.*skip/) };
    await expect(remove()).rejects.toMatchObject(refusal);

    // Its undo is now due, and no process is there to run it.
    await app.admin.skip(t.stream, { ...ALL, confirm: true });
    await expect(remove()).rejects.toMatchObject(refusal);
    expect(await app.admin.skip(t.stream, { ...ALL, undo: false, confirm: true })).toBe(1);
    expect(await remove()).toBe(0);
    expect(await job.status()).toMatchObject({
      state: 'cancelled',
      standing: ['charge', 'payouts'],
    });
    expect(log).toEqual(['charge']);
  },
);

scenario(
  "removeGroup counts letters and a dead process's messages, and a seek keeps both",
  async (t) => {
    const app = await t.boot();
    const workers = await t.boot([orders(t).handler]);
    await submitEach(t, app, [{ upTo: 'charge' }], 'failed');
    await workers.close();
    const retriers = await t.boot([orders(t, { retries: 1, backoff: '1h' }).handler]);
    const [held, released] = await submitEach(
      t,
      app,
      [{ upTo: 'charge' }, { upTo: 'ship' }],
      'retrying',
    );
    await retriers.close();
    await t.redis.xclaim(t.stream, GROUP, 'gone:lease=1', 0, held.id);
    await t.redis.xclaim(t.stream, GROUP, '_released', 0, released.id);
    await until(async () => (await app.groupStats(t.stream, GROUP)).consumers === 0);
    const moved = await app.admin.seek(t.stream, { ...BY_GROUP, to: 'new', confirm: true });
    expect(moved.skipped).toBe(0);

    const remove = () => app.admin.removeGroup(t.stream, BY_GROUP);
    await expect(remove()).rejects.toThrow(/^2 message\(s\) and 1 dead letter/);
    expect(await app.admin.skip(t.stream, { ...ALL, undo: false, confirm: true })).toBe(2);
    await expect(remove()).rejects.toThrow(/^1 dead letter.*discard the letters with undo: false/);
    await app.admin.discard(t.stream, { undo: false, confirm: true });
    expect(await remove()).toBe(0);
  },
);

scenario(
  'deadLetterMaxAge spares the letters with steps to undo, and reads each once',
  async (t) => {
    const workers = await t.boot([orders(t).handler]);
    const payloads = ['charge', 'nothing', 'ship', 'nothing'].map((upTo) => ({ upTo }));
    const jobs = await submitEach(t, workers, payloads, 'failed');
    const letters = await workers.admin.deadLetters(t.stream);
    // As for a letter of format 2.
    const keeps = `{${t.stream}}:dlq-keeps`;
    expect(await t.redis.hdel(keeps, letters[2].id)).toBe(1);

    const app = await t.boot([], { retention: { [t.stream]: { deadLetterMaxAge: 1 } } });
    await until(async () => (await t.redis.xlen(`{${t.stream}}:dlq`)) <= 2);
    expect(await app.admin.deadLetters(t.stream)).toEqual([letters[0], letters[2]]);
    expect(await t.redis.hgetall(`{${t.stream}}:dlq-counts`)).toEqual({ [GROUP]: '2' });
    expect(await t.redis.hget(keeps, 'passed')).toBe(letters[2].id);
    expect(await jobs[0].cancel()).toBe(true);
  },
);

scenario('retryNow runs suspended handlers again, and ends no wait', async (t) => {
  const { log, final } = effects();
  let [hasWait, runs] = [true, 0];
  const app = await t.boot([
    t.handler({}, async (_, ctx) => {
      runs++;
      await final(ctx, 'charge');
      if (hasWait) await ctx.sleep('rest', '1h');
      await final(ctx, 'ship');
    }),
  ]);
  await app.streams.add(t.stream, 1);
  await untilSuspended(app, t.stream);
  expect(await app.admin.retryNow(t.stream, ALL)).toBe(0);
  const query = { ...ALL, state: 'suspended' };
  const { confirmation } = await questionOf(app.admin.retryNow(t.stream, query));
  expect(await app.admin.retryNow(t.stream, { ...query, confirm: confirmation })).toBe(1);
  await until(() => runs === 2);
  await untilSuspended(app, t.stream);
  expect(log).toEqual(['charge']);

  hasWait = false;
  await app.admin.retryNow(t.stream, { ...query, confirm: true });
  await untilFinished(app, t.stream);
  expect(log).toEqual(['charge', 'ship']);
});
