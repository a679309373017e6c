import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, jest, test } from '@jest/globals';
import * as main from 'nestjs-redis-messaging';
import * as client from 'nestjs-redis-messaging/client';
import { firstValueFrom, toArray } from 'rxjs';
import { z } from 'zod';
import { FaultProxy } from '../support/proxy.js';
import { cleanUps, redis, server, setUpRedis } from '../support/spec-redis.js';
import { until } from '../support/until.js';

const { createMessaging, defineStream, UnrecoverableError } = client;

setUpRedis();

async function open(options: Partial<client.ClientOptions> = {}) {
  const lines: string[] = [];
  const writer = (level: string) => (line: string) => void lines.push(`${level}: ${line}`);
  const logger = { info: writer('info'), warn: writer('warn'), error: writer('error') };
  const messaging = await createMessaging({ connection: server.url, logger, ...options });
  cleanUps.push(messaging.close);
  return { ...messaging, lines };
}

async function startProxy() {
  const proxy = await FaultProxy.start(server.port);
  cleanUps.push(() => proxy.stop());
  return proxy;
}

const otherConnections = async () =>
  String(await redis.client('LIST'))
    .trim()
    .split('\n').length - 1;

test("it exports the main entry point's own define… functions and errors", () => {
  const wanted = (exported: object) =>
    Object.fromEntries(Object.entries(exported).filter(([name]) => /^define|Error$/.test(name)));
  expect(wanted(client)).toMatchObject({ defineStream, UnrecoverableError });
  expect(wanted(client)).toEqual(wanted(main));
});

test("the destructured services write and read with the module's options", async () => {
  const { streams, queues, pubsub, admin } = await open({
    prefix: 'shop:',
    headers: () => ({ from: 'script' }),
  });
  const onSubscribed = jest.fn();
  const heard = firstValueFrom(pubsub.observe('news', { onSubscribed }));
  await until(() => onSubscribed.mock.calls.length > 0);

  const id = await streams.add('orders', { id: 1 });
  await queues.push('emails', 'welcome');

  expect(await pubsub.publish('news', 'sale')).toBe(1);
  expect(await heard).toEqual({ channel: 'news', payload: 'sale' });
  expect(await admin.entries('orders')).toMatchObject([
    { id, payload: { id: 1 }, headers: { from: 'script' } },
  ]);
  expect([await redis.xlen('shop:orders'), await redis.llen('shop:emails')]).toEqual([1, 1]);
});

describe('close', () => {
  test('flushes every write that was not awaited', async () => {
    const { streams, queues, pubsub, close } = await open();
    await redis.xgroup('CREATE', 'exports', 'exporter', '$', 'MKSTREAM');
    const Checked = defineStream('orders', {
      schema: z.number().refine(() => nextTurn(true)),
    });
    const writes = [
      ...Array.from({ length: 1200 }, (_, n) => streams.add('orders', n)),
      streams.add(Checked, 1200),
      streams.schedule('orders', 'later', { delay: '1h' }),
      streams.repeat('orders', 'tick', { name: 'hourly', every: '1h' }),
      streams.submit('exports', 'job', { group: 'exporter' }),
      queues.push('emails', 'welcome'),
      pubsub.publish('news', 'sale'),
    ];

    await close();

    await Promise.all(writes);
    const { admin } = await open();
    expect([
      await redis.xlen('orders'),
      (await admin.upcoming('orders')).total,
      await redis.xlen('exports'),
      await redis.llen('emails'),
    ]).toEqual([1201, 2, 1, 1]);
  });

  test('can be called twice, ends Observables and connections, and refuses later writes', async () => {
    const { streams, pubsub, close } = await open();
    const heard = firstValueFrom(pubsub.observe('news').pipe(toArray()));
    await until(async () => (await redis.pubsub('NUMSUB', 'news'))[1] === 1);

    await Promise.all([close(), close()]);
    await close();

    expect(await heard).toEqual([]);
    await until(async () => (await otherConnections()) === 0);
    await expect(streams.add('orders', 1)).rejects.toMatchObject({ outcome: 'not-sent' });
  });

  test('waits for a running handler, which can still write', async () => {
    const { streams, close } = await open();
    let closed: Promise<void> | undefined;
    await streams.consume('orders', { group: 'billing' }, async () => {
      closed = close();
      await redis.ping();
      await streams.add('invoices', 1);
    });
    await streams.add('orders', 1);

    await until(() => closed !== undefined);
    await closed;

    expect(await redis.xlen('invoices')).toBe(1);
    expect((await redis.xpending('orders', 'billing'))[0]).toBe(0);
  });

  test('applies retention to the streams that a short script has added to', async () => {
    const { streams, close } = await open({ retention: { 'log:*': { maxLength: 10 } } });
    for (const stream of ['log:a', 'orders']) {
      await Promise.all(Array.from({ length: 299 }, (_, n) => redis.xadd(stream, '*', 'n', n)));
      await redis.xgroup('CREATE', stream, 'caught-up', '$');
      await streams.add(stream, 'last');
    }

    await close();

    expect([await redis.xlen('log:a'), await redis.xlen('orders')]).toEqual([10, 300]);
  });

  test('warns of the overrides and groups that no handler ever matched', async () => {
    const { streams, close, lines } = await open({
      overrides: [
        { stream: 'orders', retries: 1 },
        { stream: 'odrers', retries: 1 },
      ],
      consume: ['billing', 'biling'],
    });
    const handler = await streams.consume('orders', { group: 'billing' }, () => {});
    await handler.stop();

    await close();

    expect(lines.filter((line) => line.includes('no handler'))).toEqual([
      expect.stringContaining('"odrers"'),
      expect.stringContaining('"biling"'),
    ]);
  });

  test('ends a client that never reached Redis', async () => {
    const proxy = await startProxy();
    proxy.down();
    const { streams, close } = await open({
      connection: proxy.url,
      bootTimeout: 0,
      sendTimeout: 20,
    });
    const outcome = streams.add('orders', 1).catch((error) => error.outcome);

    await close();

    expect(await outcome).toBe('not-sent');
  });
});

