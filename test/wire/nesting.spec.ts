import { expect } from '@jest/globals';
import { broadcastHandler } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const DEPTH = 100_000;
const TEXTS = [
  `${'['.repeat(DEPTH)}1${']'.repeat(DEPTH)}`,
  `${'{"a":'.repeat(DEPTH)}1${'}'.repeat(DEPTH)}`,
  // An unsafe integer takes the parser's other path.
  `${'['.repeat(DEPTH)}9007199254740993${']'.repeat(DEPTH)}`,
];

function depthOf(value) {
  let depth = 0;
  for (; typeof value === 'object'; depth++) value = Object.values(value)[0];
  return depth;
}

async function addFromOutside(t) {
  for (const text of TEXTS) await t.redis.xadd(t.stream, '*', '_payload', text);
}

scenario('a payload nested 100,000 deep is sent whole', async (t) => {
  const [handler, listener] = [t.handler(), broadcastHandler(t.channel)];
  const app = await t.boot([handler, listener]);
  for (const payload of TEXTS.map((text) => JSON.parse(text))) {
    await app.streams.add(t.stream, payload);
    await app.pubsub.publish(t.channel, payload);
  }
  await until(() => handler.calls.length === 3 && listener.calls.length === 3);

  expect(handler.payloads.map(depthOf)).toEqual([DEPTH, DEPTH, DEPTH]);
  expect(listener.payloads.map(depthOf)).toEqual([DEPTH, DEPTH, DEPTH]);
});

scenario('from another program it runs and is replayed whole', async (t) => {
  const handler = t.handler();
  const app = await t.boot([handler]);
  await addFromOutside(t);
  await t.drained();

  const replayed = [];
  for await (const { payload } of app.streams.replay(t.stream)) replayed.push(payload);
  expect(handler.payloads.map(depthOf)).toEqual([DEPTH, DEPTH, DEPTH]);
  expect(replayed.map(depthOf)).toEqual([DEPTH, DEPTH, DEPTH]);
});

scenario('a handler that it overflows leaves a dead letter to list and redrive', async (t) => {
  const handler = t.handler({ retries: 1, backoff: 1 }, (payload) => JSON.stringify(payload));
  const app = await t.boot([handler]);
  await addFromOutside(t);

  const letters = await app.untilDeadLetters(t.stream, 3);
  expect(letters.map(({ error, payload }) => [error.name, depthOf(payload)])).toEqual(
    TEXTS.map(() => ['RangeError', DEPTH]),
  );
  expect(await app.admin.redrive(t.stream)).toBe(3);
  await app.untilDeadLetters(t.stream, 3);
  expect(handler.calls.length).toBe(12);
});

scenario('a handler may throw it, or give it as the cause', async (t) => {
  const fail = (payload) => {
    throw Array.isArray(payload) ? payload : new Error('bad order', { cause: payload });
  };
  const listener = broadcastHandler(t.channel, fail);
  const app = await t.boot([t.handler({ retries: 0 }, fail), listener]);
  await addFromOutside(t);
  for (const text of TEXTS) await t.redis.publish(t.channel, text);

  const letters = await app.untilDeadLetters(t.stream, 3);
  expect(letters.map(({ reason }) => reason)).toEqual(['failed', 'failed', 'failed']);
  await until(() => app.eventsOf('broadcast-failed').length === 3);
});

scenario('as a broadcast it reaches handlers and observers, and so does the next', async (t) => {
  const handler = broadcastHandler(t.channel);
  const app = await t.boot([handler]);
  const observed = t.collect(app.pubsub.observe(t.channel));
  for (const text of [...TEXTS, 'next']) await t.redis.publish(t.channel, text);

  await until(() => handler.calls.length === 4 && observed.length === 4);
  expect(handler.payloads.map(depthOf)).toEqual([DEPTH, DEPTH, DEPTH, 0]);
  expect(observed.map(({ payload }) => depthOf(payload))).toEqual([DEPTH, DEPTH, DEPTH, 0]);
});

scenario('a worker process outlives it, in the payload and in the headers', async (t) => {
  // The worker's handler serializes each payload for this process, which overflows its stack.
  const worker = await t.worker({ handler: { retries: 0 } });
  await addFromOutside(t);
  await t.redis.xadd(t.stream, '*', '_payload', '"headers"', '_headers', TEXTS[1]);
  await t.redis.xadd(t.stream, '*', '_payload', '"next"');
  await t.drained();

  const letters = await (await t.boot()).admin.deadLetters(t.stream, { group: GROUP });
  expect(letters.slice(0, 3).map(({ reason }) => reason)).toEqual(['failed', 'failed', 'failed']);
  expect(letters.length + worker.calls.length).toBe(5);
  expect(worker.calls.at(-1).payload).toBe('next');
  expect(worker.exit).toBeUndefined();
});
