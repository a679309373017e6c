// An app on the release that wrote format 2. It leaves work in every state, tells its parent what
// its handlers did, and waits to be killed. make.js runs it beside a build of that release.
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import {
  RedisMessagingAdmin,
  RedisMessagingModule,
  RedisStreams,
  UnrecoverableError,
} from 'nestjs-redis-messaging';
import {
  migrationSql,
  Outbox,
  RedisMessagingPostgresModule,
} from 'nestjs-redis-messaging/postgres';
import pg from 'pg';
import { RelayWriter } from './out/libs/redis-messaging/src/streams/relay-writer.js';
import { Edits, GROUP, packed, shop } from './shop.js';

const [connection, prefix, database] = process.argv.slice(2);
const redis = new Redis(connection);
const pool = new pg.Pool({ connectionString: database });
const ids = {};
const effects = {};

const hang = () => new Promise(() => {});
const fail = () => Promise.reject(withFixedStack(new Error('The provider is down.')));
const refuse = () => Promise.reject(withFixedStack(new UnrecoverableError('No address.')));

/** The side effects that don't succeed. */
const FATES = {
  'woken ship': hang,
  'booked ship': hang,
  'undoing ship': refuse,
  'undoing release': hang,
  'undo-retry ship': refuse,
  'undo-retry refund': fail,
  'undone ship': refuse,
  'recharging ship': refuse,
  'job-running ship': hang,
  'job-failed ship': refuse,
  'child-running ship': hang,
  'child-retry ship': fail,
  'b1 ship': refuse,
  'c1 ship': hang,
  'mail-running ship': hang,
  'sweep tick': hang,
};

async function perform(name, action, details) {
  effects[`${name} ${action}`] = details;
  await FATES[`${name} ${action}`]?.();
}

/** A real stack would hold the paths of the machine that made the fixture. */
function withFixedStack(error) {
  error.stack = `${error.name}: ${error.message}\n    at handle (file:///app/shop.js:1:1)`;
  return error;
}

async function until(condition) {
  while (!(await condition())) await sleep(20);
}

const app = await NestFactory.createApplicationContext(
  {
    module: class App {},
    imports: [
      RedisMessagingModule.forRoot({ connection, prefix, lease: '2s' }),
      RedisMessagingPostgresModule.forRoot({ connection: database }),
    ],
    providers: [shop(pool, perform)],
  },
  { logger: false },
);
const [streams, admin, outbox] = [RedisStreams, RedisMessagingAdmin, Outbox].map((service) =>
  app.get(service),
);

async function add(stream, name, plan, options) {
  ids[name] = await streams.add(stream, { name, ...plan }, options);
}

async function submit(name, plan) {
  const job = await streams.submit('orders', { name, ...plan }, { ...GROUP, dedupeKey: name });
  ids[name] = job.id;
  return job;
}

async function debounce(stream, name, debounceKey, delay) {
  ids[name] = await streams.schedule(stream, { name }, { debounceKey, delay, maxDelay: '30d' });
}

async function letterOf(stream, name) {
  return (await admin.deadLetters(stream)).find(({ payload }) => payload.name === name);
}

/** Waits until the stream's group has so many messages in each state. */
function untilCounts(stream, { suspended = 0, ...pending }) {
  return until(async () => {
    const [stats] = (await admin.stats(stream)).groups;
    const entries = await admin.pending(stream, GROUP);
    const count = (wanted) => entries.filter(({ state }) => state === wanted).length;
    return (
      stats.suspended === suspended &&
      Object.entries(pending).every(([state, wanted]) => count(state) === wanted)
    );
  });
}

async function transaction(work) {
  const tx = await pool.connect();
  await tx.query('BEGIN');
  await work(tx);
  await tx.query('COMMIT');
  tx.release();
}

// Waits and signals.
await add('orders', 'asleep', { sleep: '1h' }, { key: 'ann', headers: { tenant: 'acme' } });
await add('orders', 'timed-out', { timeout: '1h' });
for (const name of ['awaiting', 'woken', 'signalled', 'outbox-signalled']) {
  await add('orders', name, { timeout: '3d' });
}
await untilCounts('orders', { suspended: 6 });
for (const name of ['woken', 'unread', 'unsent']) {
  await streams.signal(packed('orders', name), `parcel of ${name}`);
}

// Undo.
for (const name of ['undoing', 'undo-retry', 'undone', 'recharging']) await add('orders', name);
await until(() => letterOf('orders', 'recharging'));
FATES['recharging charge'] = hang;
for (const action of ['charge', 'ship']) delete effects[`recharging ${action}`];
await admin.redrive('orders', { ids: [(await letterOf('orders', 'recharging')).id] });

