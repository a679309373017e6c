import { GroupScript } from '../../store/group-script.js';
import { REDRIVE } from '../../store/lua/redrive.js';

/**
 * Removes dead letters of one group. A redrive first copies each to the group's own stream, so it
 * reaches no other group. It passes over a child's letter that is held for its parent.
 *
 * Arguments: 'redrive' or 'discard', ids. Result: ids looked at, letters removed.
 */
export const REMOVE_LETTERS: GroupScript = new GroupScript(
  [REDRIVE],
  `
  local seen, removed = 0, 0
  while seen + 1 < #args and budget > 0 do
    seen = seen + 1
    local id = args[seen + 1]
    local letter = redis.call('XRANGE', dlq, id, id)[1]
    spend(letter and letter[2])
    if letter and (args[1] == 'discard' or redis.call('HEXISTS', dlq_holds, id) == 0) then
      if args[1] == 'redrive' then redrive(letter) else discard_letter(letter) end
      removed = removed + 1
    end
  end
  return { seen, removed }
`,
);
