import { GroupScript } from '../group-script.js';
import { FINISH } from '../lua/finish.js';
import { FIRST_UNFINISHED, REDELIVERED } from '../lua/pending.js';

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

/**
 * `ACKNOWLEDGE` for a group whose runs hold an ordered key or a slot. If a message is running again,
 * that run has the key or slot now, so it is left to finish the message.
 *
 * Arguments: a ref and its delivery count, for each message. Result: the group's first unfinished id.
 */
export const ACKNOWLEDGE_FENCED: GroupScript = new GroupScript(
  [FINISH, FIRST_UNFINISHED, REDELIVERED],
  `
  local refs = {}
  for i = 1, #args, 2 do
    if not is_redelivered(args[i], args[i + 1], #args / 2) then refs[#refs + 1] = args[i] end
  end
  if #refs > 0 then finish(refs) end
  return first_unfinished()
`,
);
