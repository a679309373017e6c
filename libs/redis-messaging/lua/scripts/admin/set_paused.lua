#!lua flags=allow-oom
-- Pauses or resumes a group. Its consumers find out at their next take.
--
-- Keys: the group's pause. Arguments: 1 to pause.
if ARGV[1] == '1' then
  redis.call('SET', KEYS[1], 1)
else
  redis.call('DEL', KEYS[1])
end
