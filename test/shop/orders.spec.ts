// The shop's own modules in one process, tested as a user of the package would test them.
import 'reflect-metadata';
import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { RedisMessagingError, RedisStreams, UnrecoverableError } from 'nestjs-redis-messaging';
import { TestMessaging } from 'nestjs-redis-messaging/testing';
import { Database } from '../../apps/shop/src/database.js';
import { UserEvents } from '../../apps/shop/src/notifications/notifications.js';
import { OrderReporter } from '../../apps/shop/src/orders/order-events.js';
import { PlacedOrders } from '../../apps/shop/src/orders/order.js';
import { FakeCarrier } from '../../apps/shop/src/stand-ins/fake-carrier.js';
import { FakePayments } from '../../apps/shop/src/stand-ins/fake-payments.js';
import { WebModule } from '../../apps/shop/src/web.module.js';
import { WorkerModule } from '../../apps/shop/src/worker.module.js';
import { Deferred } from '../../libs/redis-messaging/src/async/deferred.js';
import { startRedis } from '../../tools/redis/index.js';
import { shopClient } from './shop-client.js';

const MUG = { item: 'Stoneware mug' };
const FAILING = { item: 'Hand grinder', card: 'tok_failing' };
const DRIVER_ERROR = "Stream isn't writeable and enableOfflineQueue options is false";
const NO_SALES = { orders: 0, amount: 0 };

let server;
let messaging;
let app;
let ada;
let grace;

beforeEach(async () => {
  // The shop's database is on this server too.
  server = await startRedis();
  process.env.REDIS_URL = server.url;
  messaging = await TestMessaging.start({ url: server.url });
  const builder = Test.createTestingModule({ imports: [WebModule, WorkerModule] });
  const moduleRef = await messaging.attach(builder).compile();
  app = moduleRef.createNestApplication({ logger: false, forceCloseConnections: true });
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();
  [ada, grace] = ['ada', 'grace'].map((user) => shopClient(url, user));
});

afterEach(async () => {
  await app.close();
  await messaging.stop();
  await server.stop();
});

test('an order is reserved, charged, packed, shipped, and later asks for a review', async () => {
  const id = await ada.buy(MUG);
  expect(await storyOf(id)).toBe('warehouse: reserved, charged');
  expect(await ada.get('/sales')).toEqual({ orders: 1, amount: 1800 });

  await Promise.all([pack(id), pack(id)]);
  expect(await storyOf(id)).toBe('shipped: reserved, charged, packed, shipped');
  await messaging.advance('10s');
  expect(await storyOf(id)).toBe('shipped: reserved, charged, packed, shipped, review');
  expect(toldTo('ada')).toEqual(['Stoneware mug has shipped', 'Stoneware mug awaits your review']);
});

test('a cancel refunds, leaves no dead letter, and keeps the warehouse from shipping', async () => {
  const id = await ada.buy(MUG);
  await messaging.settled();
  expect([await cancel(id), await cancel(id)]).toEqual([204, 204]);
  await pack(id);

  expect(await storyOf(id)).toMatch(/^stopped: reserved, charged, .*refunded.*released/);
  expect(await cancel(id)).toBe(204);
  expect(await ada.get('/sales')).toEqual(NO_SALES);
  expect(await messaging.deadLetters(PlacedOrders)).toEqual([]);
});

test("of a cancel and the warehouse at once, the cancel's answer says which one won", async () => {
  const ids = await Promise.all(Array.from({ length: 20 }, () => ada.buy(MUG)));
  const answers = await Promise.all(
    ids.map(async (id, n) =>
      n % 2
        ? Promise.all([cancel(id), pack(id)])
        : (await Promise.all([pack(id), cancel(id)])).toReversed(),
    ),
  );
  for (const [n, [cancelled, packed]] of answers.entries()) {
    expect(packed).toBe(204);
    expect([204, 409]).toContain(cancelled);
    const story = await storyOf(ids[n]);
    expect(story.includes('shipped')).toBe(cancelled === 409);
    expect(story.includes('charged') && !story.includes('refunded')).toBe(cancelled === 409);
  }
  expect((await ada.get('/sales')).orders).toBe(answers.filter(([each]) => each === 409).length);
  expect(await messaging.deadLetters(PlacedOrders)).toEqual([]);
});

