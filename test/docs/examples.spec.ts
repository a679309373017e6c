import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, jest, test } from '@jest/globals';
import { Controller } from '@nestjs/common';
import { ClientProxyFactory, EventPattern, Transport } from '@nestjs/microservices';
import { Test } from '@nestjs/testing';
import { Redis } from 'ioredis';
import {
  RedisMessagingAdmin,
  RedisMessagingModule,
  RedisPubSub,
  RedisStreams,
} from 'nestjs-redis-messaging';
import { TestMessaging } from 'nestjs-redis-messaging/testing';
import { io } from 'socket.io-client';
import { startCluster } from '../../tools/redis/cluster.js';
import { compile } from '../support/app.js';
import { range, streamHandler } from '../support/handlers.js';
import { capturingLogger } from '../support/logs.js';
import { cleanUps, redis, server } from '../support/spec-redis.js';
import { until } from '../support/until.js';
import { commandsOf, pages, read } from './pages.js';
import { examples, setUpExamples } from './set-up.js';

setUpExamples();

const messaging = (options = {}) =>
  RedisMessagingModule.forRoot({ connection: server.url, ...options });

const example = (path) => import(join(examples, path));

async function serve(metadata) {
  const app = (await compile(metadata)).createNestApplication();
  cleanUps.push(() => app.close());
  await app.listen(0, '127.0.0.1');
  return app;
}

async function runRedisCommands(page) {
  const replies = [];
  for (const [command, ...args] of commandsOf(page, 'redis-cli')) {
    replies.push(await redis.call(command, ...args));
  }
  return replies;
}

test('every TypeScript block compiles against the library', () => {
  const tsc = ['node_modules/typescript/bin/tsc', '--noEmit', '-p', examples];
  const { status, stdout } = spawnSync(process.execPath, tsc, { encoding: 'utf8' });
  expect({ status, stdout }).toEqual({ status: 0, stdout: '' });
}, 120_000);

test('Redis takes every redis-cli command', async () => {
  const replies = await Promise.all(pages.map(runRedisCommands));
  expect(replies.flat()).not.toEqual([]);
});

test("the README's example ships an order from the app and one from redis-cli", async () => {
  const log = jest.spyOn(console, 'log').mockImplementation(() => {});
  const { AppModule } = await example('README/app.module.ts');
  const app = await serve({ imports: [AppModule] });

  await app.get(RedisStreams).add('orders', { id: 8412, userId: 'ada' });
  await runRedisCommands('README.md');

  await until(() => log.mock.calls.length >= 2);
  expect(log.mock.calls).toEqual([['Order 8412 has shipped'], ['Order 8413 has shipped']]);
});

test('the AsyncAPI example writes its document, and leaves Redis empty', async () => {
  const { writeDocument } = await example('asyncapi/write-document.ts');
  const path = join(examples, 'asyncapi.json');
  await writeDocument(path);

  const { channels, operations } = JSON.parse(read(path));
  expect(Object.values(channels).map(({ address }) => address)).toEqual([
    'shop:invoices',
    'shop:orders',
  ]);
  expect(Object.keys(operations)).toEqual(['send_invoices', 'receive_orders_billing']);
  expect(await redis.dbsize()).toBe(0);
});

test("the gateway recipe brings another app's event to that user's sockets alone", async () => {
  const { EventsGateway, Sessions } = await example('pubsub/events.gateway.ts');
  const users = { 'token-a': 'ada', 'token-b': 'bob' };
  const web = await serve({
    imports: [messaging()],
    providers: [
      EventsGateway,
      {
        provide: Sessions,
        useValue: {
          userIdOf: async (token) => users[token] ?? Promise.reject(new Error('Bad token')),
        },
      },
    ],
  });
  const pubsub = (await serve({ imports: [messaging()] })).get(RedisPubSub);

  const url = await web.getUrl();
  const [ada, bob, stranger] = ['token-a', 'token-b', 'wrong'].map((token) => {
    const socket = io(url, { auth: { token }, transports: ['websocket'], forceNew: true });
    cleanUps.push(() => socket.close());
    const heard = [];
    socket.on('user-event', (event) => heard.push(event));
    socket.on('disconnect', (reason) => heard.push(reason));
    return heard;
  });
  const { rooms } = web.get(EventsGateway).server.sockets.adapter;
  await until(() => rooms.has('user:ada:events') && rooms.has('user:bob:events'));

  await pubsub.publish('user:ada:events', { shipped: 1 });
  await pubsub.publish('user:bob:events', 'refresh');
  await pubsub.publish('user:ada:events', { shipped: 2 });

  await until(() => ada.length >= 2 && bob.length >= 1 && stranger.length >= 1);
  expect({ ada, bob, stranger }).toEqual({
    ada: [{ shipped: 1 }, { shipped: 2 }],
    bob: ['refresh'],
    stranger: ['io server disconnect'],
  });
});

