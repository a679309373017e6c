import type { Fields } from '../wire/fields.js';

/** How much is read of each letter, beside its error. */
export type LetterDetail = 'error' | 'summary' | 'fields';

/** A dead letter, as lua/scripts/admin/list_letters.lua gives it. */
export type ListedLetter = [
  id: string,
  group: string,
  reason: string,
  error: string,
  fields: Fields,
  summary?: [
    stop: 'fresh' | 'kept' | 'undone' | 'cancelled',
    isUnsettled: 0 | 1,
    isPastReturn: 0 | 1,
    /** The names of the steps that an undo would leave, as a JSON array. */
    standing: string,
  ],
];

/**
 * Whether the letter has steps to undo, or children that had not ended. It must have been read with
 * the detail `'summary'`.
 */
export function isUnsettled([, , , , , summary]: ListedLetter): boolean {
  return summary![1] === 1;
}
