import { GroupScript } from '../group-script.js';
import { PENDING } from '../lua/pending.js';
import { SPARED } from '../lua/spared.js';

/**
 * Undoes a plain read of entries that a replay spares.
 *
 * Arguments: the members of a `SparedRow`, for each entry.
 */
export const GIVE_BACK: GroupScript = new GroupScript(
  [PENDING, SPARED],
  `
  for i = 1, #args, 4 do
    if is_mine(args[i], 1) then give_back(unpack(args, i, i + 3)) end
  end
`,
);
