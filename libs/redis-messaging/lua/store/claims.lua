-- Hands a group's entries to a consumer.
local budget = require('lib.budget')
local call = require('store.call')
local refs = require('store.refs')
local keys = declare_keys('letters')

local claims = {}

local has_checked_letters = false

-- XCLAIM drops the row of a trimmed entry. Such a message gets `is_trimmed`, and `transition` then
-- makes it a dead letter.
local function claim(messages, consumer, with_fields)
  -- If the dead-letter key has the wrong type, fail now, before XCLAIM drops any row.
  has_checked_letters = has_checked_letters or redis.call('XLEN', keys.letters)
  for _, part in ipairs(refs.by_stream(messages)) do
    if not with_fields then part.ids[#part.ids + 1] = 'JUSTID' end
    local claimed, at =
      redis.call('XCLAIM', part.key, call.group, consumer, '0', unpack(part.ids)), 1
    for i = 1, #part.messages do
      local message, found = part.messages[i], claimed[at]
      if found and (with_fields and found[1] or found) == part.ids[i] then
        message.consumer, at = consumer, at + 1
        if with_fields then
          message.count, message.entry = message.count + 1, found[2]
          budget.spend(message.entry)
        end
      else
        message.is_trimmed = true
      end
    end
  end
end

-- Moves pending entries to a consumer. Their delivery counts stay as they are.
function claims.move(messages, consumer)
  claim(messages, consumer, false)
end

-- Like `claims.move`, but counts as a new delivery. Each message gets its new `count`, and its
-- fields as `entry`.
function claims.deliver(messages, consumer)
  claim(messages, consumer, true)
end

-- Delivers entries that the group has never read, and returns each as { id, fields }.
function claims.read_new(key, count, consumer)
  count = string.format('%d', count)
  local read =
    redis.call('XREADGROUP', 'GROUP', call.group, consumer, 'COUNT', count, 'STREAMS', key, '>')
  return read and read[1][2] or {}
end

return claims
