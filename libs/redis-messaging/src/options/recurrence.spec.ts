import { expect, test } from '@jest/globals';
import { type Recurrence, tickAfter, ticksOf } from './recurrence.js';
import { checkRepeatHandlerOptions, checkRepeatOptions } from './repeat-options.js';

const HOUR = 3_600_000;
const NEW_YORK = 'America/New_York';

function recurrence(options: object): Recurrence {
  return checkRepeatOptions({ name: 'n', ...options }).recurrence;
}

/** Every tick after `from` up to `to`, one at a time. */
function walk(rule: Recurrence, from: number, to: number): number[] {
  const ticks: number[] = [];
  for (let at = tickAfter(rule, from); at <= to; at = tickAfter(rule, at)) ticks.push(at);
  return ticks;
}

test.each([
  ['30 1 * * *', '2027-11-07', '05:30'],
  ['30 2 * * *', '2027-03-14', '07:00'],
  ['0 8 * * 0', '2027-11-07', '13:00'],
  ['0 8 * * 0', '2027-03-14', '12:00'],
])('%s in New York runs once on %s, when the clocks change', (cron, day, time) => {
  const rule = recurrence({ cron, timeZone: NEW_YORK });
  const start = Date.parse(`${day}T00:00Z`);
  const made: number[] = [];
  for (let [after, now] = [start, start]; now < start + 24 * HOUR; now += HOUR / 6) {
    const { due } = ticksOf(rule, after, now);
    if (due !== undefined) made.push((after = due));
  }
  expect(made).toEqual([Date.parse(`${day}T${time}Z`)]);
});

test('missed ticks become the latest one, and the next is never skipped', () => {
  let seed = 14;
  const below = (limit: number): number => (seed = (seed * 48_271) % 2_147_483_647) % limit;
  const pick = <T>(...items: T[]): T => items[below(items.length)]!;
  for (let round = 0; round < 200; round++) {
    const [timeZone, change] = pick(
      [NEW_YORK, '2027-11-07T06:00Z'],
      [NEW_YORK, '2027-03-14T07:00Z'],
      ['Europe/Berlin', '2027-10-31T01:00Z'],
      ['Australia/Lord_Howe', '2027-10-02T15:30Z'],
    );
    const cron = `${pick('0', '30', '*/20', '15,45')} ${pick('*', '1', '2', '1-3', '*/2')} * * *`;
    const rule = recurrence(round % 5 ? { cron, timeZone } : { every: HOUR / 2 + below(HOUR) });
    const now = Date.parse(change) + below(4 * HOUR) - HOUR;
    const after = now - below(pick(2, 8, 30) * HOUR);
    const due = walk(rule, after, now).at(-1);

    expect({ rule, after, now, ...ticksOf(rule, after, now) }).toEqual({
      rule,
      after,
      now,
      due,
      next: tickAfter(rule, due ?? after),
    });
  }
});

test('ten years of missed seconds are not walked through', () => {
  const now = Date.parse('2030-06-01T10:00:00.500Z');
  const rule = recurrence({ cron: '* * * * * *', timeZone: NEW_YORK });
  expect(ticksOf(rule, now - 87_600 * HOUR, now)).toEqual({ due: now - 500, next: now + 500 });
});

test.each([
  ['@daily', undefined, '2030-01-06T00:00'],
  [' @Hourly ', 'utc', '2030-01-05T13:00'],
  ['0 9 * * MON-FRI', 'CET', '2030-01-07T08:00'],
  ['0  9 * * monday, Thursday', ' europe/berlin ', '2030-01-07T08:00'],
  ['0 0 1 july *', 'CET', '2030-06-30T22:00'],
  ['5/15 * * * *', undefined, '2030-01-05T12:05'],
  ['0 0 12 * * 7', undefined, '2030-01-06T12:00'],
  ['0 0 12 ? * TUE', undefined, '2030-01-08T12:00'],
  ['0 0 12 ? * */3', undefined, '2030-01-06T12:00'],
  ['0 10 * * ?', undefined, '2030-01-06T10:00'],
  ['0 0 12 15 * ?', undefined, '2030-01-15T12:00'],
  ['0 0 12 ? * FRI#3', undefined, '2030-01-18T12:00'],
  ['0 0 12 ? * FRIL', undefined, '2030-01-25T12:00'],
  ['0 0 12 12W * ?', undefined, '2030-01-11T12:00'],
  ['0 0 12 LW MAR ?', undefined, '2030-03-29T12:00'],
  ['0 0 12 1 JAN/3 ?', undefined, '2030-04-01T12:00'],
  ['0 0 L * *', undefined, '2030-01-31T00:00'],
  ['0 0 29 2 *', undefined, '2032-02-29T00:00'],
])('%s in %s works as typed', (cron, timeZone, next) => {
  const saturday = Date.parse('2030-01-05T12:00Z');
  expect(tickAfter(recurrence({ cron, timeZone }), saturday)).toBe(Date.parse(`${next}Z`));
});

