// Makes fixture.json: what the released shop leaves in Redis when it dies with orders at each stage.
// Build a checkout of 109a71c with `npm run setup`, and then: node test/shop/released/make.js <its folder>
import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { dump } from '../../formats/dump.js';

Error.stackTraceLimit = 0; // A stored stack would name this machine's folders.

const released = (path) => import(pathToFileURL(resolve(process.argv[2], path)).href);
const source = (name) => released(`build/apps/shop/src/${name}.js`);

const server = await (await released('build/tools/redis/index.js')).startRedis();
process.env.REDIS_URL = server.url;
const { Test } = await released('node_modules/@nestjs/testing/index.js');
const { Redis } = await released('node_modules/ioredis/built/index.js');
const imports = [
  (await source('web.module')).WebModule,
  (await source('worker.module')).WorkerModule,
];
const app = (await Test.createTestingModule({ imports }).compile()).createNestApplication({
  logger: false,
});
await app.listen(0, '127.0.0.1');
const url = await app.getUrl();

const ids = {};
const outage = () => Promise.reject(new Error("Stream isn't writeable"));
const hang = () => new Promise(() => {});

/** Replaces a provider's method, for the named orders only. */
function replace(provider, method, faults) {
  const real = provider[method].bind(provider);
  provider[method] = (order, ...rest) => {
    const name = Object.keys(faults).find((each) => ids[each] === order.id);
    return name ? faults[name](() => real(order, ...rest)) : real(order, ...rest);
  };
}

const payments = app.get((await source('stand-ins/fake-payments')).FakePayments);
const carrier = app.get((await source('stand-ins/fake-carrier')).FakeCarrier);
const orders = app.get((await source('orders/orders')).Orders);
replace(payments, 'refund', { refunding: hang, refundFailed: outage });
replace(carrier, 'ship', {
  shipping: (ship) => ship().then(hang),
  parcelLeft: (ship) => ship().then(outage),
});

const post = (path, body = {}) =>
  fetch(`${url}${path}?user=ada`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(body),
  });

async function reaches(name, what) {
  const order = { userId: 'ada', id: ids[name] };
  while (!(await orders.historyOf(order)).some((change) => change.what === what)) await sleep(50);
}

async function buy(name, card, until, ...then) {
  ids[name] = (await (await post('/orders', { item: 'Stoneware mug', card })).json()).id;
  await reaches(name, until);
  for (const action of then) await action(name);
}

const pack = (name) => post(`/warehouse/${ids[name]}/packed`);
const cancel = (name) => post(`/orders/${ids[name]}/cancel`);
const fails = (name) => reaches(name, 'failed');
const ships = (name) => reaches(name, 'shipped');

await buy('unanswered', 'tok_ok', 'failed');
await buy('declined', 'tok_failing', 'failed');
await buy('refundFailed', 'tok_ok', 'charged', cancel, fails);
await buy('parcelLeft', 'tok_ok', 'charged', pack, fails);
for (const name of ['toPack', 'toCancel']) await buy(name, 'tok_ok', 'charged');
await buy('halfCancelled', 'tok_ok', 'charged', (name) =>
  orders.decide({ id: ids[name] }, 'cancelled'),
);
await buy('refunding', 'tok_ok', 'charged', cancel);
await buy('shipping', 'tok_ok', 'charged', pack, ships);
await buy('shipped', 'tok_ok', 'charged', pack, ships);
await buy('charging', 'tok_slow', 'charged');
await sleep(500);

// dump.js knows no sets, which only the shop has.
const redis = new Redis(server.url, { protocol: 2 });
const sets = [];
for (const key of await redis.keys('shop:*')) {
  if ((await redis.type(key)) !== 'set') continue;
  sets.push(['SADD', key, ...(await redis.smembers(key))]);
  await redis.del(key);
}
const commands = [...sets, ...(await dump(redis, Date.now()))];
const filepath = join(import.meta.dirname, 'fixture.json');
const options = { ...(await resolveConfig(filepath)), filepath };
writeFileSync(filepath, await format(JSON.stringify({ ids, commands }), options));
await server.stop();
process.exit(0);
