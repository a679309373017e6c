// An app on the release that wrote format 1. It leaves work in every state, tells its parent what
// its handlers saw, and waits to be killed. make.js runs it beside a build of that release.
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import {
  QueueHandler,
  RedisMessagingAdmin,
  RedisMessagingModule,
  RedisQueues,
  RedisStreams,
  UnrecoverableError,
} from './out/libs/redis-messaging/src/index.js';

const [connection, prefix] = process.argv.slice(2);
const RETRY = { retries: 3, backoff: '1h' };
const runs = {};
const ids = {};

/** Stores the step "charge". The end of the message's name says how the step "ship" goes. */
async function handle({ name }, ctx) {
  const charge = await ctx.step('charge', (key) => ({ key, amount: 49.99, note: 'é "😀"\n' }));
  await ctx.step('notify', () => undefined);
  await ctx.step('ship', (shipKey) => {
    const isRedriven = name in runs;
    runs[name] = { id: ctx.id, charge, shipKey, isRedriven };
    if (name.endsWith('held') || isRedriven) return new Promise(() => {});
    if (name.endsWith('retry')) throw withFixedStack(new Error('The carrier is down.'));
    if (/dead|redriven/.test(name)) throw withFixedStack(new UnrecoverableError('No address.'));
  });
}

/** A real stack would hold the paths of the machine that made the fixture. */
function withFixedStack(error) {
  error.stack = `${error.name}: ${error.message}\n    at handle (file:///app/orders.js:1:1)`;
  return error;
}

async function until(condition) {
  while (!(await condition())) await sleep(20);
}

class Emails {
  send(job, ctx) {
    return handle(job, ctx);
  }
}
const send = Object.getOwnPropertyDescriptor(Emails.prototype, 'send');
QueueHandler('emails', RETRY)(Emails.prototype, 'send', send);

const app = await NestFactory.createApplicationContext(
  {
    module: class App {},
    imports: [RedisMessagingModule.forRoot({ connection, prefix, lease: '2s' })],
    providers: [Emails],
  },
  { logger: false },
);
const [streams, queues, admin] = [RedisStreams, RedisQueues, RedisMessagingAdmin].map((service) =>
  app.get(service),
);

async function add(stream, name, options) {
  ids[name] = await streams.add(stream, { name }, options);
}

async function letterOf(stream, name) {
  return (await admin.deadLetters(stream)).find(({ payload }) => payload.name === name);
}

async function redrive(stream, name) {
  await until(() => letterOf(stream, name));
  await admin.redrive(stream, { ids: [(await letterOf(stream, name)).id] });
}

async function count(stream, group, state) {
  const entries = await admin.pending(stream, { group });
  return entries.filter((entry) => entry.state === state).length;
}

await (await streams.consume('orders', { group: 'audit' }, () => {})).stop();
await streams.consume('orders', { group: 'billing', concurrency: 5, ...RETRY }, handle);
await add('orders', 'order-done', { dedupeKey: 'order-1', dedupeFor: '24h' });
await add('orders', 'order-retry', { key: 'ann', headers: { tenant: 'acme' }, ttl: '24h' });
for (const name of ['order-dead', 'order-redriven', 'order-held']) await add('orders', name);
await redrive('orders', 'order-redriven');

const due = { delay: '1h', ttl: '24h', key: 'bob', headers: { tenant: 'initech' } };
ids['order-due'] = await streams.schedule('orders', { name: 'order-due' }, due);
const later = { delay: '10d', dedupeKey: 'reminder-1', dedupeFor: '24h' };
ids['order-later'] = await streams.schedule('orders', { name: 'order-later' }, later);

const ordered = { group: 'billing', ordered: true, concurrency: 5, ...RETRY };
await streams.consume('ledger', ordered, handle);
for (const name of ['a1-retry', 'b1-held', 'a2', 'b2', 'a3']) {
  await add('ledger', name, { key: name[0] });
}

await streams.consume('refunds', { group: 'billing' }, handle);
await add('refunds', 'refund-redriven');
await until(() => letterOf('refunds', 'refund-redriven'));
await admin.pause('refunds', { group: 'billing' });
await redrive('refunds', 'refund-redriven');
await add('refunds', 'refund-paused');

for (const name of ['job-retry', 'job-dead', 'job-held']) await queues.push('emails', { name });
await until(() => runs['job-held']);
for (const name of ['job-1', 'job-2', 'job-3']) await queues.push('emails', { name });

await until(
  async () =>
    runs['order-held'] &&
    runs['b1-held'] &&
    runs['order-redriven'].isRedriven &&
    (await letterOf('orders', 'order-dead')) &&
    (await letterOf('emails', 'job-dead')) &&
    (await count('orders', 'billing', 'retrying')) === 1 &&
    (await count('emails', 'emails', 'retrying')) === 1 &&
    (await count('ledger', 'billing', 'retrying')) === 1 &&
    (await count('ledger', 'billing', 'waiting')) === 3,
);
process.send({ ids, runs });
