import type { SeekResult } from '../../../admin/group-move.js';
import { deadLettersLeft } from '../../../admin/summaries.js';
import { plural } from '../../../wire/format.js';
import { parseTime, time } from '../time.js';
import { perform } from './perform.js';

export type Group = { readonly stream: string; readonly group: string };

/** Stricter than the admin, to which a short number is an id that replays the whole stream. */
const PLACE = /^(beginning|new|0-0|\d{13}(-\d+)?)$/;

export function pause(query: Group): Promise<boolean> {
  const report = (): string => `Paused "${query.group}" in every process.`;
  return perform({ name: 'pause', query, verb: 'Pause', report });
}

export function resume(query: Group): Promise<boolean> {
  const report = (): string => `Resumed "${query.group}".`;
  return perform({ name: 'resume', query, verb: 'Resume', report });
}

export function move(query: Group): Promise<boolean> {
  const label = 'An entry id, a time with its zone, "beginning" or "new"';
  return perform({
    name: 'seek',
    query,
    verb: 'Move',
    first: {
      text: `"${query.group}" will go on from there. If that skips messages or runs them again, you will be told how many first.`,
      fields: [{ name: 'to', label, example: time(Date.now()) }],
      read: ({ to = '' }) => ({ to: positionOf(to) }),
    },
    report: describeMove,
  });
}

export function remove(query: Group): Promise<boolean> {
  return perform({
    name: 'remove',
    query,
    verb: 'Remove group',
    destroys: true,
    first: {
      text: `"${query.group}" will lose its place in "${query.stream}". If it has unfinished messages, you will be told how many first.`,
    },
    report: (dropped) =>
      `Removed "${query.group}"${dropped > 0 ? `, and dropped ${plural(dropped, 'message')}` : ''}.`,
  });
}

function positionOf(text: string): string {
  const place = text.trim().toLowerCase();
  const position = PLACE.test(place) ? place : parseTime(text);
  if (position) return position;
  throw new Error(
    `Give a whole id, such as ${Date.now()}-0, or a time with its zone, such as ${time(Date.now())}.`,
  );
}

function describeMove({ replayed, skipped, deadLetters }: SeekResult): string {
  return [
    'Moved.',
    skipped > 0 && `${plural(skipped, 'message')} skipped.`,
    (replayed > 0 || skipped === 0) && `${plural(replayed, 'message')} will run again.`,
    deadLetters && deadLettersLeft(deadLetters),
  ]
    .filter(Boolean)
    .join(' ');
}