// Jobs and children.
for (const name of ['job-done', 'job-failed', 'job-running']) await submit(name);
await submit('job-asleep', { sleep: '30d' });
const children = [
  { name: 'child-done' },
  { name: 'child-running' },
  { name: 'child-retry' },
  { name: 'child-asleep', sleep: '1h' },
];
await submit('parent', { children });

// Ordered keys: one is suspended, a dead letter holds one, and one is running.
await add('ledger', 'a1', { timeout: '3d' }, { key: 'a' });
for (const name of ['b1', 'c1', 'a2', 'b2', 'c2', 'a3', 'b3']) {
  await add('ledger', name, {}, { key: name[0] });
}

// Lines, behind the handler's only slot.
await add('mail', 'mail-running', {}, { key: 'cy' });
await until(() => effects['mail-running ship']);
for (const priority of ['low', 'normal', 'high']) {
  for (const turn of ['ann-1', 'ann-2', 'bob-1']) {
    await add('mail', `${priority}-${turn}`, {}, { key: turn.slice(0, 3), priority });
  }
}

// Repeats and debounces.
const digest = { name: 'digest', every: '90m', key: 'ann', headers: { tenant: 'acme' } };
await streams.repeat('reminders', { name: 'digest' }, digest);
const chime = { name: 'chime', cron: '0 * * * *', timeZone: 'Europe/Berlin' };
await streams.repeat('reminders', { name: 'chime' }, chime);
for (const [kind, stream] of Object.entries({ plain: 'reminders', typed: Edits.types.renamed })) {
  await debounce(stream, `${kind}-replaced`, 'due', '1h');
  await debounce(stream, `${kind}-due`, 'due', '1h');
  await debounce(stream, `${kind}-later`, 'later', '10d');
}

// The inbox, and an outbox row that Redis refuses, with another that is held behind it.
await add('orders', 'booked', { isBooked: true });
await redis.set(`${prefix}invoices`, 'no stream');
await transaction(async (tx) => {
  for (const name of ['set-aside', 'held']) await outbox.add(tx, 'invoices', name, { key: 'ann' });
});
await until(async () => (await admin.outbox.stats()).held === 1);
await redis.del(`${prefix}invoices`);

// A batch for two streams, of which the relay reaches only the first.
const { send } = Object.getOwnPropertyDescriptors(RelayWriter.prototype);
RelayWriter.prototype.send = function (keys, ...rest) {
  return keys.name === 'receipts' ? hang() : send.value.call(this, keys, ...rest);
};
await transaction(async (tx) => {
  for (const name of ['batch-1', 'batch-2']) {
    for (const stream of ['sales', 'receipts']) await outbox.add(tx, stream, name);
  }
});
await until(() => redis.xlen(`${prefix}sales`));

// Rows of each kind that wait behind that batch.
await transaction(async (tx) => {
  await outbox.add(tx, 'sales', 'waiting', { dedupeKey: 'once', ttl: '24h' });
  await outbox.add(tx, 'sales', 'duplicate', { dedupeKey: 'once' });
  await outbox.schedule(tx, 'reminders', { name: 'outbox-due' }, { delay: '1h' });
  const later = { name: 'outbox-later' };
  ids[later.name] = await outbox.schedule(tx, 'reminders', later, { delay: '10d' });
  await outbox.signal(tx, packed('orders', 'outbox-signalled'), 'parcel of outbox-signalled');
  await outbox.publish(tx, 'news', 'published');
});

await until(() => Object.keys(FATES).every((each) => effects[each] || each === 'recharging ship'));
await until(async () => (await letterOf('orders', 'undone')) && letterOf('orders', 'job-failed'));
await until(() => letterOf('ledger', 'b1'));
await streams.job('orders', ids['job-done']).result();
await untilCounts('orders', { suspended: 7, retrying: 1 });
await untilCounts('parts', { suspended: 1, retrying: 1 });
await untilCounts('ledger', { suspended: 1, waiting: 5 });
await untilCounts('mail', { waiting: 9 });

// What comes during a pause has yet to start when the app dies. A consumer learns of it in a second.
await admin.pause('orders', GROUP);
await sleep(2000);
await streams.signal(packed('orders', 'signalled'), 'parcel of signalled');
await add('orders', 'unread', { timeout: '3d' });
await submit('job-queued');
await (await submit('job-cancelled')).cancel();
process.send({ ids, effects, tables: migrationSql() });
