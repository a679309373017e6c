// Runs what `npm start` runs. After a change to the shop or the library: `npm run build:shop`.
import { once } from 'node:events';
import { get } from 'node:http';
import { createInterface } from 'node:readline';
import { afterAll, afterEach, beforeAll, describe, expect, test } from '@jest/globals';
import { Redis } from 'ioredis';
import { canRunBrowserTests, launchChromium } from '../../tools/chromium.js';
import { startRedis } from '../../tools/redis/index.js';
import { until } from '../support/until.js';
import { launchSample } from './launch-sample.js';

let shop;
let redis;
let cleanups = [];

beforeAll(async () => {
  shop = launch();
  await shop.opened();
  redis = new Redis(Number(/redis-cli -p (\d+)/.exec(shop.output)[1]), '127.0.0.1');
}, 60_000);

afterEach(async () => {
  for (const cleanup of cleanups.toReversed()) await cleanup();
  cleanups = [];
});

afterAll(async () => {
  if (redis?.status !== 'end') redis?.disconnect();
  await shop.interrupt();
});

describe('the HTTP API', () => {
  test('an order is accepted, charged once, shipped, counted and announced', async () => {
    const badge = await watchBadge('grace');
    const before = await read('/sales');
    const response = await post('/orders', { userId: ' grace ', item: 'Mug', amount: '1800' });
    expect(response.status).toBe(202);
    const { id } = await response.json();

    await until(() => badge.length === 2);
    await idle();
    expect(badge).toEqual([{ unread: 0 }, { unread: 1 }]);
    expect(await read('/orders')).toContainEqual(
      expect.objectContaining({ id, userId: 'grace', amount: 1800, status: 'shipped' }),
    );
    expect(await outcomes(id)).toEqual(['charged']);
    expect(await read('/sales')).toEqual({
      orders: before.orders + 1,
      amount: before.amount + 1800,
    });
    expect(await read('/activity')).toContainEqual(
      expect.objectContaining({ channel: 'user:grace:events', event: 'Mug shipped' }),
    );
  });

  test.each([
    [{ item: 'Mug', amount: 1 }, /^userId: must/],
    [{ userId: 'a', item: '  ', amount: 1 }, /^item: must/],
    [{ userId: 'a', item: 'x'.repeat(101), amount: 1 }, /^item: must/],
    ...[0, -5, 49.99, '1e3', 1e9, [5], null].map((amount) => [
      { userId: 'a', item: 'Mug', amount },
      /^amount: must be a whole number of cents/,
    ]),
    [[], /expected object/],
    [undefined, /^userId: must/],
  ])('bad order %# gets 400 with the reason, and adds nothing', async (body, reason) => {
    const length = await redis.xlen('orders');
    const response = await post('/orders', body);
    expect(response.status).toBe(400);
    expect((await response.json()).message[0]).toMatch(reason);
    expect(await redis.xlen('orders')).toBe(length);
  });

  test("redis-cli's entry is a guest order, and sending it again changes nothing", async () => {
    const before = await read('/sales');
    const send = () => redis.xadd('orders', '*', 'order_id', '8412', 'amount', '4999');
    await Promise.all([send(), send()]);
    await idle();
    await send();
    await idle();

    expect(await read('/orders')).toContainEqual(
      expect.objectContaining({ id: '8412', userId: 'guest', amount: 4999, status: 'shipped' }),
    );
    expect((await outcomes('8412')).filter((outcome) => outcome === 'charged')).toHaveLength(1);
    expect(await read('/sales')).toEqual({
      orders: before.orders + 1,
      amount: before.amount + 4999,
    });
    expect(await watchBadge('guest')).toEqual([{ unread: 1 }]);
  });

  test('an entry that is no order is a dead letter of each group, until discarded', async () => {
    await redis.xadd('orders', '*', 'order_id', '1', 'amount', 'lots');
    await idle();
    const { deadLetters } = await read('/demo');
    expect(deadLetters.map(({ group }) => group).toSorted()).toEqual(['fulfillment', 'sales']);
    for (const letter of deadLetters) {
      expect(letter).toMatchObject({ reason: 'invalid', attempts: 1 });
      expect(letter.error.message).toMatch(/payload.amount: must be a whole number of cents/);
      await discard(letter);
    }
    expect((await read('/demo')).deadLetters).toEqual([]);
  });

  test('/health is up', async () => {
    expect(await read('/health')).toMatchObject({ status: 'ok' });
  });

  test('the badge is right after the server or the browser reconnects', async () => {
    const badge = await watchBadge('linus');
    // A change whose signal nobody hears, as when it is published during an outage.
    await redis.sadd('shop:notified:linus', 'first', 'second');
    await redis.client('KILL', 'TYPE', 'pubsub');
    await until(() => badge.at(-1).unread === 2);

    await redis.sadd('shop:notified:linus', 'third');
    expect(await watchBadge('linus')).toEqual([{ unread: 3 }]);
  });
});

