import { expect } from '@jest/globals';
import { defineChannel } from 'nestjs-redis-messaging';
import { NEVER } from 'rxjs';
import { broadcastHandler } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const OPTIONS = { defaults: { timeout: 100 } };
const TIMED_OUT = { error: { code: 'HANDLER_TIMEOUT' } };
const hang = () => new Promise(() => {});

for (const [name, result] of Object.entries({
  promise: hang,
  Observable: () => NEVER,
  'promise of an Observable': async () => NEVER,
})) {
  scenario(`P4: a handler goes on after a ${name} that never settles`, async (t) => {
    const handler = broadcastHandler(t.channel, (n) => (n === 1 ? result() : undefined));
    const app = await t.boot([handler], OPTIONS);
    for (const n of [1, 2, 3]) await app.pubsub.publish(t.channel, n);

    await until(() => handler.calls.length === 3);
    expect(handler.payloads).toEqual([1, 2, 3]);
    expect(app.eventsOf('broadcast-failed')).toMatchObject([{ channel: t.channel, ...TIMED_OUT }]);
  });
}

scenario('each call has its whole timeout, and a late end starts no other call', async (t) => {
  const late = t.gate();
  const handler = broadcastHandler(t.channel, (n) => {
    if (n === 2) late.open();
    return n === 1 ? late.opened : hang();
  });
  const app = await t.boot([handler], OPTIONS);
  await Promise.all([1, 2, 3].map((n) => app.pubsub.publish(t.channel, n)));

  await until(() => app.eventsOf('broadcast-failed').length === 3);
  const [first, second, third] = handler.calls.map(({ at }) => at);
  expect(Math.min(second - first, third - second)).toBeGreaterThanOrEqual(90);
});

scenario('watch loads again after a load that hangs, and ignores its late value', async (t) => {
  const app = await t.boot([], OPTIONS);
  // A watcher whose subscription takes over a second to confirm loads once more.
  await new Promise((onSubscribed) => t.collect(app.pubsub.observe(t.channel, { onSubscribed })));
  const late = t.gate();
  let loads = 0;
  const values = t.collect(
    app.pubsub.watch(t.channel, () => (++loads === 1 ? late.opened.then(() => 'stale') : loads)),
  );
  await until(() => values.length === 1);
  late.open();
  await app.pubsub.publish(t.channel, 'changed');

  await until(() => values.length >= 2);
  expect(values).toEqual([2, 3]);
  expect(app.eventsOf('error')).toMatchObject([TIMED_OUT]);
});

scenario('an observer goes on after a schema that never answers', async (t) => {
  const validate = async (value) => (value === 1 ? hang() : { value });
  const channel = defineChannel(t.channel, {
    schema: { '~standard': { version: 1, vendor: 'test', validate } },
  });
  const app = await t.boot([], OPTIONS);
  const messages = t.collect(app.pubsub.observe(channel));
  for (const n of [1, 2]) await app.pubsub.publish(t.channel, n);

  await until(() => messages.length > 0);
  expect(messages).toMatchObject([{ payload: 2 }]);
  expect(app.eventsOf('broadcast-failed')).toMatchObject([TIMED_OUT]);
});
