import { expect, test } from '@jest/globals';
import { Journal } from '../wire/journal.js';
import { isChecked, nextAction, requiredSteps, versionOf } from './next-action.js';

const journalOf = (lines) => new Journal(lines.map((line) => `${JSON.stringify(line)}\n`).join(''));

const error = { name: 'Error', message: 'Down.' };
const VERSION = { version: 1 };
const DECISION = { undoing: 'cancelled', attempts: 0, error };
const CAUGHT = { caught: 'charge', call: 0, error };
const LATE = { done: 'charge', generation: 0, keepsErrors: true, value: 1 };
const WAIT = { wait: 'packed', since: 0, until: 1 };

test.each([
  ['starts a new step', [], {}, 'start'],
  ['returns a stored result', [['charge', 1]], { unreached: 1 }, 'return'],
  ['holds a new step back while a stored one is unreached', [['a']], { unreached: 1 }, 'catch-up'],
  ['holds nothing back in an unchecked run', [['a']], { unreached: 1, isChecked: false }, 'start'],
  ['goes on with a step that has begun', [{ begin: 'charge' }, ['a']], { unreached: 1 }, 'start'],
  ['calls a step again that only threw', [{ threw: 'charge' }], {}, 'start'],
  ['rethrows an error that was gone on from', [CAUGHT], {}, 'rethrow'],
  ['calls that step again in an unchecked run', [CAUGHT], { isChecked: false }, 'start'],
  ['gives the error before a later result', [CAUGHT, LATE], {}, 'rethrow'],
  ['gives that result to the next call', [CAUGHT, LATE], { errors: 1 }, 'return'],
  ['drops an error once a run has gone on from a result', [CAUGHT, ['charge', 1]], {}, 'return'],
  ['starts nothing after a decision', [DECISION], {}, 'block'],
  ['repeats no step after a decision', [{ begin: 'charge' }, DECISION], {}, 'block'],
  ['still returns results after a decision', [['charge'], DECISION], {}, 'return'],
  ['still rethrows after a decision', [CAUGHT, DECISION], {}, 'rethrow'],
  ['starts again after a redrive', [DECISION, { redriven: true }], {}, 'start'],
])('a run %s', (_title, lines, call, action) => {
  const first = { name: 'charge', errors: 0, isChecked: true, unreached: 0 };
  expect(nextAction(journalOf([VERSION, ...lines]), { ...first, ...call })).toBe(action);
});

test.each([
  ['plain steps', [['a']], false, false],
  ['plain steps, under a handler that sets a version', [['a']], true, true],
  ['a version line', [VERSION], false, true],
  ['a wait and no version line', [WAIT], true, false],
  ['an undo and no version line', [{ begin: 'a', generation: 0 }], true, false],
])('whether a journal with %s is checked', (_title, lines, setsVersion, expected) => {
  expect(isChecked(journalOf(lines), setsVersion)).toBe(expected);
});

test('a run must reach every step and set of children, but no wait or inner step', () => {
  const children = { children: 't', name: 'labels', stream: ['s'], group: 'g', total: 1 };
  const lines = [['a'], WAIT, { optional: 'inner' }, ['inner'], { begin: 'b' }, children];
  const announced = ['a', 'packed', 'b', 'labels'].map((required) => ({ required }));
  expect(requiredSteps(journalOf([VERSION, ...announced, ...lines]))).toEqual(['a', 'b', 'labels']);
});

test('after the version line, a step is required only once a line says so', () => {
  const lines = [['a'], VERSION, ['b'], ['c'], { required: 'c' }];
  expect(requiredSteps(journalOf(lines))).toEqual(['a', 'c']);
});

test.each([
  ['is new', [], false, 3],
  ['has run, and stored nothing', [], true, 1],
  ['has steps and no version line', [['a']], false, 1],
  ['has a version line', [{ version: 2 }, ['a']], true, 2],
  ['was tried under an older version', [{ tried: 2 }], true, 2],
  ['was tried under a newer version, and began no step', [{ tried: 4 }], true, 3],
])(
  'the version of a message that %s, under a handler of version 3',
  (_, lines, hasRun, version) => {
    expect(versionOf(journalOf(lines), hasRun, 3)).toBe(version);
  },
);

test('a wait that began again after a redrive has its later outcome', () => {
  const wait = { ...WAIT, canTimeOut: true };
  const lines = [wait, { woke: 'packed' }, { redriven: true }, wait, { woke: 'packed', value: 1 }];
  expect(journalOf([VERSION, ...lines]).results()).toEqual({ packed: 1 });
});

test('a step behind a wait is optional each time that a redrive starts the wait afresh', () => {
  const timeout = [{ ...WAIT, canTimeOut: true }, { woke: 'packed' }];
  const redrive = [{ blamed: ['packed'] }, { redriven: true }];
  const first = [...timeout, { required: 'a' }, ['a'], ...redrive];
  const second = [...timeout, { required: 'a' }, ...redrive];
  expect(requiredSteps(journalOf([VERSION, ...first, ...second]))).toEqual([]);
});
