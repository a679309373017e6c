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
 * Keys: scheduled entries, the entry's dedupe key or else the stream, then the id's arrival key and
 * dedupe alias if it has them. Arguments: id, then the due time on Redis's clock if the cancel is to be stored.
 * Result: a `CancelReply`.
 */
export const CANCEL: Script =
  new Script(`${ALLOW_OOM}${BASICS}${TOUCH}${FIND_TIMED}${REMOVE_SCHEDULED}
local scheduled, arrival_key, alias_key, id, due = KEYS[1], KEYS[3], KEYS[4], ARGV[1], ARGV[2]
local function remove(stored_id)
  return stored_id and remove_scheduled(scheduled, stored_id) and stored_id
end
touch(scheduled)
local arrived = arrival_key and redis.call('GET', arrival_key)
local removed = remove(id) or remove(arrived)
if not arrival_key or arrived or not (removed or due) then return { removed or false, false } end
local time = now()
-- Later on, the row may have arrived long ago, and the key may be another message's.
if not removed and alias_key and time - due < ${ARRIVAL_KEPT_MS} then removed = remove(redis.call('GET', alias_key)) end
local life = math.max((due or time) - time, 0) + ${CANCEL_KEPT_MS}
redis.call('SET', arrival_key, string.format('${CANCELLED} %d', time), 'PX', string.format('%d', life))
return { removed or false, due and time - due or false }
`);

/** The id of the entry that was removed. If the cancel was stored, the ms since the message was due. */
export type CancelReply = [removed: string | null, overdue: number | null];
