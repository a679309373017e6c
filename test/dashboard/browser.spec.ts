import { describe, expect } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { QueueHandler } from 'nestjs-redis-messaging';
import { canRunBrowserTests } from '../../tools/chromium.js';
import { decline, range, streamHandler } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';
import { sharedBrowser } from './visit.js';

const MARKUP = '<img src=x onerror=alert(1)>';

(canRunBrowserTests() ? describe : describe.skip)('in a browser', () => {
  const visit = sharedBrowser();
  const scenario = scenarios();

  scenario(
    'a letter shows its steps and what was undone, and a group its suspended messages',
    async (t) => {
      const handler = t.handler({ retries: 0 }, async (waits, ctx) => {
        await ctx.step('charge', () => MARKUP, { undo: () => {} });
        if (waits) await ctx.sleep('rest', '1h');
        await ctx.step('ship', () => ({ parcel: 8412 }));
        await ctx.step('invoice', decline, { undo: () => {} });
      });
      const { app, page, go, see } = await visit(t, [handler]);
      for (const waits of [true, false])
        await app.streams.add(t.stream, waits, { key: 'ada', headers: { tenant: 'acme' } });
      await app.untilDeadLetters(t.stream, 1);
      await go({ stream: t.stream });
      await see('Suspended');
      await go({ stream: t.stream, tab: 'letters' });
      await page.locator('summary').first().click();

      for (const text of ['Not undone', MARKUP, 'acme']) await see(text);
      expect(await page.locator('img[src=x]').count()).toBe(0);
    },
  );

  scenario('dead letters are grouped, redriven and discarded, by keyboard too', async (t) => {
    let isFixed = false;
    const handler = t.handler({ retries: 0 }, (n) => {
      if (!isFixed) throw new Error(n < 4 ? 'No address' : 'Card declined');
    });
    const { app, page, button, go, see, agree } = await visit(t, [handler]);
    await app.addAll(
      t.stream,
      range(32).map((_, n) => n),
    );
    await app.untilDeadLetters(t.stream, 32);
    isFixed = true;
    await go({ stream: t.stream, tab: 'letters' });

    await page.getByText('Next page').press('Enter');
    await see('First page');
    expect(await page.locator('summary').count()).toBe(7);
    expect(await page.locator('.cause > .badge').allTextContents()).toEqual(['28', '4']);
    await page.getByRole('link', { name: 'Error: No address' }).press('Enter');
    await see('Letters with this error');
    await page.locator('summary').first().press('Enter');
    await see(/at .*browser\.spec/);
    await button('Redrive').press('Enter');
    await until(async () => (await page.locator('summary').count()) === 3);

    await page.getByLabel('Select all').press('Space');
    await button('Discard selected').press('Enter');
    await see('This would delete 3 dead letters for good.');
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await see('None left here');

    await button('Discard everything').click();
    await see(/would delete 28 dead letter/);
    await page.keyboard.press('Enter'); // Cancel has the focus.
    await button('Redrive all').click();
    await agree('Redrive');
    await see('No dead letters');
    await until(() => handler.calls.length === 32 + 1 + 28);
  });

  scenario('a group is paused, charted, moved after a confirmation, and resumed', async (t) => {
    const handler = t.handler();
    const { app, page, button, go, see, agree } = await visit(t, [handler]);
    await go({ stream: t.stream });
    await button('Pause').click();
    await see('in every process');
    await app.addAll(t.stream, range(5));
    await see(/^Lag[45]$/);
    expect(await page.evaluate('document.activeElement.textContent')).toBe('Resume');

    await button('Move…').click();
    await page.keyboard.type('2026-01\n');
    expect(await page.locator('dialog[open] :invalid').count()).toBeGreaterThan(0);
    await page.getByRole('textbox').fill(' New ');
    await page.keyboard.press('Enter');
    await see('would skip 5 message');
    await app.streams.add(t.stream, 'late');
    await agree('Move');
    await see('5 messages skipped');
    await button('Resume').click();
    await see('Running');
    await until(() => handler.calls.length > 0);
    expect(handler.payloads).toEqual(['late']);
    await app.addAll(t.stream, range(20));
    await see(/^Throughput[1-9][\d.]*\/s$/);
    expect(await page.locator('svg.rate .line').getAttribute('d')).toMatch(/^M[\d.]+,100L/);

    await button('Remove…').click();
    await agree('Remove group');
    await see('Stop them first');
  });

  scenario(
    'markup and deep, huge or binary payloads show as text on a narrow screen',
    async (t) => {
      const stream = `${t.stream}${MARKUP}&#?`;
      const fail = () => {
        throw new Error(MARKUP);
      };
      const handlers = [
        streamHandler(stream, { group: MARKUP, retries: 0 }, fail),
        streamHandler(stream, { group: GROUP, backoff: '1h' }, fail),
      ];
      const { app, page, go, see } = await visit(t, handlers, { width: 360 });
      await app.streams.add(stream, MARKUP);
      await t.redis.xadd(stream, '*', '_payload', '['.repeat(100_000) + ']'.repeat(100_000));
      await app.streams.add(stream, 'x'.repeat(8e6));
      await t.redis.xadd(stream, '*', 'raw', Buffer.from([0xff, 0xfe]));
      await until(
        async () => (await app.admin.deadLetters(stream, { group: MARKUP })).length === 4,
      );

      const expectIntact = async () => {
        expect(await page.locator('main img').count()).toBe(0);
        expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
      };
      for (const tab of ['letters', 'pending', 'entries']) {
        await go({ stream, tab });
        await until(async () => (await page.locator('details:not([open])').count()) >= 4);
        for (const row of await page.locator('summary').all()) await row.press('Enter');
        for (const text of [`"${MARKUP}"`, '[[[[…]]]]', 'xxxx…', '<2 bytes: ff fe>', 'Shortened'])
          await see(text);
        await expectIntact();
      }
      for (const place of [{ stream }, {}]) {
        await go(place);
        await page.locator('main').getByText(MARKUP, { exact: true }).waitFor();
        await expectIntact();
      }
    },
  );

  scenario('a channel is listed and tailed, and only the newest rows are kept', async (t) => {
    const { app, page, button, go, see } = await visit(t, []);
    t.collect(app.pubsub.observe(t.channel));
    await app.pubsub.publish(t.channel, 'before');
    await go({ view: 'channels' });
    await button('Tail', page.getByRole('row', { name: t.channel })).click();
    await see('Listening');
    await Promise.all([...range(250), MARKUP].map((each) => app.pubsub.publish(t.channel, each)));
    await see(`"${MARKUP}"`);
    expect(await page.locator('.tail summary').count()).toBe(200);

    await button('Stop').click();
    await until(async () => (await app.pubsub.publish(t.channel, 'after')) === 1);
  });

  scenario.ownServer(
    'it says when it is empty or disconnected, recovers, and follows the theme',
    async (t) => {
      const proxy = await t.proxy(await t.server());
      const { page, button, go, see } = await visit(t, [], {
        module: { connection: proxy.url, sendTimeout: 200 },
      });
      await go();
      await see('No streams or queues yet');
      proxy.down();
      await page.getByRole('alert').getByText('Disconnected').waitFor();
      proxy.up();
      await see(/^Live$/);

      const background = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
      const light = await background();
      await page.emulateMedia({ colorScheme: 'dark' });
      expect(await background()).not.toBe(light);
      await button('Switch theme').click();
      await page.reload();
      expect(await background()).toBe(light);
    },
  );

  scenario("a queue's dead letter is discarded after the server's count", async (t) => {
    @Injectable()
    class Mailer {
      @QueueHandler(t.stream, { retries: 0 })
      send() {
        decline();
      }
    }
    const { app, button, go, see, agree } = await visit(t, [Mailer]);
    await t.redis.lpush(t.stream, 'job');
    await app.untilDeadLetters(t.stream, 1);
    await go({ stream: t.stream, tab: 'letters' });
    await see(/^queue$/);
    await button('Discard everything').click();
    await see(/would delete 1 dead letter/);
    await agree('Discard');
    await see('No dead letters');
    expect(await app.admin.deadLetters(t.stream)).toEqual([]);
  });

  scenario('a double click asks once, and the answer covers only what was counted', async (t) => {
    const fail = (n) => {
      throw new Error(
        n < 3 ? `order ${n} timed out` : `${'The query failed. '.repeat(20)}Got ${n}`,
      );
    };
    const { app, page, button, go, see, agree } = await visit(t, [t.handler({ retries: 0 }, fail)]);
    await app.addAll(t.stream, [0, 1, 2, 404, 503]);
    await app.untilDeadLetters(t.stream, 5);
    await go({ stream: t.stream, tab: 'letters' });
    await see('Error: order <0, 1, …> timed out');
    expect(await page.locator('.cause').count()).toBe(3);

    await button('Redrive all').dblclick();
    await see('would run 3 dead letter');
    await button('Cancel').click();
    await button('Discard everything').dblclick();
    await see('would delete 5 dead letter');
    expect(await page.locator('dialog').count()).toBe(1);
    await app.streams.add(t.stream, 500);
    await app.untilDeadLetters(t.stream, 6);
    await agree('Discard');
    await see('Discarded 5 dead letters');
    expect(await app.admin.deadLetters(t.stream)).toMatchObject([{ payload: 500 }]);
  });

  scenario('a move back says how many messages will run again', async (t) => {
    const handler = t.handler();
    const { app, page, button, go, see, agree } = await visit(t, [handler]);
    await app.addAll(t.stream, range(3));
    await t.drained();
    await go({ stream: t.stream });
    await button('Move…').click();
    await page.keyboard.type('beginning\n');
    await see('would run 3 message(s) again');
    await agree('Move');
    await until(() => handler.calls.length === 6);
  });

  scenario('read-only shows no action', async (t) => {
    const { app, page, go, see } = await visit(t, [t.handler({ retries: 0 }, decline)], {
      readOnly: true,
    });
    await app.streams.add(t.stream, 1);
    await app.untilDeadLetters(t.stream, 1);
    const controls = () => page.locator('main :is(button, input)').allTextContents();
    await go({ stream: t.stream });
    await see('Running');
    expect(await controls()).toEqual([]);
    await go({ stream: t.stream, tab: 'letters' });
    await page.locator('summary').click();
    await see('Payload');
    expect(await controls()).toEqual(['Refresh']);
  });
});
