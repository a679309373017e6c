#!lua flags=no-writes
-- Finds the end of a stream, now and at an earlier time.
--
-- Keys: the stream. To look back, also the trim's receipt.
-- Arguments: to look back, how many ms ago.
-- Result: the last id, how many entries were ever added, and the last id at the earlier time.
local clock = require('lib.clock')
local extent = require('wire.extent')
local ids = require('lib.ids')
local walk = require('lib.walk')

local stream, receipt, ago = KEYS[1], KEYS[2], ARGV[1]
local found = extent.of(stream)

local function last_id_at(time)
  local first_later_id = (time + 1) .. '-0'
  if ids.is_before(found.last_id, first_later_id) then return found.last_id end
  local entry = walk.newest_up_to(stream, time .. '-18446744073709551615', '-')
  local id = entry and entry[1] or extent.last_trimmed_id(found, receipt)
  id = id and ids.is_before(id, first_later_id) and id or '0-0'
  -- Retention deletes the entries after one that waits, so the newest that is left may be too
  -- early.
  local deleted = found.last_deleted_id
  return ids.is_before(id, deleted) and ids.is_before(deleted, first_later_id) and deleted or id
end

return { found.last_id, found.added, ago and last_id_at(clock.now() - ago) or found.last_id }
