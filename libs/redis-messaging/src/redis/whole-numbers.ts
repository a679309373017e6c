/**
 * Redis 7.2.0 to 7.2.4 pass a Lua number that ends in eight zeros to a command as `8.64e+10`, which is
 * no integer. On those versions, this Lua puts a `redis` in scope that writes such numbers in full.
 * Valkey gives itself the same version number, and has no such bug.
 *
 * It is one line, so that errors keep their line numbers.
 */
export const WHOLE_NUMBERS: string = `
local redis = redis
if (redis.REDIS_VERSION_NUM or 0) >= 0x70200 and redis.REDIS_VERSION_NUM <= 0x70204 and not redis.VALKEY_VERSION then
  local function in_full(call)
    return function(...)
      local count, values = select('#', ...), { ... }
      for i = 2, count do
        if type(values[i]) == 'number' and values[i] ~= 0 and values[i] % 1e8 == 0 then values[i] = string.format('%.0f', values[i]) end
      end
      return call(unpack(values, 1, count))
    end
  end
  redis = setmetatable({ call = in_full(redis.call), pcall = in_full(redis.pcall) }, { __index = redis })
end
`.replace(/\n */g, ' ');

/** Puts `WHOLE_NUMBERS` at the start of a script, after its shebang, unless the script has it. */
export function withWholeNumbers(lua: string): string {
  return lua.includes(WHOLE_NUMBERS) ? lua : lua.replace(/^(#!.*\n)?/, `$&${WHOLE_NUMBERS}`);
}
