import { BASICS, READ_ONLY, Script } from '../../redis/script.js';
import { NEWEST_UP_TO } from '../../store/lua/walk.js';
import type { RawEntry } from '../../wire/fields.js';

/**
 * Reads a page of a stream, newest first.
 *
 * Keys: stream. Arguments: from, limit. Result: where to go on from (nil at the end), the entries.
 */
export const LIST_ENTRIES: Script = new Script(`${READ_ONLY}${BASICS}${NEWEST_UP_TO}
local from, entries = ARGV[1], {}
while #entries < tonumber(ARGV[2]) and budget > 0 do
  local entry = newest_up_to(KEYS[1], from, '-')
  if not entry then return { false, entries } end
  spend(entry[2])
  entries[#entries + 1] = entry
  from = '(' .. entry[1]
end
return { from, entries }
`);

export type EntriesReply = [cursor: string | null, entries: RawEntry[]];