test('a lone client runs a scheduled message through its own handler, with a retry', async () => {
  const { streams } = await open({ defaults: { backoff: 1 } });
  const attempts: number[] = [];
  await streams.consume('orders', { group: 'billing' }, (_order, ctx) => {
    if (attempts.push(ctx.attempt) === 1) throw new Error('Busy');
  });

  await streams.schedule('orders', 1, { delay: 1 });

  await until(() => attempts.length === 2);
  expect(attempts).toEqual([1, 2]);
});

describe('the log', () => {
  test('goes to stderr by default, and nowhere with logger: false', async () => {
    const [log, warn] = (['log', 'warn'] as const).map((level) =>
      jest.spyOn(console, level).mockImplementation(() => {}),
    );
    await open({ logger: false });
    expect(warn).not.toHaveBeenCalled();

    await open({ logger: undefined });
    expect(warn.mock.calls).toEqual([[expect.any(String), expect.stringContaining('no AOF')]]);
    expect(log).not.toHaveBeenCalled();
  });

  test("gives the logger a dead letter's cause and stack in one call", async () => {
    const { streams, lines } = await open();
    await streams.consume('orders', { group: 'billing' }, () => {
      throw new UnrecoverableError('No such card');
    });
    await streams.add('orders', 1);

    expect(await until(() => lines.find((line) => line.startsWith('error')))).toMatch(
      /is now the dead letter.*No such card\n[^]* at /,
    );
  });
});

describe('a refusal', () => {
  test.each([
    [{ enhancers: {} }, /^createMessaging: "enhancers" can't be used here.*need a Nest app/],
    [{ name: 'billing' }, /^createMessaging: "name" can't be used here.*once for each server/],
    [{ connection: undefined }, /^createMessaging: "connection" is required/],
    [{ lease: 'soon' }, /^createMessaging: "lease" must be/],
    [{ loger: false }, /^createMessaging: there is no option "loger"(?!.*enhancers).*logger/],
    [{ logger: { warn() {} } }, /^createMessaging: "logger" must be false, or an object with/],
  ])('names the cause for %j', async (options, message) => {
    await expect(open(options as object)).rejects.toMatchObject({
      code: 'INVALID_OPTION',
      message: expect.stringMatching(message),
    });
  });

  test('of anything but an object of options shows no password', async () => {
    const url = `redis://user:hunter2@${server.host}:${server.port}`;
    for (const given of [undefined, url, new URL(url), Promise.resolve({ connection: url })]) {
      const error = await createMessaging(given as never).catch((thrown) => thrown);
      expect(error.message).toMatch(/^createMessaging must be an object of options/);
      expect(error.message).not.toContain('hunter2');
    }
  });

  test('by Redis fails the boot, shows no password and leaves no connection', async () => {
    const connection = `redis://nobody:hunter2@${server.host}:${server.port}`;
    const error = await open({ connection }).catch((thrown) => thrown);

    expect(error).toMatchObject({ code: 'BOOT_FAILED' });
    expect(error.message).toContain('Check the username and password');
    expect(error.message).not.toContain('hunter2');
    await until(async () => (await otherConnections()) === 0);
  });
});
