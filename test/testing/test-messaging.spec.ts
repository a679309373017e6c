import { spawnSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, jest, test } from '@jest/globals';
import { Inject, Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  Broadcast,
  DeadLetterHandler,
  defineChannel,
  defineSignal,
  defineStream,
  RedisMessagingModule,
  RedisPubSub,
  RedisStreams,
  RetryLaterError,
  StreamHandler,
} from 'nestjs-redis-messaging';
import { TestMessaging } from 'nestjs-redis-messaging/testing';
import { freePort } from '../../tools/redis/index.js';
import { cleanUps, redis, server, setUpRedis } from '../support/spec-redis.js';
import { extractExamples } from '../docs/pages.js';
import { App } from '../support/app.js';
import { streamHandler } from '../support/handlers.js';
import { capturingLogger } from '../support/logs.js';
import { until } from '../support/until.js';

const Alerts = defineChannel('alerts:{kind}');
const Legacy = defineStream('legacy', { prefix: false });

/** Hands one order through every kind of work. Each link dawdles, so that none is done by luck. */
@Injectable()
class Chain {
  readonly seen: string[] = [];

  constructor(
    @Inject(RedisStreams) private readonly streams: RedisStreams,
    @Inject(RedisPubSub) private readonly pubsub: RedisPubSub,
  ) {}

  @StreamHandler('orders', { group: 'billing', retries: 2, backoff: '1h' })
  async bill(_order, ctx) {
    await this.note(`bill ${ctx.attempt}`);
    throw new Error('Declined');
  }

  @DeadLetterHandler('orders', { group: 'billing' })
  async alert(letter) {
    await this.note('alert');
    await this.pubsub.publish(Alerts.for({ kind: 'declined' }), letter.payload);
  }

  @Broadcast(Alerts)
  async relay(order) {
    await this.note('relay');
    void this.pubsub.publish('relayed', order);
  }

  @Broadcast('relayed')
  async remind(order) {
    await this.note('remind');
    await this.streams.schedule('mails', order, { delay: 0 });
    await this.streams.schedule('mails', 'tomorrow', { delay: '1d' });
  }

  @StreamHandler('mails', { group: 'mailer' })
  async mail(order) {
    await this.note('mail');
    void this.streams.add(Legacy, order, { key: 'k' });
  }

  @StreamHandler(Legacy, { group: 'archive' })
  archive() {
    return this.note('archive');
  }

  private async note(what) {
    await sleep(25);
    this.seen.push(what);
  }
}

const WHOLE_CHAIN = ['bill 1', 'bill 2', 'bill 3', 'alert', 'relay', 'remind', 'mail', 'archive'];

setUpRedis();

async function start(options: object = { url: server.url }) {
  const messaging = await TestMessaging.start(options);
  cleanUps.push(() => messaging.stop());
  return messaging;
}

async function compileIn(messaging, options = {}, providers: any[] = [Chain]) {
  const imports = [RedisMessagingModule.forRoot({ connection: undefined, ...options })];
  const builder = messaging.attach(Test.createTestingModule({ imports, providers }));
  const app = new App(await builder.setLogger(capturingLogger).compile());
  cleanUps.push(() => app.close());
  return app;
}

async function boot(messaging, options?, providers?) {
  const app = await compileIn(messaging, options, providers);
  await app.nest.init();
  return app;
}

