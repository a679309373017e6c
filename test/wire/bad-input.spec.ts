import { inspect } from 'node:util';
import { expect } from '@jest/globals';
import { Redis } from 'ioredis';
import { RedisMessagingError, SendError, StreamHandler } from 'nestjs-redis-messaging';
import { compile } from '../support/app.js';
import { broadcastHandler } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const PASSWORD = 'hunter2-secret';

/** Expects one of the package's errors, with every one of `words` and without the password. */
async function expectRefusal(t, attempt, ...words) {
  const error = await (async () => attempt())().then(
    () => 'no error',
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(RedisMessagingError);
  expect(error.code).toEqual(expect.any(String));
  for (const word of words) expect(error.message).toMatch(word);
  expect(inspect([error, t.logs], { depth: 10 })).not.toContain(PASSWORD);
  return error;
}

/** An address of the test's own that resets every connection until `up()`. */
async function outage(t) {
  const server = await t.server();
  const proxy = await t.proxy(server);
  proxy.down();
  return { proxy, redis: t.client(server.url) };
}

for (const [options, ...words] of [
  [{ connection: undefined }, 'connection'],
  [{ connection: '' }, 'connection'],
  [{ connection: {} }, 'connection'],
  [{ connection: { host: undefined, password: PASSWORD } }, 'connection'],
  [{ lease: 'soon' }, 'lease', 'soon'],
  [{ lease: 0 }, 'lease'],
  [{ bootTimeout: -1 }, 'bootTimeout'],
  [{ sendTimeout: NaN }, 'sendTimeout'],
  [{ shutdownTimeout: '5 bananas' }, 'shutdownTimeout'],
  [{ maxMessageBytes: 0 }, 'maxMessageBytes'],
  [{ prefix: 7 }, 'prefix'],
  [{ consume: 7 }, 'consume'],
  [{ leese: '30s' }, 'leese', 'lease'],
  [{ defaults: { retries: -1 } }, 'retries'],
  [{ defaults: { retrys: 1 } }, 'retrys'],
  [{ overrides: [{ retries: 1 }] }, 'stream'],
  [{ overrides: [{ stream: 'orders', concurrency: 'many' }] }, 'concurrency'],
]) {
  const shown = inspect(options, { breakLength: Infinity, depth: 3 });
  scenario(`the module option ${shown} stops the boot`, async (t) => {
    // Compiling opens no connection, so even a missed check can't reach a default address.
    await expectRefusal(t, () => compile({ imports: [t.module(options)] }), ...words);
  });
}

for (const [options, word] of [
  [{ group: undefined }, 'group'],
  [{ group: '' }, 'group'],
  [{ retries: -1 }, 'retries'],
  [{ retries: 1.5 }, 'retries'],
  [{ retries: '' }, 'retries'],
  [{ concurrency: 0 }, 'concurrency'],
  [{ backoff: 'later' }, 'backoff'],
  [{ timeout: 0 }, 'timeout'],
  [{ startFrom: 'yesterday' }, 'startFrom'],
  [{ startFrom: new Date(NaN) }, 'startFrom'],
  [{ retrys: 3 }, 'retrys'],
]) {
  scenario(
    `the handler option ${inspect(options)} stops the boot, naming its method`,
    async (t) => {
      class Fulfillment {
        @StreamHandler(t.stream, { group: 'fulfillment', ...options })
        ship() {}
      }
      await expectRefusal(t, () => t.boot([Fulfillment]), 'Fulfillment', 'ship', word);
    },
  );
}

scenario('one stream and group twice in an app stops the boot', async (t) => {
  class Fulfillment {
    @StreamHandler(t.stream, { group: 'fulfillment' })
    ship() {}
    @StreamHandler(t.stream, { group: 'fulfillment' })
    charge() {}
  }
  await expectRefusal(t, () => t.boot([Fulfillment]), 'ship', 'charge', t.stream);
});

scenario.ownServer(
  'a malformed URL stops the boot, and its password stays out of the error',
  async (t) => {
    const { host, port } = await t.server();
    for (const connection of [
      `http://:${PASSWORD}@${host}:${port}`,
      `redis://:${PASSWORD}@${host}:port`,
    ]) {
      await expectRefusal(t, () => t.boot([], { connection }), 'connection', 'redis://');
    }
  },
);

scenario.ownServer("ioredis's keyPrefix is refused in favour of prefix", async (t) => {
  const { host, port } = await t.server();
  const options = { host, port, keyPrefix: 'app:', lazyConnect: true };
  for (const connection of [options, new Redis(options)]) {
    await expectRefusal(t, () => t.boot([], { connection }), 'keyPrefix', /\bprefix\b/);
  }
});

scenario.ownServer('a wrong or missing password stops the boot without waiting', async (t) => {
  const { host, port, url } = await t.server({ args: ['--requirepass', 'the-right-one'] });
  for (const connection of [`redis://:${PASSWORD}@${host}:${port}`, url]) {
    const boot = () => t.boot([t.handler()], { connection, bootTimeout: '10m' });
    await expectRefusal(t, boot, /password/i);
  }
});

scenario.ownServer('an unreachable server stops the boot, naming its address', async (t) => {
  const server = await t.server();
  await server.kill();
  const connection = `redis://:${PASSWORD}@${server.host}:${server.port}`;
  const providers = [t.handler(), broadcastHandler(t.channel)];
  const boot = () => t.boot(providers, { connection, bootTimeout: 1000 });
  await expectRefusal(t, boot, `${server.host}:${server.port}`, /ECONNREFUSED|refused/);
});

scenario.ownServer('a server that never answers stops the boot', async (t) => {
  const proxy = await t.proxy(await t.server());
  proxy.rewriteReplies(() => '');
  const boot = () => t.boot([t.handler()], { connection: proxy.url, bootTimeout: 500 });
  await expectRefusal(t, boot, String(proxy.port));
});

scenario.ownServer('a server older than Redis 7.0 stops the boot', async (t) => {
  const proxy = await t.proxy(await t.server());
  proxy.rewriteReplies((reply) => reply.replace(/redis_version:\d\.\d/, 'redis_version:6.2'));
  await expectRefusal(t, () => t.boot([t.handler()], { connection: proxy.url }), '6.2', '7.0');
});

scenario('a key of another type stops the boot or fails the add, and is left alone', async (t) => {
  await t.redis.rpush(t.stream, 'precious');
  await expectRefusal(t, () => t.boot([t.handler()]), t.stream, /list|type/);

  const { streams } = await t.boot();
  const error = await expectRefusal(t, () => streams.add(t.stream, 'order'), t.stream);
  expect(error.outcome).toBe('not-sent');
  expect(await t.redis.lrange(t.stream, 0, -1)).toEqual(['precious']);
});

scenario('bootTimeout: 0 boots without Redis, and starts when it appears', async (t) => {
  const { proxy } = await outage(t);
  const [handler, listener] = [t.handler(), broadcastHandler(t.channel)];
  const app = await t.boot([handler, listener], { connection: proxy.url, bootTimeout: 0 });
  const added = app.streams.add(t.stream, 'order');
  proxy.up();
  await added;
  await until(() => handler.calls.length === 1);
  await until(() => app.pubsub.publish(t.channel, 'news'));
  await until(() => listener.calls.length === 1);

  expect([handler.payloads, listener.payloads]).toEqual([['order'], ['news']]);
});

scenario("a write that outlasts sendTimeout fails as 'not-sent', and never arrives", async (t) => {
  const { proxy, redis } = await outage(t);
  const app = await t.boot([], { connection: proxy.url, bootTimeout: 0, sendTimeout: 1000 });
  for (const error of await Promise.all([
    expectRefusal(t, () => app.streams.add(t.stream, 1)),
    expectRefusal(t, () => app.pubsub.publish(t.channel, 1)),
  ])) {
    expect(error).toBeInstanceOf(SendError);
    expect(error.outcome).toBe('not-sent');
  }

  proxy.up();
  await until(() => app.streams.add(`${t.stream}-probe`, 2).catch(() => false));
  await app.streams.add(t.stream, 2);
  expect(await redis.xlen(t.stream)).toBe(1);
});

scenario('a write after the shutdown fails at once', async (t) => {
  const app = await t.boot([], { sendTimeout: '10m' });
  await app.close();

  await expectRefusal(t, () => app.streams.add(t.stream, 1));
  await expectRefusal(t, () => app.pubsub.publish(t.channel, 1));
});

scenario('a value that would arrive as something else is refused, with its path', async (t) => {
  const { streams, pubsub } = await t.boot();
  const cycle = {};
  cycle.again = cycle;
  const values = [NaN, Infinity, new Date(NaN), new Map(), new Set(), Buffer.from('x'), 1n, cycle];
  for (const write of [
    (value) => streams.add(t.stream, value),
    (value) => pubsub.publish(t.channel, value),
  ]) {
    await expectRefusal(t, () => write(undefined), 'undefined');
    for (const total of values)
      await expectRefusal(t, () => write({ order: { total } }), 'order.total');
  }
  expect(await t.redis.exists(t.stream)).toBe(0);
});

scenario('headers or options that are no plain object are refused at the sender', async (t) => {
  const { streams } = await t.boot();
  const url = new URL(`https://ann:${PASSWORD}@example.test`);
  const others = [new Date(), new Map([['a', 'b']]), new Error('x'), /x/, Promise.resolve({}), url];
  class Token {
    toJSON() {
      return 'text';
    }
  }
  for (const headers of [...others, new Headers({ a: 'b' }), new Token(), ['a'], { count: 1 }]) {
    await expectRefusal(t, () => streams.add(t.stream, 1, { headers }), 'headers');
    await expectRefusal(t, () => streams.schedule(t.stream, 1, { headers, delay: 0 }), 'headers');
  }
  for (const options of others)
    await expectRefusal(t, () => streams.add(t.stream, 1, options), 'an object of options');
  expect(await t.redis.exists(t.stream)).toBe(0);
});

scenario('a bad name or option in a call is refused', async (t) => {
  const { streams, pubsub, admin } = await t.boot();
  await expectRefusal(t, () => streams.add('', 1), /stream/i);
  await expectRefusal(t, () => streams.add(undefined, 1), /stream/i);
  await expectRefusal(t, () => streams.add(t.stream, 1, { header: {} }), 'header');
  await expectRefusal(t, () => pubsub.publish(undefined, 1), /channel/i);
  await expectRefusal(
    t,
    () => streams.replay(t.stream, { from: 'monday' })[Symbol.asyncIterator]().next(),
    'from',
  );
  await expectRefusal(t, () => admin.deadLetters(t.stream, { limit: -1 }), 'limit');
  await expectRefusal(t, () => admin.redrive(t.stream, { id: '1-0' }), 'id');
  await streams.add(t.stream, 1);
  await expectRefusal(t, () => admin.discard(t.stream, {}), 'ids');
});

scenario('past maxMessageBytes a write is refused, and an entry is dead-lettered', async (t) => {
  const handler = t.handler();
  const app = await t.boot([handler], { maxMessageBytes: 1_000 });
  const large = 'é'.repeat(600);
  const small = app.streams.add(t.stream, 'small');
  await expectRefusal(t, () => app.streams.add(t.stream, large), 'maxMessageBytes');
  await expectRefusal(t, () => app.pubsub.publish(t.channel, large), 'maxMessageBytes');
  await small;
  const messageId = await t.redis.xadd(t.stream, '*', '_payload', JSON.stringify(large));
  await t.drained();

  expect(handler.payloads).toEqual(['small']);
  expect(await app.admin.deadLetters(t.stream)).toMatchObject([{ messageId, reason: 'invalid' }]);
  const [[, fields]] = await t.redis.xrange(`{${t.stream}}:dlq`, '-', '+');
  expect(fields).toContain(JSON.stringify(large));
});

scenario("a script's refusal names its cause, and not the script", async (t) => {
  const app = await t.boot();
  await t.redis.set(t.stream, 'text');
  await expect(app.streams.add(t.stream, 1)).rejects.toThrow(/WRONGTYPE .* kind of value$/);
});
