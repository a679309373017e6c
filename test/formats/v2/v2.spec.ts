import { expect } from '@jest/globals';
import { viewGroup } from '../../support/outside-view.js';
import { payloadsIn, sharedPostgres } from '../../support/postgres.js';
import { scenarios } from '../../support/suite.js';
import { until } from '../../support/until.js';
import { loadFixture } from '../load.js';
import { Edits, GROUP, packed, shop } from './shop.js';

interface Effect {
  id: string;
  key?: string;
  headers?: object;
  type?: string;
  stepKey?: string;
  /** What the handler had from earlier steps and waits. */
  given?: any;
}

interface Report {
  /** The last start of each side effect, by the message's name and the action. */
  effects: Record<string, Effect>;
}

const database = sharedPostgres();
const scenario = scenarios();

const HOUR = 3_600_000;
/** By then the retries, the short waits and one tick of each repeat are due. */
const AGE = 2 * HOUR;
const WHOLE = ['reserve', 'charge', 'ship'];
const MAILS = ['high', 'normal', 'low'].flatMap((priority) =>
  ['ann-1', 'ann-2', 'bob-1'].map((turn) => `${priority}-${turn}`),
);

const each = (names, actions) => Object.fromEntries(names.map((name) => [name, actions]));

/** What each message has left to do, and does by itself. */
const UNPROMPTED = {
  ...each(['asleep', 'timed-out', 'woken', 'signalled', 'outbox-signalled', 'booked'], ['ship']),
  ...each(['job-running', 'parent', 'child-running', 'child-retry', 'child-asleep'], ['ship']),
  ...each(['c1', 'mail-running'], ['ship']),
  ...each(['unread', 'job-queued', 'c2', 'plain-due', 'typed-due', 'outbox-due'], WHOLE),
  ...each(['digest', ...MAILS], WHOLE),
  undoing: ['release'],
  'undo-retry': ['refund', 'release'],
  recharging: ['charge', 'ship'],
  report: ['tick'],
};

/** What the others do once they are signalled, redriven, cancelled or added. */
const PROMPTED = {
  ...each(['awaiting', 'a1'], ['ship']),
  ...each(['unsent', 'undone', 'job-failed', 'a2', 'a3', 'b1', 'b2', 'b3'], WHOLE),
  'job-asleep': ['refund', 'release'],
};

/** These tick on while the test runs. */
const TICKING = ['sweep', 'hourly', 'chime'];

