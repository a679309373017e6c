import { expect } from '@jest/globals';
import { inspect } from 'node:util';
import { UnreadableEntryError, UnrecoverableError } from 'nestjs-redis-messaging';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

scenario('waitingJobs lists the newest jobs of a queue, and refuses a stream', async (t) => {
  const app = await t.boot();
  await t.redis.lpush(`${t.id}-mail`, '{"n":1}', 'text', '{"n":3}');
  const id = await app.streams.add(t.stream, 1);

  expect(await app.admin.waitingJobs(`${t.id}-mail`, { limit: 2 })).toEqual([{ n: 3 }, 'text']);
  await expect(app.admin.waitingJobs(t.stream)).rejects.toThrow('is not a queue');
  expect(await app.admin.describe(t.stream)).toMatchObject({ lastId: id });
});

scenario('countDeadLetters counts by group and by cause', async (t) => {
  const handler = t.handler({}, (reason) => {
    throw new UnrecoverableError(reason);
  });
  const app = await t.boot([handler]);
  await Promise.all(
    ['declined', 'declined', 'expired'].map((each) => app.streams.add(t.stream, each)),
  );
  await t.drained();
  const [{ id: cause }] = await app.admin.deadLetterCauses(t.stream);

  expect(await app.admin.countDeadLetters(t.stream, { group: GROUP })).toBe(3);
  expect(await app.admin.countDeadLetters(t.stream, { cause })).toBe(2);
  await expect(app.admin.countDeadLetters(t.stream, { group: 'biling' })).rejects.toMatchObject({
    code: 'NOT_FOUND',
  });
});

scenario("a replay's error shows the unreadable entry on request, and not in a log", async (t) => {
  const app = await t.boot();
  const id = await t.redis.xadd(t.stream, '*', '_payload', '{"card": 4242');
  const error = await app.streams
    .replay(t.stream)
    [Symbol.asyncIterator]()
    .next()
    .catch((thrown) => thrown);

  expect(error).toBeInstanceOf(UnreadableEntryError);
  expect(error.entry).toEqual({ id, payload: '{"card": 4242', headers: {} });
  expect(inspect(error)).not.toContain('card');
});

scenario('an observer gets what another program publishes after onSubscribed', async (t) => {
  const app = await t.boot();
  const onSubscribed = () => void t.redis.publish(t.channel, '1');
  const messages = t.collect(app.pubsub.observe(t.channel, { onSubscribed }));
  await until(() => messages.length > 0);

  expect(messages).toEqual([{ channel: t.channel, payload: 1 }]);
});
