import { expect, test } from '@jest/globals';
import { Idleness } from './idleness.js';

function idlenessAmong(handlers) {
  const calls = [];
  const idleness = new Idleness(
    () => handlers,
    () => calls.push('work'),
  );
  const sweep = (isIdle, during = () => {}) => {
    idleness.noteSweepStart();
    during();
    idleness.noteSweep(isIdle);
  };
  return { idleness, calls, sweep };
}

test('a process with few handlers slows none', () => {
  const { idleness, sweep } = idlenessAmong(250);
  sweep(true);
  expect(idleness.slowdown).toBe(1);
});

test('an idle group is slowed until it has work', () => {
  const { idleness, calls, sweep } = idlenessAmong(10_000);
  sweep(true);
  expect(idleness.slowdown).toBe(40);
  idleness.noteWork();
  idleness.noteWork();
  expect([idleness.slowdown, calls]).toEqual([1, ['work']]);
});

test('a sweep that finds work ends the slowdown', () => {
  const { idleness, calls, sweep } = idlenessAmong(10_000);
  sweep(true);
  sweep(false);
  expect([idleness.slowdown, calls]).toEqual([1, ['work']]);
});

test('a sweep that began before the latest work slows nothing', () => {
  const { idleness, sweep } = idlenessAmong(10_000);
  sweep(true, () => idleness.noteWork());
  expect(idleness.slowdown).toBe(1);
});
