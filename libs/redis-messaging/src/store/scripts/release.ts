import { GroupScript } from '../group-script.js';
import { CLAIM } from '../lua/claim.js';
import { PENDING } from '../lua/pending.js';

/**
 * Gives unstarted messages back to the group.
 *
 * Arguments: a ref and its delivery count, for each message.
 */
export const RELEASE: GroupScript = new GroupScript(
  [PENDING, CLAIM],
  `
  for i = 1, #args, 2 do
    if is_mine(args[i], args[i + 1]) then release(args[i]) end
  end
`,
);