test("an order can't be cancelled once it has begun to ship", async () => {
  const [started, answered] = [new Deferred(), new Deferred()];
  const carrier = app.get(FakeCarrier);
  const ship = carrier.ship.bind(carrier);
  carrier.ship = (...args) => (started.resolve(), answered.promise.then(() => ship(...args)));
  const id = await ada.buy(MUG);
  await messaging.settled();
  await pack(id);
  await started.promise;
  expect(await cancel(id)).toBe(409);
  answered.resolve();
  expect(await storyOf(id)).toBe('shipped: reserved, charged, packed, shipped');
  expect(await cancel(id)).toBe(409);
});

test('a cancel that an outage keeps from the job leaves the order free to ship', async () => {
  const id = await ada.buy(MUG);
  await messaging.settled();
  cutNextCancel(() => {});
  expect([await cancel(id), await pack(id)]).toEqual([503, 204]);
  expect(await storyOf(id)).toBe('shipped: reserved, charged, packed, shipped');
});

test('a cancel that reaches the job and loses its answer refunds by itself', async () => {
  const id = await ada.buy(MUG);
  await messaging.settled();
  cutNextCancel((cancelJob) => cancelJob());
  expect(await cancel(id)).toBe(503);
  expect(await storyOf(id)).toBe('stopped: reserved, charged, refunded, released');
});

test('a refund and a shipment outlast an outage', async () => {
  const [cancelled, packed] = [await ada.buy(MUG), await ada.buy(MUG)];
  await messaging.settled();
  for (const spy of [
    jest.spyOn(app.get(FakePayments), 'refund'),
    jest.spyOn(app.get(FakeCarrier), 'ship'),
  ]) {
    for (let n = 0; n < 20; n++) spy.mockRejectedValueOnce(new Error(DRIVER_ERROR));
  }
  await Promise.all([cancel(cancelled), pack(packed)]);
  // On a busy machine, twenty retries in a row take longer than the default.
  await messaging.settled({ timeout: '20s' });
  expect(await storyOf(cancelled)).toBe(
    'stopped: reserved, charged, cancelled, refunded, released',
  );
  expect(await storyOf(packed)).toBe('shipped: reserved, charged, packed, shipped');
  expect(await messaging.deadLetters(PlacedOrders)).toEqual([]);
});

test('a warehouse that never answers means a refund, and no dead letter', async () => {
  const id = await ada.buy(MUG);
  await messaging.advance('1m');
  expect(await storyOf(id)).toBe('stopped: reserved, charged, unanswered, refunded, released');
  expect(await ada.get('/sales')).toEqual(NO_SALES);
  expect(await messaging.deadLetters(PlacedOrders)).toEqual([]);

  await pack(id);
  expect(await storyOf(id)).toMatch(/^stopped: .*released, packed$/);
});

test('a card that fails for good keeps its stock, and a redrive goes on from the charge', async () => {
  const id = await ada.buy(FAILING);
  expect(await storyOf(id)).toBe(`stopped: reserved, ${'declined, '.repeat(4)}failed`);
  expect(await ada.get('/sales')).toEqual(NO_SALES);
  expect(toldTo('ada')).toEqual(['Hand grinder has failed']);

  expect([await redrive(id), await redrive(id)]).toEqual([204, 404]);
  expect(await storyOf(id)).toMatch(/^warehouse: .*failed, charged$/);
  expect(await ada.get('/sales')).toEqual({ orders: 1, amount: 8900 });
});

test('a failed order can be cancelled, which releases its stock', async () => {
  const id = await ada.buy(FAILING);
  await messaging.settled();
  expect(await cancel(id)).toBe(204);
  expect(await storyOf(id)).toMatch(
    /^stopped: .*failed, (cancelled, released|released, cancelled)$/,
  );
  expect(await messaging.deadLetters(PlacedOrders)).toEqual([]);
  expect(await redrive(id)).toBe(404);
});

test("a driver's error is in the dead letter, and never reaches the buyer", async () => {
  jest.spyOn(app.get(FakePayments), 'charge').mockRejectedValue(new Error(DRIVER_ERROR));
  expect(await storyOf(await ada.buy(MUG))).toMatch(/failed$/);
  expect(JSON.stringify(await messaging.deadLetters(PlacedOrders))).toContain(DRIVER_ERROR);
  const shown = [await ada.get('/orders'), await ada.get('/demo'), toldTo('ada')];
  expect(JSON.stringify(shown)).not.toContain(DRIVER_ERROR);
});

