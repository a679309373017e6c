/** Lua that goes through a stream within the call's budget, however large its entries are. */
export const WALK = `
-- Calls visit(id, fields) for each entry until it returns true. Returns where to go on from, or
-- false once the range is exhausted.
local function walk(key, from, to, visit)
  while true do
    local entry = redis.call('XRANGE', key, from, to, 'COUNT', 1)[1]
    if not entry then return false end
    from = '(' .. entry[1]
    spend(entry[2])
    if visit(entry[1], entry[2]) or budget <= 0 then return from end
  end
end

-- A field of a dead letter's record, which comes after the entry's own fields, and the value's place.
local function recorded(fields, name)
  for i = #fields - 1, 1, -2 do
    if fields[i] == '_dlq.' .. name then return fields[i + 1], i + 1 end
    if fields[i] == '_dlq.id' then break end
  end
  return ''
end
`;

/** Lua that reads one stream backwards. Asked for what lies before a stream's first entry, Redis walks through all of it. */
export const NEWEST_UP_TO = `
local oldest_id
-- The bound is '+', an id, or '(' and an id.
local function newest_up_to(key, bound, floor)
  oldest_id = oldest_id or (redis.call('XRANGE', key, '-', '+', 'COUNT', '1')[1] or {})[1]
  if not oldest_id or bound ~= '+' and (bound == '(' .. oldest_id or is_before(bound, oldest_id)) then return nil end
  return redis.call('XREVRANGE', key, bound, floor, 'COUNT', '1')[1]
end
`;

/** Lua that goes through a hash within the call's budget. */
export const SCAN_HASH = `
-- Calls visit(field, value) for each, from a cursor ('' at first). Returns the next one, or false at the end.
local function scan_hash(key, cursor, visit, is_full)
  repeat
    local reply = redis.call('HSCAN', key, cursor == '' and '0' or cursor, 'COUNT', 10)
    cursor = reply[1] ~= '0' and reply[1]
    spend()
    for i = 1, #reply[2], 2 do
      spend({ reply[2][i + 1] })
      visit(reply[2][i], reply[2][i + 1])
    end
  until not cursor or budget <= 0 or is_full and is_full()
  return cursor
end
`;
