import { invalidOption, mustBe } from '../options/checks.js';
import { duration } from '../options/duration.js';
import { epochOf } from '../options/position.js';
import { parseId } from '../wire/ids.js';

/** A position in a stream: an entry id, epoch milliseconds as text, or its end. */
export type StreamPosition = string;

export const END: StreamPosition = 'new';

type Ambiguity = readonly [form: RegExp, reason: string];

const LONGEST_TEXT = 99;
const EXAMPLES = '"2h ago", "2026-01-02T15:04Z", an entry id, "beginning" or "now"';

const UNCLEAR_LENGTHS: readonly Ambiguity[] = [
  [/\d\s*M(?![a-zA-Z])/, '"M" could be minutes or months. Write "min", or use days'],
  [/[\d\s](mos?|months?|y|yrs?|years?)(?![a-z])/i, 'months and years vary in length. Use days'],
  [/\d,\d/, 'a comma could mark decimals or thousands. Use a point, or leave it out'],
  [/^[\d.]+$/, 'it has no unit. Write "90s" or "90 min"'],
];

const UNCLEAR_TIMES: readonly Ambiguity[] = [
  [
    /^\d\d?([/.-])\d\d?\1\d{2,4}\b|^\d\d?\/\d\d?$/,
    'the day and the month could be either way round. Write it as 2026-01-02T15:04Z',
  ],
  [/^(\d{4}|\d\d?)-\d\d$/, 'it could be a date or an entry id. Write a date as 2026-01-02T15:04Z'],
  [
    /^\d{4}-\d\d-\d\d([T ][\d:.]+)?$|^\d\d?(:\d\d){0,2}\s*[ap]m$|^\d\d?(:\d\d){1,2}$|^(yesterday|today|noon|midnight)/i,
    'it has no time zone. Write the date, the time and the zone, as in 2026-01-02T15:04Z or 2026-01-02T15:04+01:00',
  ],
  [
    /:\d\d\s*[a-z]{3,4}$/i,
    'several zones share an abbreviation. Write an offset, as in 2026-01-02T15:04-05:00',
  ],
  [
    /^\d{1,12}$/,
    'a bare number could be a duration, Unix seconds or an id. Add a unit, as in "90 min", or write the whole id',
  ],
];

/** A length of time as people type it, in ms: "90 min", "1h 30m", "an hour". */
export function parseDuration(typed: string, where: string): number {
  const text = tidy(typed, where).replace(/^an? /i, '1 ').replace(/ and /gi, ' ');
  refuseUnclear(UNCLEAR_LENGTHS, text, typed, where);
  try {
    return duration(text, where);
  } catch {
    throw mustBe('a duration, such as "30s", "90 min" or "1h 30m"', typed, where);
  }
}

/** A position in a stream as people type it. A duration counts back from `now`, with or without "ago". */
export function parsePosition(
  typed: string,
  where: string,
  now: number = Date.now(),
): StreamPosition {
  const position = positionOf(typed, where, now);
  if (Number(position) > now)
    throw invalidOption(`${where}: "${typed.trim()}" is in the future. For the end, write "now".`);
  return position;
}

/** As `parsePosition`, for a search. That covers schedules, so it may lie ahead: "in 2h". */
export function parseBound(typed: string, where: string, now: number = Date.now()): StreamPosition {
  const [, ahead] = /^in (.+)/i.exec(tidy(typed, where)) ?? [];
  if (ahead) return String(now + parseDuration(ahead, where));
  const position = positionOf(typed, where, now);
  return position === END ? String(now) : position;
}

function positionOf(typed: string, where: string, now: number): StreamPosition {
  const text = tidy(typed, where).replace(/ ?(UTC|GMT)$/i, 'Z');
  if (/^(beginning|start|0)$/i.test(text)) return '0';
  if (/^(now|new|end|\$)$/i.test(text)) return END;
  refuseUnclear(UNCLEAR_TIMES, text, typed, where);
  const id = parseId(text);
  if (id) return id.join('-');

  let time = /^\d{13}$/.test(text) ? Number(text) : epochOf(text.toUpperCase());
  if (Number.isNaN(time) && /^-?(an? |[\d.,]+ ?[a-z])/i.test(text))
    time = now - parseDuration(text.replace(/^-| ago$/gi, ''), where);
  if (Number.isNaN(time)) throw mustBe(`a time, such as ${EXAMPLES}`, typed, where);
  return String(Math.max(time, 0));
}

function tidy(typed: string, where: string): string {
  if (typed.length > LONGEST_TEXT) throw mustBe(`at most ${LONGEST_TEXT} characters`, typed, where);
  return typed.trim().replace(/\s+/g, ' ');
}

function refuseUnclear(
  ambiguities: readonly Ambiguity[],
  text: string,
  typed: string,
  where: string,
): void {
  const [, reason] = ambiguities.find(([form]) => form.test(text)) ?? [];
  if (reason) throw invalidOption(`${where}: "${typed.trim()}" is ambiguous: ${reason}.`);
}
