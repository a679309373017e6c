const WEEKDAYS = ['SUN', 'MON', 'TUE', 'WED', 'THU', 'FRI', 'SAT'];

/** A weekday's number. One after `#` or `/` is a count. */
const WEEKDAY_NUMBER = /(?<![#/\d])\d+/g;

/** The fields of a cron expression, in upper case. */
export function fieldsOf(expression: string): string[] {
  return expression
    .trim()
    .toUpperCase()
    .replace(/\s*,\s*/g, ',')
    .split(/\s+/);
}

/**
 * Recognizes an expression from another scheduler, which would mean something else here or nothing.
 * Returns a sentence that says so, and what to write instead.
 */
export function dialectAdvice(expression: string): string | undefined {
  const [, rate, every] = /^rate\s*\((.+)\)$|^@every\s+(.+)$/i.exec(expression) ?? [];
  const interval = rate ?? every;
  if (interval) return `is an interval. Give every: '${interval.trim()}' in place of "cron".`;
  if (/^at\s*\(/i.test(expression)) return 'is a single time. Give it to "schedule", as "at".';

  const [, zone, rest] = /^(?:CRON_)?TZ=(\S+)\s+(.+)$/i.exec(expression) ?? [];
  if (zone) return `has a zone in it. Give cron: '${rest}', timeZone: '${zone}'.`;

  const [, wrapped] = /^cron\s*\((.+)\)$/i.exec(expression) ?? [];
  const fields = fieldsOf(wrapped ?? expression);
  // Only a day can be '?', so its place shows whether the first field is the minute.
  if (fields.length === 6 && (wrapped || fields[2] === '?' || fields[4] === '?')) {
    return `is in EventBridge's form, which ends with a year. Here six fields start with the second. ${withoutYear(fields)}`;
  }
  if (fields.length === 7 && /^(\*|\d{4})/.test(fields[6]!))
    return `has a year, as in Quartz. ${withoutYear(fields)}`;
  if (fields.length !== 5 && fields.length !== 6) return undefined;
  if (wrapped) return `is wrapped in "cron()". Write '${formHere(fields)}'.`;
  return weekdayAdvice(fields);
}

function withoutYear(fields: readonly string[]): string {
  const note = fields.at(-1) === '*' ? '' : " A repeat can't be limited to some years.";
  return `Write '${formHere(fields.slice(0, -1))}'.${note}`;
}

function weekdayAdvice(fields: readonly string[]): string | undefined {
  const [day, , weekday] = fields.slice(-3);
  const [quartz, unix] = [formHere(fields, 1), formHere(fields, 0)];
  if (day !== '?' || withNames(weekday!, 0) === weekday) return undefined;
  const choice = quartz === unix ? '' : ` if it is from Quartz, or '${unix}' if it is from Spring`;
  return `has a weekday's number beside '?'. Sunday is 1 in Quartz and EventBridge, and 0 in Spring and Unix, so name the day. Write '${quartz}'${choice}.`;
}

/** `sunday` is the number that Sunday has in `fields`. By default it is 1 beside a '?', as in Quartz. */
function formHere(
  fields: readonly string[],
  sunday: number = fields.includes('?') ? 1 : 0,
): string {
  const weekday = fields.at(-1)!;
  // Quartz has no day 0.
  const named = withNames(weekday, weekday.match(WEEKDAY_NUMBER)?.includes('0') ? 0 : sunday);
  return [...fields.slice(0, -1), named].map((field) => (field === '?' ? '*' : field)).join(' ');
}

function withNames(weekday: string, sunday: number): string {
  // Alone, L is the last day of Quartz's week.
  if (weekday === 'L') return 'SAT';
  return weekday.replace(WEEKDAY_NUMBER, (number) =>
    Number(number) > 7 ? number : WEEKDAYS[(Number(number) - sunday + 7) % 7]!,
  );
}
