import 'reflect-metadata';
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { get } from 'node:http';
import { after, afterEach, test } from 'node:test';
import { NestFactory } from '@nestjs/core';
import compression from 'compression';
import { Redis } from 'ioredis';
import { canRunNginxTests, startNginx } from '../../../build/check-orms/tools/nginx.js';
import { startRedis } from '../../../build/check-orms/tools/redis/index.js';
import { range, until } from '../support/app.js';
import { RedisMessagingModule, RedisStreams } from '../support/library.js';
import { compileRecipe } from '../support/recipe.js';

const server = await startRedis();
const redis = new Redis(server.url);
const apps = new Set();
const errors = [];
after(async () => {
  redis.disconnect();
  await server.stop();
});
afterEach(async () => {
  await Promise.all([...apps].map(close));
  await redis.flushall();
  assert.deepEqual(errors.splice(0), []);
});
const load = compileRecipe('server-sent-events', server.url);
const { OrdersFeedController } = await load('orders-feed.controller');

async function serve(...middleware) {
  const app = await NestFactory.create(
    {
      module: class App {},
      imports: [RedisMessagingModule.forRoot({ connection: server.url })],
      controllers: [OrdersFeedController],
    },
    {
      logger: { log() {}, warn() {}, error: (error) => errors.push(error) },
      forceCloseConnections: true,
    },
  );
  apps.add(app);
  for (const each of middleware) app.use(each);
  await app.listen(0, '127.0.0.1');
  return app;
}

function close(app) {
  apps.delete(app);
  return app.close();
}

const add = (app, key, payload) => app.get(RedisStreams).add('orders', payload, { key });
const isReading = async () => (await redis.client('LIST')).includes('cmd=xread');

/** Reads a feed as an `EventSource` does. */
async function open(app, user, lastEventId, origin) {
  const headers = { 'Accept-Encoding': 'gzip' };
  if (lastEventId !== undefined) headers['Last-Event-ID'] = lastEventId;
  const url = `${origin ?? (await app.getUrl())}/users/${user}/orders/feed`;
  const request = get(url, { headers, agent: false });
  const [response] = await once(request, 'response', { signal: AbortSignal.timeout(10_000) });
  assert.equal(response.headers['content-encoding'], undefined);
  const events = [];
  let rest = '';
  response.setEncoding('utf8').on('data', (chunk) => {
    const blocks = (rest + chunk).split('\n\n');
    rest = blocks.pop();
    for (const block of blocks) {
      const [, type, id, data] = /^event: (.*)\nid: (.*)\ndata: (.*)$/.exec(block);
      events.push({ type, id, data: JSON.parse(data) });
    }
  });
  const seen = () => events.map(({ type, data }) => (type === 'order' ? data : type));
  return { response, events, seen };
}

void test('a browser resumes on another process, with nothing missed or repeated', async () => {
  const [one, two] = [await serve(), await serve()];
  await add(one, 'ada', 'before the visit');
  const first = await open(one, 'ada');
  await until(() => first.events.length === 1);
  first.response.destroy();
  await add(two, 'ada', 1);
  await add(two, 'bob', "another user's");

  const second = await open(one, 'ada', first.events.at(-1).id);
  await add(two, 'ada', 2);
  await until(() => second.events.length === 2);
  await close(one);
  await until(() => second.response.closed);
  await add(two, 'ada', 3);

  const third = await open(two, 'ada', second.events.at(-1).id);
  await add(two, 'ada', 4);
  await until(() => third.seen().includes(4));
  assert.deepEqual([first.seen(), second.seen(), third.seen()], [['reset'], [1, 2], [3, 4]]);
});

async function expectEachEventAtOnce(app, origin) {
  const { response, events, seen } = await open(app, 'ada', undefined, origin);
  await until(() => events.length === 1);
  await add(app, 'ada', 1);
  await until(() => events.length === 2);
  assert.deepEqual(seen(), ['reset', 1]);
  response.destroy();
}

void test('each event arrives at once behind compression()', async () => {
  await expectEachEventAtOnce(await serve(compression()));
});

void test('each event arrives at once behind nginx', { skip: !canRunNginxTests() }, async (t) => {
  const app = await serve();
  const nginx = await startNginx(`location / { proxy_pass ${await app.getUrl()}; }`);
  t.after(() => nginx.stop());
  await expectEachEventAtOnce(app, `http://127.0.0.1:${nginx.port}`);
});

void test('it says so when the past is gone or the id is bad, and goes on', async () => {
  const app = await serve();
  const [oldest] = await Promise.all(range(3).map((n) => add(app, 'ada', n)));
  await redis.xtrim('orders', 'MAXLEN', 1);
  const ids = [oldest, 'nonsense', '99999999999999-0'];
  const feeds = await Promise.all(ids.map((id) => open(app, 'ada', id)));
  await until(() => feeds.every(({ events }) => events.length === 1));
  await add(app, 'ada', 'new');

  await until(() => feeds.every(({ events }) => events.length === 2));
  for (const { seen } of feeds) assert.deepEqual(seen(), ['reset', 'new']);
});

void test('a browser that leaves a quiet feed frees the reader', async () => {
  const { response } = await open(await serve(), 'ada');
  await until(isReading);
  response.destroy();
  await until(async () => !(await isReading()));
});

void test('a stalled client delays nobody, is sent no backlog, and then gets it all', async () => {
  const app = await serve();
  const responses = [];
  app.getHttpServer().on('request', (_request, response) => responses.push(response));
  const [slow, quick, gone] = [
    await open(app, 'ada', '0-0'),
    await open(app, 'ada', '0-0'),
    await open(app, 'ada', '0-0'),
  ];
  slow.response.pause();
  gone.response.pause();
  const padding = 'x'.repeat(50_000);
  await Promise.all(range(800).map((n) => add(app, 'ada', { n, padding })));
  await until(() => quick.events.length === 800);

  assert.ok(responses[0].writableNeedDrain, 'The socket took all 40 MB.');
  assert.ok(responses[0].writableLength < 200_000);
  gone.response.destroy();
  const entriesRead = async () => /cmdstat_xrange:calls=(\d+)/.exec(await redis.info('all'))[1];
  const before = await entriesRead();
  slow.response.resume();
  await until(() => slow.events.length === 800);
  assert.deepEqual(
    slow.seen().map(({ n }) => n),
    range(800),
  );
  assert.ok((await entriesRead()) - before > 400, 'The backlog was held in memory.');
});
