import { expect } from '@jest/globals';
import { defineSignal } from 'nestjs-redis-messaging';
import { BY_GROUP, LONG, signalOf } from '../support/flows.js';
import { decline, range, sorted } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const concurrency = 64;
const BULK_READ = /xreadgroup\r\n/;

/** An app that makes the group and doesn't run it, with `count` messages that it has skipped. */
async function withSkipped(t, count, options = {}) {
  const app = await t.boot([t.handler()], { consume: false, ...options });
  await app.addAll(t.stream, range(count));
  expect(await app.admin.skip(t.stream, { group: GROUP, all: true, confirm: true })).toBe(count);
  return app;
}

scenario.ownServer('S18: no skipped message runs after the reply to a read is lost', async (t) => {
  const server = await t.server();
  const [proxy, redis] = [await t.proxy(server), t.client(server.url)];
  const app = await withSkipped(t, 2000, { connection: server.url });
  await app.streams.add(t.stream, 'wanted');
  const cut = proxy.cutBeforeReply(BULK_READ);
  const handler = t.handler({ concurrency });
  await t.boot([handler], { connection: proxy.url, lease: '1s' });
  await cut;
  await until(
    async () => handler.calls.length > 0 && (await redis.xpending(t.stream, GROUP))[0] === 0,
  );

  expect(handler.payloads).toEqual(['wanted']);
  expect(await redis.exists(`{${t.stream}}:spared:${GROUP}`)).toBe(0);
});

scenario.ownServer('S18: a skip that comes just before a bulk read holds', async (t) => {
  const server = await t.server();
  const redis = t.client(server.url);
  const first = t.handler({ concurrency });
  const app = await t.boot([first], { connection: server.url, consume: false });
  await app.addAll(t.stream, range(100));
  const worker = await t.boot([first], { connection: server.url });
  await until(() => first.calls.length === 100);
  await worker.close();
  const bulkRead = () =>
    redis.xreadgroup(
      'GROUP',
      GROUP,
      'c',
      'STREAMS',
      t.stream,
      `{${t.stream}}:bulk-reads:${GROUP}`,
      '>',
      '>',
    );
  expect(await bulkRead()).toBeNull();

  const id = await app.streams.add(t.stream, 'unwanted');
  await app.admin.skip(t.stream, { group: GROUP, id, confirm: true });
  await expect(bulkRead()).rejects.toThrow('NOGROUP');
});

scenario('S18: nor does one after another program has trimmed some of them', async (t) => {
  const app = await withSkipped(t, 200);
  await app.streams.add(t.stream, 'wanted');
  await t.redis.xtrim(t.stream, 'MAXLEN', 150);
  const handler = t.handler({ concurrency: 10 });
  await t.boot([handler], { lease: '1s' });
  await t.drained();

  expect(handler.payloads).toEqual(['wanted']);
  await until(async () => (await t.redis.exists(`{${t.stream}}:spared:${GROUP}`)) === 0);
});

for (const options of [{}, { ordered: true }, { fair: true }]) {
  scenario(
    `S18: no skipped message runs after another program has read it, with ${JSON.stringify(options)}`,
    async (t) => {
      const app = await withSkipped(t, 600);
      await app.streams.add(t.stream, 'wanted', { key: 'a' });
      await t.redis.xreadgroup('GROUP', GROUP, 'ghost', 'STREAMS', t.stream, '>');
      const handler = t.handler(options);
      await t.boot([handler], { lease: '1s' });
      await t.drained();

      expect(handler.payloads).toEqual(['wanted']);
      expect(await t.redis.exists(`{${t.stream}}:spared:${GROUP}`)).toBe(0);
    },
  );
}

scenario.ownServer(
  'a replay whose read is lost runs no suspended message from the top',
  async (t) => {
    const server = await t.server();
    const [proxy, redis] = [await t.proxy(server), t.client(server.url)];
    const Go = defineSignal(t.stream, 'go');
    const behave = (n, ctx) => n % 2 === 0 && ctx.waitFor('go', Go.for(n), { timeout: '1h' });
    const app = await t.boot([], { connection: server.url });
    const first = await t.boot([t.handler({ concurrency }, behave)], { connection: server.url });
    await app.addAll(t.stream, range(100));
    await until(async () => {
      const { suspended, pending, lag } = await app.groupStats(t.stream, GROUP);
      return suspended === 50 && pending + lag === 0;
    });
    await first.close();
    await app.admin.seek(t.stream, { group: GROUP, to: 'beginning', confirm: true });

    const cut = proxy.cutBeforeReply(BULK_READ);
    const handler = t.handler({ concurrency }, behave);
    await t.boot([handler], { connection: proxy.url, lease: '1s' });
    await cut;
    await until(
      async () => handler.calls.length >= 50 && (await redis.xpending(t.stream, GROUP))[0] === 0,
    );
    expect(sorted(handler.payloads)).toEqual(range(100).filter((n) => n % 2 === 1));
  },
);

scenario('S18: a message that is skipped after a move back never runs', async (t) => {
  const first = t.handler({ backoff: '1h' }, (payload) => payload === 'retrying' && decline());
  const app = await t.boot([first]);
  const [skipped] = await app.addAll(t.stream, ['skipped', 'retrying', 'replayed']);
  await until(() => first.calls.length === 3);
  await app.close();

  const { admin } = await t.boot();
  await admin.seek(t.stream, { group: GROUP, to: 'beginning', confirm: true });
  expect(await admin.skip(t.stream, { group: GROUP, id: skipped, confirm: true })).toBe(1);
  // The pause lets a sweep come before the replay.
  await admin.pause(t.stream, { group: GROUP });
  const handler = t.handler();
  await t.boot([handler]);
  await until(async () => (await admin.stats(t.stream)).groups[0].consumers === 1);
  await admin.resume(t.stream, { group: GROUP });

  await until(() => handler.payloads.includes('replayed'));
  expect(handler.payloads).toEqual(['replayed']);
});

for (const isKeyFree of [false, true]) {
  const when = isKeyFree ? 'have reached its head' : 'still wait in it';
  scenario(`S16: skipped messages of a key are replayed in order, if they ${when}`, async (t) => {
    const handler = t.handler({ ordered: true }, async (n, ctx) => {
      if (n === 1) await ctx.waitFor('packed', signalOf(t).for(1), LONG);
    });
    const app = await t.boot([handler]);
    const ids = await Promise.all(range(6).map((n) => app.streams.add(t.stream, n, { key: 'a' })));
    await until(async () => (await app.groupStats(t.stream, GROUP)).suspended === 1);
    await app.admin.pause(t.stream, BY_GROUP);
    for (const n of isKeyFree ? [5, 4, 3, 2, 1] : [2, 3, 5])
      await app.admin.skip(t.stream, { ...BY_GROUP, id: ids[n], confirm: true });
    await app.admin.seek(t.stream, { ...BY_GROUP, to: ids[0], confirm: true });
    await app.admin.resume(t.stream, BY_GROUP);
    await until(async () => (await t.redis.xinfo('GROUPS', t.stream))[0].includes(ids[5]));
    await app.streams.signal(signalOf(t).for(1));
    const expected = isKeyFree ? range(6) : [1, 4, 0, 2, 3, 5];
    // Message 1 may run once more, to wait.
    const replayed = () => handler.payloads.slice(2).filter((n, at, all) => n !== all[at - 1]);
    await until(() => replayed().length === expected.length);

    expect(replayed()).toEqual(expected);
  });
}
