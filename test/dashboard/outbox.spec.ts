import { describe, expect } from '@jest/globals';
import { Outbox } from 'nestjs-redis-messaging/postgres';
import { canRunBrowserTests } from '../../tools/chromium.js';
import { range } from '../support/handlers.js';
import { ownPostgres, payloadsIn, sharedPostgres } from '../support/postgres.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';
import { expectAccessible } from './axe.js';
import { askFor } from './http.js';
import { serveDashboard } from './serve.js';
import { sharedBrowser } from './visit.js';

const MARKUP = '<img src=x onerror=alert(1)>';
const ACTION = { method: 'POST', headers: { 'x-requested-with': 'test' } };

function add(t, db, app, rows) {
  return db.transaction(async (tx) => {
    for (const [payload, key] of rows)
      await app.nest.get(Outbox).add(tx, t.stream, payload, { key });
  });
}

/** Redis refuses the rows, and goes on refusing until the stream's key is deleted. */
async function setAside(t, db, app, rows, redis = t.redis) {
  await redis.set(t.stream, 'not a stream');
  await add(t, db, app, rows);
  await db.relayed();
}

async function call(url, path, options = {}) {
  const { status, text } = await askFor(url, path, options);
  return { status, body: JSON.parse(text) };
}

describe('the API', () => {
  const databaseOf = sharedPostgres();
  const scenario = scenarios();

  scenario('sending all again covers only the rows that were counted', async (t) => {
    const db = databaseOf(t);
    const { app, url } = await serveDashboard(t, [], { imports: [db.module()] });
    await setAside(t, db, app, [[1], [2]]);
    const { body } = await call(url, 'outbox-resend?confirm=false', ACTION);
    expect(body).toMatchObject({ code: 'CONFIRMATION_REQUIRED', messages: 2 });
    await setAside(t, db, app, [[3]]);
    await t.redis.del(t.stream);

    expect((await call(url, `outbox-resend?confirm=${body.confirmation}`, ACTION)).body).toBe(2);
    await db.relayed();
    expect(await payloadsIn(t, t.stream)).toEqual([1, 2]);
  });

  scenario('rows set aside are counted, paged, discarded and sent again', async (t) => {
    const db = databaseOf(t);
    const { app, url } = await serveDashboard(t, [], { imports: [db.module()] });
    const rest = range(25).map((_, n) => [n]);
    await setAside(t, db, app, [['x'.repeat(30_000), 'a'], ['held', 'a'], ...rest]);
    expect((await call(url, 'outbox')).body).toEqual({
      backlog: 0,
      oldestAge: 0,
      setAside: 26,
      held: 1,
    });
    const { items, next } = (await call(url, 'set-aside')).body;
    expect(items).toHaveLength(25);
    expect(items[0]).toMatchObject({
      stream: t.stream,
      key: 'a',
      addedAt: expect.any(Number),
      error: expect.stringContaining('WRONGTYPE'),
      payload: { isCut: true },
    });
    expect((await call(url, `set-aside?after=${next}`)).body).toEqual({
      items: [expect.objectContaining({ payload: { text: '24', line: '24', isCut: false } })],
      total: 26,
    });

    await t.redis.del(t.stream);
    for (const query of ['discard', 'resend?ids=', 'resend?id=1', `resend?stream=${t.stream}`])
      expect((await call(url, `outbox-${query}`, ACTION)).status).toBe(400);
    expect((await call(url, `outbox-discard?ids=${items[0].id}`, ACTION)).body).toBe(1);
    expect((await call(url, `outbox-resend?ids=${items[2].id}`, ACTION)).body).toBe(1);
    await db.relayed();
    expect(await payloadsIn(t, t.stream)).toEqual(['held', 1]);
    expect((await call(url, 'outbox-resend', ACTION)).body).toBe(24);
  });

  scenario('actions are refused when read-only, from another site or with no header', async (t) => {
    const db = databaseOf(t);
    const { app, url } = await serveDashboard(t, [], { imports: [db.module()] });
    const readOnly = await serveDashboard(t, [], { imports: [db.module()], readOnly: true });
    await setAside(t, db, app, [['kept']]);
    await t.redis.del(t.stream);
    const [{ id }] = (await call(readOnly.url, 'set-aside')).body.items;
    const foreign = { ...ACTION, headers: { ...ACTION.headers, 'sec-fetch-site': 'cross-site' } };
    for (const path of [`outbox-resend?ids=${id}`, `outbox-discard?ids=${id}`]) {
      expect((await call(readOnly.url, path, ACTION)).status).toBe(403);
      expect((await call(url, path, foreign)).status).toBe(403);
      expect((await call(url, path, { method: 'POST' })).status).toBe(403);
      expect((await call(url, path)).status).toBe(404);
    }
    expect(await db.count('outbox_set_aside')).toBe(1);
  });

  scenario('an app without the module has no such calls', async (t) => {
    const { url } = await serveDashboard(t, []);
    expect((await call(url, 'outbox')).status).toBe(404);
    expect((await call(url, 'outbox-resend', ACTION)).status).toBe(404);
  });
});

