// The shop's own modules in one process, tested as a user of the package would test them.
import 'reflect-metadata';
import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { RedisMessagingAdmin, RedisStreams } from 'nestjs-redis-messaging';
import { TestMessaging } from 'nestjs-redis-messaging/testing';
import { UserEvents } from '../../apps/shop/src/notifications/notifications.js';
import { PlacedOrders } from '../../apps/shop/src/orders/order.js';
import { Orders } from '../../apps/shop/src/orders/orders.js';
import { FakeCarrier } from '../../apps/shop/src/stand-ins/fake-carrier.js';
import { FakePayments } from '../../apps/shop/src/stand-ins/fake-payments.js';
import { WebModule } from '../../apps/shop/src/web.module.js';
import { WorkerModule } from '../../apps/shop/src/worker.module.js';
import { startRedis } from '../../tools/redis/index.js';

const MUG = { userId: 'ada', item: 'Mug', amount: 1800 };

let server;
let messaging;
let app;
let ship;

beforeEach(async () => {
  // The shop's database is on this server too.
  server = await startRedis();
  process.env.REDIS_URL = server.url;
  messaging = await TestMessaging.start({ url: server.url });
  ship = jest.fn();
  const moduleRef = await messaging
    .attach(Test.createTestingModule({ imports: [WebModule, WorkerModule] }))
    .overrideProvider(FakeCarrier)
    .useValue({ ship })
    .compile();
  app = moduleRef.createNestApplication({ logger: false, forceCloseConnections: true });
  await app.listen(0, '127.0.0.1');
});

afterEach(async () => {
  await app.close();
  await messaging.stop();
  await server.stop();
});

test('a checkout repeated with its Idempotency-Key is one order and one charge', async () => {
  const [id, again] = await Promise.all([checkOut(MUG, 'first'), checkOut(MUG, 'first')]);
  await messaging.settled();

  expect(again).toBe(id);
  expect(await messaging.added(PlacedOrders)).toMatchObject([{ id, payload: MUG }]);
  expect(await outcomes(id)).toEqual(['charged']);
});

test('another key, another order or no key is a new order', async () => {
  const ids = await Promise.all([
    checkOut(MUG, 'first'),
    checkOut(MUG, 'second'),
    checkOut({ ...MUG, userId: 'grace' }, 'first'),
    checkOut({ ...MUG, amount: 1 }, 'first'),
    checkOut(MUG, ''),
    checkOut(MUG, ''),
  ]);
  expect(new Set(ids).size).toBe(6);
});

test('a retry after the carrier fails does not ask for the money again', async () => {
  ship.mockRejectedValueOnce(new Error('The carrier is busy'));
  const id = await checkOut(MUG);
  await messaging.settled();

  expect(ship).toHaveBeenCalledTimes(2);
  expect(await outcomes(id)).toEqual(['charged']);
  expect(await app.get(Orders).find(id)).toMatchObject({ status: 'shipped' });
});

test('an order that fails for good is marked and its buyer told, until a redrive', async () => {
  const id = await checkOut({ ...MUG, card: 'tok_failing' });
  await messaging.settled();
  expect(await messaging.deadLetters(PlacedOrders)).toMatchObject([{ messageId: id, attempts: 4 }]);
  expect(await app.get(Orders).find(id)).toMatchObject({ status: 'failed' });
  expect(toldTo('ada')).toEqual(['Mug failed']);

  await app.get(FakePayments).repairCard(id);
  await app.get(RedisMessagingAdmin).redrive('orders');
  await messaging.settled();
  expect(await app.get(Orders).find(id)).toMatchObject({ status: 'shipped' });
  expect(toldTo('ada')).toEqual(['Mug failed', 'Mug shipped']);
});

test('an order id that comes again with another amount is refused, and spares the first', async () => {
  for (const amount of ['100', '200']) {
    await app.get(RedisStreams).add(PlacedOrders, { order_id: '9', amount });
    await messaging.settled();
  }
  expect(await messaging.deadLetters(PlacedOrders)).toMatchObject([
    { error: { message: 'Order 9 was already placed, for another amount' } },
  ]);
  expect(await app.get(Orders).find('9')).toMatchObject({ amount: 100, status: 'shipped' });
  expect(toldTo('guest')).toEqual(['Order 9 shipped']);
});

test('/health is up, and down while Redis is', async () => {
  const health = async () => fetch(`${await app.getUrl()}/health`);
  expect(await (await health()).json()).toMatchObject({ info: { messaging: { status: 'up' } } });
  await server.kill();
  expect((await health()).status).toBe(503);
  await server.restart();
});

async function checkOut(order, key?) {
  const response = await fetch(`${await app.getUrl()}/orders`, {
    method: 'POST',
    headers: {
      'content-type': 'application/json',
      ...(key !== undefined && { 'Idempotency-Key': key }),
    },
    body: JSON.stringify(order),
  });
  expect(response.status).toBe(202);
  return (await response.json()).id;
}

async function outcomes(id) {
  return (await app.get(FakePayments).requests(id)).map(({ outcome }) => outcome);
}

function toldTo(userId) {
  return messaging.published(UserEvents.for({ userId })).map(({ payload }) => payload);
}