test('an order that is placed twice is charged once, keeps its charge through an outage, and is refunded for no route', async () => {
  const { Fulfillment, Providers } = await example('side-effects/fulfillment.ts');
  const { FailedOrders, Alerts } = await example('side-effects/failed-orders.ts');
  const { place } = await example('side-effects/checkout.ts');
  const charge = jest.fn(async () => ({ chargeId: 'ch_1' }));
  const ship = jest.fn(() => Promise.reject(new Error('No courier')));
  const [refund, recall, raise] = [jest.fn(), jest.fn(), jest.fn()];
  const app = await serve({
    imports: [messaging({ defaults: { backoff: 1 } })],
    providers: [
      Fulfillment,
      FailedOrders,
      { provide: Providers, useValue: { charge, refund, ship, recall } },
      { provide: Alerts, useValue: { raise } },
    ],
  });

  const placeOrder = () => place(app.get(RedisStreams), { id: 'a', amount: 4999 });
  const id = await placeOrder();
  expect(await placeOrder()).toBe(id);

  await until(() => raise.mock.calls.length > 0);
  expect(raise.mock.calls).toEqual([[id, 'No courier']]);
  expect(charge.mock.calls).toEqual([[4999, expect.stringMatching(/^[0-9a-f]{32}$/)]]);
  expect(ship.mock.calls).toEqual(Array(4).fill(['ch_1', ship.mock.calls[0][1]]));
  expect(refund).not.toHaveBeenCalled();

  ship.mockResolvedValue('no route');
  await app.get(RedisMessagingAdmin).redrive('orders');
  await until(() => refund.mock.calls.length > 0);
  expect([recall.mock.calls, refund.mock.calls]).toEqual([
    [[ship.mock.calls[0][1]]],
    [[charge.mock.calls[0][1]]],
  ]);
});

test('the waiting example ships a packed order and refunds another, in a week that takes no time', async () => {
  const { Fulfillment, Orders, Providers } = await example('waits/fulfillment.ts');
  const calls = [];
  const providers = Object.fromEntries(
    ['charge', 'refund', 'ship', 'askForReview'].map((name) => [
      name,
      async () => void calls.push(name),
    ]),
  );
  const testing = await TestMessaging.start({ url: server.url });
  cleanUps.push(() => testing.stop());
  const metadata = {
    imports: [messaging()],
    providers: [Fulfillment, { provide: Providers, useValue: providers }],
  };
  const app = await testing
    .attach(Test.createTestingModule(metadata))
    .setLogger(capturingLogger)
    .compile();
  cleanUps.push(() => app.close());
  await app.init();

  for (const id of [1, 2]) await app.get(RedisStreams).add(Orders, { id, amount: 4999 });
  await testing.advance('1d');
  await app.get(Fulfillment).onPacked(1, 'parcel');
  await testing.advance('7d');

  expect(calls).toEqual(['charge', 'charge', 'ship', 'refund', 'askForReview']);
  expect(await testing.deadLetters(Orders)).toEqual([]);
});

