-- A signal's hash. A send has `at` in epoch µs, `until` in epoch ms and `payload`, and counts for
-- a wait that began by `until`. If the signal is sent again after that, the older send moves to
-- `earlier`, since a wait may still need it.
--
-- A sender finds suspended waiters in their group's index. For any other waiter, `awaited` holds
-- the deadline.
local signals = {}

-- A message that waits for a signal may be paused or a dead letter, so the signal stays this long.
local AWAITED_LIFE_MS = '2592000000'
-- Of the older sends, the first is kept, and then the latest, up to this many in all.
local EARLIER_SENDS = 16

function signals.keep(key)
  redis.call('PEXPIRE', key, AWAITED_LIFE_MS, 'GT')
end

-- What a sender needs to know of a signal's hash at `time`.
function signals.load(key, time)
  local kept_until, awaited_until, at, early_at =
    unpack(redis.call('HMGET', key, 'until', 'awaited', 'at', 'early'))
  return {
    exists = kept_until or awaited_until,
    was_sent = kept_until,
    counts = tonumber(kept_until or 0) >= time,
    is_early = at and at == early_at,
    is_awaited = tonumber(awaited_until or 0) >= time,
  }
end

-- How long the sends of one moment last. It is text, so that a batch formats it once.
function signals.lifetime_of(time, keep_for)
  return {
    kept_until = string.format('%d', time + keep_for),
    life = string.format('%d', keep_for),
    awaited_life = string.format('%d', math.max(keep_for, tonumber(AWAITED_LIFE_MS))),
  }
end

-- Stores a send. `old` is from `signals.load`, and may be nil if the hash doesn't exist.
function signals.store(key, at, payload, lifetime, old, has_suspended_waiter)
  at = string.format('%d', at)
  redis.call('HSET', key, 'at', at, 'until', lifetime.kept_until, 'payload', payload)
  local is_awaited = has_suspended_waiter or old and old.is_awaited
  local life = is_awaited and lifetime.awaited_life or lifetime.life
  if old and old.exists then return redis.call('PEXPIRE', key, life, 'GT') end
  redis.call('PEXPIRE', key, life)
end

-- Marks the latest send as one that went ahead of its turn.
function signals.mark_early(key)
  redis.call('HSET', key, 'early', redis.call('HGET', key, 'at'))
end

-- Makes the latest send last as long as a new one would.
function signals.renew(key, lifetime)
  redis.call('HSET', key, 'until', lifetime.kept_until)
  redis.call('PEXPIRE', key, lifetime.life, 'GT')
end

function signals.replace_payload(key, payload)
  redis.call('HSET', key, 'payload', payload)
end

-- Notes a waiter that is not suspended. Times are in epoch ms.
function signals.note_waiter(key, deadline, time)
  if tonumber(redis.call('HGET', key, 'awaited') or 0) >= deadline then return end
  local life = string.format('%d', deadline - time + 1)
  redis.call('HSET', key, 'awaited', string.format('%d', deadline))
  if redis.call('PEXPIRE', key, life, 'NX') == 0 then redis.call('PEXPIRE', key, life, 'GT') end
end

-- The first send that counts for a wait that began at `since`. Returns its time, and its payload
-- unless it is the latest send.
function signals.first_send(key, since)
  local at, kept_until, earlier = unpack(redis.call('HMGET', key, 'at', 'until', 'earlier'))
  if earlier then
    for _, send in ipairs(cmsgpack.unpack(earlier)) do
      local send_at, send_kept_until, payload = unpack(send)
      if tonumber(send_kept_until) >= since then return tonumber(send_at), payload end
    end
  end
  if at and tonumber(kept_until) >= since then return tonumber(at) end
end

-- Moves the latest send to `earlier`. A correction replaces the payload of every earlier send.
function signals.keep_earlier_send(key, correction)
  local at, kept_until, payload, packed =
    unpack(redis.call('HMGET', key, 'at', 'until', 'payload', 'earlier'))
  local earlier = packed and cmsgpack.unpack(packed) or {}
  if #earlier == EARLIER_SENDS then table.remove(earlier, 2) end
  earlier[#earlier + 1] = { at, kept_until, payload }
  for _, send in ipairs(correction and earlier or {}) do
    send[3] = correction
  end
  redis.call('HSET', key, 'earlier', cmsgpack.pack(earlier))
end

return signals
