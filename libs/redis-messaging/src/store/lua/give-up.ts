import { BASICS } from '../../redis/script.js';
import type { Fragment } from '../group-script.js';
import { FINISH } from './finish.js';
import { HISTORY, STEPS } from './history.js';
import { PENDING } from './pending.js';

/** Lua that moves a pending entry to the dead-letter stream. */
export const GIVE_UP: Fragment = {
  uses: [BASICS, PENDING, HISTORY, STEPS, FINISH],
  lua: `
-- A redriven entry is a copy of its dead letter. Takes the failure record off its end.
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

-- Writes the dead letter, which can fail, and only then acknowledges.
local function dead_letter(ref, reason, failure, attempts)
  local key, id = locate(ref)
  local entry = redis.call('XRANGE', key, id, id)[1]
  local fields = entry and entry[2] or {}
  spend(fields)
  if not entry then
    -- A dead letter that was redriven or discarded before its handler got to it is no loss.
    if string.find(stream, '}.*:dlq$') then return finish({ ref }) end
    reason = 'trimmed'
    failure = '{"name":"Trimmed","message":"The entry was removed from the stream before this group had finished it."}'
  end

  local earlier = key == redriven and cut_record(fields) or {}
  local message_id, packed = earlier['_dlq.id'] or id, earlier['_dlq.packed']
  if #fields > 7900 then packed, fields = pack(fields), {} end
  local function note(name, value)
    if not value then return end
    fields[#fields + 1] = '_dlq.' .. name
    fields[#fields + 1] = value
  end
  note('id', message_id)
  note('group', group)
  note('reason', reason)
  note('error', failure)
  note('attempts', attempts or history_of(ref).failures or 0)
  local steps = (earlier['_dlq.steps'] or '') .. steps_of(ref)
  note('steps', steps ~= '' and steps)
  note('packed', packed)

  local letter_id = redis.call('XADD', dlq, '*', unpack(fields))
  finish({ ref })
  redis.call('HINCRBY', dlq_counts, group, 1)
  letters[#letters + 1] = { letter_id, message_id, reason, failure }
end
`,
};
