import { describe, expect } from '@jest/globals';
import { canRunBrowserTests } from '../../tools/chromium.js';
import { canRunNginxTests, startNginx } from '../../tools/nginx.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { badDay, viewsOf } from './bad-day.js';
import { serveDashboard } from './serve.js';
import { PLAIN_HOST, sharedBrowser } from './visit.js';

(canRunBrowserTests() ? describe : describe.skip)('in a browser', () => {
  const visit = sharedBrowser();
  const scenario = scenarios();

  const topologies = {
    async Cluster(t) {
      const cluster = await t.cluster({ nodeTimeout: 30_000 });
      const failOver = async (key) => cluster.failover(await cluster.masterOf(key));
      return { connection: cluster.connection, failOver };
    },
    async Sentinel(t) {
      const group = await t.sentinel({ downAfter: 30_000 });
      return { connection: group.connection, failOver: () => group.failover() };
    },
  };

  for (const [name, start] of Object.entries(topologies)) {
    scenario.ownServer(
      `on ${name}, every view loads, and repairs work after a failover`,
      async (t) => {
        const { connection, failOver } = await start(t);
        const { handlers, module, begin } = badDay(t);
        const { app, page, button, go, see, agree } = await visit(t, handlers, {
          module: { ...module, connection },
        });
        for (const [, place, text] of viewsOf(await begin(app))) {
          await go(place);
          await see(text);
        }

        await failOver(`${module.prefix}mail`);
        await go({ stream: 'mail', tab: 'keys' });
        await button('Skip…', page.getByRole('row', { name: 'newsletter' })).click();
        await agree('Skip');
        await see('Skipped 9 messages');
        await go({ stream: 'orders', tab: 'letters' });
        await button('Discard all…').click();
        await agree('Discard');
        await see('Discarded 31 dead letters');
        await go({ view: 'channels' });
        await button('Start').click();
        await see('Listening');
        await app.pubsub.publish('news', 'after the failover');
        await see('after the failover');
      },
    );
  }

  (canRunNginxTests() ? describe : describe.skip)('behind nginx', () => {
    /** Maps `/queues` to the dashboard, on a port that is not 80. */
    async function behindNginx(t, host) {
      const { app, url } = await serveDashboard(t, [t.handler()]);
      const nginx = await startNginx(
        `location /queues { proxy_pass ${url}; proxy_set_header Host ${host}; }`,
      );
      t.defer(() => nginx.stop());
      return { app, url: `http://${PLAIN_HOST}:${nginx.port}/queues` };
    }

    for (const slash of ['', '/']) {
      scenario(`at /queues${slash}, the page, an action and the live tail work`, async (t) => {
        const { app, url } = await behindNginx(t, '$http_host');
        const { page, button, go, see } = await visit.open(t, url + slash);
        await go({ stream: t.stream });
        await button('Pause').click();
        await see(`Paused "${GROUP}"`);
        expect(await page.evaluate('getComputedStyle(document.body).display')).toBe('grid');
        expect(await page.evaluate("document.querySelector('img').naturalWidth")).toBeGreaterThan(
          0,
        );

        await go({ view: 'channels' });
        await button('Start').click();
        await see('Listening');
        await app.pubsub.publish(t.channel, `through nginx to ${t.id}`);
        await see(`through nginx to ${t.id}`);
      });
    }

    scenario('with a Host that has lost its port, an action says what to change', async (t) => {
      const { app, url } = await behindNginx(t, '$host');
      const { button, go, see } = await visit.open(t, url);
      await go({ stream: t.stream });
      await button('Pause').click();
      await see('proxy_set_header Host $http_host;');
      expect((await app.admin.describe(t.stream)).groups[0].isPaused).toBe(false);
    });
  });
});
