-- The form of a dead letter: the entry's own fields, and then a record of `_dlq.*` fields that
-- starts with `_dlq.id`. An entry of the redriven stream has the same form.
local flat = require('lib.flat')

local letters = {}

-- Lua can pass fewer than 8,000 values to a command.
local MAX_FIELDS = 7900

function letters.is_letter_stream(key)
  return string.find(key, '}.*:dlq$') ~= nil
end

-- A value of the record, or ''. If the record has it, its index among the fields comes second.
function letters.get(fields, name)
  name = '_dlq.' .. name
  for i = #fields - 1, 1, -2 do
    if fields[i] == name then return fields[i + 1], i + 1 end
    if fields[i] == '_dlq.id' then break end
  end
  return ''
end

-- Removes the record from the end of the fields, and returns it by name. If it has no `_dlq.id` to
-- mark its start, only the `_dlq.*` fields at the end are removed.
function letters.remove_record(fields)
  local record, _, id_at = {}, letters.get(fields, 'id')
  while #fields > 0 and not record['_dlq.id'] do
    if not id_at and not string.find(fields[#fields - 1], '^_dlq%.') then break end
    local value = table.remove(fields)
    record[table.remove(fields)] = value
  end
  return record
end

-- Returns the fields, or if they are too many to copy, none and all of them packed into one value.
function letters.pack_if_long(fields)
  if #fields <= MAX_FIELDS then return fields end
  local parts = {}
  for i, field in ipairs(fields) do
    parts[i] = #field .. ':' .. field
  end
  return {}, table.concat(parts)
end

-- The fields of a message's letter. `notes` has more names and values for the record, in turn, and
-- a value of false leaves its name out.
function letters.fields_for(message, notes)
  local fields = { unpack(message.fields) }
  flat.append(fields, '_dlq.id', message.id)
  for i = 1, notes and #notes or 0, 2 do
    if notes[i + 1] then flat.append(fields, '_dlq.' .. notes[i], notes[i + 1]) end
  end
  if message.journal ~= '' then flat.append(fields, '_dlq.steps', message.journal) end
  if message.packed then flat.append(fields, '_dlq.packed', message.packed) end
  return fields
end

return letters
