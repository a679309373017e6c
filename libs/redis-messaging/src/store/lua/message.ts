import { BASICS } from '../../redis/script.js';
import type { Fragment } from '../legacy-script.js';
import { STEPS } from './history.js';
import { MOVED } from './moved.js';

/** Lua that copies a message out of its entry, with its journal, and into the redriven stream. */
export const MESSAGE: Fragment = {
  uses: [BASICS, STEPS, MOVED],
  lua: `
-- A redriven entry has the form of a dead letter. Takes the record off its end.
local function cut_record(fields)
  local record = {}
  while #fields > 0 and not record['_dlq.id'] do
    local value = table.remove(fields)
    record[table.remove(fields)] = value
  end
  return record
end
local function pack(fields)
  for i, field in ipairs(fields) do fields[i] = #field .. ':' .. field end
  return table.concat(fields)
end
local function message_of(ref)
  local entry = entry_of(ref)
  local fields = entry and entry[2] or {}
  spend(fields)
  local earlier = locate(ref) == redriven and cut_record(fields) or {}
  local message = { id = earlier['_dlq.id'] or id_of(ref), fields = fields, packed = earlier['_dlq.packed'] }
  message.steps, message.is_trimmed = (earlier['_dlq.steps'] or '') .. steps_of(ref), not entry or nil
  if #fields > 7900 then message.packed, message.fields = pack(fields), {} end
  return message
end
-- The message's fields and then its record, with any notes, which are names and values in turn.
local function with_record(message, ...)
  local fields, notes = message.fields, { 'id', message.id, ... }
  for _, note in ipairs({ 'steps', message.steps ~= '' and message.steps, 'packed', message.packed or false }) do
    notes[#notes + 1] = note
  end
  for i = 1, #notes, 2 do
    if notes[i + 1] then fields[#fields + 1], fields[#fields + 2] = '_dlq.' .. notes[i], notes[i + 1] end
  end
  return fields
end
-- Adds an entry to the redriven stream, and returns its ref.
local function enqueue(id, fields)
  local entry_id = '*'
  if redis.call('EXISTS', redriven) == 0 then
    redis.call('XGROUP', 'CREATE', redriven, group, '0', 'MKSTREAM')
    -- The stream may have gone within this millisecond, and no ref may be used twice.
    local time = redis.call('TIME')
    entry_id = string.format('%d-%d', time[1] * 1000 + math.floor(time[2] / 1000), time[2] % 1000 * 1000)
  end
  local ref = 'r' .. redis.call('XADD', redriven, entry_id, unpack(fields))
  redis.call('HSET', moved, id, ref, ref, id)
  return ref
end
`,
};
