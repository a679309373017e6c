-- Whether the calling consumer will run a message that it has been delivered. It won't if the
-- message has expired, has a type that the handler lacks, or is another group's dead letter.
--
-- The consumer makes that decision itself. This check only keeps such a message from counting
-- against its key's rate limit, or from using up a low priority's turn. `types` are the handler's
-- `HandledTypes`, if its stream has types.
local call = require('store.call')
local clock = require('lib.clock')
local entries = require('wire.entries')
local flat = require('lib.flat')
local ids = require('lib.ids')
local journals = require('store.journals')
local letters = require('wire.letters')
local refs = require('store.refs')
local keys = declare_keys('stream')

-- The consumer's estimate of the time is a little behind, so it may run a message that has only
-- just expired. This margin makes sure that such a run is counted.
local CLOCK_MARGIN_MS = 100

local function expiry_of(ref, fields)
  local request = fields[entries.JOB_GROUP] == call.group and fields[entries.JOB_REQUEST]
  local timeout = request and tonumber(string.match(request, '%S+$') or '')
  return timeout and ids.time_of(ref) + timeout or tonumber(fields['_expires'] or '')
end

return function(message, types)
  local fields = flat.by_name(message.entry)
  local name = types and (fields[types.field] ~= '' and fields[types.field] or types.default)
  if name and not types.handled[name] then return false end
  if refs.is_redriven(message.ref) then return true end
  if fields['_dlq.group'] and letters.is_letter_stream(keys.stream) then
    return fields['_dlq.group'] == call.group
  end
  local expiry = expiry_of(message.ref, fields)
  local has_expired = expiry and expiry + CLOCK_MARGIN_MS < clock.now()
  return not has_expired or journals.read({ message })[1] ~= ''
end
