#!lua flags=allow-oom
-- Publishes a batch of messages, which costs the client far less than a command for each.
--
-- Keys: the routing key, which only picks the node. Arguments: a channel and a message, for each.
-- Result: for each, the subscriptions that it reached, or the text of Redis's refusal.
-- @read-mostly
local results = {}
for i = 1, #ARGV, 2 do
  local result = redis.pcall('PUBLISH', ARGV[i], ARGV[i + 1])
  results[#results + 1] = type(result) == 'table' and result.err or result
end
return results
