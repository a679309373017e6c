import { GroupScript } from '../group-script.js';
import { FINISH } from '../lua/finish.js';
import { FIRST_UNFINISHED } from '../lua/pending.js';

/**
 * Finishes messages whose run succeeded. It checks no owner: the work is done, whoever holds it.
 *
 * Arguments: refs. Result: the group's first unfinished id.
 */
export const ACKNOWLEDGE: GroupScript = new GroupScript(
  [FINISH, FIRST_UNFINISHED],
  `
  finish(args)
  return first_unfinished()
`,
);
