import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { UnrecoverableError } from 'nestjs-redis-messaging';
import { EMPTY, Subject } from 'rxjs';
import { broadcastHandler, decline, range } from '../support/handlers.js';
import { monitor } from '../support/monitor.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const DAY = 86_400_000;

scenario('the context describes the message', async (t) => {
  const handler = t.handler();
  const app = await t.boot([handler]);
  const id = await app.streams.add(t.stream, 1, { key: 'ann', headers: { trace: 'abc' } });
  await app.streams.add(t.stream, 2);
  await t.drained();

  const [full, bare] = handler.calls.map(({ ctx }) => ctx);
  expect(full).toMatchObject({ id, stream: t.stream, group: GROUP, attempt: 1, key: 'ann' });
  expect(full.headers).toEqual({ trace: 'abc' });
  expect(full.timestamp).toEqual(new Date(Number(id.split('-')[0])));
  expect(full.signal.aborted).toBe(false);
  expect([bare.key, bare.headers]).toEqual([undefined, {}]);
});

scenario('an Observable is awaited to completion, an empty one too', async (t) => {
  const progress = new Subject();
  const handler = t.handler({ concurrency: 2 }, (job) => (job === 'long' ? progress : EMPTY));
  const app = await t.boot([handler]);
  const id = await app.streams.add(t.stream, 'long');
  await until(() => progress.observed);
  progress.next('half');
  const empty = await app.streams.add(t.stream, 'empty');
  await until(async () => handler.calls.length === 2 && !(await t.view()).pending.includes(empty));
  expect((await t.view()).pending).toEqual([id]);

  progress.complete();
  await t.drained();
  expect(await app.admin.deadLetters(t.stream)).toEqual([]);
});

scenario('UnrecoverableError, or a subclass, skips the retries', async (t) => {
  class UnknownCustomer extends UnrecoverableError {}
  const app = await t.boot([t.handler({}, () => Promise.reject(new UnknownCustomer('who?')))]);
  await app.streams.add(t.stream, 'order');

  expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([
    { reason: 'unrecoverable', attempts: 1, error: { message: 'who?' } },
  ]);
});

scenario('by default a message runs four times', async (t) => {
  const handler = t.handler({ backoff: 0 }, decline);
  const app = await t.boot([handler]);
  await app.streams.add(t.stream, 'order');
  await t.drained();

  expect(handler.calls).toHaveLength(4);
  expect(app.eventsOf('retry')).toHaveLength(3);
});

scenario('by default the first retry comes after about five seconds', async (t) => {
  const handler = t.handler({}, (_, { attempt }) => attempt === 1 && decline());
  await (await t.boot([handler])).streams.add(t.stream, 'order');
  await t.drained();

  expect(handler.calls[1].at - handler.calls[0].at).toBeGreaterThanOrEqual(4_000);
});

scenario('a backoff function gets the attempt and the error, and sets the wait', async (t) => {
  const asked = [];
  const backoff = (attempt, error) => {
    asked.push([attempt, error.message]);
    return `${attempt * 200}ms`;
  };
  const handler = t.handler({ retries: 2, backoff }, decline);
  await (await t.boot([handler])).streams.add(t.stream, 'order');
  await t.drained();

  expect(asked).toEqual([
    [1, 'card declined'],
    [2, 'card declined'],
  ]);
  expect(handler.calls[2].at - handler.calls[1].at).toBeGreaterThanOrEqual(395);
});

for (const [fault, backoff] of Object.entries({
  throws: decline,
  'gives no duration': () => 'soon',
})) {
  scenario(`a backoff function that ${fault} loses nothing`, async (t) => {
    const app = await t.boot([t.handler({ backoff }, decline)]);
    await app.streams.add(t.stream, 'order');
    await until(async () => (await app.groupStats(t.stream, GROUP)).retrying === 1);

    expect(t.logs.filter(({ text }) => /backoff/i.test(text))).not.toEqual([]);
  });
}

for (const [concurrency, expected] of [
  [undefined, 1],
  [5, 5],
  ['8', 8],
]) {
  scenario(`concurrency ${JSON.stringify(concurrency)} runs ${expected} at once`, async (t) => {
    const full = t.gate();
    let running = 0;
    let most = 0;
    const handler = t.handler({ concurrency }, async () => {
      most = Math.max(most, ++running);
      if (running === expected) full.open();
      await full.opened;
      await sleep(5);
      running--;
    });
    await (await t.boot([handler])).addAll(t.stream, range(40));
    await t.drained();

    expect(most).toBe(expected);
  });
}

for (const timeout of [Infinity, '30d']) {
  scenario(`a timeout of ${timeout} does not overflow into an instant one`, async (t) => {
    const app = await t.boot([t.handler({ timeout, retries: 0 }, () => sleep(300))]);
    await app.streams.add(t.stream, 'order');
    await t.drained();

    expect(await app.admin.deadLetters(t.stream)).toEqual([]);
  });
}

scenario('an override wins over the decorator, which wins over the defaults', async (t) => {
  const handlers = [
    t.handler({ group: 'plain' }, decline),
    t.handler({ group: 'decorated', retries: 1 }, decline),
    t.handler({ group: 'overridden', retries: 1 }, decline),
  ];
  const app = await t.boot(handlers, {
    defaults: { retries: 0, backoff: 10 },
    overrides: [{ stream: t.stream, group: 'overridden', retries: '2', backoff: undefined }],
  });
  await app.streams.add(t.stream, 'order');
  await app.untilDeadLetters(t.stream, 3);

  expect(handlers.map(({ calls }) => calls.length)).toEqual([1, 2, 3]);
});