test('a retry after the carrier fails does not ask for the money again', async () => {
  const ship = jest.spyOn(app.get(FakeCarrier), 'ship');
  ship.mockRejectedValueOnce(new Error('The carrier is busy'));
  const id = await ada.buy(MUG);
  await messaging.settled();
  await pack(id);
  expect(await storyOf(id)).toBe('shipped: reserved, charged, packed, shipped');
  expect(ship).toHaveBeenCalledTimes(2);
});

test('an order that fails after it has shipped is not refunded', async () => {
  const id = await ada.buy(MUG);
  await pack(id);
  await messaging.settled();
  const reporter = app.get(OrderReporter);
  const report = reporter.report.bind(reporter);
  reporter.report = (order, key, change) =>
    change.what === 'review'
      ? Promise.reject(new UnrecoverableError('No mail'))
      : report(order, key, change);
  await messaging.advance('10s');
  expect(await storyOf(id)).toMatch(/^shipped: .*shipped, failed$/);
  expect(await ada.get('/sales')).toEqual({ orders: 1, amount: 1800 });
});

test('a checkout repeated with its Idempotency-Key is one order, days later too', async () => {
  const [id, again] = await Promise.all([ada.buy(MUG, 'first'), ada.buy(MUG, 'first')]);
  expect(await storyOf(id)).toBe('warehouse: reserved, charged');
  await messaging.advance('3d');
  expect([again, await ada.buy(MUG, 'first')]).toEqual([id, id]);
  expect(await messaging.added(PlacedOrders)).toHaveLength(1);
});

test('an order that comes again as a new message is charged once', async () => {
  const charge = jest.spyOn(app.get(FakePayments), 'charge');
  const foreign = { id: '77', order_id: '9', userId: 'ada', amount: '100' };
  for (const _ of [1, 2]) {
    await app.get(RedisStreams).add(PlacedOrders, foreign);
    await ada.buy(MUG, 'first');
    await messaging.advance('8d');
  }
  expect(await messaging.added(PlacedOrders)).toHaveLength(4);
  expect(charge).toHaveBeenCalledTimes(2);
});

test('another key, another item, another user or no key is a new order', async () => {
  const ids = await Promise.all([
    ada.buy(MUG, 'first'),
    ada.buy(MUG, 'second'),
    grace.buy(MUG, 'first'),
    ada.buy({ item: 'Huila beans' }, 'first'),
    ada.buy(MUG, ''),
    ada.buy(MUG, ''),
  ]);
  expect(new Set(ids).size).toBe(6);
});

test("a user can't see or touch another's orders, and nobody is shown a card", async () => {
  const [waiting, failed] = [await ada.buy(MUG), await ada.buy(FAILING)];
  await messaging.settled();
  expect(await grace.get('/orders')).toEqual([]);
  expect((await grace.get('/demo')).columns.map(({ total }) => total)).toEqual([0, 0, 0, 0]);
  const answers = [cancel(waiting, grace), pack(waiting, grace), redrive(failed, grace)];
  expect(await Promise.all(answers)).toEqual([404, 404, 404]);
  expect(await storyOf(waiting)).toBe('warehouse: reserved, charged');

  const shown = JSON.stringify([await ada.get('/orders'), await ada.get('/demo')]);
  expect(shown).toContain('Hand grinder');
  expect(shown).not.toContain('tok_');
  expect(await shopClient(await app.getUrl(), ' Ada ').get('/orders')).toHaveLength(2);
});

