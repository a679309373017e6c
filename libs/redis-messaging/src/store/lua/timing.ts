/**
 * Lua that stores a debounced message or a repeat among the scheduled entries. Each is packed as its
 * fields, its ttl and its timing. The timing's `name` is a field of the same hash, which holds the id.
 * It needs `BASICS`.
 */
export const STORE_TIMED = `
local function find_named(scheduled, name)
  local id = redis.call('HGET', scheduled, name)
  local packed = id and redis.call('HGET', scheduled, id)
  if packed then return id, (select(3, cmsgpack.unpack(packed))) end
end

local function store_named(scheduled, id, fields, ttl, timing)
  redis.call('HSET', scheduled, id, cmsgpack.pack(fields, ttl, timing), timing.name, id)
  return id
end

-- The message keeps its id, and so its row in the schedule index, whatever becomes of this caller.
local function store_debounced(scheduled, new_id, fields, ttl, terms, time)
  local id, old = find_named(scheduled, terms.name)
  local first = old and old.first or time
  local due = math.min(time + terms.delay, first + (terms.maxDelay or math.huge))
  return store_named(scheduled, id or new_id, fields, ttl, { name = terms.name, first = first, due = due })
end

-- Another recurrence takes the new id, whose row comes due at once: the old row may be a year off.
-- Returns the id, and the one that it has replaced.
local function store_repeat(scheduled, new_id, fields, ttl, terms, time)
  local id, old = find_named(scheduled, terms.name)
  if old and old.recurrence == terms.recurrence then return store_named(scheduled, id, fields, ttl, old) end
  if id then redis.call('HDEL', scheduled, id) end
  local timing = { name = terms.name, recurrence = terms.recurrence, after = math.max(time, old and old.after or 0) }
  return store_named(scheduled, new_id, fields, ttl, timing), id
end
`;

/** What makes a scheduled entry a debounced message, or a repeat. `recurrence` is JSON. */
export type TimingTerms =
  | { readonly name: string; readonly delay: number; readonly maxDelay?: number | undefined }
  | { readonly name: string; readonly recurrence: string };