scenario('an override without a group covers them all, and a stray one warns', async (t) => {
  const handlers = [t.handler({}, decline), t.handler({ group: 'audit' }, decline)];
  const overrides = [
    { stream: t.stream, retries: 0 },
    { stream: 'odrers', retries: 9 },
  ];
  const app = await t.boot(handlers, { overrides });
  await app.streams.add(t.stream, 'order');

  expect(await app.untilDeadLetters(t.stream, 2)).toMatchObject([{ attempts: 1 }, { attempts: 1 }]);
  expect(t.logged('warn', /overrid/i)).toMatchObject([{ text: expect.stringContaining('odrers') }]);
});

scenario('consume: false makes the groups and hears broadcasts, but runs nothing', async (t) => {
  const [handler, listener] = [t.handler({ startFrom: 'new' }), broadcastHandler(t.channel)];
  const web = await t.boot([handler, listener], { consume: false });
  const id = await web.streams.add(t.stream, 'order');
  await web.pubsub.publish(t.channel, 'news');
  await until(() => listener.calls.length === 1);
  await web.close();
  expect(await t.view()).toEqual({ pending: [], unread: [id] });

  await t.boot([handler]);
  await t.drained();
  expect(handler.payloads).toEqual(['order']);
});

scenario('consume with a list runs only those groups', async (t) => {
  const app = await t.boot([t.handler(), t.handler({ group: 'audit' })], { consume: ['audit'] });
  const id = await app.streams.add(t.stream, 'order');
  await t.drained('audit');
  await app.close();

  expect(await t.view()).toEqual({ pending: [], unread: [id] });
});

for (const [name, startFrom, expected] of [
  ['the beginning', 'beginning', [1, 2, 3, 4]],
  ['new entries', 'new', [4]],
  ['an id', '2000-0', [2, 3, 4]],
  ['a Date', new Date(2_000), [2, 3, 4]],
  ['a Date between entries', new Date(2_001), [3, 4]],
] as const) {
  scenario(`startFrom starts a group at ${name}`, async (t) => {
    for (const n of [1, 2, 3]) await t.redis.xadd(t.stream, `${n}000-0`, '_payload', n);
    const handler = t.handler({ startFrom });
    await (await t.boot([handler])).streams.add(t.stream, 4);
    await t.drained();

    expect(handler.payloads).toEqual(expected);
  });
}

async function addWeekOldEntry(t) {
  await t.redis.xadd(t.stream, `${Date.now() - 7 * DAY}-0`, '_payload', '"old"');
}

scenario("a new group that meets another's week-old work must choose its start", async (t) => {
  await addWeekOldEntry(t);
  const before = await t.boot([t.handler({ group: 'mail' })]);
  await t.drained('mail');
  await before.close();

  const renamed = t.handler({ group: 'email' });
  await expect(t.boot([renamed])).rejects.toThrow(/startFrom(?=.*beginning)(?=.*new)/s);
  await expect(t.boot([renamed])).rejects.toThrow(/startFrom/);
  expect(renamed.calls).toEqual([]);

  await (await t.boot([t.handler({ group: 'email', startFrom: 'new' })])).close();
  await (await t.boot([renamed])).streams.add(t.stream, 'fresh');
  await t.drained('email');
  expect(renamed.payloads).toEqual(['fresh']);
});

for (const consume of [false, ['mail']]) {
  scenario(
    `with consume: ${String(consume)}, the choice of start is left to the worker`,
    async (t) => {
      await addWeekOldEntry(t);
      await t.boot([t.handler({ group: 'mail' })]);
      await t.drained('mail');

      const handlers = [t.handler({ group: 'mail' }), t.handler({ group: 'email' })];
      const web = await t.boot(handlers, { consume });
      expect(t.logs.map(({ text }) => text)).toContainEqual(
        expect.stringMatching(/"email".*startFrom.*doesn't run/),
      );
      await web.streams.add(t.stream, 'fresh');
      await expect(t.boot([handlers[1]])).rejects.toThrow(/startFrom/);

      const chosen = t.handler({ group: 'email', startFrom: 'beginning' });
      await t.boot([chosen]);
      await t.drained('email');
      expect(chosen.payloads).toEqual(['old', 'fresh']);
    },
  );
}

scenario('new groups take a week-old backlog that no group has finished', async (t) => {
  await addWeekOldEntry(t);
  const handlers = [t.handler(), t.handler({ group: 'audit' })];
  await t.boot(handlers);
  await Promise.all([t.drained(), t.drained('audit')]);

  expect(handlers.map(({ payloads }) => payloads)).toEqual([['old'], ['old']]);
});

scenario.ownServer('an idle consumer sends few commands', async (t) => {
  const server = await t.server();
  const handler = t.handler();
  await (await t.boot([handler], { connection: server.url })).streams.add(t.stream, 'order');
  await until(() => handler.calls.length === 1);

  const commands = [];
  await monitor(t, server, ([name], isInScript) => isInScript || commands.push(name));
  await sleep(3_000);
  expect(commands.length).toBeLessThanOrEqual(15);
});
