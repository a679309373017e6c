import { setImmediate as turn } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { HANDLER_DEFAULTS } from '../../options/handler-options.js';
import { Delivery } from '../../store/delivery.js';
import { PrefetchBuffer } from '../fetch/prefetch-buffer.js';
import { Dispatcher } from './dispatcher.js';
import { Isolation } from './isolation.js';
import { Suspects } from './suspects.js';

/** A dispatcher whose buffer holds a message for each set of traits. */
function dispatcherOf(settings, messages, { isolation = new Isolation(), rateLimiter } = {}) {
  const buffer = new PrefetchBuffer();
  for (const [n, traits] of messages.entries()) {
    buffer.push(Object.assign(Delivery.read(`${n}-0`, ['_payload', '1']), traits));
  }
  const wake = () => {};
  const marker = { mark: async () => true, flush: async () => {} };
  const suspects = new Suspects(isolation, { label: 'test', wake }, marker);
  const settleUnrun = ({ hasExpired }) => Boolean(hasExpired);
  const parts = { buffer, suspects, isolation, rateLimiter, settleUnrun, wake };
  return new Dispatcher({ ...HANDLER_DEFAULTS, ...settings }, parts);
}

/** The runs that can start now, once any marks have been answered. */
async function startAll(dispatcher) {
  const runs = [];
  for (let quiet = 0; quiet < 2; await turn()) {
    const run = dispatcher.next();
    quiet = run ? 0 : quiet + 1;
    if (run) runs.push(run);
  }
  return runs;
}

const numbersOf = (runs) => runs.map((run) => run.map(({ id }) => parseInt(id)));
const times = (count, traits = {}) => Array.from({ length: count }, () => traits);
const permits = (left) => ({
  acquire: (wanted) => Math.min(wanted, left) && ((left -= Math.min(wanted, left)), wanted),
  release: () => {},
});

test('it fills its slots, passes over lost messages, and refills a slot that is released', async () => {
  const dispatcher = dispatcherOf({ concurrency: 2 }, [{}, { isLost: true }, {}, {}]);
  const runs = await startAll(dispatcher);
  expect([numbersOf(runs), dispatcher.room]).toEqual([[[0], [2]], 0]);
  dispatcher.release(runs[0]);
  expect(numbersOf(await startAll(dispatcher))).toEqual([[3]]);
});

test('only a message that will run takes a permit', async () => {
  const messages = [...times(3, { hasExpired: true }), ...times(3)];
  const dispatcher = dispatcherOf({ concurrency: 9 }, messages, { rateLimiter: permits(2) });
  expect(numbersOf(await startAll(dispatcher))).toEqual([[3], [4]]);
});

test('the halves of a failed batch stay apart, and wait for no more members', async () => {
  const messages = [{}, ...times(3, { batchLimit: 2 }), { batchLimit: 1 }];
  const dispatcher = dispatcherOf({ concurrency: 9, size: 10, wait: 1e6 }, messages);
  expect(numbersOf(await startAll(dispatcher))).toEqual([[0], [1, 2], [3], [4]]);
});

test('one suspect runs at first, and one more for each that has survived', async () => {
  const dispatcher = dispatcherOf({ concurrency: 20 }, [...times(10, { crashes: 2 }), {}]);
  const first = await startAll(dispatcher);
  expect(numbersOf(first)).toEqual([[10], [0]]);
  dispatcher.release(first[1]);
  const second = await startAll(dispatcher);
  expect(numbersOf(second)).toEqual([[1], [2]]);
  for (const run of second) dispatcher.release(run);
  expect(await startAll(dispatcher)).toHaveLength(4);
});

test("a message runs alone once other handlers' runs have ended, and holds up new ones", async () => {
  const isolation = new Isolation();
  const other = dispatcherOf({}, times(2), { isolation });
  const dispatcher = dispatcherOf({}, [{ crashes: 3 }], { isolation });
  const [running] = await startAll(other);
  expect(await startAll(dispatcher)).toEqual([]);

  other.release(running);
  const [alone] = await startAll(dispatcher);
  expect(await startAll(other)).toEqual([]);
  dispatcher.release(alone);
  expect(numbersOf(await startAll(other))).toEqual([[1]]);
});