describe('advance', () => {
  const Packed = defineSignal('orders', 'packed', { keepFor: '2d' });
  const handle = (behave, options = {}) =>
    streamHandler('orders', { group: 'shop', ...options }, behave);

  test('runs schedules, sleeps, timeouts and later retries in the order of their times', async () => {
    const messaging = await start();
    const seen = [];
    const handler = handle(async (what, ctx) => {
      if (what === 'sleeps') {
        for (const day of [2, 4, 6])
          await ctx
            .sleep(`to ${day}`, '2d')
            .then(() => ctx.step(`day ${day}`, () => seen.push(day)));
      } else if (what === 'times out') {
        seen.push((await ctx.waitFor('packed', Packed.for(1), { timeout: '3d' })) ?? 3);
      } else if (what === 5 && !seen.includes(4)) {
        throw new RetryLaterError('5d');
      } else {
        seen.push(what);
      }
    });
    const app = await boot(messaging, { prefix: 'shop:' }, [handler]);
    await app.addAll('orders', ['sleeps', 'times out', 5]);
    const ids = await Promise.all(
      [1, 7, 8].map((day) => app.streams.schedule('orders', day, { delay: `${day}d` })),
    );
    await messaging.advance('12h');
    expect(await messaging.scheduled('orders')).toMatchObject([
      { kind: 'scheduled', id: ids[0], payload: 1 },
      { kind: 'suspended', group: 'shop', payload: 'sleeps', waits: ['to 2'] },
      { kind: 'suspended', waits: ['packed'] },
      { payload: 7 },
      { payload: 8, dueAt: expect.anything() },
    ]);

    await messaging.advance('6d 12h');
    expect(seen).toEqual([1, 2, 3, 4, 5, 6, 7]);
    expect(await messaging.scheduled('orders')).toHaveLength(1);
  });

  test('lets signals, job records and dedupe keys expire, and holds for an app that boots later', async () => {
    const messaging = await start();
    const first = await boot(messaging, {}, [handle()]);
    const submit = (app) => app.streams.submit('orders', 1, { group: 'shop', dedupeKey: 'k' });
    const job = await submit(first);
    await first.streams.signal(Packed.for(1));
    await messaging.advance('25h');
    expect([await job.status(), await first.streams.signal(Packed.for(1))]).toEqual([
      undefined,
      false,
    ]);

    const second = await boot(messaging, {}, []);
    await second.streams.schedule('orders', 2, { delay: '2d' });
    await messaging.advance('1d');
    expect(await messaging.scheduled('orders')).toHaveLength(1);
    expect(await second.streams.signal(Packed.for(1))).toBe(true);
    expect((await submit(second)).id).not.toBe(job.id);
  });

  test('settled waits for signals and children, and not for what is suspended or behind its key', async () => {
    const messaging = await start();
    const seen = [];
    const handler = handle(
      async (n, ctx) => {
        if (n === 1) await ctx.waitFor('packed', Packed.for(1), { timeout: '1d' });
        if (n < 3) await ctx.child('part', 'orders', 3, { group: 'shop' });
        seen.push(n);
      },
      { ordered: true },
    );
    const app = await boot(messaging, {}, [handler]);
    for (const n of [1, 2]) await app.streams.add('orders', n, { key: 'k' });
    await messaging.settled();
    expect(seen).toEqual([]);

    await app.streams.signal(Packed.for(1));
    await messaging.settled();
    expect(seen).toEqual([3, 1, 3, 2]);
  });
});

describe('settled', () => {
  test('waits for a chain through every kind of work, and shows what happened', async () => {
    const messaging = await start();
    const app = await boot(messaging, {
      prefix: 'shop:',
      overrides: [{ stream: 'orders', backoff: '1h' }],
    });
    const order = { id: 1 };
    const id = await app.streams.add('orders', order);
    await messaging.settled();

    expect(app.nest.get(Chain).seen).toEqual(WHOLE_CHAIN);
    expect(await messaging.added('mails')).toMatchObject([{ payload: order }]);
    expect(await messaging.added(Legacy)).toMatchObject([{ payload: order, key: 'k' }]);
    expect(await messaging.deadLetters('orders')).toMatchObject([
      { messageId: id, reason: 'failed', attempts: 3, error: { message: 'Declined' } },
    ]);
    expect(messaging.published()).toHaveLength(2);
    expect(messaging.published(Alerts)).toEqual([{ channel: 'alerts:declined', payload: order }]);
    expect(messaging.published('relayed')).toEqual([{ channel: 'relayed', payload: order }]);

    await app.admin.redrive('orders');
    await messaging.settled();
    expect(app.nest.get(Chain).seen).toEqual([...WHOLE_CHAIN, ...WHOLE_CHAIN]);
  });

  test('follows quick hops between streams, channels and apps', async () => {
    const messaging = await start();
    const apps = [await boot(messaging, {}, []), await boot(messaging, {}, [])];
    let hops = 0;
    for (const [index, { streams, pubsub }] of apps.entries()) {
      pubsub.observe<number>(`hop-${index}`).subscribe(({ payload }) => {
        hops++;
        if (payload > 1) void streams.add(`hop-${1 - index}`, payload - 1);
      });
      await streams.consume(`hop-${index}`, { group: 'g' }, (left) => {
        void pubsub.publish(`hop-${index}`, left);
      });
    }
    for (let round = 1; round <= 20; round++) {
      void apps[0].streams.add('hop-1', 5);
      await messaging.settled();
      expect(hops).toBe(round * 5);
    }
  });

  test('waits for the dead-letter handler of a stream with a hash tag', async () => {
    class Tagged {
      letters = 0;

      @StreamHandler('{orders}', { group: 'billing', retries: 0 })
      bill() {
        throw new Error('Declined');
      }

      @DeadLetterHandler('{orders}', { group: 'billing' })
      async alert() {
        await sleep(25);
        this.letters++;
      }
    }
    const messaging = await start();
    const app = await boot(messaging, {}, [Tagged]);
    await app.streams.add('{orders}', 1);
    await messaging.settled();
    expect(app.nest.get(Tagged).letters).toBe(1);
    await messaging.stop();
    expect(await redis.keys('*')).toEqual([]);
  });

  test('waits for no group that the attached apps leave to others', async () => {
    const messaging = await start();
    const web = await boot(messaging, { consume: false });
    await web.streams.add('orders', 1);
    await messaging.settled();
    expect(await web.groupStats('orders', 'billing')).toMatchObject({ lag: 1 });

    await web.close();
    const worker = await boot(messaging);
    await messaging.settled();
    expect(worker.nest.get(Chain).seen).toEqual(WHOLE_CHAIN);
  });

  test('times out with what is unfinished', async () => {
    let release;
    const held = new Promise((resolve) => (release = resolve));
    class Slow {
      isListening = false;

      @StreamHandler('orders', { group: 'billing' })
      bill(order) {
        if (order === 'later') throw new RetryLaterError('1h');
        return held;
      }

      @Broadcast('news')
      listen() {
        this.isListening = true;
        return held;
      }
    }
    const messaging = await start();
    const app = await boot(messaging, {}, [Slow]);
    cleanUps.push(release);
    await app.addAll('orders', ['later', 'now']);
    await app.pubsub.publish('news', 1);
    await until(async () => {
      const { pending, retrying } = await app.groupStats('orders', 'billing');
      return pending === 2 && retrying === 1 && app.nest.get(Slow).isListening;
    });

    await expect(messaging.settled({ timeout: 500 })).rejects.toThrow(
      [
        'The messaging had not settled after 500 ms:',
        '- a @Broadcast handler is still running',
        '- Slow.bill ("orders", group "billing"): 0 yet to start, 1 in progress, 1 waiting to run again; advance() runs what a RetryLaterError has put off',
      ].join('\n'),
    );
  });

  test('says when there is no app, or it has not started', async () => {
    const messaging = await start();
    await expect(messaging.settled()).rejects.toThrow(/has no app/);
    await compileIn(messaging);
    await expect(messaging.settled({ timeout: 20 })).rejects.toThrow(/init\(\)/);
  });
});

