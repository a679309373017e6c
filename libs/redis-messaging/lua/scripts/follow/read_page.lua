#!lua flags=no-writes
-- Reads the entries after a cursor, and checks in the same step that none of them has been removed.
--
-- Keys: the stream, and the trim's receipt if the check has no count to go by.
-- Arguments: the cursor's id, the id after that, how many entries were added up to the cursor (''
-- if unknown), the page's size in bytes, 1 to pass over a gap, then any keys to keep.
-- Result: the last id, how many entries were ever added, the entries (nil if there may be a gap),
-- and the id of the next entry (nil at the end of the stream).
local entries = require('wire.entries')
local extent = require('wire.extent')
local ids = require('lib.ids')
local walk = require('lib.walk')

local stream, receipt = KEYS[1], KEYS[2]
local after, from, count, room = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local skips_gaps, is_kept = ARGV[5] == '1', ARGV[6] and {}
for at = 6, #ARGV do
  is_kept[ARGV[at]] = true
end
local found = extent.of(stream)

-- Redis records the last id that XDEL removed. Of a trim, it records only how many entries went.
local function may_have_gap()
  if ids.is_before(found.last_id, after) then return true end
  if ids.is_before(after, found.last_deleted_id) then return true end
  if found.first_id and not ids.is_before(from, found.first_id) then return false end
  return found.removed ~= count and after ~= extent.last_trimmed_id(found, receipt)
end

if after == found.last_id then return { found.last_id, found.added, {} } end
if not skips_gaps and may_have_gap() then return { found.last_id, found.added } end

local page = {}
local rest = walk.stream(stream, from, '+', function(id, fields)
  if is_kept and not is_kept[entries.key_of(fields) or ''] then return false end
  page[#page + 1] = { id, fields }
  for i = 1, #fields do
    room = room - #fields[i]
  end
  return room <= 0
end)
local next_entry = rest and redis.call('XRANGE', stream, rest, '+', 'COUNT', 1)[1]
return { found.last_id, found.added, page, next_entry and next_entry[1] or nil }
