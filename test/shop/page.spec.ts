// Runs what `npm start` runs. After a change to the shop or the library: `npm run build:shop`.
import { afterAll, afterEach, beforeAll, describe, expect, test } from '@jest/globals';
import { Redis } from 'ioredis';
import { canRunBrowserTests, launchChromium } from '../../tools/chromium.js';
import { startRedis } from '../../tools/redis/index.js';
import { until } from '../support/until.js';
import { launchSample } from './launch-sample.js';
import { shopClient } from './shop-client.js';

const MUG = 'Stoneware mug';

(canRunBrowserTests() ? describe : describe.skip)('the page', () => {
  let server;
  let redis;
  let shop;
  let browser;
  let context;
  let faults;

  beforeAll(async () => {
    server = await startRedis({ aof: true });
    redis = new Redis(server.url).on('error', () => {});
    shop = launchSample('build/tools/start.js', { REDIS_URL: server.url });
    [browser] = await Promise.all([launchChromium(), shop.opened()]);
  }, 60_000);

  afterEach(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });

  afterAll(async () => {
    redis.disconnect();
    await Promise.all([browser?.close(), shop.interrupt()]);
    await server.stop();
  });

  /** A tab for each name, all in one browser, so that they share its six connections. */
  async function openTabs(...users) {
    context = await browser.newContext();
    faults = [];
    context.on('weberror', (event) => faults.push(event.error()));
    context.on('request', (sent) => sent.url().startsWith(shop.url) || faults.push(sent.url()));
    const tabs = await Promise.all(users.map(() => context.newPage()));
    await Promise.all(tabs.map((tab, n) => tab.goto(`${shop.url}/?user=${users[n]}`)));
    await badgesShow(tabs, 0);
    return tabs;
  }
  const badgesShow = (tabs, count) =>
    Promise.all(tabs.map((tab) => tab.locator(`#badge:text-is("${count}")`).waitFor()));
  const button = (tab, name) => tab.getByRole('button', { name });
  const card = (tab, stage, hasText) => tab.locator(`#${stage} .card`, { hasText });
  const ordersOf = (user) => shopClient(shop.url, user).get('/orders');

  async function buyMugs(tab, user, count) {
    const buy = () => shopClient(shop.url, user).buy({ item: MUG });
    const ids = await Promise.all(Array.from({ length: count }, buy));
    await tab.locator(`#warehouse .total:text-is("${count}")`).waitFor();
    return ids;
  }

  test('an order is packed, ships and asks for a review, in two tabs at once', async () => {
    const tabs = await openTabs('ada', 'ada');
    await button(tabs[0], `Buy ${MUG}`).click();
    await button(tabs[1], 'Pack it').click();
    await badgesShow(tabs, 1);
    for (const tab of tabs) {
      expect(await card(tab, 'shipped', MUG).innerText()).toContain('1 charge');
      await tab.locator('#activity').getByText(`${MUG} has shipped`).waitFor();
    }
    await card(tabs[0], 'shipped', 'asked for a review').waitFor();
    await badgesShow(tabs, 2);
    await button(tabs[1], 'Mark as read').click();
    await badgesShow(tabs, 0);
  });

  test('a double click is one order, fast or slow, and a later click is another', async () => {
    const [tab] = await openTabs('donald');
    const buy = button(tab, MUG);
    await buy.dblclick();
    await button(tab, `Ordered ✓ ${MUG}`).click({ force: true }); // after the answer has come
    await card(tab, 'warehouse', MUG).waitFor();
    await button(tab, `Buy ${MUG}`).waitFor();
    expect(await ordersOf('donald')).toHaveLength(1);

    await buy.click();
    await card(tab, 'warehouse', MUG).nth(1).waitFor();
    // The next card takes the place of the first, under the pointer.
    await button(tab, 'Cancel').first().dblclick({ delay: 400 });
    await card(tab, 'stopped', '1 charge · 1 refund').waitFor();
    expect((await ordersOf('donald')).map(({ stage }) => stage)).toEqual(['stopped', 'warehouse']);
  });

  test('after a cut, clicks and a reload ask for the same order', async () => {
    const [tab] = await openTabs('leslie');
    // The route stays: a request that starts while Playwright removes one can be left hanging.
    let requests = 0;
    await tab.route('**/orders?*', (route) =>
      ++requests <= 2 ? route.fetch().then(() => route.abort()) : route.continue(),
    );
    await button(tab, `Buy ${MUG}`).click();
    await tab.locator('#toast', { hasText: 'Your order is not confirmed' }).waitFor();
    await button(tab, `Try again ${MUG}`).click();
    await button(tab, `Try again ${MUG}`).waitFor();
    await tab.reload();
    await button(tab, `Try again ${MUG}`).click();
    await button(tab, `Ordered ✓ ${MUG}`).waitFor();

    await card(tab, 'warehouse', '1 charge').waitFor();
    expect(requests).toBe(3);
    expect(await ordersOf('leslie')).toHaveLength(1);
  });

  test("a purchase in one tab is not taken for another tab's unconfirmed one", async () => {
    const [first, second] = await openTabs('radia', 'radia');
    let isCut = true;
    await first.route('**/orders?*', (route) =>
      isCut ? route.fetch().then(() => route.abort()) : route.continue(),
    );
    const press = async (tab, label, then) => {
      await button(tab, `${label} ${MUG}`).click();
      await button(tab, `${then} ${MUG}`).waitFor();
    };
    await press(first, 'Buy', 'Try again');
    await press(second, 'Buy', 'Ordered ✓');
    expect(await ordersOf('radia')).toHaveLength(2);

    isCut = false;
    await first.reload();
    await press(first, 'Try again', 'Ordered ✓');
    expect(await ordersOf('radia')).toHaveLength(2);
  });

  test.each([
    ['Cancel', 'stopped'],
    ['Pack it', 'shipped'],
  ])(
    'a second click on %s misses the card that has slid under the pointer',
    async (name, stage) => {
      const user = `twice-${stage}`;
      const [tab] = await openTabs(user);
      await buyMugs(tab, user, 2);
      await button(tab, name).first().click({ trial: true });
      const { x, y, width, height } = await button(tab, name).first().boundingBox();
      const click = () => tab.mouse.click(x + width / 2, y + height / 2);
      const posts = [];
      tab.on('request', (sent) => sent.method() === 'POST' && posts.push(sent.url()));

      await click();
      await tab.waitForFunction(() => document.querySelectorAll('#warehouse .card').length === 1);
      await click();
      await card(tab, stage, MUG).waitFor();
      expect(await ordersOf(user)).toMatchObject([{ stage }, { stage: 'warehouse' }]);
      expect(posts).toHaveLength(1);

      await button(tab, name).click();
      await card(tab, stage, MUG).nth(1).waitFor();
    },
  );

  test('the focus stays with an order while its card changes and moves', async () => {
    const [tab] = await openTabs('kay');
    const focused = tab.locator(':focus');
    await button(tab, 'Pay with a failing card').press('Enter');
    await button(tab, 'Cancel').focus();
    await card(tab, 'stopped', 'dead letter').waitFor();
    expect(await focused.allInnerTexts()).toEqual(['Cancel']);

    await tab.keyboard.press('Shift+Tab');
    await tab.keyboard.press('Enter');
    await card(tab, 'warehouse', '1 charge').waitFor();
    await tab.keyboard.press('Tab');
    expect(await focused.allInnerTexts()).toEqual(['Pack it']);
    await tab.keyboard.press('Enter');
    await card(tab, 'shipped', 'Hand grinder').and(focused).waitFor();
  });

  test("a phone shows the badge, what the page is, and each order's number", async () => {
    const [tab] = await openTabs('martin');
    await tab.setViewportSize({ width: 360, height: 640 });
    const [id] = await buyMugs(tab, 'martin', 1);
    for (const shown of [
      tab.locator('#badge'),
      tab.getByText('The sample shop of'),
      tab.locator('#dashboard'),
    ]) {
      const { x, y, width, height } = await shown.boundingBox();
      expect([x >= 0, y >= 0, x + width <= 360, y + height <= 640]).not.toContain(false);
    }
    expect(await tab.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
    expect(await card(tab, 'warehouse', MUG).innerText()).toContain(id);
    expect((await button(tab, 'Cancel').boundingBox()).height).toBeGreaterThanOrEqual(44);
  });

  test("a second user sees none of the first one's orders or events", async () => {
    const [first, second] = await openTabs('alan', 'alan');
    await second.getByLabel('Shopping as').fill(' Joan ');
    await button(second, 'Switch').click();
    await second.waitForURL(/Joan/);
    await badgesShow([second], 0);

    await button(first, `Buy ${MUG}`).click();
    await card(first, 'warehouse', MUG).waitFor();
    await button(first, 'Cancel').click();
    await badgesShow([first], 2);
    await redis.xadd('orders', '*', 'userId', 'joan', 'item', '<img src=x>', 'amount', '1');
    await button(second, 'Pack it').click();
    await card(second, 'shipped', '<img src=x>').waitFor();
    await badgesShow([second], 1);
    expect(await second.locator('.card').count()).toBe(1);
    expect(await second.locator('#activity span').allInnerTexts()).toEqual([
      '<img src=x> has shipped',
    ]);
    expect(await first.locator('.card').count()).toBe(1);
  });

  test('eight tabs of eight users all stay live', async () => {
    const users = Array.from({ length: 8 }, (_, n) => `user-${n}`);
    const tabs = await openTabs(...users);
    await Promise.all(tabs.map((tab) => button(tab, `Buy ${MUG}`).click()));
    await Promise.all(tabs.map((tab) => button(tab, 'Pack it').click()));
    await Promise.all(tabs.map((tab) => card(tab, 'shipped', '1 charge').waitFor()));
    await Promise.all(tabs.map((tab) => tab.locator('#badge.unread').waitFor()));
  }, 60_000);

  test('equal events are a row each, and the badge catches up after a gap', async () => {
    const [tab] = await openTabs('linus');
    const channel = 'user:linus:events';
    await redis.multi().publish(channel, 'Hello').publish(channel, 'Hello').exec();
    await tab.locator('#activity li').nth(1).waitFor();

    // A change whose signal nobody hears, as when it is published during an outage.
    await redis.sadd('shop:notified:linus', 'first', 'second');
    await redis.client('KILL', 'TYPE', 'pubsub');
    await badgesShow([tab], 2);
    expect(await tab.locator('#activity span').allInnerTexts()).toEqual(['Hello', 'Hello']);
  });

  test('a failing card is retried, dead-lettered, and charged after a redrive', async () => {
    const [tab] = await openTabs('edsger');
    await button(tab, 'Pay with a failing card').click();
    const letter = await card(tab, 'stopped', 'dead letter').innerText();
    expect(letter.match(/declined/g)).toHaveLength(4);
    expect(letter).toContain('0 charges');
    await button(tab, 'Fix and redrive').click();
    await card(tab, 'warehouse', '1 charge').waitFor();
  });

  test('a long column shows more on request', async () => {
    const [tab] = await openTabs('frances');
    await buyMugs(tab, 'frances', 30);
    expect(await card(tab, 'warehouse', MUG).count()).toBe(25);
    await button(tab, 'Show more').click();
    await card(tab, 'warehouse', MUG).nth(29).waitFor();
    expect(await tab.locator('#warehouse:focus').count()).toBe(1);
  });

  test('with Redis stopped the page says so throughout, and Buy charges once after', async () => {
    const [tab] = await openTabs('tony');
    await server.kill();
    const banner = tab.locator('#offline', { hasText: "can't use Redis" });
    await banner.waitFor();
    await tab.reload();
    await banner.waitFor();
    const emptyText = () =>
      tab.locator('#shipped ol').evaluate((list) => getComputedStyle(list, '::before').content);
    expect(await emptyText()).toBe('none');

    await tab.evaluate(() => {
      const watcher = new MutationObserver(() => states.add(document.body.dataset.state));
      const states = (window.states = new Set());
      watcher.observe(document.body, { attributes: true });
    });
    await button(tab, `Buy ${MUG}`).click();
    await button(tab, `Ordering… ${MUG}`).waitFor();
    await tab.locator('#toast', { hasText: /can't use Redis.*not confirmed/ }).waitFor();
    expect(await tab.evaluate(() => [...window.states])).toEqual(['offline']);

    await server.restart();
    await banner.waitFor({ state: 'hidden' });
    expect(await emptyText()).toContain('Nothing shipped yet');
    expect(await ordersOf('tony')).toEqual([]);
    await button(tab, `Try again ${MUG}`).click();
    await card(tab, 'warehouse', '1 charge').waitFor();
    await badgesShow([tab], 0);
    expect(await ordersOf('tony')).toHaveLength(1);
  });

  test('Redis restarts during 30 cancels and packs, and each order ends by itself', async () => {
    const [tab] = await openTabs('grace');
    const ids = await buyMugs(tab, 'grace', 30);
    await button(tab, 'Show more').click();
    await card(tab, 'warehouse', MUG).nth(29).waitFor();
    await tab.evaluate(() => {
      const texts = (window.texts = new Set());
      const read = () =>
        document
          .querySelectorAll('#toast, #offline')
          .forEach((node) => texts.add(node.textContent));
      new MutationObserver(read).observe(document.body, { childList: true, subtree: true });
    });
    const statuses = new Map();
    tab.on('response', (answer) => {
      const id = ids.find((each) => answer.url().includes(each));
      if (id) statuses.set(id, answer.status());
    });
    const isCancel = (id) => ids.indexOf(id) % 2 === 0;
    const press = (some) =>
      tab.evaluate(
        (presses) => {
          for (const [id, label] of presses) {
            const buttons = document.querySelectorAll(`[id="order-${id}"] button`);
            [...buttons].find((each) => each.textContent === label)?.click();
          }
        },
        some.map((id) => [id, isCancel(id) ? 'Cancel' : 'Pack it']),
      );

    // First the providers refuse a refund four times. The restart below gives their keys back.
    await redis.acl('SETUSER', 'default', 'resetkeys', '~[^s]*', '~shop:[^f]*');
    await press(ids.slice(0, 6));
    await until(async () => (await redis.acl('LOG')).some(([, refusals]) => refusals >= 4));

    // Then Redis dies three times, with requests, refunds and shipments in flight.
    for (let from = 6; from < 30; from += 8) {
      const some = ids.slice(from, from + 8);
      await Promise.all([tab.waitForResponse((answer) => answer.status() === 204), press(some)]);
      await server.kill();
      await tab.locator('#offline').waitFor();
      await until(() => some.every((id) => statuses.has(id)));
      await server.restart();
      await tab.locator('#offline').waitFor({ state: 'hidden' });
    }
    // Only a buyer who was told that the click had failed clicks again.
    await press(ids.filter((id) => statuses.get(id) !== 204));

    await card(tab, 'stopped', 'stock released').nth(14).waitFor();
    await card(tab, 'shipped', MUG).nth(14).waitFor();
    for (const { id, history } of await ordersOf('grace')) {
      const story = history
        .map(({ what }) => what)
        .filter((what) => /^(charged|refunded|shipped|failed)/.test(what));
      expect(story).toEqual(['charged', isCancel(id) ? 'refunded' : 'shipped']);
    }
    expect(await tab.locator('.card button').count()).toBe(0);
    for (const text of await tab.evaluate(() => [...window.texts])) {
      expect(text).toMatch(/^$|^The shop can't use Redis just now\.( Trying again…)?$/);
    }
  }, 90_000);

  test('a worker killed mid-charge leaves the other to finish, with one charge', async () => {
    const [tab] = await openTabs('barbara');
    await until(async () => (await tab.locator('#workers .alive').count()) === 2);
    await button(tab, 'Kill a worker mid-charge').click();
    const killed = await tab.locator('#workers .down b').innerText();
    const other = killed === 'worker-1' ? 'worker-2' : 'worker-1';

    await button(tab, 'Pack it').click();
    const shipped = await card(tab, 'shipped', 'Glass carafe').innerText();
    expect(shipped).toContain('1 charge');
    expect(shipped).toContain(`charged by ${killed}`);
    expect(shipped).toContain(`${other}: already charged`);
    await tab.locator('#workers .alive', { hasText: killed }).waitFor();
    expect(shop.output).toContain(`${killed} ended with SIGKILL`);
  });
});