test.each([
  [{ cron: '60 * * * * *' }, 'the second field'],
  [{ cron: '61 * * * *' }, 'the minute field'],
  [{ cron: '0 2:30 * * *' }, 'the hour field'],
  [{ cron: '0 0 32 * *' }, 'the day of the month field'],
  [{ cron: '0 0 1 13 *' }, 'the month field'],
  [{ cron: '0 0 * * FOO' }, 'the day of the week field'],
  [{ cron: '0 0 30 2 *' }, 'never comes'],
  [{ cron: '0 0 0 1 1 * 2040' }, 'has a year'],
  [{ cron: '? 0 12 * * *' }, 'the second field'],
  [{ cron: '0 ? * * *' }, 'the hour field'],
  [{ cron: '0 0 12 ? *' }, 'the month field'],
  [{ cron: 'H 2 * * *' }, 'the minute field'],
  [{ cron: '0 0 12 L-2 * ?' }, 'the day of the month field'],
  [{ cron: '0 2 * * * /usr/bin/backup --all' }, 'five fields'],
  [{ cron: 'rate(5 minutes)' }, "every: '5 minutes'"],
  [{ cron: '@every 1h30m' }, "every: '1h30m'"],
  [{ cron: 'at(2040-01-01T00:00:00)' }, '"schedule"'],
  [{ cron: 'CRON_TZ=Asia/Tokyo 0 6 * * *' }, "cron: '0 6 * * *', timeZone: 'Asia/Tokyo'"],
  [{ cron: `0${',1'.repeat(600)} * * * *` }, 'at most 1024 characters'],
  [{ cron: '2040-01-01T00:00:00' }, 'five fields'],
  [{ cron: '@reboot' }, 'five fields'],
  [{ cron: '@daily', timeZone: 'Mars/Olympus' }, '"timeZone"'],
  [{ cron: '@daily', timeZone: 'BST' }, '"timeZone"'],
  [{ cron: '@daily', timeZone: '' }, '"timeZone"'],
  [{ cron: '@daily', every: '1h' }, 'either "cron" or "every"'],
  [{}, 'either "cron" or "every"'],
  [{ every: '1d', timeZone: 'UTC' }, 'any zone'],
  [{ every: 30 }, 'at least 100 ms'],
  [{ every: '1h', dedupeKey: 'k' }, '"dedupeKey"'],
  [{ every: '1h', name: undefined }, '"name" is required'],
])('%j is refused with its cause', (options, cause) => {
  expect(() => recurrence(options)).toThrow(cause);
});

/** The expression that the refusal of `cron` tells its reader to write. */
function advised(cron: string): string {
  try {
    recurrence({ cron });
  } catch (error) {
    return /Write '([^']+)'/.exec((error as Error).message)![1]!;
  }
  throw new Error(`'${cron}' was accepted.`);
}

test.each([
  ['0 10 * * ? *', '0 10 * * *'],
  ['cron(0 10 * * ? *)', '0 10 * * *'],
  ['cron(0 10 * * *)', '0 10 * * *'],
  ['0/15 * * * ? *', '0/15 * * * *'],
  ['0 18 ? * MON-FRI *', '0 18 * * MON-FRI'],
  ['0 18 ? * 2-6 *', '0 18 * * MON-FRI'],
  ['15 10 ? * 6L 2030-2032', '15 10 * * FRIL'],
  ['0 9 ? * 2#1 *', '0 9 * * MON#1'],
  ['0 0 12 ? * 1', '0 0 12 * * SUN'],
  ['0 0 12 ? * 7', '0 0 12 * * SAT'],
  ['0 0 12 ? * 0,6', '0 0 12 * * SUN,SAT'],
  ['0 0 12 ? * 2/2', '0 0 12 * * MON/2'],
  ['0 0 12 ? * L', '0 0 12 * * SAT'],
  ['0 12 ? * 2', '0 12 * * MON'],
  ['0 15 10 ? * 6#3 *', '0 15 10 * * FRI#3'],
  ['0 15 10 * * ? 2030', '0 15 10 * * *'],
])('%s is refused, with %s as its form here', (cron, form) => {
  expect(advised(cron)).toBe(form);
  expect(() => recurrence({ cron: form })).not.toThrow();
});

test("the advice for any of EventBridge's weekly expressions ticks when that would", () => {
  let seed = 22;
  const below = (limit: number): number => (seed = (seed * 48_271) % 2_147_483_647) % limit;
  for (let round = 0; round < 100; round++) {
    const [minute, hour, day] = [below(60), below(24), 1 + below(7)];
    const fields = `${minute} ${hour} ? * ${day}${['', 'L', `#${1 + below(4)}`][below(3)]} *`;
    const cron = advised(below(2) ? fields : ` Cron( ${fields} )`);
    const tick = new Date(tickAfter(recurrence({ cron }), Date.UTC(2030, below(12))));

    expect([tick.getUTCMinutes(), tick.getUTCHours(), tick.getUTCDay() + 1]).toEqual([
      minute,
      hour,
      day,
    ]);
  }
});

test.each([
  ['0 10 * * ? *', '2030-01-05T12:10'],
  ['0 0 12 ? * 7', '2030-01-06T12:00'],
])('%s, which is now refused, still ticks where it was stored', (cron, next) => {
  const saturday = Date.parse('2030-01-05T12:00Z');
  expect(tickAfter({ cron, timeZone: 'UTC' }, saturday)).toBe(Date.parse(`${next}Z`));
});

test.each(['group', 'concurrency', 'ordered', 'startFrom'])('@Repeat refuses %s', (option) => {
  expect(() => checkRepeatHandlerOptions({ every: '1h', [option]: 2 }, 'A.b')).toThrow(
    `A.b: "${option}" can't be set`,
  );
});
