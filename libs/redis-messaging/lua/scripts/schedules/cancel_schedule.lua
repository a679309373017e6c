#!lua flags=allow-oom
-- Removes an entry that still waits for its time, and frees its `dedupeKey` for a new one.
--
-- An id from the outbox has an arrival key. The relay stores the entry's id there, which is an
-- earlier entry's if the row was a duplicate. If the row has not arrived, this script can store the
-- cancel there, and the relay then drops the row. The entry that the row would duplicate goes at
-- once. Other rows that wait in the outbox with the same `dedupeKey` are cancelled too.
--
-- Keys: the stream's scheduled entries. Then the entry's dedupe key, arrival key and alias key, or
-- the stream for each that it lacks. Then the arrival keys of the duplicates in the outbox.
-- Arguments: the id, its due time if the cancel is to be stored, whether it has an arrival key,
-- its alias, and the ms that an arrival key lasts.
-- Result: the id that was removed, and if the cancel was stored, the ms since the message was due.
local clock = require('lib.clock')
local replicas = require('lib.replicas')
local schedules = require('wire.schedules')

local scheduled, id, due, arrival_kept_ms = KEYS[1], ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[5])
local arrival_key, alias_key = ARGV[3] ~= '' and KEYS[3], ARGV[4] ~= '' and KEYS[4]
local time = clock.now()
local life = string.format('%d', math.max((due or time) - time, 0) + schedules.CANCEL_KEPT_MS)

local function remove(stored_id)
  return stored_id and schedules.remove(scheduled, stored_id) and stored_id
end

-- These cancels have no time, so that they remove no other entry when their rows arrive.
local function cancel_duplicates()
  for at = 5, #KEYS do
    redis.call('SET', KEYS[at], schedules.CANCELLED .. ' 0', 'PX', life, 'NX')
  end
end

replicas.touch(scheduled)
local dedupe_key_holder = alias_key and redis.call('GET', alias_key)
local arrived_id = arrival_key and redis.call('GET', arrival_key)
local removed = remove(id) or remove(arrived_id)
if removed and removed == dedupe_key_holder then cancel_duplicates() end
if not arrival_key or arrived_id or not (removed or due) then return { removed or false, false } end

-- Any later, the row may have arrived long ago, and the `dedupeKey` may be another message's.
if not removed and time - due < arrival_kept_ms then
  removed = remove(dedupe_key_holder)
  cancel_duplicates()
end
redis.call('SET', arrival_key, string.format('%s %d', schedules.CANCELLED, time), 'PX', life)
return { removed or false, due and time - due or false }
