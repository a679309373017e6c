import { GroupScript } from '../group-script.js';
import { STEPS } from '../lua/history.js';
import { PENDING } from '../lua/pending.js';
import { SUSPENSION } from '../lua/suspension.js';

/**
 * Adds lines to the journals of unfinished messages. It checks no owner: the side effect has
 * happened, and whoever runs the message next should know.
 *
 * Arguments, for each line: the ref, with a space and the message's id where they differ, and the line.
 */
export const SAVE_STEPS: GroupScript = new GroupScript(
  [PENDING, STEPS, SUSPENSION],
  `
  for i = 1, #args, 2 do
    local ref, id = args[i], args[i]
    if locate(ref) == redriven then ref, id = string.match(ref, '(%S+) (%S+)') end
    if pending_row(ref) then add_step(ref, args[i + 1]) else add_line(id, args[i + 1]) end
  end
`,
);
