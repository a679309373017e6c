-- Copies messages out of their entries, for a state that is not stored in the stream.
local budget = require('lib.budget')
local journals = require('store.journals')
local letters = require('wire.letters')
local lists = require('lib.lists')
local refs = require('store.refs')

local contents = {}

local NO_RECORD = {}

local function is_unloaded(message)
  return not message.fields
end

-- Gives each message its `fields` and its `journal`, and `packed` if the fields are too many to
-- copy. If its entry is gone, it gets no fields and `is_trimmed`.
function contents.load(messages)
  local unloaded = lists.partition(messages, is_unloaded)
  for i, journal in ipairs(journals.read(unloaded)) do
    local message = unloaded[i]
    local entry = refs.entry(message.ref)
    local fields = entry and entry[2] or {}
    budget.spend(fields)
    local record = refs.is_redriven(message.ref) and letters.remove_record(fields) or NO_RECORD
    message.id = record['_dlq.id'] or message.id
    message.journal = (record['_dlq.steps'] or '') .. journal
    message.fields, message.packed = letters.pack_if_long(fields)
    message.packed = message.packed or record['_dlq.packed']
    message.is_trimmed = not entry or nil
  end
  return messages
end

return contents
