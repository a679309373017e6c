import { describe, expect } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { QueueHandler } from 'nestjs-redis-messaging';
import { canRunBrowserTests } from '../../tools/chromium.js';
import { decline, range, recorder, streamHandler } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';
import { sharedBrowser } from './visit.js';

const MARKUP = '<img src=x onerror=alert(1)>';

(canRunBrowserTests() ? describe : describe.skip)('in a browser', () => {
  const visit = sharedBrowser();
  const scenario = scenarios();

  // The tests of a block run side by side. More than a few windows at once would starve each other.
  describe('dead letters', () => {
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
      await until(async () => (await page.locator('summary').count()) === 7);
      expect(await page.locator('.cause > .badge').allTextContents()).toEqual(['28', '4']);
      await page.getByRole('link', { name: 'Error: No address' }).press('Enter');
      await see('Letters with this error');
      await page.locator('summary').first().press('Enter');
      await see(/at .*browser\.spec/);
      await button('Redrive').press('Enter');
      await until(async () => (await page.locator('summary').count()) === 3);

      await page.getByLabel('Select all').press('Space');
      await button('Discard 3 selected').press('Enter');
      await see(/This would delete 3 dead letter.* for good/);
      await page.keyboard.press('Tab');
      await page.keyboard.press('Enter');
      await see('None left here');

      await page.getByText('Show every error').click();
      await see('Letters of billing');
      await button('Discard all…').click();
      await see(/would delete 28 dead letter/);
      await page.keyboard.press('Enter'); // Cancel has the focus.
      await button('Redrive all…').click();
      await agree('Redrive');
      await see('No dead letters');
      await until(() => handler.calls.length === 32 + 1 + 28);
    });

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
      await button('Discard all…').click();
      await see(/would delete 1 dead letter/);
      await agree('Discard');
      await see('No dead letters');
      expect(await app.admin.deadLetters(t.stream)).toEqual([]);
    });

    scenario(
      "a group's link leads to its own letters, and a selection lasts across pages",
      async (t) => {
        const handlers = [GROUP, 'mail'].map((group) => t.handler({ group, retries: 0 }, decline));
        const { app, page, button, go, see, agree } = await visit(t, handlers);
        await app.addAll(t.stream, range(60));
        await app.untilDeadLetters(t.stream, 120);
        await go({ filter: t.stream });
        await page.getByRole('row', { name: 'mail' }).getByRole('link', { name: '60' }).click();
        await see('Next page');

        let presses = 0;
        for (
          ;
          (await page.evaluate('document.activeElement.textContent')) !== 'Next page →';
          presses++
        )
          await page.keyboard.press('Tab');
        expect(presses).toBeLessThan(15);
        const first = page.locator('.row input').first();
        await first.check();
        await page.getByText('Next page').press('Enter');
        await until(async () => !(await first.isChecked()));
        expect(await page.evaluate('document.activeElement.textContent')).toBe('Next page →');
        await first.check();
        await button('Discard 2 selected').click();
        await agree('Discard');
        await see('Discarded 2 dead letters');

        await button('Discard all…').click();
        await see('would delete 58 dead letter');
        await page.goBack();
        await page.getByRole('dialog').waitFor({ state: 'detached' });
        expect(await app.admin.countDeadLetters(t.stream, { group: GROUP })).toBe(60);
        expect(await app.admin.countDeadLetters(t.stream, { group: 'mail' })).toBe(58);
      },
    );
  });

  describe('slips of the hand', () => {
    scenario('a double click asks once, and the answer covers only what was counted', async (t) => {
      const fail = (n) => {
        throw new Error(
          n < 3 ? `order ${n} timed out` : `${'The query failed. '.repeat(20)}Got ${n}`,
        );
      };
      const { app, page, button, go, see, agree } = await visit(t, [
        t.handler({ retries: 0 }, fail),
      ]);
      await app.addAll(t.stream, [0, 1, 2, 404, 503]);
      await app.untilDeadLetters(t.stream, 5);
      await go({ stream: t.stream, tab: 'letters' });
      await see('Error: order <0, 1, …> timed out');
      expect(await page.locator('.cause').count()).toBe(3);

      await page.getByRole('link', { name: 'timed out' }).click();
      await see('Letters with this error');
      await button('Redrive all…').dblclick();
      await see('would run 3 dead letter');
      await button('Cancel').click();
      await page.goBack();
      await see('All letters');
      await button('Discard all…').dblclick();
      await see('would delete 5 dead letter');
      expect(await page.locator('dialog').count()).toBe(1);
      await app.streams.add(t.stream, 500);
      await app.untilDeadLetters(t.stream, 6);
      await agree('Discard');
      await see('Discarded 5 dead letters');
      expect(await app.admin.deadLetters(t.stream)).toMatchObject([{ payload: 500 }]);
    });

    scenario(
      "a double click redrives once, and a removed group's letters say why not",
      async (t) => {
        const gone = await t.boot([t.handler({ group: 'gone', retries: 0 }, decline)]);
        const handler = t.handler({ retries: 0 }, () => handler.calls.length === 1 && decline());
        const { app, page, button, go, see } = await visit(t, [handler]);
        await app.streams.add(t.stream, 1);
        await app.untilDeadLetters(t.stream, 2);
        await gone.close();
        await app.admin.removeGroup(t.stream, { group: 'gone' });

        await go({ stream: t.stream, tab: 'letters', group: GROUP });
        await page.locator('summary').click();
        await button('Redrive').dblclick();
        await see('No dead letters of billing');
        await see('Redrove 1 dead letter.');
        await page.getByLabel('Group', { exact: true }).selectOption('');
        await button('Redrive all…').click();
        await page
          .locator('.toast')
          .getByText(/removed/)
          .waitFor();
      },
    );

    scenario('a count that arrives after the user has left asks nothing', async (t) => {
      const { app, page, button, go, see } = await visit(t, [t.handler({ retries: 0 }, decline)]);
      await app.streams.add(t.stream, 1);
      await app.untilDeadLetters(t.stream, 1);
      const gate = t.gate();
      await page.route(/call=discard/, (route) => gate.opened.then(() => route.continue()));
      await go({ stream: t.stream, tab: 'letters' });
      await button('Discard all…').click();
      await see('Working…');
      await go({ view: 'channels' });
      gate.open();
      await page.getByText('Working…').waitFor({ state: 'detached' });
      expect(await page.locator('dialog').count()).toBe(0);
    });

    scenario('a mistyped stream says so, and a paused queue shows its jobs', async (t) => {
      const { app, go, see } = await visit(t, [recorder(QueueHandler(t.stream))]);
      await app.admin.pause(t.stream, { group: t.stream });
      await t.redis.lpush(t.stream, 'a waiting job');
      await go({ stream: `${t.stream}z` });
      await see('There is no stream or queue with this name');
      await go({ stream: t.stream, tab: 'entries' });
      await see('a waiting job');
    });
  });

  describe('groups and channels', () => {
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
      await see('Give a whole id');
      expect(await page.getByRole('textbox').inputValue()).toBe('2026-01');
      await page.getByRole('textbox').fill(' New ');
      await page.keyboard.press('Enter');
      await see('would skip 5 message');
      await app.streams.add(t.stream, 'late');
      await agree('Move');
      await see('5 messages skipped');
      await button('Resume').click();
      await see(/^Fine$/);
      await until(() => handler.calls.length > 0);
      expect(handler.payloads).toEqual(['late']);
      await app.addAll(t.stream, range(20));
      await see(/^Throughput[1-9][\d.]*\/s$/);
      expect(await page.locator('svg.rate .line').getAttribute('d')).toMatch(/^M[\d.]+,100L/);

      // A group with a live consumer can't be removed.
      expect(await button('Remove…').count()).toBe(0);
    });

    scenario(
      'a move takes a time as the page shows it, and says what will run again',
      async (t) => {
        const handler = t.handler();
        for (const n of range(5))
          await t.redis.xadd(t.stream, `${1e12 + n * 1000}-0`, '_payload', n);
        const { page, button, go, see, agree } = await visit(t, [handler], {
          zone: 'Asia/Kolkata',
        });
        await t.drained();
        await go({ stream: t.stream, tab: 'entries' });
        const shown = await page.locator('.when').nth(2).textContent();
        expect(shown).toBe('2001-09-09 07:16:42 +05:30');
        await go({ stream: t.stream });
        await button('Move…').click();
        await page.keyboard.type(`${shown}\n`);
        await see('would run 3 message(s) again');
        await agree('Move');
        await until(() => handler.calls.length === 8);
      },
    );

    scenario('a message that hangs shows how long it has run', async (t) => {
      const gate = t.gate();
      const handler = t.handler({}, () => gate.opened);
      const { app, go, see } = await visit(t, [handler], { module: { lease: 3000 } });
      await app.streams.add(t.stream, 1);
      await until(
        async () => (await app.admin.pending(t.stream, { group: GROUP }))[0]?.runningFor > 2000,
      );
      await go({ stream: t.stream, tab: 'pending' });
      await see(/^for \d+ s$/);
    });

    scenario('a channel is listed and tailed, and only the newest rows are kept', async (t) => {
      const { app, page, button, go, see } = await visit(t, []);
      t.collect(app.pubsub.observe(t.channel));
      await app.pubsub.publish(t.channel, 'before');
      await go({ view: 'channels' });
      await button('Tail', page.getByRole('row', { name: t.channel })).click();
      await see('Listening');
      await Promise.all([...range(250), MARKUP].map((each) => app.pubsub.publish(t.channel, each)));
      await see(MARKUP);
      expect(await page.locator('.tail summary').count()).toBe(200);

      await button('Stop').click();
      await until(async () => (await app.pubsub.publish(t.channel, 'after')) === 1);

      await page.getByLabel('Channel or pattern').fill(` ${t.id}-n* `);
      await page.keyboard.press('Enter');
      await see('Listening');
      await app.pubsub.publish(t.channel, 'say "hi"\nC:\\temp');
      await page.locator('.tail summary').click();
      expect(await page.locator('.tail pre').textContent()).toBe('say "hi"\nC:\\temp');
    });
  });

  describe('the page', () => {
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
          for (const text of [MARKUP, '[[[[…]]]]', 'xxxx…', '<2 bytes: ff fe>', 'Shortened'])
            await see(text);
          await expectIntact();
        }
        for (const place of [{ stream }, { filter: t.stream }]) {
          await go(place);
          await page.locator('main').getByText(MARKUP, { exact: true }).first().waitFor();
          await expectIntact();
        }
      },
    );

    scenario('it says when it is empty, and follows the theme', async (t) => {
      const { page, button, go, see } = await visit(t, [], { module: { prefix: 'empty:' } });
      await go();
      await see('No streams or queues yet');

      const background = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
      const light = await background();
      await page.emulateMedia({ colorScheme: 'dark' });
      expect(await background()).not.toBe(light);
      await button('Switch theme').click();
      await page.reload();
      expect(await background()).toBe(light);
    });

    scenario('read-only shows no action', async (t) => {
      const { app, page, go, see } = await visit(t, [t.handler({ retries: 0 }, decline)], {
        readOnly: true,
      });
      await app.streams.add(t.stream, 1);
      await app.untilDeadLetters(t.stream, 1);
      const controls = () => page.locator('main :is(button, input)').allTextContents();
      await go({ stream: t.stream });
      await see('Last heard');
      expect(await controls()).toEqual([]);
      await go({ stream: t.stream, tab: 'letters' });
      await page.locator('summary').click();
      await see('Payload');
      expect(await controls()).toEqual(['Refresh']);
    });
  });
});