test('the changed workflow screens a new order, and not one that was waiting', async () => {
  const [before, after] = await Promise.all(
    ['waits', 'changing-a-workflow'].map((page) => example(`${page}/fulfillment.ts`)),
  );
  const calls = [];
  const useValue = Object.fromEntries(
    ['screen', 'charge', 'ship'].map((name) => [name, ({ id }) => void calls.push([name, id])]),
  );
  const deploy = ({ Fulfillment, Providers }) =>
    serve({ imports: [messaging()], providers: [Fulfillment, { provide: Providers, useValue }] });
  const old = await deploy(before);
  await old.get(RedisStreams).add('orders', { id: 1 });
  await until(() => calls.length === 1);
  await old.close();
  const streams = (await deploy(after)).get(RedisStreams);
  await streams.signal(after.Packed.for(1));
  await until(() => calls.length === 2);
  await streams.add('orders', { id: 2 });
  await until(() => calls.length === 4);

  expect(calls.map(String)).toEqual(['charge,1', 'ship,1', 'screen,2', 'charge,2']);
});

test("the export example shows a job's result to its owner alone", async () => {
  const { Exporter } = await example('jobs/exports.ts');
  const exporter = (await serve({ imports: [messaging()], providers: [Exporter] })).get(Exporter);
  const id = await exporter.start('ada', 2);
  await until(async () => (await exporter.status('ada', id)).state === 'done');

  expect(await exporter.status('ada', id)).toMatchObject({
    progress: { page: 2 },
    result: { url: expect.stringContaining(id) },
  });
  expect(await exporter.status('bob', id)).toBeUndefined();
});

test('the batch example stores the good clicks, and dead-letters the bad one', async () => {
  const { Clicks, Warehouse } = await example('batches/clicks.ts');
  const rows = [];
  const warehouse = { provide: Warehouse, useValue: { insert: (more) => rows.push(...more) } };
  const app = await serve({ imports: [messaging()], providers: [Clicks, warehouse] });

  const urls = ['https://example.com/a', 'nonsense', 'https://example.com/b'];
  await Promise.all(urls.map((url) => app.get(RedisStreams).add('clicks', { url })));

  const letters = () => app.get(RedisMessagingAdmin).deadLetters('clicks');
  await until(async () => rows.length >= 2 && (await letters()).length > 0);
  expect(rows.map(({ url }) => url)).toEqual([urls[0], urls[2]]);
  expect(await letters()).toMatchObject([{ payload: { url: 'nonsense' } }]);
});

test("the ledger keeps an account's order through a retry, while another account goes on", async () => {
  const { Ledger, Accounts } = await example('ordering/ledger.ts');
  const applied = [];
  const apply = async ({ account, amount }) => {
    if (amount === 1 && applied.length === 0) throw new Error('Locked');
    applied.push(`${account} ${amount}`);
  };
  const app = await serve({
    imports: [messaging({ defaults: { backoff: 10, retries: 1000 } })],
    providers: [Ledger, { provide: Accounts, useValue: { apply } }],
  });

  for (const [index, account] of ['ada', 'ada', 'bob'].entries()) {
    await app.get(Ledger).submit({ account, amount: index + 1 });
  }

  await until(() => applied.length >= 3);
  expect(applied).toEqual(['bob 3', 'ada 1', 'ada 2']);
});

test('the queue example takes a job from the app and one from redis-cli', async () => {
  const log = jest.spyOn(console, 'log').mockImplementation(() => {});
  const { Emails } = await example('queues/emails.ts');
  const app = await serve({ imports: [messaging()], providers: [Emails] });

  await app.get(Emails).welcome('ada@example.com');
  await runRedisCommands('docs/guide/queues.md');

  await until(() => log.mock.calls.length >= 2);
  expect(log.mock.calls).toEqual([['welcome:ada@example.com'], ['welcome:user@example.com']]);
});

