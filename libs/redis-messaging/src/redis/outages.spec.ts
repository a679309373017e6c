import { performance } from 'node:perf_hooks';
import { expect, test } from '@jest/globals';
import { CallError } from './call-error.js';
import { throughOutages } from './outages.js';

const outage = new CallError('not-sent', 'Redis is down.');
const refusal = new CallError('refused', 'WRONGTYPE');

/** A call that throws these errors in turn, and then lists whether each try was a retry. */
function failing(...errors) {
  const tries = [];
  return async (isRetry) => {
    tries.push(isRetry);
    if (errors.length > 0) throw errors.shift();
    return tries;
  };
}

test('a call is made again in an outage', async () => {
  expect(await throughOutages(failing(outage))).toEqual([false, true]);
});

test('another error is thrown, unless the rules say to try again', async () => {
  await expect(throughOutages(failing(refusal))).rejects.toBe(refusal);
  expect(await throughOutages(failing(refusal), { shouldRetry: () => true })).toHaveLength(2);
});

test('an outage is thrown after the deadline', async () => {
  const rules = { deadline: performance.now() };
  await expect(throughOutages(failing(outage), rules)).rejects.toBe(outage);
});

test('an abort ends the wait with no further try', async () => {
  const stop = new AbortController();
  const waiting = throughOutages(failing(outage), {}, stop.signal);
  stop.abort();

  expect(await waiting).toBeUndefined();
});
