import { describe, expect } from '@jest/globals';
import { canRunBrowserTests } from '../../tools/chromium.js';
import { BY_GROUP, effects, partHandler, partsOf, untilState } from '../support/flows.js';
import { decline } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { sharedBrowser } from './visit.js';

const MARKUP = '<img src=x onerror=alert(1)>';

(canRunBrowserTests() ? describe : describe.skip)('stopped workflows', () => {
  const visit = sharedBrowser();
  const scenario = scenarios();

  scenario('discard and skip offer both choices, and a double click makes neither', async (t) => {
    const { log, undoable } = effects();
    const fail = () => Promise.reject(new Error(MARKUP));
    const { app, page, go, see, button, agree } = await visit(t, [
      t.handler({ version: 2, retries: 0 }, async (retries, ctx) => {
        await undoable(ctx, 'charge');
        await ctx.step(MARKUP, fail).catch(() => undefined);
        await ctx.step('label', fail, { retries, backoff: '1h' });
      }),
    ]);
    const failed = await app.streams.submit(t.stream, 0, BY_GROUP);
    const waiting = await app.streams.submit(t.stream, 3, BY_GROUP);
    await Promise.all([untilState(failed, 'failed'), untilState(waiting, 'suspended')]);
    await go({ stream: t.stream });
    await see('v2: 2');

    await go({ stream: t.stream, message: failed.id });
    await button('Discard').dblclick();
    await see(/have steps to undo/);
    await page.reload();
    await button('Discard').click();
    await button('Undo…', page.getByRole('dialog')).dblclick();
    await see(`will stand: "${MARKUP}", "label"`);
    expect(await app.admin.countDeadLetters(t.stream)).toBe(1);
    await agree('Discard');
    // A late answer would replace the next action's notice.
    await see('Discarded 1 dead letter');
    await untilState(failed, 'cancelled');

    await go({ stream: t.stream, message: waiting.id });
    await see('Waits for its retry');
    await see(`The handler went on from Error: ${MARKUP}`);
    expect(await page.locator('.timeline li').count()).toBe(3);
    expect(await page.locator('main img').count()).toBe(0);
    await button('Cancel the job…').click();
    await see(/past its point of no return/);
    await button('Skip…').click();
    await see(/would drop nothing/);
    await agree('No undo…');
    await see(/never be undone/);
    await agree('Skip');
    await see('Skipped 1 message');
    await page.reload();
    await see('Not undone');
    expect(await waiting.status()).toMatchObject({ state: 'cancelled', standing: ['charge'] });
    expect(log).toEqual(['charge', 'charge', 'undo charge']);
  });

  scenario('a locked letter is redriven only after it is unlocked and confirmed', async (t) => {
    const child = partHandler(t, { retries: 0 }, () => child.calls.length > 1 || decline());
    const { app, go, see, button, agree } = await visit(t, [
      child,
      t.handler({}, (_, ctx) => ctx.child('mail', partsOf(t), 1, BY_GROUP).catch(() => 0)),
    ]);
    await (await app.streams.submit(t.stream, 1, BY_GROUP)).result();
    const { id } = child.calls[0].ctx;

    await go({ stream: partsOf(t), message: id });
    await button('Redrive').click();
    await see(/could do the work twice/);
    await button('Unlock…').dblclick();
    await see(/the work would be done twice/);
    expect(await app.admin.countDeadLetters(partsOf(t))).toBe(1);
    await agree('Redrive');
    await untilState(app.streams.job(partsOf(t), id), 'done');
  });
});
