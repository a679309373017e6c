/** The "id" of a schedule that was cancelled while it was in the outbox, and the start of its arrival key's value. */
export const CANCELLED = 'cancelled';

/** Lua that adds an entry, stamped with its expiry where it has one. */
export const ADD_ENTRY = `
local function add_entry(stream, fields, expires_at)
  if expires_at then
    fields[#fields + 1] = '_expires'
    fields[#fields + 1] = string.format('%d', math.max(expires_at, 1e11))
  end
  return redis.call('XADD', stream, '*', unpack(fields))
end
`;
