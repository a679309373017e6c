import { describe, expect } from '@jest/globals';
import { defineSignal, Repeat } from 'nestjs-redis-messaging';
import { z } from 'zod';
import { canRunBrowserTests } from '../../tools/chromium.js';
import { BY_GROUP, effects, LONG, untilState, untilSuspended } from '../support/flows.js';
import { decline, range, recorder } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';
import { sharedBrowser } from './visit.js';

(canRunBrowserTests() ? describe : describe.skip)('in a browser', () => {
  const visit = sharedBrowser();
  const scenario = scenarios();

  scenario('suspended messages are listed by signal and version, and woken', async (t) => {
    const Packed = defineSignal(t.stream, 'packed');
    const handler = (version) =>
      t.handler({ version }, (n, ctx) =>
        n % 2 ? ctx.sleep('cool-off', '1h') : ctx.waitFor('packed', Packed.for(n), LONG),
      );
    const old = await t.boot([handler(1)]);
    await old.addAll(t.stream, range(4));
    await untilSuspended(old, t.stream, 4);
    await old.close();
    const { app, page, go, see, button, agree } = await visit(t, [handler(2)]);
    await app.streams.submit(t.stream, 8412, { ...BY_GROUP, id: 'order-8412' });
    await untilSuspended(app, t.stream, 5);
    const rows = (count) => until(async () => (await page.locator('summary').count()) === count);

    await go({ stream: t.stream });
    await page.getByRole('link', { name: '5', exact: true }).click();
    await see('cool-off (sleep)');
    await page.getByRole('link', { name: 'packed · 3' }).click();
    await rows(3);
    await page.getByRole('link', { name: 'v2' }).click();
    await page.reload();
    await rows(1);
    await page.getByText('job order-8412').click();
    await button('Send it…').dblclick();
    await agree('Send the signal');
    await see('would wake 1 message');
    await agree('Send the signal');
    await see('No suspended message matches');
    await go({ stream: t.stream, message: 'order-8412' });
    await see('Job order-8412');
    await see('Finished');
  });

  scenario("a signal's wrong payload is shown and replaced, outside the address", async (t) => {
    const Packed = defineSignal(t.stream, 'packed', { schema: z.object({ box: z.number() }) });
    const { app, page, go, see, button, agree } = await visit(t, [
      t.handler({}, (n, ctx) => ctx.waitFor('packed', Packed.for(n), LONG)),
    ]);
    const addresses = [];
    page.on('request', (request) => addresses.push(request.url()));
    const job = await app.streams.submit(t.stream, 8412, BY_GROUP);
    await untilSuspended(app, t.stream);
    await go({ stream: t.stream, message: job.id });
    const send = async (verb, payload) => {
      await page.getByLabel('For which id').fill('8412');
      await page.getByLabel('Payload as JSON').fill(payload);
      await agree(verb);
    };

    await button('Send it…').click();
    await send('Send the signal', '{"box": "secret"}');
    await see('The new payload is {"box":"secret"}');
    await agree('Send the signal');
    await button('Replace its payload…').waitFor();
    await see('{"box":"secret"}');

    await page.reload();
    await button('Send a signal…').click();
    await page.getByLabel('Name').fill('packed');
    await send('Send the signal', '{"box": 6}');
    await see(/would change nothing. The earlier payload is {"box":"secret"}/);
    await button('Replace…').waitFor();
    await agree('Cancel');
    await button('Replace its payload…').click();
    await send('Replace the payload', '{"box": 7}');
    await see(/The earlier payload is {"box":"secret"}. The new payload is {"box":7}/);
    await agree('Replace the payload');
    await see('Sent the signal');
    await button('Redrive').click();
    await untilState(job, 'done');
    expect(await job.result()).toEqual({ box: 7 });

    await go({ view: 'find', term: 'secret' });
    await see('The search is complete');
    expect(addresses.filter((address) => address.includes('secret'))).toEqual([]);
  });

  scenario('a list says how old it is, and after a repair shows what fails again', async (t) => {
    const again = t.gate();
    const handler = t.handler({ retries: 0 }, async () => {
      if (handler.calls.length > 30) await again.opened;
      decline();
    });
    const { app, page, go, see, button, agree } = await visit(t, [handler]);
    await app.addAll(t.stream, range(30));
    await app.untilDeadLetters(t.stream, 30);
    await go({ stream: t.stream, tab: 'letters' });
    await see(/^Read \d+ s ago$/);

    await button('Redrive all…').click();
    await agree('Redrive');
    await see('No dead letters');
    again.open();
    await page.locator('.cause .badge', { hasText: '30' }).waitFor();
    await see('Next page');
    await see('Updates by itself');
  });

  scenario('a letter whose steps stand can go on or be undone, by keyboard', async (t) => {
    const { log, undoable } = effects();
    let isDown = true;
    const { app, page, go, see, button, agree } = await visit(t, [
      t.handler({ retries: 0 }, async (n, ctx) => {
        if (n > 0) await undoable(ctx, `charge ${n}`);
        if (isDown) decline();
        log.push(`ship ${n}`);
      }),
    ]);
    await app.addAll(t.stream, range(4));
    await app.untilDeadLetters(t.stream, 4);
    isDown = false;
    await go({ stream: t.stream, tab: 'letters' });
    await page.getByRole('link', { name: 'Steps still stand' }).click();
    await button('Go on all…').waitFor();
    await until(async () => (await page.locator('summary').count()) === 3);
    const focused = () =>
      page.evaluate("document.activeElement.querySelector('code')?.textContent");

    await page.locator('summary').first().press('Enter');
    await button('Go on…').press('Enter');
    await see('would go on from where they stopped');
    await agree('Go on');
    await until(async () => (await focused()) === '2');
    await page.keyboard.press('Enter');
    await button('Undo…').press('Enter');
    await see('with their steps undone');
    await agree('Undo');
    await until(async () => (await focused()) === '3');
    await until(() => log.length === 5);
    expect(log.slice(3).toSorted()).toEqual(['ship 1', 'undo charge 2']);
  });

  scenario('a refusal by a guard says to sign in again, and ends with the refusal', async (t) => {
    const { page, go, see } = await visit(t, [t.handler()]);
    await go();
    await see('Live');
    const forbidden = { status: 403, json: { message: 'Forbidden resource' } };
    await page.route(/call=/, (route) => route.fulfill(forbidden));
    await see('Signed out');
    expect(await page.getByRole('alert').first().textContent()).toBe(
      'Access was refused. Sign in again, and reload the page.',
    );
    await page.unrouteAll();
    await see('Live');
  });

  scenario('a @Repeat offers no call-off, and a tail outlasts a reload', async (t) => {
    const nightly = recorder(Repeat('nightly', { cron: '0 3 1 1 *', timeZone: 'UTC' }));
    const module = { prefix: `${t.id}:` };
    const { app, page, go, see, button } = await visit(t, [nightly], { module });
    await go({ view: 'upcoming' });
    await page.locator('summary', { hasText: 'nightly' }).click();
    await button('Run now…').waitFor();
    expect(await button('Call off…').count()).toBe(0);

    await go({ view: 'channels' });
    await page.getByLabel('Channel or pattern').fill(' news:* ');
    await button('Start').click();
    await see('Listening');
    await page.reload();
    await see('Listening');
    expect(await page.getByLabel('Channel or pattern').inputValue()).toBe('news:*');
    await app.pubsub.publish('news:1', 'after the reload');
    await see('after the reload');
  });

  scenario('on a phone, every target is at least 44 px high', async (t) => {
    const { app, page, go, see } = await visit(t, [t.handler({ retries: 0 }, decline)], {
      width: 360,
      module: { prefix: `${t.id}:` },
    });
    await app.addAll(t.stream, range(30));
    await app.untilDeadLetters(t.stream, 30);
    for (const [place, text] of [
      [{}, '30 messages'],
      [{ stream: t.stream }, 'Oldest pending'],
      [{ stream: t.stream, tab: 'letters' }, 'Next page'],
    ]) {
      await go(place);
      await see(text);
      const small = await page.evaluate(`
        [...document.querySelectorAll('a, button, select, summary, .check, input:not([type=checkbox])')]
          .filter((target) => target.getBoundingClientRect().height < 44)
          .map((target) => target.outerHTML)`);
      expect(small).toEqual([]);
    }
  });
});
