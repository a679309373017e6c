import { BASICS, TOUCH } from '../../redis/script.js';
import { GroupScript } from '../../store/group-script.js';
import { SET_LIFE_MS } from '../../store/lua/job-record.js';
import { JOURNAL } from '../../store/lua/journal.js';
import { SUSPENSION } from '../../store/lua/suspension.js';

/**
 * Reads some of a group's notices. It counts as a write, so that a `WAIT` covers what they tell of.
 *
 * Result: names and values in turn.
 */
export const READ_NOTICES: GroupScript = new GroupScript(
  [TOUCH],
  `
  touch(notices)
  return redis.call('HRANDFIELD', notices, 100, 'WITHVALUES')
`,
);

/**
 * Reads a page of a complete set's outcomes.
 *
 * Arguments: token, first index. Result: its parent's `Address` (nil where the set is gone), its size, the outcomes.
 */
export const READ_OUTCOMES: GroupScript = new GroupScript(
  [BASICS],
  `
  local set, outcomes = set_prefix .. args[1], {}
  local parent, total = unpack(redis.call('HMGET', set, 'parent', 'total'))
  while args[2] + #outcomes < tonumber(total or 0) and budget > 0 do
    -- Few at a time, since any of them may be large.
    local names, first = {}, args[2] + #outcomes
    for i = 1, math.min(total - first, 8) do names[i] = string.format('outcome:%d', first + i - 1) end
    for _, outcome in ipairs(redis.call('HMGET', set, unpack(names))) do
      outcomes[#outcomes + 1], budget = outcome, budget - 0.5 - #outcome / 8192
    end
  end
  return { parent, tonumber(total or 0), outcomes }
`,
  'reads',
);

/**
 * Puts the outcomes of a set of children in their parent's journal, once, and wakes it. A parent that is
 * a dead letter gets them at its redrive.
 *
 * Arguments: the parent's id, the set's token, the rest of the line's members as JSON.
 */
export const DELIVER_OUTCOMES: GroupScript = new GroupScript(
  [TOUCH, JOURNAL, SUSPENSION],
  `
  local id, token, members = unpack(args)
  local message = suspended_message(id) or ref_of(id) and message_of(ref_of(id))
  touch(history)
  local steps = message and message.steps or redis.call('HGET', late_lines, id)
  local is_awaited = steps and (not message or find_line(steps, '{"children":"' .. string.match(token, '^[^/]*') .. '"'))
  if not is_awaited or ended_line(steps, token) then return end
  add_line(id, string.format('{"ended":"%s","at":%d,', token, now() + skew) .. members .. '}\\n')
  redis.call('ZADD', wakes, 'XX', 'LT', now() + skew - 1, id)
  alert(woken)
`,
);

/**
 * Removes a notice that has been carried out, unless it has been left again since it was read.
 *
 * Arguments: its name and its value.
 */
export const CLOSE_NOTICE: GroupScript = new GroupScript(
  [],
  `
  if redis.call('HGET', notices, args[1]) ~= args[2] then return end
  redis.call('HDEL', notices, args[1])
  local token = string.match(args[1], '^ended:(.*)')
  if token then redis.call('PEXPIRE', set_prefix .. token, ${SET_LIFE_MS}) end
`,
);
