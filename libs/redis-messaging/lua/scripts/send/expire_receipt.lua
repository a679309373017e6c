#!lua flags=allow-oom
-- Lets a relay's receipt expire, unless a later batch, which may be unfinished, has replaced it.
--
-- Keys: the receipt. Arguments: the batch's number, and the receipt's life in ms.
local receipt = redis.call('GET', KEYS[1])
if receipt and tonumber(string.match(receipt, '^%d+')) <= tonumber(ARGV[1]) then
  redis.call('PEXPIRE', KEYS[1], ARGV[2])
end
