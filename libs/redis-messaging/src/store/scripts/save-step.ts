import type { Script } from '../../redis/script.js';
import { groupScript } from '../group-script.js';

/**
 * Adds a step's result to an unfinished message. It checks no owner: the side effect has happened,
 * and whoever runs the message next should know.
 *
 * Arguments: ref, the step's line.
 */
export const SAVE_STEP: Script = groupScript(`
  local ref, line = unpack(args)
  if pending_row(ref) then redis.call('HSET', history, steps_field(ref), steps_of(ref) .. line) end
`);
