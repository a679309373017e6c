import type { Script } from '../../redis/script.js';
import { groupScript } from '../group-script.js';

/**
 * Marks a message as about to run alone in its process. A death under the mark is its own doing.
 *
 * Arguments: ref, delivery count. Result: 1 if it was marked.
 */
export const ISOLATE: Script = groupScript(`
  local ref, count = unpack(args)
  if not is_mine(ref, count) then return 0 end
  local record = history_of(ref)
  record.alone = true
  save_history(ref, record)
  return 1
`);
