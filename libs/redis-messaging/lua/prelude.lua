-- The bundler puts this in front of every script.
--
-- Redis 7.2.0 to 7.2.4 pass a Lua number that ends in eight zeros to a command as `8.64e+10`, which
-- is no integer. On those versions, this puts a `redis` in scope that writes such numbers in full.
-- Valkey gives itself the same version number, and has no such bug.
local redis = redis
if
  (redis.REDIS_VERSION_NUM or 0) >= 0x70200
  and redis.REDIS_VERSION_NUM <= 0x70204
  and not redis.VALKEY_VERSION
then
  local function in_full(call)
    return function(...)
      local count, values = select('#', ...), { ... }
      for i = 2, count do
        local value = values[i]
        if type(value) == 'number' and value ~= 0 and value % 1e8 == 0 then
          values[i] = string.format('%.0f', value)
        end
      end
      return call(unpack(values, 1, count))
    end
  end
  local calls = { call = in_full(redis.call), pcall = in_full(redis.pcall) }
  redis = setmetatable(calls, { __index = redis }) -- luacheck: ignore 311
end
