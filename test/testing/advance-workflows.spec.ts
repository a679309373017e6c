import { setTimeout as sleep } from 'node:timers/promises';
import { expect, jest, test } from '@jest/globals';
import { Test } from '@nestjs/testing';
import {
  DeadLetterHandler,
  defineSignal,
  QueueHandler,
  RedisMessagingModule,
  RedisQueues,
  RedisStreams,
  Repeat,
  StreamHandler,
} from 'nestjs-redis-messaging';
import { TestMessaging } from 'nestjs-redis-messaging/testing';
import { App } from '../support/app.js';
import { decline, recorder, streamHandler } from '../support/handlers.js';
import { capturingLogger } from '../support/logs.js';
import { cleanUps, server, setUpRedis } from '../support/spec-redis.js';

setUpRedis();

const Packed = defineSignal('orders', 'packed');
const DAY_MS = 86_400_000;

const handle = (behave, options = {}) =>
  streamHandler('orders', { group: 'shop', ...options }, (_, ctx) => behave(ctx));

async function start() {
  const messaging = await TestMessaging.start({ url: server.url });
  cleanUps.push(() => messaging.stop());
  const boot = async (providers, options = {}) => {
    const imports = [RedisMessagingModule.forRoot({ connection: undefined, ...options })];
    const builder = messaging.attach(Test.createTestingModule({ imports, providers }));
    const app = new App(await builder.setLogger(capturingLogger).compile());
    cleanUps.push(() => app.close());
    await app.nest.init();
    return { app, streams: app.nest.get(RedisStreams) };
  };
  return { messaging, boot };
}

test("a step's own backoff is a wait under the step's name, which advance passes", async () => {
  const { messaging, boot } = await start();
  const ship = jest.fn(decline);
  const { streams } = await boot([
    handle((ctx) => ctx.step('ship', ship, { retries: 3, backoff: '1h' })),
  ]);
  await streams.add('orders', 1);
  await messaging.settled();
  expect(await messaging.scheduled('orders')).toMatchObject([{ waits: ['ship'] }]);
  await messaging.advance('90m');
  expect(ship).toHaveBeenCalledTimes(2);
  await messaging.advance('1d');
  expect(ship).toHaveBeenCalledTimes(4);
  expect(await messaging.deadLetters('orders')).toMatchObject([{ reason: 'failed' }]);
});

test('a message of a version that no app has holds up neither settled nor advance', async () => {
  const { messaging, boot } = await start();
  const ship = jest.fn();
  const fulfill = (ctx) => ctx.sleep('nap', '1h').then(() => ctx.step('ship', ship));
  const newer = await boot([handle(fulfill, { version: 2 })]);
  await newer.streams.add('orders', 1);
  await messaging.settled();
  await newer.app.close();

  await boot([handle(fulfill)]);
  await messaging.advance('30d');
  await messaging.settled();
  expect(ship).not.toHaveBeenCalled();

  await boot([handle(fulfill, { version: 2 })]);
  await messaging.advance('1m');
  expect(ship).toHaveBeenCalledTimes(1);
});

test("a message that waits beside a finished step is due at its wait's end", async () => {
  const { messaging, boot } = await start();
  const ship = jest.fn();
  const { streams } = await boot([
    handle(async (ctx) => {
      await Promise.all([ctx.sleep('nap', '30d'), ctx.step('mail', () => 1)]);
      await ctx.step('ship', ship);
    }),
  ]);
  await streams.add('orders', 1);
  await messaging.settled();
  const [{ dueAt }] = await messaging.scheduled('orders');
  expect(Math.round((dueAt.getTime() - Date.now()) / DAY_MS)).toBe(30);
  await messaging.advance('29d');
  expect(ship).not.toHaveBeenCalled();
  await messaging.advance('2d');
  expect(ship).toHaveBeenCalledTimes(1);
});

test('settled waits for a handler that goes on after a race', async () => {
  const { messaging, boot } = await start();
  const ship = jest.fn();
  const { streams } = await boot([
    handle(async (ctx) => {
      const packed = ctx.waitFor('packed', Packed.for(1), { timeout: '30d' });
      await Promise.race([packed, ctx.step('mail', () => 1)]);
      await sleep(50);
      await ctx.step('ship', ship);
    }),
  ]);
  await streams.add('orders', 1);
  await messaging.settled();
  expect(ship).toHaveBeenCalledTimes(1);
});