test('the take-over recipe runs every job that a hand-made worker left behind', async () => {
  const log = jest.spyOn(console, 'log').mockImplementation(() => {});
  const { Emails } = await example('queues/emails.ts');
  const { takeOver } = await example('queues/take-over.ts');
  const stranded = ['twin', '', 'twin'];
  await redis.lpush('queue:emails', ...stranded, 'waiting');
  await Promise.all(stranded.map(() => redis.rpoplpush('queue:emails', 'queue:emails:processing')));
  await serve({ imports: [messaging()], providers: [Emails] });
  await until(() => log.mock.calls.length > 0);

  expect([await takeOver(redis), await takeOver(redis)]).toEqual([3, 0]);

  await until(() => log.mock.calls.length >= 4);
  expect(log.mock.calls.map(String).toSorted()).toEqual(['', 'twin', 'twin', 'waiting']);
  expect(await redis.exists('queue:emails', 'queue:emails:processing')).toBe(0);
});

test("events cross to and from Nest's Redis transport as the migration page says", async () => {
  const log = jest.spyOn(console, 'log').mockImplementation(() => {});
  const { Payments } = await example('migrating/payments.ts');
  const heard = [];
  @Controller()
  class Legacy {
    @EventPattern('paid')
    onPaid(data) {
      heard.push(data);
    }
  }
  const app = await serve({ imports: [messaging()], controllers: [Legacy], providers: [Payments] });
  const transport = {
    transport: Transport.REDIS,
    options: { host: server.host, port: server.port },
  };
  await app.connectMicroservice(transport).listen();
  const client = ClientProxyFactory.create(transport);
  cleanUps.push(() => client.close());
  await until(async () => (await redis.pubsub('NUMSUB', 'paid'))[1] === 2);

  client.emit('paid', { orderId: 1 });
  await until(() => heard.length > 0);
  await app.get(RedisPubSub).publish('paid', { pattern: 'paid', data: { orderId: 2 } });

  await until(() => heard.length >= 2 && log.mock.calls.length >= 2);
  expect(heard).toEqual([{ orderId: 1 }, { orderId: 2 }]);
  expect(log.mock.calls).toEqual([['Order 1 is paid'], ['Order 2 is paid']]);
});

test("the client's script adds its orders and closes", async () => {
  jest.spyOn(console, 'warn').mockImplementation(() => {});
  await example('client/backfill.ts');

  expect(await redis.xlen('orders')).toBe(2);
});

test("the KEDA recipe's endpoint has the figure at the trigger's address, with no worker up", async () => {
  const { BacklogController } = await example('keda/backlog.controller.ts');
  const web = await serve({
    imports: [messaging({ consume: false, prefix: 'keda:' })],
    controllers: [BacklogController],
    providers: [streamHandler('orders', { group: 'fulfillment' })],
  });
  await Promise.all(range(3).map((n) => web.get(RedisStreams).add('orders', n)));

  const [, path, member] = /url: http:\/\/[^/]+(\S+)\s+valueLocation: (\w+)/.exec(
    read('docs/recipes/keda.md'),
  );
  const url = (await web.getUrl()) + path;
  expect((await (await fetch(url)).json())[member]).toBe(3);
  expect((await fetch(`${url}s`)).status).toBe(404);
});

test("the hot stream's recipe uses every master, and keeps each key in order", async () => {
  const { Accounts, Transfers } = await example('hot-stream/transfers.ts');
  const cluster = await startCluster({ hasReplicas: false, nodeTimeout: 60_000 });
  const applied = [];
  const app = await compile({
    imports: [messaging({ connection: cluster.connection })],
    providers: [
      Transfers,
      { provide: Accounts, useValue: { apply: async (each) => void applied.push(each) } },
    ],
  });
  try {
    await app.init();
    const sent = range(400).map((amount) => ({ account: `a${amount % 40}`, amount }));
    await Promise.all(sent.map((transfer) => app.get(Transfers).send(transfer)));
    await until(() => applied.length === sent.length);

    const byAccount = (a, b) => a.account.localeCompare(b.account);
    expect(applied.toSorted(byAccount)).toEqual(sent.toSorted(byAccount));
    for (const master of await cluster.masters()) {
      const client = new Redis(master.url);
      const names = await client.keys('transfers:*');
      const lengths = await Promise.all(names.map((name) => client.xlen(name)));
      client.disconnect();
      expect(lengths.some((length) => length > 0)).toBe(true);
    }
  } finally {
    await app.close();
    await cluster.stop();
  }
}, 90_000);