(canRunBrowserTests() ? describe : describe.skip)('in a browser', () => {
  const visit = sharedBrowser();
  const databaseOf = sharedPostgres();
  const scenario = scenarios();

  scenario('a double click discards, sends again or sends all again only once', async (t) => {
    const db = databaseOf(t);
    const { app, page, button, go, see, agree } = await visit(t, [], { imports: [db.module()] });
    const actions = [];
    page.on('request', (request) => request.method() === 'POST' && actions.push(request.url()));
    await setAside(t, db, app, [['first', 'a'], ['held', 'a'], ...range(27).map((_, n) => [n])]);
    await t.redis.del(t.stream);
    await go();
    await see(/^Held behind them1$/);
    await page.getByRole('link', { name: 'Outbox 28' }).click();
    await page.getByText('Next page').click();
    await see('First page');
    await page.reload();
    await until(async () => (await page.locator('summary').count()) === 3);
    await page.getByText('First page').click();

    await page.locator('summary', { hasText: 'first' }).click();
    await button('Discard').dblclick();
    await button('Cancel').click();
    await button('Discard').click();
    await agree('Discard');
    await page.locator('summary', { hasText: 'first' }).waitFor({ state: 'detached' });
    await page.locator('summary').first().click();
    await button('Send again').dblclick();
    await see(/^Set aside26$/);
    await button('Send all again').dblclick();
    await see('would send 26 row(s)');
    await button('Send all again', page.getByRole('dialog')).dblclick();
    await see('No rows are set aside');
    await db.relayed();
    expect(await payloadsIn(t, t.stream)).toEqual(['held', ...range(27).map((_, n) => n)]);
    expect(actions).toHaveLength(4);
  });

  scenario(
    'new rows show as text, with no action when read-only, on a narrow screen',
    async (t) => {
      const db = databaseOf(t);
      const { app, page, go, see } = await visit(t, [], {
        imports: [db.module()],
        readOnly: true,
        width: 360,
      });
      await go({ view: 'outbox' });
      await see('No rows are set aside');
      await setAside(t, db, app, [[MARKUP, MARKUP + 'k'.repeat(100)]]);
      await page.locator('summary').click();
      await see('Payload');
      await setAside(t, db, app, [['later']]);
      await see('The rows have changed');
      expect(await page.locator('pre').first().textContent()).toContain(MARKUP);
      expect(await page.locator('main img').count()).toBe(0);
      expect(await page.locator('main button').allTextContents()).toEqual(['Refresh']);
      expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
      await expectAccessible(page, 'outbox');
    },
  );

  scenario('an app without the module shows nothing of it, and asks nothing', async (t) => {
    const { page, go, see } = await visit(t, []);
    const calls = new Set();
    page.on('request', (request) => calls.add(new URL(request.url()).searchParams.get('call')));
    await go({ view: 'outbox' });
    await see(/^Live$/);
    expect(await page.getByText(/outbox/i).count()).toBe(0);
    expect([...calls].filter(Boolean)).toEqual(['overview']);
  });

  scenario.ownServer('the figures and actions work while Redis is down', async (t) => {
    const [db, server] = [databaseOf(t), await t.server()];
    const { app, page, button, go, see } = await visit(t, [], {
      imports: [db.module()],
      module: { connection: server.url, shutdownTimeout: 100 },
    });
    await setAside(
      t,
      db,
      app,
      [[0]],
      t.client(server.url).on('error', () => {}),
    );
    await server.kill();
    await add(t, db, app, [[1], [2]]);
    await go();
    await see(/^Backlog2$/);
    await see('The figures from Redis may be stale');
    await see(/^Oldest\d+ m?s$/);
    expect(
      await page.evaluate("getComputedStyle(document.querySelector('.outbox dd')).opacity"),
    ).toBe('1');
    await page.getByRole('link', { name: 'Outbox 1' }).click();
    await page.locator('summary').click();
    await button('Send again').click();
    await see(/^Backlog3$/);
    await server.restart();
    await see(/^Backlog0$/);
  });

  scenario.ownServer('only the outbox is unavailable while Postgres is down', async (t) => {
    const db = await ownPostgres(t);
    const { app, page, go, see } = await visit(t, [t.handler()], { imports: [db.module()] });
    await go();
    await see(/^Backlog0$/);
    await db.server.kill();
    await app.streams.add(t.stream, 1);
    await see("The outbox can't be read. Postgres:");
    await see(/^Live$/);
    await see(/^1 message$/);
    expect(await page.locator('.outbox.stale').count()).toBe(1);
    await go({ view: 'outbox' });
    await see('This could not be loaded');
    await db.server.restart();
    await see('No rows are set aside');
    // The figures are read apart from the rows.
    await page.getByText("can't be read").waitFor({ state: 'detached' });
  });
});
