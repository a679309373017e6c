import fc from 'fast-check';
import { describe, expect, it } from '@jest/globals';
import { UnrecoverableError } from '../../errors.js';
import { defaultBackoff } from '../../options/handler-options.js';
import { outcomeOf, RetryLaterError } from './outcome.js';

const unexpected = (error) => {
  throw error;
};

describe('outcomeOf', () => {
  it('gives retries + 1 failed runs, however often the handler asks to run later', () => {
    fc.assert(
      fc.property(fc.nat(5), fc.array(fc.boolean()), (retries, postponements) => {
        let failures = 0;
        for (let failedRuns = 0, run = 0; ; run++) {
          if (!postponements[run]) failedRuns++;
          const error = postponements[run] ? new RetryLaterError('1s') : undefined;
          const outcome = outcomeOf(error, failures + 1, { retries, backoff: () => 1 }, unexpected);
          if (outcome.next === 'dead-letter') return failedRuns === retries + 1;
          failures = outcome.failures;
        }
      }),
      { seed: 11 },
    );
  });

  it("doesn't take another library's error code for ours", () => {
    const settings = { retries: 1, backoff: () => 7 };
    expect(outcomeOf({ code: 'UNRECOVERABLE' }, 1, settings, unexpected)).toMatchObject({
      delay: 7,
    });
    expect(outcomeOf(new UnrecoverableError(), 1, settings, unexpected)).toMatchObject({
      reason: 'unrecoverable',
    });
  });

  it('still retries where the backoff function throws', () => {
    const reported: unknown[] = [];
    const outcome = outcomeOf('x', 1, { retries: 1, backoff: () => unexpected('bad') }, (error) =>
      reported.push(error),
    );
    expect([outcome.next, reported]).toEqual(['retry', ['bad']]);
  });
});

it.each([
  [1, 5000],
  [2, 60_000],
  [3, 600_000],
  [9, 600_000],
])('waits after attempt %i for %i ms ±20%%', (attempt, ms) => {
  for (let i = 0; i < 100; i++)
    expect(Math.abs(defaultBackoff(attempt) - ms)).toBeLessThanOrEqual(ms / 5);
});
