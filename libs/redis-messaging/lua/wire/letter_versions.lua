-- A tally of the dead letters by version, which saves reading every letter for each count.
--
-- The hash has a count for each `<version> <group>`, with version 0 for no steps, of the letters
-- up to the id `seen`. `gone` is how many letters the stream had lost by then. If another program
-- removes a letter, that number no longer agrees, and the tally starts again.
local flat = require('lib.flat')
local ids = require('lib.ids')
local letters = require('wire.letters')
local versions = require('wire.versions')
local walk = require('lib.walk')

local letter_versions = {}

local function field_of(fields)
  local version = versions.of((letters.get(fields, 'steps'))) or 0
  return string.format('%d ', version) .. letters.get(fields, 'group')
end

-- Call it before the letter is deleted from `stream`.
function letter_versions.subtract(hash, stream, id)
  local seen = redis.call('HGET', hash, 'seen')
  local letter = seen and redis.call('XRANGE', stream, id, id)[1]
  if not letter then return end
  redis.call('HINCRBY', hash, 'gone', 1)
  if not ids.is_before(seen, id) then redis.call('HINCRBY', hash, field_of(letter[2]), -1) end
end

-- Returns the stored tally with one more page of letters added, whether that has changed it, and
-- whether letters are left. It stores nothing.
function letter_versions.count_page(hash, stream)
  if redis.call('XLEN', stream) == 0 then return {} end
  local info = flat.by_name(redis.call('XINFO', 'STREAM', stream))
  local tally = flat.by_name(redis.call('HGETALL', hash))
  local gone, has_changed = info['entries-added'] - info.length, false
  if tonumber(tally.gone or -1) ~= gone or ids.is_before(tally.seen, info['first-entry'][1]) then
    tally = { gone = gone }
  end
  local rest = walk.stream(
    stream,
    tally.seen and '(' .. tally.seen or '-',
    '+',
    function(id, fields)
      local field = field_of(fields)
      tally[field], tally.seen, has_changed = (tally[field] or 0) + 1, id, true
    end
  )
  return tally, has_changed, rest
end

return letter_versions
