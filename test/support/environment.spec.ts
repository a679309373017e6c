import { expect, test } from '@jest/globals';
import { until } from './until.js';

let started = 0;

test.concurrent.each([0, 1])('test %i can import, whether or not another has ended', async (n) => {
  started++;
  await until(() => started === 2);
  // The second goes on for one more poll, by which the first has ended.
  let polls = 0;
  await until(() => polls++ >= 3 * n);

  expect(await import('node:path')).toHaveProperty('join');
});
