import type { GroupScript } from '../../store/group-script.js';
import { legacyScript } from '../../store/legacy-script.js';
import { REDRIVE } from '../../store/lua/redrive.js';
import { ALERT } from '../../store/lua/suspension.js';
import { UNSETTLED } from '../../store/lua/unsettled.js';

/** An undo discards the letters that have nothing to undo. */
export type Removal = 'redrive' | 'discard' | 'undo' | 'undo past any step';

/**
 * Removes dead letters of one group. A redrive or an undo first copies each to the group's own stream,
 * so it reaches no other group. A redrive passes over a child's letter that is held for its parent.
 *
 * Arguments: a `Removal`, ids. Result: ids looked at, letters removed, 1 if it has left notices.
 */
export const REMOVE_LETTERS: GroupScript = legacyScript(
  [REDRIVE, UNSETTLED, ALERT],
  `
  local removal, seen, removed = args[1], 0, 0
  while seen + 1 < #args and budget > 0 do
    seen = seen + 1
    local id = args[seen + 1]
    local letter = redis.call('XRANGE', dlq, id, id)[1]
    spend(letter and letter[2])
    if letter and (removal ~= 'redrive' or redis.call('HEXISTS', dlq_holds, id) == 0) then
      if removal == 'redrive' then
        redrive(letter)
      elseif removal ~= 'discard' and unsettled_letter(letter[2]) then
        undo_letter(letter, removal == 'undo' and 'none' or 'all')
      else
        discard_letter(letter)
      end
      removed = removed + 1
    end
  end
  if has_freed == 1 then alert(woken) end
  return { seen, removed, has_notices }
`,
);
