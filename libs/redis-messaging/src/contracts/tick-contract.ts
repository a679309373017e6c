import { mustBe, name } from '../options/checks.js';
import { REPEAT_STREAM_PREFIX } from '../wire/keys.js';
import type { Schema } from './schema.js';
import type { StreamContract } from './stream-contract.js';

/** What a `@Repeat` method is called with. */
export interface Tick {
  /** When the tick fell due. Where several became one, it is the time of the latest. */
  readonly dueAt: Date;
}

const TICK: Schema<unknown, Tick> = {
  '~standard': {
    validate: (value) => {
      const dueAt = new Date((value as { dueAt?: string } | null)?.dueAt ?? NaN);
      return Number.isNaN(dueAt.getTime())
        ? { issues: [{ message: 'A tick needs a time', path: ['dueAt'] }] }
        : { value: { dueAt } };
    },
  },
};

/** A brace would make a hash tag, and so could name another repeat's helper key. */
export function repeatName(value: unknown, where: string): string {
  const checked = name(value, where);
  if (/[{}]/.test(checked)) throw mustBe('a name with no braces', value, where);
  return checked;
}

/** The private stream of a `@Repeat`. */
export function tickContract(repeat: string): StreamContract<unknown, Tick> {
  return { kind: 'stream', name: REPEAT_STREAM_PREFIX + repeat, schema: TICK };
}
