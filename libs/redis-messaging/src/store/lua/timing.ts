/**
 * Lua that finds a debounced message or a repeat among the scheduled entries. Each is packed as its
 * fields, its ttl and its timing. The timing's `name` is a field of the same hash, which holds the id.
 *
 * A name counts within an event type. The first type to use a name gets the plain field, such as
 * `repeat:ada`, and each other type gets a field such as `repeat.paid:ada`. For a repeat,
 * `types:repeat:ada` lists those other fields, so that the name alone finds them all.
 *
 * It needs `BASICS`.
 */
export const FIND_TIMED = `
local function find_named(scheduled, name)
  local id = redis.call('HGET', scheduled, name)
  local packed = id and redis.call('HGET', scheduled, id)
  if not packed then return end
  local fields, _, timing = cmsgpack.unpack(packed)
  return id, timing, fields
end

-- An entry with no type has the default type. If there is no default, any type may replace the entry.
local function has_same_type(fields, timing, terms)
  if not terms.type then return not timing.isTyped end
  return (by_name(fields)[terms.typeField] or terms.defaultType or terms.type) == terms.type
end

local function field_for(scheduled, terms)
  if redis.call('HEXISTS', scheduled, terms.typedName) == 1 then return terms.typedName end
  local id, timing, fields = find_named(scheduled, terms.name)
  return (not id or has_same_type(fields, timing, terms)) and terms.name or terms.typedName
end

local function typed_fields(scheduled, name)
  return cjson.decode(redis.call('HGET', scheduled, 'types:' .. name) or '{}')
end
`;

/** Lua that stores a debounced message or a repeat. It needs `BASICS`. */
export const STORE_TIMED: string = `${FIND_TIMED}
local function store_named(scheduled, id, fields, ttl, timing)
  redis.call('HSET', scheduled, id, cmsgpack.pack(fields, ttl, timing), timing.name, id)
  return id
end

-- The message keeps its id, and so its row in the schedule index, whatever becomes of this caller.
local function store_debounced(scheduled, new_id, fields, ttl, terms, time)
  local name = field_for(scheduled, terms)
  local id, old = find_named(scheduled, name)
  local first = old and old.first or time
  local due = math.min(time + terms.delay, first + (terms.maxDelay or math.huge))
  return store_named(scheduled, id or new_id, fields, ttl, { name = name, isTyped = terms.isTyped, first = first, due = due })
end

-- Another recurrence takes the new id, whose row comes due at once: the old row may be a year off.
-- Returns the id, and the one that it has replaced.
local function store_repeat(scheduled, new_id, fields, ttl, terms, time)
  local name = field_for(scheduled, terms)
  local id, old = find_named(scheduled, name)
  if old and old.recurrence == terms.recurrence then
    old.isTyped = terms.isTyped
    return store_named(scheduled, id, fields, ttl, old)
  end
  if id then redis.call('HDEL', scheduled, id) end
  if name ~= terms.name then
    local typed = typed_fields(scheduled, terms.name)
    typed[name] = true
    redis.call('HSET', scheduled, 'types:' .. terms.name, cjson.encode(typed))
  end
  local timing = { name = name, isTyped = terms.isTyped, recurrence = terms.recurrence, after = math.max(time, old and old.after or 0) }
  return store_named(scheduled, new_id, fields, ttl, timing), id
end
`;

/** Lua that removes a scheduled entry, and frees its name or its `dedupeKey`. It needs `FIND_TIMED`. */
export const REMOVE_SCHEDULED = `
local function unlist_typed_field(scheduled, field)
  local name = string.match(field, '^repeat%.[^:]*(:.*)')
  if not name then return end
  local typed = typed_fields(scheduled, 'repeat' .. name)
  typed[field] = nil
  if next(typed) then return redis.call('HSET', scheduled, 'types:repeat' .. name, cjson.encode(typed)) end
  redis.call('HDEL', scheduled, 'types:repeat' .. name)
end

-- Returns whether the entry was there.
local function remove_scheduled(scheduled, id)
  -- The fields with a colon are no entries.
  local packed = not string.find(id, ':', 1, true) and redis.call('HGET', scheduled, id)
  if not packed then return false end
  local _, _, timing = cmsgpack.unpack(packed)
  local dedupe_key = redis.call('HGET', scheduled, 'dedupe:' .. id)
  if dedupe_key and redis.call('GET', dedupe_key) == id then redis.call('DEL', dedupe_key) end
  if timing then unlist_typed_field(scheduled, timing.name) end
  redis.call('HDEL', scheduled, id, timing and timing.name or 'dedupe:' .. id)
  return true
end
`;
