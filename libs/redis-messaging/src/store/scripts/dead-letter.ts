import { GroupScript } from '../group-script.js';
import { GIVE_UP } from '../lua/give-up.js';
import { FIRST_UNFINISHED, PENDING } from '../lua/pending.js';

/**
 * Gives a message up. See `GIVE_UP`.
 *
 * Arguments: ref, delivery count, and the ending for `give_up` as JSON. Result: the first unfinished id.
 */
export const DEAD_LETTER: GroupScript = new GroupScript(
  [PENDING, GIVE_UP, FIRST_UNFINISHED],
  `
  local ref, count, ending = args[1], args[2], cjson.decode(args[3])
  if is_mine(ref, count) then
    if is_cancel_due(open_job(ref)) then give_up_cancelled(ref) else give_up(ref, ending) end
  end
  return first_unfinished()
`,
);
