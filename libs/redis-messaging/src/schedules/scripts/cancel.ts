import { ALLOW_OOM, BASICS, Script, TOUCH } from '../../redis/script.js';
import { FIND_TIMED, REMOVE_SCHEDULED } from '../../store/lua/timing.js';
import { CANCELLED } from '../../store/scripts/add.js';
import { ARRIVAL_KEPT_MS } from '../../wire/outbox-schedule-id.js';

/** A cancel waits for its row in the outbox until this long after the message was due. */
const CANCEL_KEPT_MS = 30 * 86_400_000;

/**
 * Removes an entry that still waits for its time, and frees its `dedupeKey` for a new one.
 *
 * An id from the outbox has an arrival key. The relay stores the entry's id there, which is an earlier
 * entry's if the row repeated a `dedupeKey`. If the row has not arrived, this script can store the
 * cancel there, and the relay then drops the row. The entry that the row would repeat goes at once.
 *
 * Rows that wait in the outbox with the same `dedupeKey` are repeats, and are cancelled with it.
 *
 * Keys: scheduled entries; the entry's dedupe key, arrival key and alias key, or the stream for each
 * that it lacks; then the arrival keys of those rows. Arguments: id, the due time on Redis's clock if
 * the cancel is to be stored, whether the id is from the outbox, and its alias.
 * Result: a `CancelReply`.
 */
export const CANCEL: Script =
  new Script(`${ALLOW_OOM}${BASICS}${TOUCH}${FIND_TIMED}${REMOVE_SCHEDULED}
local scheduled, id, due = KEYS[1], ARGV[1], tonumber(ARGV[2])
local arrival_key, alias_key = ARGV[3] ~= '' and KEYS[3], ARGV[4] ~= '' and KEYS[4]
local function remove(stored_id)
  return stored_id and remove_scheduled(scheduled, stored_id) and stored_id
end
touch(scheduled)
local key_holder = alias_key and redis.call('GET', alias_key)
local arrived = arrival_key and redis.call('GET', arrival_key)
local removed = remove(id) or remove(arrived)
local time = now()
local life = string.format('%d', math.max((due or time) - time, 0) + ${CANCEL_KEPT_MS})
-- Their cancels have no time, so that they remove no other entry when they arrive.
local function cancel_repeats()
  for i = 5, #KEYS do redis.call('SET', KEYS[i], '${CANCELLED} 0', 'PX', life, 'NX') end
end
if removed and removed == key_holder then cancel_repeats() end
if not arrival_key or arrived or not (removed or due) then return { removed or false, false } end
-- Later on, the row may have arrived long ago, and the key may be another message's.
if not removed and time - due < ${ARRIVAL_KEPT_MS} then
  removed = remove(key_holder)
  cancel_repeats()
end
redis.call('SET', arrival_key, string.format('${CANCELLED} %d', time), 'PX', life)
return { removed or false, due and time - due or false }
`);

/** The id of the entry that was removed. If the cancel was stored, the ms since the message was due. */
export type CancelReply = [removed: string | null, overdue: number | null];
