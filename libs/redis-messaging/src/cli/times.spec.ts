import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { firstIdOf } from '../options/position.js';
import { END, parseDuration, parsePosition } from './times.js';

const NOW = Date.parse('2026-03-04T12:00:00Z');
const HOUR = 3_600_000;
const RUNS = { seed: 7, numRuns: 500 };
const place = (text) => parsePosition(text, 'The time', NOW);

test.each([
  ['2h ago', NOW - 2 * HOUR],
  ['  2 Hours  AGO ', NOW - 2 * HOUR],
  ['-2h', NOW - 2 * HOUR],
  ['90 min', NOW - 1.5 * HOUR],
  ['1 hour and 30 minutes ago', NOW - 1.5 * HOUR],
  ['an hour ago', NOW - HOUR],
  ['2026-03-04T11:00Z', NOW - HOUR],
  ['2026-03-04 11:00:00 utc', NOW - HOUR],
  ['2026-03-04t12:00+01:00', NOW - HOUR],
  ['1767225600000', 1767225600000],
  ['1767225600000-3', '1767225600000-3'],
  ['Beginning', 0],
  ['NOW', END],
])('%j is a place', (text, expected) => {
  expect(place(text)).toBe(String(expected));
});

test.each([
  ['01/02/2026', 'day and the month'],
  ['1.2.26', 'day and the month'],
  ['01-02-2026 10:00', 'day and the month'],
  ['2026-01-02', 'no time zone'],
  ['2026-01-02T15:04', 'no time zone'],
  ['14:30', 'no time zone'],
  ['3pm', 'no time zone'],
  ['yesterday', 'no time zone'],
  ['2026-01-02 15:04 CST', 'abbreviation'],
  ['2026-01', 'a date or an entry id'],
  ['1M', 'minutes or months'],
  ['1M ago', 'minutes or months'],
  ['a month ago', 'vary in length'],
  ['1,5h', 'comma'],
  ['90', 'bare number'],
  ['1767225600', 'Unix seconds'],
  ['2027-01-01T00:00Z', 'in the future'],
  ['2026-02-30T00:00Z', 'must be a time'],
  ['in 2h', 'must be a time'],
  ['', 'must be a time'],
])('%j is refused: %s', (text, reason) => {
  expect(() => place(text)).toThrow(reason);
});

test('a duration needs its unit', () => {
  expect(parseDuration('90 min', '--ttl')).toBe(1.5 * HOUR);
  expect(() => parseDuration('90', '--ttl')).toThrow('no unit');
});

test('parts of a duration add up, however they are spelled and spaced', () => {
  const units = { s: 1000, Sec: 1000, m: 60_000, MINUTES: 60_000, h: HOUR, days: 24 * HOUR };
  const part = fc.tuple(
    fc.nat(999),
    fc.constantFrom('', ' ', '  '),
    fc.constantFrom(...Object.keys(units)),
  );
  const parts = fc.array(part, { minLength: 1, maxLength: 4 });
  const property = fc.property(parts, fc.constantFrom('', ' ago'), (typed, ending) => {
    const total = typed.reduce((sum, [amount, , unit]) => sum + amount * units[unit], 0);
    expect(place(typed.map((each) => each.join('')).join(' ') + ending)).toBe(String(NOW - total));
  });
  fc.assert(property, RUNS);
});

test('a time is the same in every zone, and is refused without one', () => {
  const times = fc.integer({ min: 24 * HOUR, max: NOW });
  const property = fc.property(times, fc.integer({ min: -12, max: 14 }), (time, zone) => {
    const local = new Date(time + zone * HOUR).toISOString().slice(0, -1);
    const offset = `${zone < 0 ? '-' : '+'}${String(Math.abs(zone)).padStart(2, '0')}:00`;
    expect(place(local + offset)).toBe(String(time));
    expect(() => place(local)).toThrow('no time zone');
  });
  fc.assert(property, RUNS);
});

test('any text gives a place that the engine takes, or a usage error', () => {
  const piece = fc.oneof(
    fc.constantFrom(...'- : / . , T Z M h ago 2026 01 9'.split(' '), ' '),
    fc.string({ maxLength: 2 }),
  );
  const property = fc.property(fc.array(piece), (pieces) => {
    let parsed;
    try {
      parsed = place(pieces.join(''));
    } catch (error) {
      expect(error.code).toBe('INVALID_OPTION');
      return;
    }
    if (parsed !== END) expect(firstIdOf(parsed, 'It')).toMatch(/^\d+-\d+$/);
  });
  fc.assert(property, RUNS);
});
