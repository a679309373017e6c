/** Lua that tells whether a `@Repeat`'s group is missing, or has a tick that it has not finished. */
export const HAS_UNFINISHED = `
local function has_unfinished(key, name, its_suspended, its_redriven)
  local found = find_group(key, name)
  if not found or found.pending + redis.call('HLEN', its_suspended) + redis.call('XLEN', its_redriven) > 0 then return true end
  return redis.call('XRANGE', key, '(' .. found['last-delivered-id'], '+', 'COUNT', 1)[1] ~= nil
end
`;
