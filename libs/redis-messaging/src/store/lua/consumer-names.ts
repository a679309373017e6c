/** The reserved consumer that holds entries while they wait for a retry. */
export const RETRYING = '_retrying';
/** The reserved consumer that holds entries which any process may start now. */
export const RELEASED = '_released';
/** The reserved consumer that holds an ordered group's entries while their key is busy. */
export const WAITING = '_waiting';

/** The reserved consumer that holds the entries of a group's lines. */
export const QUEUED = '_queued';

/** Lua that reads a consumer's name. */
export const CONSUMER_NAMES = `
-- Our names end with their lease. Another program's consumer gets the fallback.
local function lease_of(name, fallback)
  return tonumber(string.match(name, ':lease=(%d+)$')) or fallback
end

local function version_of_consumer(name)
  return tonumber(string.match(name, ':version=(%d+):lease=%d+$')) or 1
end

local function is_reserved(name)
  return name == '${RETRYING}' or name == '${RELEASED}' or name == '${WAITING}' or name == '${QUEUED}'
end
`;

/** Lua that tells whether a group has a consumer that was heard of within its lease. It needs `BASICS` and `CONSUMER_NAMES`. */
export const LIVE_CONSUMER = `
local function has_live_consumer(name, fallback_lease)
  for _, flat in ipairs(redis.call('XINFO', 'CONSUMERS', stream, name)) do
    local consumer = by_name(flat)
    if not is_reserved(consumer.name) and consumer.idle <= lease_of(consumer.name, fallback_lease) then return true end
  end
  return false
end
`;
