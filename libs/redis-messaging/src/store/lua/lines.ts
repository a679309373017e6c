/** Lua that finds an entry's key, in the field `by` or else in `_key`, and its priority. */
export const KEY_OF = `
local function key_of(fields, by)
  local key, own_key, priority
  for i = 1, #fields, 2 do
    local name, value = fields[i], fields[i + 1]
    if name == '_priority' then priority = value end
    if value ~= '' and name == by then key = key or value end
    if value ~= '' and name == '_key' then own_key = value end
  end
  return key or own_key, priority
end
`;

/**
 * Lua for the turns of a group's lines. A line is named `<level><kind><the key's length>:<key>`. Its
 * kind is 'n' for new messages, or 'a' for those that run again, so that neither starves the other.
 * Each level has a sorted set of when its lines' turns come, in epoch µs. A line that waits for a
 * slot has no turn.
 */
export const TURNS = `
local last_turn
local function next_turn()
  if not last_turn then
    local time = redis.call('TIME')
    last_turn = time[1] * 1000000 + time[2]
  end
  last_turn = last_turn + 1
  return string.format('%d', last_turn)
end
-- \`slots\` has the key of each ref that holds one, and for each key its count and the level and kind of its lines that wait.
local has_slots
local function free_slot(ref)
  if has_slots == nil then has_slots = redis.call('EXISTS', slots) == 1 end
  local key = has_slots and redis.call('HGET', slots, ref)
  if not key then return end
  local waiting = redis.call('HGET', slots, 'waits:' .. key) or ''
  redis.call('HDEL', slots, ref, 'waits:' .. key)
  if redis.call('HINCRBY', slots, 'count:' .. key, -1) <= 0 then redis.call('HDEL', slots, 'count:' .. key) end
  for level, kind in string.gmatch(waiting, '(%d)(%a)') do
    redis.call('ZADD', turns_prefix .. level, 'NX', next_turn(), level .. kind .. key)
    has_freed = 1
  end
end
`;

export const DROP_LINES = `
local function drop_lines()
  redis.call('UNLINK', lines, line_state, slots, turns_prefix .. 1, turns_prefix .. 2, turns_prefix .. 3)
end
`;
