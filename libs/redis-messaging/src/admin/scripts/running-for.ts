/** Lua that finds for how long a consumer has run a message. Renewing a lease resets the idle time, so it asks the consumer's `Activity`. */
export const RUNNING_FOR = `
local reports = {}
local function running_for(activity, ref, row)
  reports[row[2]] = reports[row[2]] or cjson.decode(redis.call('HGET', activity, row[2]) or '{"started":{}}')
  local started = reports[row[2]].started[ref]
  return math.max(row[3], started and now() - started or 0)
end
`;
