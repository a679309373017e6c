import { GroupScript } from '../group-script.js';
import { GIVE_UP } from '../lua/give-up.js';
import { FIRST_UNFINISHED, PENDING } from '../lua/pending.js';

/**
 * Gives a message up. See `GIVE_UP`.
 *
 * Arguments: ref, delivery count, reason, error, attempts, 1 where it needs no dead letter, the
 * names of the children and timeouts that failed it as JSON, and from an undoing run 1 or 0 for whether some of
 * its work stands. Result: the first unfinished id.
 */
export const DEAD_LETTER: GroupScript = new GroupScript(
  [PENDING, GIVE_UP, FIRST_UNFINISHED],
  `
  local ref, count, reason, failure, attempts, is_quiet, blamed, has_effects = unpack(args)
  local ending = { reason = reason, failure = failure, attempts = attempts, is_quiet = is_quiet == '1', blamed = blamed }
  if has_effects ~= '' then ending.has_effects = has_effects == '1' end
  if is_mine(ref, count) then
    if is_cancel_due(open_job(ref)) then give_up_cancelled(ref) else give_up(ref, ending) end
  end
  return first_unfinished()
`,
);