describe('on a shared server', () => {
  test("leaves no key of its own, and touches nobody else's", async () => {
    await redis.xadd('legacy', '*', 'real', 'data');
    await redis.xadd('{orders}:dlq', '*', 'real', 'data');
    const snapshot = async () =>
      Promise.all((await redis.keys('*')).sort().map(async (key) => [key, await redis.dump(key)]));
    const before = await snapshot();

    const messaging = await start();
    const app = await boot(messaging);
    await app.streams.add('orders', 1, { dedupeKey: 'once' });
    await messaging.settled();
    expect(app.nest.get(Chain).seen).toEqual(WHOLE_CHAIN);
    await messaging.stop();

    expect(await snapshot()).toEqual(before);
  });

  test("two tests don't hear each other, and recording adds no subscriber", async () => {
    const [one, other] = [await start(), await start()];
    await boot(one);
    const app = await boot(other, {}, []);
    await app.streams.add('orders', 1);
    expect(await app.pubsub.publish('relayed', 1)).toBe(0);
    expect([await one.added('orders'), one.published()]).toEqual([[], []]);
  });

  test('names a server that is not there, without the password', async () => {
    const port = await freePort();
    await expect(start({ url: `redis://:secret@127.0.0.1:${port}` })).rejects.toThrow(
      new RegExp(`^TestMessaging can't use Redis at 127.0.0.1:${port}: connect ECONNREFUSED \\S+$`),
    );
  });
});

describe('with no url', () => {
  test('starts a server, and ends it', async () => {
    const messaging = await start({});
    const app = await boot(messaging);
    await app.streams.add('orders', 1);
    await messaging.settled();
    expect(app.nest.get(Chain).seen).toEqual(WHOLE_CHAIN);

    await messaging.stop();
    await expect(start({ url: messaging.url })).rejects.toThrow(/ECONNREFUSED/);
  });

  test('says what to do where no server is installed', async () => {
    jest.replaceProperty(process, 'env', { PATH: '' });
    await expect(start({})).rejects.toThrow(/no redis-server or valkey-server on PATH/);
  });
});

test("the docs' examples pass in Vitest", () => {
  const examples = extractExamples(server.url);
  cleanUps.push(() => rmSync(examples, { recursive: true }));
  const library = join(examples, 'library');
  const tsc = ['node_modules/typescript/bin/tsc', '-p', 'libs/redis-messaging/tsconfig.lib.json'];
  spawnSync(process.execPath, [...tsc, '--noCheck', '--declaration', 'false', '--outDir', library]);
  const alias = {
    '@jest/globals': 'vitest',
    'nestjs-redis-messaging/testing': join(library, 'testing/index.js'),
    'nestjs-redis-messaging': join(library, 'index.js'),
  };
  const root = join(examples, 'testing');
  const config = { resolve: { alias }, test: { fileParallelism: false } };
  writeFileSync(join(root, 'vitest.config.js'), `export default ${JSON.stringify(config)}`);
  const { stdout, stderr } = spawnSync(
    process.execPath,
    ['node_modules/vitest/vitest.mjs', 'run', '--root', root],
    {
      encoding: 'utf8',
      env: { PATH: process.env.PATH, NO_COLOR: '1', TEST_REDIS_URL: server.url },
    },
  );
  expect(stdout + stderr).toMatch(/Tests +4 passed \(4\)/);
}, 120_000);
