import type { Script } from '../../redis/script.js';
import { groupScript } from '../group-script.js';

/**
 * Moves a message to the dead-letter stream and acknowledges it, in one step.
 *
 * Arguments: ref, delivery count, reason, error, attempts. Result: the first unfinished id.
 */
export const DEAD_LETTER: Script = groupScript(`
  local ref, count, reason, failure, attempts = unpack(args)
  if is_mine(ref, count) then dead_letter(ref, reason, failure, attempts) end
  return first_unfinished()
`);
