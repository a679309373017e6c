import { Cron, CronPattern } from 'croner';
import { BoundedCache } from '../async/bounded-cache.js';
import { invalidOption, mustBe, text } from './checks.js';
import { dialectAdvice, fieldsOf } from './cron-dialects.js';

const FIELDS = [
  { name: 'second', last: 59, range: '0 to 59' },
  { name: 'minute', last: 59, range: '0 to 59' },
  { name: 'hour', last: 23, range: '0 to 23' },
  { name: 'day of the month', last: 31, range: '1 to 31' },
  { name: 'month', last: 12, range: '1 to 12, or JAN to DEC' },
  { name: 'day of the week', last: 6, range: '0 to 7, or SUN to SAT' },
] as const;

const NICKNAMES: Readonly<Record<string, string>> = {
  '@HOURLY': '0 * * * *',
  '@DAILY': '0 0 * * *',
  '@MIDNIGHT': '0 0 * * *',
  '@WEEKLY': '0 0 * * 0',
  '@MONTHLY': '0 0 1 * *',
  '@YEARLY': '0 0 1 1 *',
  '@ANNUALLY': '0 0 1 1 *',
};

const LONG_NAMES =
  /\b(JANUARY|FEBRUARY|MARCH|APRIL|JUNE|JULY|AUGUST|SEPT(EMBER)?|OCTOBER|NOVEMBER|DECEMBER|(SUN|MON|TUES|WEDNES|THURS|FRI|SATUR)DAY|TUES|THURS?)\b/g;

/** The others mislead: Node takes BST for Bangladesh, and EST for a zone with no summer time. */
const CLEAR_ABBREVIATIONS = /^(UTC|GMT|CET|EET|WET)$/i;

const LONGEST_EXPRESSION = 1024;

const expressions = new BoundedCache<string>();
const zones = new BoundedCache<string>();

/** A cron expression that has a next time, as six fields that croner reads. */
export function cronExpression(value: unknown, where: string): string {
  const typed = text(value, where);
  if (typed.length > LONGEST_EXPRESSION)
    throw mustBe(`at most ${LONGEST_EXPRESSION} characters long`, value, where);
  return expressions.get(typed, () => readExpression(typed, where));
}

function readExpression(value: string, where: string): string {
  const advice = dialectAdvice(value.trim());
  if (advice) throw invalidOption(`${where}: '${value.trim()}' ${advice}`);
  const typed = value.trim().toUpperCase();
  const given = fieldsOf(NICKNAMES[typed] ?? typed);
  if (given.length !== 5 && given.length !== 6) {
    throw mustBe(
      "five fields (minute, hour, day of the month, month, day of the week), six with the second first, or a name such as '@daily'",
      value,
      where,
    );
  }
  const expression = (given.length === 5 ? ['0', ...given] : given)
    .map((field, place) => cronField(field, place, where))
    .join(' ');
  if (new Cron(expression, { timezone: 'UTC' }).nextRun()) return expression;
  throw invalidOption(
    `${where}: '${typed}' names a date that never comes. Check its day of the month against its month.`,
  );
}

/** Each field is parsed alone, so that an error can name it. */
function cronField(given: string, place: number, where: string): string {
  const { name, last, range } = FIELDS[place]!;
  const field = given
    .replace(LONG_NAMES, (word) => word.slice(0, 3))
    .replace(/(?<=^|,)(\d+|[A-Z]{3})\//g, `$1-${last}/`);
  try {
    if (field.includes('?') && !name.startsWith('day')) throw new Error("only a day can be '?'");
    new CronPattern(FIELDS.map((_, each) => (each === place ? field : '*')).join(' '));
    return field;
  } catch (error) {
    const cause = (error as Error).message.replace(/^CronPattern: /, '').replace(/\.$/, '');
    throw invalidOption(
      `${where}: the ${name} field, '${given}', is not valid (${cause}). It takes ${range}.`,
    );
  }
}

/** A time zone, under the name that Node has for it. */
export function timeZone(value: unknown, where: string): string {
  const typed = text(value, where).trim();
  const refusal = (): Error => mustBe("a time zone such as 'Europe/Berlin' or 'UTC'", value, where);
  if (/^[a-z]{3}$/i.test(typed) && !CLEAR_ABBREVIATIONS.test(typed)) throw refusal();
  try {
    return zones.get(
      typed,
      () => new Intl.DateTimeFormat('en', { timeZone: typed }).resolvedOptions().timeZone,
    );
  } catch {
    throw refusal();
  }
}
