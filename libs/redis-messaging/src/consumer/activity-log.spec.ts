import { expect, test } from '@jest/globals';
import { HANDLER_DEFAULTS } from '../options/handler-options.js';
import { ActivityLog } from './activity-log.js';

const MINUTE = 60_000;
const runSince = (startedAt) => [{ startedAt, deliveries: [{ id: '1-0', ref: '1-0' }] }];
const failure = { next: 'retry', error: new Error('declined') };

test.each([
  [5 * MINUTE, 0, MINUTE],
  [60 * MINUTE, 0, 12 * MINUTE],
  [Infinity, 0, 5 * MINUTE],
  [1000, 0, 1000],
  [5 * MINUTE, MINUTE, 3 * MINUTE],
])(
  'with a timeout of %d and a longest run of %d, a run hangs after %d',
  (timeout, longest, limit) => {
    const log = new ActivityLog({ ...HANDLER_DEFAULTS, timeout }, 0);
    log.noteRun(longest);
    expect(log.report(limit - 1, 0, runSince(0), undefined).stuck).toBeUndefined();
    expect(log.report(limit, 0, runSince(0), undefined).stuck).toMatch('has been running');
  },
);

test('a few failures count until the next retry, and many successes replace them', () => {
  const log = new ActivityLog(HANDLER_DEFAULTS, 0);
  const at = (minutes) => log.report(minutes * MINUTE, 0, [], undefined);
  log.noteOutcome(failure);
  at(0.1);
  expect(at(12)).toMatchObject({ failed: 1, errors: [{ message: 'declined' }] });
  for (let count = 0; count < 20; count++) log.noteOutcome({ next: 'acknowledge' });
  expect(at(12.1)).toMatchObject({ failed: 0, succeeded: 20, errors: [] });
  expect(at(30)).toBeUndefined();
});