scenario('what format 2 left is finished, with the same ids, order and steps', async (t) => {
  const db = database(t);
  const { prefix, ids, effects: before } = await loadFixture<Report>(t.redis, 'v2', AGE, db.pool);
  const effects: (Effect & { name: string; action: string })[] = [];
  const perform = async (name, action, effect) => void effects.push({ name, action, ...effect });
  const effectOf = (name, action = 'ship') =>
    effects.find((effect) => effect.name === name && effect.action === action);
  const names = (pattern) =>
    effects.flatMap(({ name, action }) => (action === 'ship' && pattern.test(name) ? name : []));
  const expectDone = async (wanted: Record<string, string[]>) => {
    const isDone = () => Object.entries(wanted).every(([name, all]) => effectOf(name, all.at(-1)));
    await until(isDone, 30_000).catch(() => undefined);
    const done = {};
    for (const { name, action } of effects) {
      if (!TICKING.includes(name)) (done[name] ??= []).push(action);
    }
    expect(done).toEqual(wanted);
  };

  const listener = await t.boot([], { prefix, consume: false });
  const subscribed = t.gate();
  const news = t.collect(
    listener.pubsub.observe('news', { onSubscribed: () => subscribed.open() }),
  );
  await subscribed.opened;
  const { streams, admin } = await db.boot(
    [shop(db.pool, perform)],
    { schema: 'redis_messaging' },
    { prefix, lease: '2s' },
  );
  const job = (name) => streams.job('orders', ids[name]);
  const letters = async (stream) =>
    Object.fromEntries((await admin.deadLetters(stream)).map((it) => [it.payload.name, it]));

  expect(await job('job-queued').status()).toMatchObject({ state: 'queued' });
  await admin.resume('orders', GROUP);
  await expectDone(UNPROMPTED);

  // Waits and signals.
  expect(effectOf('asleep')).toMatchObject({ key: 'ann', headers: { tenant: 'acme' } });
  expect(effectOf('timed-out').given.parcel).toBeUndefined();
  expect(await streams.signal(packed('orders', 'unsent'), 'another')).toBe(false);
  await streams.add('orders', { name: 'unsent', timeout: '3d' });
  await streams.signal(packed('orders', 'awaiting'), 'parcel of awaiting');
  await streams.signal(packed('ledger', 'a1'), 'parcel of a1');

  // Undo, and the held key.
  await until(async () => Object.keys(await letters('orders')).length === 4);
  const given = { ...(await letters('orders')), ...(await letters('ledger')) };
  for (const name of ['undoing', 'undo-retry', 'undone', 'job-failed', 'b1']) {
    expect(given[name]).toMatchObject({
      messageId: ids[name],
      reason: 'unrecoverable',
      error: { message: 'No address.' },
      undone: expect.arrayContaining(['reserve', 'charge']),
    });
  }
  await expect(job('job-failed').result()).rejects.toMatchObject({ code: 'JOB_FAILED' });
  expect(await admin.redrive('orders', { ids: [given.undone.id, given['job-failed'].id] })).toBe(2);
  expect(await admin.redrive('ledger')).toBe(1);

  // Jobs and children.
  expect(await job('job-asleep').status()).toMatchObject({
    state: 'suspended',
    progress: 'charged',
  });
  expect(await job('job-asleep').cancel()).toBe(true);
  await expectDone({ ...UNPROMPTED, ...PROMPTED });
  for (const name of ['job-done', 'job-running', 'job-queued', 'job-failed', 'parent']) {
    expect(await job(name).result()).toBe(`${name} has shipped`);
  }
  for (const name of ['job-cancelled', 'job-asleep']) {
    await expect(job(name).result()).rejects.toMatchObject({ code: 'JOB_CANCELLED' });
  }
  const again = await streams.submit('orders', {}, { ...GROUP, dedupeKey: 'job-done' });
  expect(again.id).toBe(ids['job-done']);
  expect(effectOf('parent').given.parts).toMatchObject(
    ['done', 'running', 'retry', 'asleep'].map((it) => ({ value: `child-${it} has shipped` })),
  );
  for (const name of ['woken', 'signalled', 'outbox-signalled', 'unread', 'unsent', 'awaiting']) {
    expect(effectOf(name).given.parcel).toBe(`parcel of ${name}`);
  }

  // Order.
  for (const line of [
    ['a1', 'a2', 'a3'],
    ['b1', 'b2', 'b3'],
    ['c1', 'c2'],
  ]) {
    expect(names(new RegExp(`^${line[0][0]}\\d`))).toEqual(line);
  }
  const levelOf = (name) => name.split('-')[0];
  expect(names(/-(ann|bob)-/).map(levelOf)).toEqual(MAILS.map(levelOf));
  expect(names(/-ann-/)).toEqual(MAILS.filter((name) => name.includes('ann')));

  // Repeats and debounces.
  await until(() => effectOf('hourly', 'tick') && effectOf('chime'));
  await until(() => effects.filter(({ name }) => name === 'sweep').length > 1);
  expect(Date.parse(effectOf('hourly', 'tick').given) % HOUR).toBe(0);
  const lateBy = Date.now() - Date.parse(effectOf('report', 'tick').given);
  expect(Math.floor(lateBy / (HOUR / 6))).toBe(3);
  expect(effectOf('digest')).toMatchObject({ key: 'ann', headers: { tenant: 'acme' } });
  expect(effectOf('typed-due').type).toBe('renamed');
  for (const name of ['digest', 'chime']) {
    expect(await streams.cancelRepeat('reminders', name)).toBe(true);
  }
  for (const [stream, name] of [
    ['reminders', 'plain-later'],
    [Edits.types.renamed, 'typed-later'],
  ]) {
    const options = { debounceKey: 'later', delay: '10d' };
    expect(await streams.schedule(stream, { name }, options)).toBe(ids[name]);
    expect(await streams.cancel(stream, ids[name])).toBe(true);
  }

  // The outbox and the inbox.
  expect(effectOf('booked').given.booking).toBe(ids.booked);
  await until(async () => (await admin.outbox.stats()).backlog === 0 && news.length > 0);
  expect(await admin.outbox.stats()).toMatchObject({ setAside: 1, held: 1 });
  expect(await admin.outbox.setAside()).toMatchObject([
    { stream: 'invoices', key: 'ann', payload: 'set-aside', error: expect.any(String) },
  ]);
  await admin.outbox.resend();
  await until(async () => (await t.redis.xlen(`${prefix}invoices`)) === 2);
  expect(await payloadsIn(t, `${prefix}invoices`)).toEqual(['set-aside', 'held']);
  expect(await payloadsIn(t, `${prefix}sales`)).toEqual(['batch-1', 'batch-2', 'waiting']);
  expect(await payloadsIn(t, `${prefix}receipts`)).toEqual(['batch-1', 'batch-2']);
  expect(await streams.cancel('reminders', ids['outbox-later'])).toBe(true);
  expect(news).toMatchObject([{ payload: 'published' }]);

  // Nothing is left, and nothing has run twice.
  for (const stream of ['orders', 'parts', 'ledger', 'mail', 'reminders', 'edits']) {
    await until(async () => {
      const { pending, unread } = await viewGroup(t.redis, prefix + stream, GROUP.group);
      const [{ suspended }] = (await admin.stats(stream)).groups;
      return pending.length + unread.length + suspended === 0;
    });
  }
  await expectDone({ ...UNPROMPTED, ...PROMPTED });

  // Only a step that was undone gets a new key.
  const redriven = ['undone', 'job-failed', 'b1'];
  const stepOf = { refund: 'charge', release: 'reserve' };
  for (const { name, action, ...effect } of effects) {
    const earlier = before[`${name} ${action}`];
    if (name === 'sweep' && effect.id !== earlier.id) continue;
    const charge = before[`${name} charge`];
    const id = charge?.id ?? (name.endsWith('-due') ? undefined : ids[name]);
    if (id) expect([name, effect.id]).toEqual([name, id]);

    if (redriven.includes(name)) {
      const isSameKey = effect.stepKey === earlier.stepKey;
      expect([name, action, isSameKey]).toEqual([name, action, action === 'ship']);
    } else if (earlier) {
      expect([name, effect]).toEqual([name, earlier]);
    } else if (action in stepOf) {
      const key = before[`${name} ${stepOf[action]}`].stepKey;
      expect([name, effect]).toMatchObject([name, { stepKey: key, given: { key } }]);
    } else if (charge) {
      expect([name, effect.given.charge]).toEqual([
        name,
        { key: charge.stepKey, note: 'é "😀"\n' },
      ]);
    }
  }
  expect(effectOf('sweep', 'tick').id).toBe(before['sweep tick'].id);
  expect(t.logged('error', /^(?!.*No address)/s)).toEqual([]);
});
