import { GroupScript } from '../group-script.js';
import { HISTORY } from '../lua/history.js';
import { PENDING } from '../lua/pending.js';

/**
 * Marks a message that may kill its process as about to run. From its second crash on, a death
 * counts against a message only under such a mark.
 *
 * Arguments: ref, delivery count, the mark: 'started', or 'alone' where nothing else runs.
 * Result: 1 if it was marked.
 */
export const MARK_START: GroupScript = new GroupScript(
  [PENDING, HISTORY],
  `
  local ref, count, mark = unpack(args)
  if not is_mine(ref, count) then return 0 end
  local record = history_of(ref)
  record[mark] = true
  save_history(ref, record)
  return 1
`,
);