const OPTIONS = { version: 3, onExhausted: 'undo', retries: 0 } as const;
const STREAMS = ['orders', 'mails', '{failing}:dlq', 'redis-messaging:repeat:report'];

test.each([
  ['their own options', OPTIONS, {}],
  ['defaults', {}, { defaults: OPTIONS }],
  ['overrides', {}, { overrides: STREAMS.map((stream) => ({ stream, ...OPTIONS })) }],
])('every kind of handler takes version and onExhausted from %s', async (_, own, options) => {
  const { messaging, boot } = await start();
  const undone: string[] = [];
  const failing = (kind, decorator) =>
    recorder<any>(decorator, async (_payload, ctx) => {
      await ctx.step('charge', () => ctx.version, { undo: (is) => undone.push(`${kind} ${is}`) });
      decline();
    });
  const { app, streams } = await boot(
    [
      streamHandler('failing', { group: 'shop', retries: 0 }, decline),
      failing('stream', StreamHandler('orders', { group: 'shop', ...own })),
      failing('queue', QueueHandler('mails', own)),
      failing('letter', DeadLetterHandler('failing', { group: 'shop', ...own })),
      failing('repeat', Repeat('report', { every: '1h', ...own })),
    ],
    options,
  );
  await Promise.all([streams.add('orders', 1), streams.add('failing', 1)]);
  await app.nest.get(RedisQueues).push('mails', 1);
  await messaging.advance('61m');
  expect(undone.sort()).toEqual(['letter 3', 'queue 3', 'repeat 3', 'stream 3']);
});

test('an outage of an hour costs about 120 calls behind a breaker, and no dead letter', async () => {
  const { messaging, boot } = await start();
  const label = jest.fn(decline);
  const { app, streams } = await boot([handle(label, { breaker: true })]);
  await Promise.all(Array.from({ length: 50 }, () => streams.add('orders', 1)));
  await messaging.settled();
  // It opens after ten failures, or sooner if one message has had three of them.
  const opening = label.mock.calls.length;
  expect(opening).toBeGreaterThanOrEqual(3);
  expect(opening).toBeLessThanOrEqual(10);

  await messaging.advance('1h', { timeout: '20s' });
  expect(label.mock.calls.length - opening).toBeGreaterThanOrEqual(119);
  expect(label.mock.calls.length - opening).toBeLessThanOrEqual(122);
  label.mockImplementation(() => undefined);
  await messaging.advance('15m');
  expect(await app.groupStats('orders', 'shop')).toMatchObject({
    lag: 0,
    pending: 0,
    deadLetters: 0,
  });
}, 90_000);

test('a trial that only gets as far as a wait leaves the breaker open', async () => {
  const { messaging, boot } = await start();
  const ship = async (ctx) => {
    await ctx.step('reserve', () => 1);
    await ctx.sleep('pack', '10s');
    await ctx.step('label', decline);
  };
  const { app, streams } = await boot([handle(ship, { breaker: true })]);
  await Promise.all(Array.from({ length: 20 }, () => streams.add('orders', 1)));
  for (let minute = 0; minute < 10; minute++) {
    await messaging.advance('1m', { timeout: '20s' });
    await streams.add('orders', 1);
  }
  expect(app.eventsOf('breaker')).toMatchObject([{ status: 'open' }]);
  await app.admin.pause('orders', { group: 'shop' });
  await messaging.settled();
}, 60_000);

test('in an app with encryption, a test sees every value in the clear', async () => {
  const { messaging, boot } = await start();
  const Handler = handle(
    async (ctx) => {
      await ctx.step('charge', () => 'ch_1');
      await ctx.sleep('rest', '1d');
      decline();
    },
    { retries: 0 },
  );
  const encryption = { current: 'a', keys: { a: '01'.repeat(32) } };
  const { app, streams } = await boot([Handler], { encryption });
  await streams.add('orders', 'order');
  await app.nest.get(RedisQueues).push('mails', 'mail');
  await messaging.settled();
  expect(await messaging.added('orders')).toMatchObject([{ payload: 'order' }]);
  expect(await messaging.scheduled('orders')).toMatchObject([
    { payload: 'order', waits: ['rest'] },
  ]);
  expect(messaging.pushed('mails')).toEqual(['mail']);

  await messaging.advance('1d');
  expect(await messaging.deadLetters('orders')).toMatchObject([
    { payload: 'order', steps: { charge: 'ch_1' }, error: { message: 'card declined' } },
  ]);
});
