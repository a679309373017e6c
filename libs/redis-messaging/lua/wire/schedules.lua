-- A stream's hash of scheduled entries, which each function takes as `hash`. Its fields are:
--
-- - `<id>`: an entry, packed as its fields, its ttl, its timing, and when it was written. Only an
--   entry with a name has a timing, and only one with a dedupe key has the time.
-- - `dedupe:<id>`: that entry's dedupe key.
-- - A timing's `name`, such as `repeat:ada`, `debounce:ada` or the own id `id:8412`: the entry's
--   id.
--
-- An own id counts for the whole stream. Any other name counts within an event type. The first
-- type to use a name gets the plain field, and each other type gets a field such as
-- `repeat.paid:ada`. For a repeat, `types:repeat:ada` lists those other fields, so that the name
-- alone finds them all. A `timed_name` is a `TimedName` of src.
local flat = require('lib.flat')

local schedules = {}

-- A cancel waits for its row in the outbox until this long after the message was due.
schedules.CANCEL_KEPT_MS = 30 * 86400000

-- The most due rows that one look at the schedule index gives.
schedules.ROWS_PER_LOOK = 500

-- Starts the value of an arrival key whose row was cancelled in the outbox. The time follows.
schedules.CANCELLED = 'cancelled'

-- Whether a field of the hash is an entry's id. Every other field has a colon.
function schedules.is_entry(field)
  return not string.find(field, ':', 1, true)
end

-- Returns an entry's fields, ttl, timing and time of writing, or nothing if there is no such entry.
function schedules.load(hash, id)
  local packed = schedules.is_entry(id) and redis.call('HGET', hash, id)
  if packed then return cmsgpack.unpack(packed) end
end

function schedules.store(hash, id, fields, ttl)
  redis.call('HSET', hash, id, cmsgpack.pack(fields, ttl))
end

function schedules.store_deduplicated(hash, id, fields, ttl, dedupe_key, written_at)
  local packed = cmsgpack.pack(fields, ttl, nil, written_at)
  redis.call('HSET', hash, id, packed, 'dedupe:' .. id, dedupe_key)
end

-- Stores an entry that has a name.
function schedules.store_named(hash, id, fields, ttl, timing)
  redis.call('HSET', hash, id, cmsgpack.pack(fields, ttl, timing), timing.name, id)
end

-- Returns the id, timing and fields of the entry under a name, or nothing.
function schedules.find_named(hash, name)
  local id = redis.call('HGET', hash, name)
  if not id then return end
  local fields, _, timing = schedules.load(hash, id)
  if fields then return id, timing, fields end
end

-- An entry with no type has the default type. If there is no default, any type may replace it.
local function has_same_type(fields, timing, timed_name)
  if not timed_name.type then return not timing.isTyped end
  local stored_type = flat.by_name(fields)[timed_name.typeField] or timed_name.defaultType
  return not stored_type or stored_type == timed_name.type
end

-- The field that a name has for its event type: the plain one, unless another type has that.
function schedules.field_for(hash, timed_name)
  if redis.call('HEXISTS', hash, timed_name.typedName) == 1 then return timed_name.typedName end
  local id, timing, fields = schedules.find_named(hash, timed_name.name)
  local is_taken = id and not has_same_type(fields, timing, timed_name)
  return is_taken and timed_name.typedName or timed_name.name
end

-- The set of the fields that other types have for a repeat's plain field.
function schedules.typed_fields(hash, name)
  return cjson.decode(redis.call('HGET', hash, 'types:' .. name) or '{}')
end

function schedules.list_typed_field(hash, name, field)
  local typed = schedules.typed_fields(hash, name)
  typed[field] = true
  redis.call('HSET', hash, 'types:' .. name, cjson.encode(typed))
end

local function unlist_typed_field(hash, field)
  local suffix = string.match(field, '^repeat%.[^:]*(:.*)')
  if not suffix then return end
  local name = 'repeat' .. suffix
  local typed = schedules.typed_fields(hash, name)
  typed[field] = nil
  if next(typed) then
    redis.call('HSET', hash, 'types:' .. name, cjson.encode(typed))
  else
    redis.call('HDEL', hash, 'types:' .. name)
  end
end

-- The key in wire/past_ids.lua for a timing's `name`, or nil if that is no own id.
function schedules.past_key_of(own_id_prefix, name)
  local id = string.match(name, '^id:(.*)')
  if not id then return nil end
  return require('wire.own_ids').key_of(own_id_prefix, id) .. require('wire.past_ids').SCHEDULE
end

-- Deletes an entry and its name. Its dedupe key stays in force.
function schedules.delete(hash, id, timing)
  redis.call('HDEL', hash, id, timing and timing.name or 'dedupe:' .. id)
end

-- Removes an entry, and frees its name or its dedupe key. Returns whether it was there.
function schedules.remove(hash, id)
  local fields, _, timing = schedules.load(hash, id)
  if not fields then return false end
  local dedupe_key = redis.call('HGET', hash, 'dedupe:' .. id)
  if dedupe_key and redis.call('GET', dedupe_key) == id then redis.call('DEL', dedupe_key) end
  if timing then unlist_typed_field(hash, timing.name) end
  schedules.delete(hash, id, timing)
  return true
end

return schedules
