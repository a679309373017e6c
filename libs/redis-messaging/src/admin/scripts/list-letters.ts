import { BASICS, READ_ONLY, Script } from '../../redis/script.js';
import { luaOf } from '../../store/legacy-script.js';
import { WITHOUT_STACK } from '../../store/lua/job-record.js';
import { UNSETTLED } from '../../store/lua/unsettled.js';
import type { Fields } from '../../wire/fields.js';

/** How much is read of each letter, beside its error. */
export type LetterDetail = 'error' | 'summary' | 'fields';

/**
 * Reads a page of dead letters, each with its error but not the stack.
 *
 * Keys: dead letters. Arguments: from, to, group ('' for all), limit, a `LetterDetail`, and any key.
 * Result: where to go on from (nil at the end), and the letters.
 */
export const LIST_LETTERS: Script =
  new Script(`${READ_ONLY}${luaOf([BASICS, UNSETTLED, WITHOUT_STACK])}
local from, to, wanted_group, limit, detail, wanted_key = unpack(ARGV)

local function key_in(fields)
  for i = 1, #fields, 2 do
    if fields[i] == '_key' then return fields[i + 1] end
  end
end

local function summary_of(fields)
  local steps, state = recorded(fields, 'steps'), unsettled_letter(fields)
  local stop = is_cancelled(steps) and 'cancelled' or is_undoing(steps) and find_line(steps, '{"undo":') and 'undone'
    or has_steps(steps) and 'kept' or 'fresh'
  return { stop, state and 1 or 0, state and #state.barriers > 0 and 1 or 0, state and standing_after(steps, true) or '[]' }
end

local letters = {}
local cursor = walk(KEYS[1], from, to, function(id, fields)
  local group = recorded(fields, 'group')
  if wanted_group ~= '' and wanted_group ~= group then return end
  if wanted_key and wanted_key ~= key_in(fields) then return end
  local failure = without_stack(recorded(fields, 'error'))
  letters[#letters + 1] = { id, group, recorded(fields, 'reason'), failure, detail == 'fields' and fields or {},
    detail == 'summary' and summary_of(fields) or nil }
  return #letters >= tonumber(limit)
end)
return { cursor, letters }
`);

export type ListedLetter = [
  id: string,
  group: string,
  reason: string,
  error: string,
  fields: Fields,
  summary?: [
    stop: 'fresh' | 'kept' | 'undone' | 'cancelled',
    isUnsettled: 0 | 1,
    isPastReturn: 0 | 1,
    /** The names of the steps that an undo would leave, as a JSON array. */
    standing: string,
  ],
];
export type ListReply = [cursor: string | null, letters: ListedLetter[]];
