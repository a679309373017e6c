import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { scenarios, simulate } from '../../../../test/support/simulation/index.js';

// The rules are in `Referee`. For a longer search, set PROGRAMS and SEED.
const numRuns = Number(process.env.PROGRAMS ?? 250);
const seed = Number(process.env.SEED ?? 23);

test.each([
  ['that never changes', 'none'],
  ['whose changes go by ctx.version', 'guarded'],
  ['that changes under its messages', 'unguarded'],
])(
  'a program %s keeps the rules, wherever it is cut off',
  (_title, change) =>
    fc.assert(
      fc.asyncProperty(scenarios(change), async (scenario) => {
        const { faults, log } = await simulate(scenario);
        expect(faults.length > 0 ? log : []).toEqual([]);
      }),
      { seed, numRuns },
    ),
  30_000 + numRuns * 100,
);