test("another program's order id counts once for each user, with the same details", async () => {
  const sent = [
    { userId: 'ada', amount: '100' },
    { userId: 'ada', amount: '100' },
    { userId: 'grace', amount: '100' },
    { userId: 'ada', amount: '200' },
    { userId: 'ada', amount: '100', item: 'Yacht' },
  ];
  for (const fields of sent) {
    await app.get(RedisStreams).add(PlacedOrders, { order_id: '9', ...fields });
    await messaging.settled();
  }
  const stagesOf = async (user) => (await user.get('/orders')).map(({ stage }) => stage);
  expect(await stagesOf(ada)).toEqual(['stopped', 'stopped', 'warehouse']);
  expect(await stagesOf(grace)).toEqual(['warehouse']);
  expect(await ada.get('/sales')).toEqual({ orders: 2, amount: 200 });
  const refusal = { error: { message: 'Order 9 was already placed, with other details.' } };
  expect(await messaging.deadLetters(PlacedOrders)).toMatchObject([refusal, refusal]);
  expect(await cancel((await ada.get('/orders')).at(-1).id)).toBe(409);
});

test('the board has every order, and the last of 120 dead letters can be redriven', async () => {
  const ids = [];
  for (let n = 0; n < 120; n++) ids.push(await ada.buy(FAILING));
  await messaging.settled({ timeout: '20s' });
  const stopped = async (query) => (await ada.get('/demo', query)).columns.at(-1);
  expect(await stopped()).toMatchObject({ total: 120, orders: { length: 25 } });
  expect((await stopped({ limit: 125 })).orders.map(({ id }) => id)).toEqual(ids.toReversed());
  expect(await redrive(ids.at(-1))).toBe(204);
});

test.each([
  [{}, /^item: /],
  [{ item: 'Yacht' }, /^item: .*Stoneware mug/],
  [{ ...MUG, card: ' ' }, /^card: must/],
  [[], /expected object/],
])('bad order %# gets 400 with the reason, and adds nothing', async (body, reason) => {
  const response = await ada.post('/orders', body);
  expect(response.status).toBe(400);
  expect((await response.json()).message[0]).toMatch(reason);
  expect(await messaging.added(PlacedOrders)).toEqual([]);
});

test('a buyer chooses neither the price nor whose order it is', async () => {
  await ada.buy({ ...MUG, amount: 1, userId: 'grace' });
  expect(await ada.get('/orders')).toMatchObject([{ amount: 1800 }]);
});

test('a request with no user is a 400, and one for no order a 404', async () => {
  expect((await fetch(`${await app.getUrl()}/orders`)).status).toBe(400);
  expect([await cancel('nope'), await pack('nope'), await redrive('nope')]).toEqual([
    404, 404, 404,
  ]);
});

test('while Redis is down, /health and every route answer 503', async () => {
  expect(await ada.get('/health')).toMatchObject({ info: { messaging: { status: 'up' } } });
  await server.kill();
  const reads = ['/health', '/orders', '/demo', '/sales'].map((path) => ada.send('GET', path));
  const answers = await Promise.all([...reads, ada.post('/orders', MUG)]);
  expect(answers.map(({ status }) => status)).toEqual([503, 503, 503, 503, 503]);
  await server.restart();
});

test('a request that meets a socket which has just ended gets 503 too', async () => {
  const db = app.get(Database);
  jest.spyOn(db, 'hmget').mockImplementationOnce((...args) => {
    db.stream.end();
    return db.hmget(...args);
  });
  expect(await statusOf(ada.send('GET', '/sales'))).toBe(503);
});

const statusOf = async (response) => (await response).status;
const pack = (id, user = ada) => statusOf(user.post(`/warehouse/${id}/packed`));
const cancel = (id, user = ada) => statusOf(user.post(`/orders/${id}/cancel`));
const redrive = (id, user = ada) => statusOf(user.post(`/demo/orders/${id}/redrive`));

/** The next `job.cancel()` meets an outage, after `before`. */
function cutNextCancel(before) {
  const streams = app.get(RedisStreams);
  jest.spyOn(streams, 'job').mockImplementationOnce((...args) => {
    const job = streams.job(...args);
    const cancelJob = job.cancel.bind(job);
    job.cancel = async () => {
      await before(cancelJob);
      throw new RedisMessagingError('REDIS_UNAVAILABLE', 'The connection was lost.');
    };
    return job;
  });
}

async function storyOf(id) {
  await messaging.settled();
  const { stage, history } = (await ada.get('/orders')).find((order) => order.id === id);
  return `${stage}: ${history.map(({ what }) => what).join(', ')}`;
}

function toldTo(userId) {
  return messaging.published(UserEvents.for({ userId })).map(({ payload }) => payload);
}
