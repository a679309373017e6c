-- Rebuilds what another program has deleted or acknowledged, a little at each sweep.
local call = require('store.call')
local clock = require('lib.clock')
local consumers = require('wire.consumers')
local ordered_keys = require('store.ordered_keys')
local pending = require('store.pending')
local keys = declare_keys('retries')

local rebuild = {}

-- A retry whose due time is gone would wait for ever. This checks a page of a stream's `total`
-- retries, after `cursor` if that is given. It returns the next cursor, and whether to go on at
-- once.
function rebuild.due_times(stream, cursor, total)
  local delayed, size, restored = require('states.delayed'), cursor and 200 or 1000, 0
  local from = cursor and cursor ~= '' and '(' .. cursor or '-'
  local rows = redis.call('XPENDING', stream.key, call.group, from, '+', size, consumers.DELAYED)
  for _, row in ipairs(rows) do
    restored = restored + delayed.restore(stream.mark .. row[1], clock.now())
  end
  if #rows < size then return '', false end
  return rows[size][1], restored > 0 or total > redis.call('ZCARD', keys.retries)
end

-- If there are more due times than the `total` of waiting retries, this samples the due times for
-- retries whose entry and pending row were deleted, and ends them. Returns whether it found any.
function rebuild.deleted_retries(total)
  if redis.call('ZCARD', keys.retries) <= total then return false end
  local recovery, has_found = require('store.recovery'), false
  for _, ref in ipairs(redis.call('ZRANDMEMBER', keys.retries, 50)) do
    if not pending.row(ref) and recovery.was_deleted(ref) then
      recovery.end_unlisted(ref)
      has_found = true
    end
  end
  return has_found
end

-- A head that another program acknowledged, or that lost its due time, would block its key for
-- ever.
function rebuild.heads()
  for _, id in ipairs(ordered_keys.sample_heads(20)) do
    local row = pending.row(id)
    if not row then
      require('store.recovery').end_unlisted(id)
    elseif row.consumer == consumers.BLOCKED then
      require('states.delayed').restore(id, clock.now())
    end
  end
end

return rebuild
