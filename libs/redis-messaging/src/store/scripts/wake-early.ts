import { GroupScript } from '../group-script.js';
import { SUSPENSION } from '../lua/suspension.js';

/**
 * Adds a line to a suspended message's journal, and makes it due.
 *
 * Arguments: its id, the line.
 */
export const WAKE_EARLY: GroupScript = new GroupScript(
  [SUSPENSION],
  `
  add_line(args[1], args[2])
  has_freed = redis.call('ZADD', wakes, 'XX', 'LT', 'CH', now() + skew - 1, args[1])
`,
);
