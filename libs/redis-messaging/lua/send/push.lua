-- Pushes jobs onto a queue's list.
--
-- Values: the jobs. Result: the list's length with that job.
local push = {}

function push.apply(run)
  local length, lengths = redis.call('LPUSH', KEYS[1], unpack(ARGV, run.first, run.last)), {}
  for i = 1, run.size do
    lengths[i] = string.format('%d', length - run.size + i)
  end
  return lengths
end

return push
