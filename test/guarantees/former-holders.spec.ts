import { expect } from '@jest/globals';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const EXCLUSIVE = [{ ordered: true }, { perKey: { concurrency: 1 } }, { globalConcurrency: 1 }];

function send(t, app, how, payload) {
  return app.streams[how](t.stream, payload, {
    key: 'a',
    ...(how === 'submit' && { group: GROUP }),
  });
}

/** Frees a message as a sweep does once its lease has lapsed. */
function lapse(t, id) {
  return t.redis.xclaim(t.stream, GROUP, '_released', 0, id, 'JUSTID');
}

for (const options of EXCLUSIVE) {
  for (const how of ['add', 'submit']) {
    scenario(
      `S19: a late acknowledgement frees nothing beside a repeat, with ${JSON.stringify(options)} and ${how}`,
      async (t) => {
        const [first, repeat] = [t.gate(), t.gate()];
        const slow = t.handler(options, () => first.opened);
        const former = await t.boot([slow], { lease: '10m' });
        await send(t, former, how, 1);
        await send(t, former, how, 2);
        await until(() => slow.calls.length === 1);
        const closed = former.close();
        const { id } = slow.calls[0].ctx;
        await lapse(t, id);
        const successor = t.handler({ ...options, concurrency: 2 }, () => repeat.opened);
        await t.boot([successor]);
        await until(() => successor.calls.length === 1);
        first.open();
        await closed;

        expect(await t.redis.xpending(t.stream, GROUP, id, id, 1)).toHaveLength(1);
        expect(successor.payloads).toEqual([1]);
        repeat.open();
        await t.drained();
        expect(successor.payloads).toEqual([1, 2]);
      },
    );
  }
}

scenario('S19: nor does it where the repeat runs in the same process', async (t) => {
  const [first, repeat] = [t.gate(), t.gate()];
  const handler = t.handler({ ordered: true, concurrency: 3 }, (payload) =>
    payload === 1 ? (handler.calls.length === 1 ? first : repeat).opened : undefined,
  );
  const app = await t.boot([handler], { lease: '10m' });
  const id = await send(t, app, 'add', 1);
  await send(t, app, 'add', 2);
  await until(() => handler.calls.length === 1);
  await lapse(t, id);
  await until(() => handler.calls.length === 2);
  first.open();
  // Acknowledgements keep their order, so this one's shows that Redis has had the late one.
  const other = await app.streams.add(t.stream, 'other', { key: 'b' });
  await until(() => handler.payloads.includes('other'));
  await until(async () => (await t.redis.xpending(t.stream, GROUP, other, other, 1)).length === 0);

  expect(await t.redis.xpending(t.stream, GROUP, id, id, 1)).toHaveLength(1);
  repeat.open();
  await t.drained();
  expect(handler.payloads).toEqual([1, 1, 'other', 2]);
});

scenario('S19: a late acknowledgement counts where nobody has begun a repeat', async (t) => {
  const gate = t.gate();
  const handler = t.handler({ ordered: true }, () => gate.opened);
  const app = await t.boot([handler], { lease: '10m' });
  const id = await send(t, app, 'add', 1);
  await until(() => handler.calls.length === 1);
  // Otherwise the slot that the run frees could take the message before its acknowledgement.
  await app.admin.pause(t.stream, { group: GROUP });
  await lapse(t, id);
  gate.open();
  await t.drained();

  expect(handler.payloads).toEqual([1]);
});

scenario('S19: an idle worker that thaws starts nothing from a reply that waited', async (t) => {
  const handler = { ordered: true };
  const frozen = await t.worker({ module: { lease: '1s' }, handler });
  const producer = await t.boot();
  // It may be between two reads when it freezes, and then the test has nothing to show.
  for (let hasClaimed = false; !hasClaimed;) {
    frozen.signal('SIGCONT');
    await producer.streams.add(t.stream, 'warm', { key: 'b' });
    await t.drained();
    frozen.signal('SIGSTOP');
    await Promise.all([1, 2].map((n) => send(t, producer, 'add', n)));
    hasClaimed = (await t.view()).pending.length > 0;
  }
  const before = frozen.calls.length;
  const successor = t.handler(handler);
  const app = await t.boot([successor], { lease: '1s' });
  await t.drained();
  await app.close();
  frozen.signal('SIGCONT');
  await send(t, producer, 'add', 3);
  await t.drained();

  expect(successor.payloads).toEqual([1, 2]);
  expect(frozen.calls.slice(before).map(({ payload }) => payload)).toEqual([3]);
});

scenario.ownServer('S19: no step starts while its lease may have lapsed', async (t) => {
  const server = await t.server();
  const proxy = await t.proxy(server);
  const gate = t.gate();
  const charges = [];
  const charge = (who) => async (_, ctx) => {
    if (who === 'cut off') await gate.opened;
    await ctx.step('charge', () => void charges.push(who));
  };
  const cutOff = t.handler({}, charge('cut off'));
  const app = await t.boot([cutOff], { connection: proxy.url, lease: '1s' });
  await app.streams.add(t.stream, 'order');
  await until(() => cutOff.calls.length === 1);
  proxy.down();
  await t.boot([t.handler({}, charge('successor'))], { connection: server.url, lease: '1s' });
  await until(() => charges.length === 1);
  gate.open();
  proxy.up();
  await until(() => app.eventsOf('lease-lost').length === 1);
  await app.close();

  expect(charges).toEqual(['successor']);
});
