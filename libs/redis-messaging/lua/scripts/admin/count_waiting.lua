#!lua flags=no-writes
-- Counts a page of the messages that wait in a group. See `admin.waiting`.
--
-- The task is 'by-state', 'by-key', or 'unsettled', which leaves out the unread messages.
local call = require('store.call')
local scan = require('store.scan')
local waiting = require('admin.waiting')

local function count_state(message)
  waiting.count(message.state.name)
end

local function count_key(message)
  local key = waiting.key_of(message)
  if key then waiting.count(key) end
end

local task = call.args[1]
if task == 'by-key' then
  waiting.page(scan.BACKLOG, count_key)
else
  waiting.page(task == 'unsettled' and scan.READ or waiting.route(), count_state)
end
return waiting.reply()
