import type { Script } from '../../redis/script.js';
import { groupScript } from '../group-script.js';

/**
 * Gives unstarted messages back to the group.
 *
 * Arguments: a ref and its delivery count, for each message.
 */
export const RELEASE: Script = groupScript(`
  for i = 1, #args, 2 do
    if is_mine(args[i], args[i + 1]) then release(args[i]) end
  end
`);
