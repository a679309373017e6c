import type { Script } from '../../redis/script.js';
import { groupScript } from '../group-script.js';

/**
 * Finishes messages whose run succeeded. It checks no owner: the work is done, whoever holds it.
 *
 * Arguments: refs. Result: the group's first unfinished id.
 */
export const ACKNOWLEDGE: Script = groupScript(`
  finish(args)
  return first_unfinished()
`);
