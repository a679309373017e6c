/** Lua for the record of an unfinished message's failures and crashes. See `History`. */
export const HISTORY = `
local function history_of(ref)
  return cjson.decode(redis.call('HGET', history, ref) or '{}')
end

local function save_history(ref, record)
  redis.call('HSET', history, ref, cjson.encode(record))
end
`;

/**
 * Lua for a message's step results, which are lines in the field `steps:<ref>`. A field can only be
 * rewritten whole, so once it has many lines and bytes, each further line gets a field of its own
 * until the run ends.
 */
export const STEPS = `
local LONG_STEPS, MANY_STEPS = 4096, 32

local function has_many_lines(steps)
  local at = 0
  for _ = 1, MANY_STEPS do at = at and string.find(steps, '\\n', at + 1, true) end
  return at ~= nil
end

local function add_step(ref, line)
  local field = 'steps:' .. ref
  local length = redis.call('HSTRLEN', history, field)
  local is_long = length >= LONG_STEPS
  if not (is_long and redis.call('HEXISTS', history, field .. ':count') == 1) then
    local steps = length > 0 and redis.call('HGET', history, field) or ''
    if not (is_long and has_many_lines(steps)) then
      if #steps + #line >= LONG_STEPS then redis.call('HDEL', history, field .. ':count') end
      return redis.call('HSET', history, field, steps .. line)
    end
  end
  redis.call('HSET', history, field .. ':' .. redis.call('HINCRBY', history, field .. ':count', 1), line)
end

-- Returns all the lines, and how many of them have a field of their own.
local function steps_of(ref)
  local field = 'steps:' .. ref
  local written = { redis.call('HGET', history, field) or '' }
  if #written[1] < LONG_STEPS then return written[1], 0 end
  for n = 1, tonumber(redis.call('HGET', history, field .. ':count') or 0) do
    written[n + 1] = redis.call('HGET', history, field .. ':' .. n) or ''
  end
  return table.concat(written), #written - 1
end

local function drop_step_fields(ref, count)
  for n = 1, count do redis.call('HDEL', history, 'steps:' .. ref .. ':' .. n) end
  redis.call('HDEL', history, 'steps:' .. ref .. ':count')
end

-- Between runs, all the lines are in the one field.
local function join_steps(ref)
  if redis.call('HEXISTS', history, 'steps:' .. ref .. ':count') == 0 then return end
  local steps, count = steps_of(ref)
  redis.call('HSET', history, 'steps:' .. ref, steps)
  drop_step_fields(ref, count)
end
`;
