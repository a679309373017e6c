import { preview } from '../wire/preview.js';
import { printable } from '../wire/printable.js';
import type { Shown } from './protocol.js';

const WHOLE = 20_000;
const LINE = 200;
const NAME = 1000;

/** Any value as bounded text. Plain text is shown as it is, and everything else as JSON. */
export function show(value: unknown): Shown {
  if (typeof value !== 'string' || value.trim() === '')
    return { ...preview(value, WHOLE, '  '), line: preview(value, LINE).text };
  const lines = cut(value, WHOLE).split(/\r?\n/).map(printable);
  return {
    text: lines.join('\n'),
    line: cut(lines.join(' '), LINE),
    isCut: value.length > WHOLE,
    isText: true,
  };
}

export function showIfAny(record: object): Shown | undefined {
  return Object.keys(record).length > 0 ? show(record) : undefined;
}

/** A key or a channel, which has no bound of its own. */
export function showName<Name extends string | undefined>(name: Name): Name {
  return (name && cut(name, NAME)) as Name;
}

function cut(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most).toWellFormed()}…` : text;
}
