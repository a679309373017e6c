import type { Script } from '../../redis/script.js';
import { groupScript } from '../group-script.js';

/**
 * Undoes a plain read of entries that a replay spares.
 *
 * Arguments: the members of a `SparedRow`, for each entry.
 */
export const GIVE_BACK: Script = groupScript(`
  for i = 1, #args, 4 do
    if is_mine(args[i], 1) then give_back({ unpack(args, i, i + 3) }) end
  end
`);
