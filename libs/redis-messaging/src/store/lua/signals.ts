/** A signal that a message waits for is kept at least this long, since that message may be paused or a dead letter. */
const AWAITED_LIFE_MS = 30 * 86_400_000;
/** Of the sends that later ones have followed, the first is kept, and the latest up to this many. */
const EARLIER_SENDS = 16;

/**
 * Lua for a signal's hash. A send has `at` in epoch µs, `until` in epoch ms and `payload`, and counts
 * for a wait that began by `until`. If a wait needs it after that, a new send moves it to `earlier`.
 *
 * A sender finds suspended waiters in their group's `waiters`. For any other waiter, `awaited` holds the deadline.
 */
export const SIGNALS = `
local function keep_signal(key)
  redis.call('PEXPIRE', key, '${AWAITED_LIFE_MS}', 'GT')
end
local function note_waiter(key, deadline, time)
  if tonumber(redis.call('HGET', key, 'awaited') or 0) >= deadline then return end
  local life = string.format('%d', deadline - time + 1)
  redis.call('HSET', key, 'awaited', string.format('%d', deadline))
  if redis.call('PEXPIRE', key, life, 'NX') == 0 then redis.call('PEXPIRE', key, life, 'GT') end
end
-- The first send that counts for a wait that began at \`since\`: its time, and its payload unless it is the latest.
local function first_send(key, since)
  local at, kept_until, earlier = unpack(redis.call('HMGET', key, 'at', 'until', 'earlier'))
  for _, send in ipairs(earlier and cmsgpack.unpack(earlier) or {}) do
    if tonumber(send[2]) >= since then return tonumber(send[1]), send[3] end
  end
  if at and tonumber(kept_until) >= since then return tonumber(at) end
end
-- Called before a new send takes the place of one whose time is over. A correction replaces every payload.
local function keep_earlier_send(key, correction)
  local at, kept_until, payload, packed = unpack(redis.call('HMGET', key, 'at', 'until', 'payload', 'earlier'))
  local earlier = packed and cmsgpack.unpack(packed) or {}
  if #earlier == ${EARLIER_SENDS} then table.remove(earlier, 2) end
  earlier[#earlier + 1] = { at, kept_until, payload }
  for _, send in ipairs(earlier) do send[3] = correction or send[3] end
  redis.call('HSET', key, 'earlier', cmsgpack.pack(earlier))
end
`;
