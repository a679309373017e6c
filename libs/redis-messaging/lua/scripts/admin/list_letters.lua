#!lua flags=no-writes
-- Reads a page of dead letters, each with its error but not the stack.
--
-- Keys: dead letters.
-- Arguments: from, to, group ('' for all), limit, a `LetterDetail`, and optionally a message key.
-- Result: a `ListReply`.
local job_record = require('wire.job_record')
local journal = require('wire.journal')
local letters = require('wire.letters')
local unsettled = require('wire.unsettled')
local walk = require('lib.walk')

local from, to, wanted_group, limit, detail, wanted_key = unpack(ARGV)

local function key_in(fields)
  for i = 1, #fields, 2 do
    if fields[i] == '_key' then return fields[i + 1] end
  end
end

local function stop_of(text)
  if journal.is_cancelled(text) then return 'cancelled' end
  if journal.is_undoing(text) and journal.find_kind(text, 'undo') then return 'undone' end
  return journal.has_steps(text) and 'kept' or 'fresh'
end

local function summary_of(fields)
  local text, undo = letters.get(fields, 'steps'), unsettled.of_letter(fields)
  if not undo then return { stop_of(text), 0, 0, '[]' } end
  return { stop_of(text), 1, #undo.barriers > 0 and 1 or 0, unsettled.standing_after(text, true) }
end

local listed = {}
local cursor = walk.stream(KEYS[1], from, to, function(id, fields)
  local group, reason = letters.get(fields, 'group'), letters.get(fields, 'reason')
  if wanted_group ~= '' and wanted_group ~= group then return end
  if wanted_key and wanted_key ~= key_in(fields) then return end
  listed[#listed + 1] = {
    id,
    group,
    reason,
    job_record.without_stack((letters.get(fields, 'error'))),
    detail == 'fields' and fields or {},
    detail == 'summary' and summary_of(fields) or nil,
  }
  return #listed >= tonumber(limit)
end)
return { cursor, listed }
