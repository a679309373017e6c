import { excerpt } from '../wire/redact.js';

const MOST_NAMED = 20;
const LONGEST_NAME = 100;

/** Users' names for steps or keys, as a list of bounded length for a sentence. */
export function quoted(names: readonly string[]): string {
  const shown = names
    .slice(0, MOST_NAMED)
    .map((name) => JSON.stringify(excerpt(name, LONGEST_NAME)));
  const rest = names.length - shown.length;
  return `${shown.join(', ')}${rest > 0 ? ` and ${rest} more` : ''}`;
}
