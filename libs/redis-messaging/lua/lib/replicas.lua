local replicas = {}

-- Writes to a hash and leaves it as it was, so that a WAIT after the script covers what it read.
function replicas.touch(hash)
  redis.call('HSET', hash, '', '')
  redis.call('HDEL', hash, '')
end

return replicas
