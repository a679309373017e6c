import { GroupScript } from '../group-script.js';
import { GIVE_UP } from '../lua/give-up.js';
import { FIRST_UNFINISHED, PENDING } from '../lua/pending.js';

/**
 * Moves a message to the dead-letter stream and acknowledges it, in one step.
 *
 * Arguments: ref, delivery count, reason, error, attempts. Result: the first unfinished id.
 */
export const DEAD_LETTER: GroupScript = new GroupScript(
  [PENDING, GIVE_UP, FIRST_UNFINISHED],
  `
  local ref, count, reason, failure, attempts = unpack(args)
  if is_mine(ref, count) then dead_letter(ref, reason, failure, attempts) end
  return first_unfinished()
`,
);
