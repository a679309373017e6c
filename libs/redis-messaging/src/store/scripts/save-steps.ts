import { GroupScript } from '../group-script.js';
import { STEPS } from '../lua/history.js';
import { PENDING } from '../lua/pending.js';

/**
 * Adds step results to unfinished messages. It checks no owner: the side effect has happened, and
 * whoever runs the message next should know.
 *
 * Arguments: a ref and a line, for each step.
 */
export const SAVE_STEPS: GroupScript = new GroupScript(
  [PENDING, STEPS],
  `
  for i = 1, #args, 2 do
    if pending_row(args[i]) then add_step(args[i], args[i + 1]) end
  end
`,
);
