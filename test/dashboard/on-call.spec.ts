import { describe, expect } from '@jest/globals';
import { canRunBrowserTests } from '../../tools/chromium.js';
import { decline, range } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';
import { expectAccessible } from './axe.js';
import { badDay, viewsOf } from './bad-day.js';
import { serveDashboard } from './serve.js';
import { sharedBrowser } from './visit.js';

(canRunBrowserTests() ? describe : describe.skip)('on call', () => {
  const visit = sharedBrowser();
  const scenario = scenarios();

  async function visitOnBadDay(t, options = {}) {
    const { handlers, module, begin } = badDay(t);
    const tab = await visit(t, handlers, { module, ...options });
    return { ...tab, id: await begin(tab.app) };
  }

  // The tests of a block run side by side. More than a few windows at once would starve each other.
  describe('every view', () => {
    scenario('axe-core finds nothing in any view, light or dark', async (t) => {
      const { page, button, go, see, id } = await visitOnBadDay(t);
      for (const [name, place, text] of viewsOf(id)) {
        await go(place);
        await see(text);
        const row = page.locator('.row summary').first();
        if (await row.count()) await row.click();
        // Rows are alike, and each costs axe-core time.
        await page.evaluate(
          "document.querySelectorAll('.row:nth-child(n + 6)').forEach((row) => { row.style.display = 'none'; })",
        );
        await expectAccessible(page, name);
      }
      await go({ stream: 'labels' });
      await button('Move…').click();
      await page.keyboard.type('soon\n');
      await see('Give a whole id');
      await expectAccessible(page, 'a dialog');
    });

    scenario('every view fits a phone, and has no repair when read-only', async (t) => {
      const { page, go, see, id } = await visitOnBadDay(t, { width: 360, readOnly: true });
      const labels = new Set();
      for (const [name, place, text] of viewsOf(id)) {
        await go(place);
        await page.locator('main').getByText(text).first().waitFor({ state: 'attached' });
        await page.evaluate(
          "document.querySelectorAll('details').forEach((row) => { row.open = true; })",
        );
        if (await page.locator('.row').count()) await see(/^Payload/);
        expect([name, await page.evaluate('document.documentElement.scrollWidth')]).toEqual([
          name,
          360,
        ]);
        for (const label of await page.locator('main button').allTextContents()) labels.add(label);
      }
      expect(labels).toEqual(new Set(['Find', 'Refresh', 'Start']));
    });
  });

  describe('looking', () => {
    scenario(
      'trouble comes first and says why, and the totals ignore page and filter',
      async (t) => {
        const { app, page, go, see } = await visitOnBadDay(t);
        await Promise.all(range(60).map((n) => app.streams.add(`calm-${n}`, n)));
        await go();
        await see('50 of 64');
        const cards = () => page.locator('main h2').allTextContents();
        expect((await cards()).slice(0, 4)).toEqual(['payments', 'orders', 'mail', 'calm-0']);
        await see('1 ordered key');
        await see('Commonest error: Error: The mail server answered 503');

        await page.getByText('Next page').click();
        await see('14 of 64');
        await see(/^Dead letters32$/);
        await page.getByRole('searchbox').pressSequentially(' Fraud');
        // A pause between two keys filters by part of the word, which matches the same stream.
        await page.waitForURL(/Fraud$/);
        await see('1 of 64');
        expect(await cards()).toEqual(['payments']);
        await see(/^Dead letters32$/);
        await page.getByRole('link', { name: '2 failing' }).click();
        await see('2 of 64');
        expect(await page.getByRole('searchbox').inputValue()).toBe('failing');
      },
    );

    scenario('a search shows its progress, stops, goes on, and takes times as shown', async (t) => {
      const pipeline = t.redis.pipeline();
      // A slice can end after any page, so the first batch of hits all lie in the first page.
      const isHit = (n) => n >= 1970 || n % 200 === 0;
      for (const n of range(2000))
        pipeline.xadd(t.stream, `${1e12 + n * 1000 + 500}-0`, '_payload', isHit(n) ? '"hit"' : n);
      await pipeline.exec();
      const { page, button, go, see } = await visit(t, [], { zone: 'America/St_Johns' });
      await go({ stream: t.stream, tab: 'find', term: 'HIT' });
      await see(/^Stopped at [\d,]+ of about 2,000/);

      const gate = t.gate();
      await page.route(/call=find/, (route) => gate.opened.then(() => route.continue()));
      await button('Search on').click();
      await see(/^Searching… [\d,]+ of about 2,000/);
      await button('Stop').click();
      await see('Stopped at');
      gate.open();
      await button('Search on').click();
      await see('The search is complete');
      await see('40 found');

      const times = await page.locator('.when').allTextContents();
      await page.getByLabel('From').fill('2001-02-30 10:00Z');
      await page.keyboard.press('Enter');
      await see('"From" needs a time with its zone');
      await page.getByLabel('From').fill(times[3]);
      await page.getByLabel('To', { exact: true }).fill(times[1]);
      await page.keyboard.press('Enter');
      await see(/^3 found/);
    });

    scenario.ownServer(
      'views that are opened in an outage load by themselves after it',
      async (t) => {
        const server = await t.server();
        const proxy = await t.proxy(server);
        const { handlers, module, begin } = badDay(t);
        const app = await t.boot(handlers, { ...module, connection: server.url });
        const { url } = await serveDashboard(t, [], {
          module: { ...module, connection: proxy.url, sendTimeout: 500 },
        });
        await begin(app);
        const [tail, fresh, letters, search] = await Promise.all(
          range(4).map(() => visit.open(t, url)),
        );
        await tail.go({ view: 'channels' });
        await tail.button('Start').click();
        await tail.see('Listening');
        // In these the stream has loaded, so that the view's own read is what fails.
        for (const { go, see } of [letters, search]) {
          await go({ stream: 'orders' });
          await see('Last heard');
        }

        proxy.down();
        await fresh.go({ stream: 'mail', tab: 'pending' });
        await letters.go({ stream: 'orders', tab: 'letters' });
        await search.go({ stream: 'orders', tab: 'find', term: '8412' });
        await tail.see('Redis is out of reach');
        await fresh.see('This could not be loaded');
        await fresh.page.getByRole('alert').getByText('Disconnected').waitFor();
        await letters.see('This could not be loaded');
        await search.page.locator('.card').getByText('Trying again').waitFor();
        proxy.up();

        await fresh.see('Postponed');
        await fresh.see(/^Live$/);
        await letters.see('Next page');
        await search.see('2 found');
        await tail.see('Listening');
        await tail.see('messages may be missing here');
        await app.pubsub.publish('news', 'back again');
        await tail.see('back again');
      },
    );
  });

  describe('repairing', () => {
    scenario('an order is found, followed to its children, and woken by its signal', async (t) => {
      const { app, page, button, go, see, agree, id } = await visitOnBadDay(t);
      await go({ stream: 'orders', tab: 'find' });
      await page.getByLabel('An id, a key').fill(' 8412 ');
      await page.keyboard.press('Enter');
      await see('2 found');
      for (const text of [
        'Scheduled',
        'analytics Finished',
        'billing Dead letter',
        'fulfillment Suspended',
      ])
        await see(text);

      await page.getByRole('link', { name: id }).click();
      for (const text of [
        'acme',
        'insufficient funds',
        '{"shelf":"B7"}',
        '"labelled": 2',
        '(in 3 days)',
      ])
        await see(text);
      expect(await page.locator('.timeline b').allTextContents()).toEqual([
        'reserve',
        'labels',
        'packed',
      ]);
      await page.locator('.timeline a').last().click();
      await see('box 2');
      await page.getByRole('link', { name: `${id} of orders` }).click();

      await button('Send it…').click();
      await page.getByLabel('Payload as JSON').fill('van');
      await agree('Send the signal');
      await see('The payload must be JSON');
      await page.getByLabel('Payload as JSON').fill('"van"');
      await agree('Send the signal');
      await see('would wake 1 message');
      await agree('Send the signal');
      await see(/^Jobdone$/);
      await button('Discard').click();
      await agree('Discard');
      await see('Discarded 1 dead letter');
      expect(await app.admin.countDeadLetters('orders')).toBe(30);
    });

    scenario('a newsletter is called off by its key, and the rest is retried', async (t) => {
      const sent = [];
      const handler = t.handler({ backoff: '1h' }, (n, { attempt }) =>
        attempt > 1 ? sent.push(n) : decline(),
      );
      const { app, page, button, go, see, agree } = await visit(t, [handler]);
      const retrying = (count) =>
        until(async () => (await app.groupStats(t.stream, GROUP)).retrying === count);
      const add = (n, key) => app.streams.add(t.stream, n, { key });
      await Promise.all(range(9).map((n) => add(n, n < 4 ? `reset ${n}` : 'news')));
      await retrying(9);

      await go({ stream: t.stream, tab: 'keys' });
      await button('Skip…', page.getByRole('row', { name: 'news' })).dblclick();
      await see('would drop 5 message');
      await add(9, 'news');
      await retrying(10);
      await agree('Skip');
      await see('Skipped 5 messages');
      await button('Skip a key…').click();
      await page.keyboard.type('reset 3 \n');
      await see('would drop 1 message');
      await agree('Skip');
      await see('Skipped 1 message');

      await go({ stream: t.stream, tab: 'pending' });
      await page.locator('summary').first().click();
      await button('Retry now…').click();
      await see('would run 1 message');
      await agree('Retry now');
      await see('1 message will run now');
      await until(() => sent.length === 1);
      await button('Retry all now…').click();
      await see('would run 3 message');
      await agree('Retry now');
      // A late answer would replace the next action's notice.
      await see('3 messages will run now');
      await t.drained();
      expect(sent.toSorted((a, b) => a - b)).toEqual([0, 1, 2, 9]);
      await button('Skip all that waits…').click();
      await see('No such message is waiting');
    });

    scenario('a repeat is run and called off, and a job is cancelled', async (t) => {
      const undone = [];
      const handler = t.handler({}, async (what, ctx) => {
        if (what !== 'job') return;
        await ctx.step('charge', () => 1, { undo: () => undone.push(what) });
        await ctx.sleep('rest', '1h');
      });
      const { app, page, button, go, see, agree } = await visit(t, [handler]);
      await app.streams.repeat(t.stream, 'digest', { name: 'digest', every: '9000m' });
      await go({ stream: t.stream, tab: 'upcoming' });
      await page.getByText('every 150 h').click();
      await button('Run now…').click();
      await see('would add 1 message');
      await agree('Run now');
      await until(() => handler.payloads.includes('digest'));
      await button('Call off…').click();
      await agree('Call it off');
      await see('Nothing is to come');

      const { id } = await app.streams.submit(t.stream, 'job', { group: GROUP });
      await go({ stream: t.stream, message: id });
      await see(/^Suspended$/);
      await button('Cancel the job…').click();
      await agree('Cancel the job');
      await see(/^Cancelled$/);
      expect(undone).toEqual(['job']);
    });
  });
});
