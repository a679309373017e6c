import { BASICS, READ_ONLY, Script } from '../../redis/script.js';
import type { GroupScript } from '../../store/group-script.js';
import { legacyScript } from '../../store/legacy-script.js';
import { SPARED } from '../../store/lua/spared.js';
import { SUSPENSION } from '../../store/lua/suspension.js';
import { WALK } from '../../store/lua/walk.js';
import { Fields } from '../../wire/fields.js';
import { PendingRow } from './list-pending.js';
import { RUNNING_FOR } from './running-for.js';

/**
 * Finds what one group has of some messages, short of their dead letters.
 *
 * Arguments: 1 to get each one's copy of the entry and its journal too, then the ids. Result: a `Place` for each.
 */
export const LOCATE: GroupScript = legacyScript(
  [BASICS, RUNNING_FOR, SPARED, SUSPENSION],
  `
  local found, places = find_group(stream, group), {}
  local function place_of(id)
    local ref, message = ref_of(id)
    local row = ref and pending_row(ref)
    local place = 'finished'
    if redis.call('HEXISTS', suspended, id) == 1 then
      place, row, message = 'suspended', nil, args[1] == '1' and suspended_message(id)
    elseif ref then
      place, message = row and 'pending' or 'unread', args[1] == '1' and message_of(ref)
    elseif found and is_before(found['last-delivered-id'], id) and not redis.call('ZSCORE', spared, spared_member(id)) then
      place = entry_of(id) and 'unread' or place
    end
    local job = record_of(id)
    return {
      place,
      row and { ref, row[2], row[3], redis.call('HGET', history, ref), redis.call('ZSCORE', retries, ref), false, running_for(activity, ref, row) } or false,
      redis.call('ZSCORE', wakes, id),
      job and status_of(job) or false,
      message and not message.is_trimmed and { message.steps, message.signals or {}, with_record(message) } or false,
      job and cjson.decode(job.terms).set and redis.call('HGET', set_prefix .. cjson.decode(job.terms).set, 'parent') or false,
    }
  end
  for i = 2, #args do places[#places + 1] = place_of(args[i]) end
  return places
`,
  'reads',
);

export type Place = [
  place: 'unread' | 'pending' | 'suspended' | 'finished',
  pending: PendingRow | null,
  wakesAt: string | null,
  job: Fields | null,
  /** Its fields have the form of a dead letter's. */
  copy: [steps: string, signals: string[], fields: Fields] | null,
  /** A `ParentAddress`, as JSON. */
  parent: string | null,
];

/**
 * Finds the dead letters of some messages, in a page of them.
 *
 * Keys: dead letters. Arguments: from, then the messages' ids. Result: where to go on from (nil at the end), and each letter's id, message and group.
 */
export const LETTERS_OF: Script = new Script(`${READ_ONLY}${BASICS}${WALK}
local wanted, found = {}, {}
for i = 2, #ARGV do wanted[ARGV[i]] = true end
local rest = walk(KEYS[1], ARGV[1], '+', function(id, fields)
  local message = recorded(fields, 'id')
  if wanted[message] then found[#found + 1] = { id, message, (recorded(fields, 'group')) } end
end)
return { rest, found }
`);

export type LettersReply = [
  rest: string | null,
  found: [id: string, messageId: string, group: string][],
];
