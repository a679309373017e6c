import { ALLOW_OOM, BASICS, Script, TOUCH } from '../../redis/script.js';
import { FIND_TIMED, REMOVE_SCHEDULED } from '../../store/lua/timing.js';
import { CANCEL_KEPT_MS, CANCELLED, CANCELLED_KEY } from '../../store/scripts/add.js';

/**
 * Removes an entry that still waits for its time, and frees its `dedupeKey` for a new one.
 *
 * An id from the outbox has an arrival key. The relay stores the entry's id there, which is an earlier
 * entry's if the row repeated a `dedupeKey`. If the row has not arrived, this script can store the
 * cancel there, and the relay then drops the row. It also drops earlier rows with the same `dedupeKey`.
 *
 * Keys: scheduled entries, the entry's dedupe key or else the stream, then the arrival key if there is
 * one. Arguments: id, then the due time on Redis's clock if the cancel is to be stored.
 * Result: a `CancelReply`.
 */
export const CANCEL: Script =
  new Script(`${ALLOW_OOM}${BASICS}${TOUCH}${FIND_TIMED}${REMOVE_SCHEDULED}
local scheduled, arrival_key, id, due = KEYS[1], KEYS[3], ARGV[1], ARGV[2]
touch(scheduled)${CANCELLED_KEY}
local function remove(stored_id)
  local dedupe_key = arrival_key and redis.call('HGET', scheduled, 'dedupe:' .. stored_id)
  if dedupe_key then note_cancelled(dedupe_key, now()) end
  return remove_scheduled(scheduled, stored_id) and stored_id
end
local arrived = arrival_key and redis.call('GET', arrival_key)
local removed = remove(id) or arrived and remove(arrived)
if not arrival_key or arrived or not (removed or due) then return { removed or false, false } end
local time = now()
local life = math.max((due or time) - time, 0) + ${CANCEL_KEPT_MS}
redis.call('SET', arrival_key, string.format('${CANCELLED} %d', time), 'PX', string.format('%d', life))
return { removed or false, due and time - due or false }
`);

/** The id of the entry that was removed. If the cancel was stored, the ms since the message was due. */
export type CancelReply = [removed: string | null, overdue: number | null];
