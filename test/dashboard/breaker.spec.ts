import { describe, expect } from '@jest/globals';
import { canRunBrowserTests } from '../../tools/chromium.js';
import { BY_GROUP, untilState } from '../support/flows.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';
import { sharedBrowser } from './visit.js';

const MARKUP = '{a}<img src=x onerror=alert(1)>';

(canRunBrowserTests() ? describe : describe.skip)('an open breaker', () => {
  const visit = sharedBrowser();
  const scenario = scenarios();

  scenario("the page shows its error and a job's own id as text, and closes it", async (t) => {
    let isUp = false;
    const options = { breaker: { minimumRuns: 1, openFor: '1h' }, backoff: 0 };
    const { app, page, go, see, button } = await visit(t, [
      t.handler(options, () => isUp || Promise.reject(new Error(MARKUP))),
    ]);
    const job = await app.streams.submit(t.stream, 1, { ...BY_GROUP, id: MARKUP });
    await until(() => app.eventsOf('breaker').length > 0);
    await go({ stream: t.stream, message: MARKUP });
    await see(MARKUP);
    expect(await page.locator('main img').count()).toBe(0);

    await go({ stream: t.stream });
    await page.reload();
    await see(/breaker is open/);
    expect(await page.locator('main img').count()).toBe(0);
    isUp = true;
    await button('Resume').dblclick();
    await untilState(job, 'done');
    expect(app.eventsOf('breaker').map(({ status }) => status)).toEqual(['open', 'closed']);
  });
});