(canRunBrowserTests() ? describe : describe.skip)('the page', () => {
  let browser;
  beforeAll(async () => (browser = await launchChromium()));
  afterAll(() => browser?.close());

  async function openTabs(user, count) {
    const context = await browser.newContext();
    const faults = [];
    context.on('weberror', (event) => faults.push(event.error()));
    context.on('request', (sent) => sent.url().startsWith(shop.url) || faults.push(sent.url()));
    cleanups.push(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    const tabs = await Promise.all(Array.from({ length: count }, () => context.newPage()));
    await Promise.all(tabs.map((tab) => tab.goto(`${shop.url}/?user=${user}`)));
    await badgesShow(tabs, 0);
    return tabs;
  }
  const badgesShow = (tabs, count) =>
    Promise.all(tabs.map((tab) => tab.locator(`#badge:text-is("${count}")`).waitFor()));
  const click = (tab, name) => tab.getByRole('button', { name }).click();
  const card = (tab, column, text) => tab.locator(`#${column} .card`, { hasText: text });

  test('orders move and the badge counts, in two tabs at once', async () => {
    const tabs = await openTabs('ada', 2);
    await click(tabs[0], 'Buy Stoneware mug');
    await click(tabs[1], 'Buy Huila beans');
    await post('/orders', { userId: 'ada', item: '<img src=x>', amount: 1 });
    await badgesShow(tabs, 3);
    for (const tab of tabs) {
      for (const item of ['Stoneware mug', 'Huila beans', '<img src=x>']) {
        expect(await card(tab, 'shipped', item).innerText()).toContain('ada · 1 charge');
        await tab.locator('#activity').getByText(`${item} shipped`).waitFor();
      }
    }
    await click(tabs[1], 'Mark as read');
    await badgesShow(tabs, 0);
  });

  test('a failing card is retried, dead-lettered, and shipped after a redrive', async () => {
    const [tab] = await openTabs('edsger', 1);
    const before = await read('/sales');
    await click(tab, 'Pay with a failing card');
    const letter = await card(tab, 'dead', 'Hand grinder').innerText();
    expect(letter).toContain('4 attempts');
    expect(letter).toContain("The card's bank did not answer");
    await badgesShow([tab], 1);
    await tab.locator('#activity').getByText('Hand grinder failed').waitFor();

    await click(tab, 'Fix and redrive');
    const shipped = await card(tab, 'shipped', 'Hand grinder').innerText();
    expect(shipped).toContain('1 charge');
    expect(shipped).toContain('failed 4 times');
    expect(await tab.locator('#dead .card').count()).toBe(0);
    expect((await read('/sales')).orders).toBe(before.orders + 1);
    await badgesShow([tab], 2);
  });

  test('a checkout whose answer is lost is sent again, and placed once', async () => {
    const [tab] = await openTabs('leslie', 1);
    const length = await redis.xlen('orders');
    // The route stays: a request that starts while Playwright removes one can be left hanging.
    let requests = 0;
    await tab.route('**/orders', (route) =>
      ++requests === 1 ? route.fetch().then(() => route.abort()) : route.continue(),
    );
    const answered = tab.waitForResponse('**/orders');
    await click(tab, 'Buy Pour-over kettle');
    expect((await answered).status()).toBe(202);
    expect(await redis.xlen('orders')).toBe(length + 1);
    await badgesShow([tab], 1);
  });

  test('a worker killed mid-charge leaves the other to finish, with one charge', async () => {
    const [tab] = await openTabs('barbara', 1);
    await until(async () => (await read('/demo')).workers.length === 2);
    await click(tab, 'Kill a worker mid-charge');
    const killed = await tab.locator('#workers .down b').innerText();
    const other = killed === 'worker-1' ? 'worker-2' : 'worker-1';

    const shipped = card(tab, 'shipped', 'Glass carafe');
    expect(await shipped.innerText()).toContain('1 charge');
    expect(await shipped.locator('.step').allInnerTexts()).toEqual([
      `${killed}: charged`,
      `${other}: already charged`,
    ]);
    await badgesShow([tab], 1);
    await tab.locator('#workers .alive', { hasText: killed }).waitFor();
    expect(shop.output).toContain(`${killed} ended with SIGKILL`);
  });
});

describe('starting and stopping', () => {
  test.each([
    ['a port that is taken', () => ({ PORT: new URL(shop.url).port }), /Port \d+ is not free/],
    ['a PORT that is no number', () => ({ PORT: 'eighty' }), /PORT is "eighty"/],
  ])('%s ends the start, with the cause', async (_name, env, cause) => {
    const failed = launch(env());
    expect(await failed.exited).toEqual([1, null]);
    expect(failed.output).toMatch(cause);
  });

  test('Ctrl-C leaves no process, even with a badge open', async () => {
    const redisPid = Number(/process_id:(\d+)/.exec(await redis.info('server'))[1]);
    expect(await redis.info('persistence')).toContain('aof_enabled:1');
    await redis.quit();
    await watchBadge('ada');

    expect(await shop.interrupt()).toEqual([0, null]);
    expect(() => process.kill(-shop.pid, 0)).toThrow('ESRCH');
    expect(() => process.kill(redisPid, 0)).toThrow('ESRCH');
  });

  test('REDIS_URL is used and never printed, and Ctrl-C finishes the order in hand', async () => {
    const server = await startRedis({ args: ['--requirepass', 'hunter2'] });
    cleanups.push(() => server.stop());
    const REDIS_URL = `redis://:hunter2@127.0.0.1:${server.port}`;
    const client = new Redis(REDIS_URL);
    cleanups.push(() => client.quit());
    const second = launch({ REDIS_URL });
    cleanups.push(() => second.interrupt());
    await second.opened();

    await client.xadd('orders', '*', 'order_id', '7', 'amount', '100');
    await until(() => client.hexists('shop:orders', '7'));
    await second.interrupt();
    expect(JSON.parse(await client.hget('shop:orders', '7')).status).toBe('shipped');
    expect((await client.xpending('orders', 'fulfillment'))[0]).toBe(0);
    expect(second.output).not.toContain('hunter2');
  });
});

function launch(env = {}) {
  return launchSample('build/tools/start.js', env);
}

async function read(path) {
  return (await fetch(shop.url + path)).json();
}

function post(path, body) {
  return fetch(shop.url + path, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(body),
  });
}

function discard(letter) {
  return fetch(`${shop.url}/demo/dead-letters/${letter.id}`, { method: 'DELETE' });
}

/** What the payment provider did with each request for the order. */
async function outcomes(id) {
  const { orders } = await read('/demo');
  return orders.find((order) => order.id === id).payments.map(({ outcome }) => outcome);
}

function idle() {
  return until(async () => (await read('/demo')).groups.every((g) => g.lag + g.pending === 0));
}

/** Resolves at the first event, to a list that goes on growing. */
async function watchBadge(userId) {
  const request = get(`${shop.url}/users/${userId}/badge`);
  cleanups.push(() => request.destroy());
  const [response] = await once(request, 'response');
  const events = [];
  createInterface(response)
    .on('line', (line) => line.startsWith('data:') && events.push(JSON.parse(line.slice(5))))
    .on('error', () => {}); // The stream is endless, so it always ends by being cut.
  await until(() => events.length > 0);
  return events;
}
