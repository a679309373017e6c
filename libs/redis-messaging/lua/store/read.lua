-- Reads entries that the group has never read. Each function returns a `ReadReply`.
local budget = require('lib.budget')
local claims = require('store.claims')
local entries = require('wire.entries')
local lost = require('store.lost')
local skipped = require('store.skipped')
local keys = declare_keys('stream', 'paused', 'tripped', 'list')

local read = {}

local is_trial = false

-- An open breaker stops reads as a pause does.
local function is_paused()
  return not is_trial and redis.call('EXISTS', keys.paused, keys.tripped) > 0
end

-- For the read of a trial, in a group that is not paused.
function read.ignore_breaker()
  is_trial = true
end

-- Delivers up to `room` entries to a consumer. `admit(entry)` may hold an entry back.
function read.stream(room, consumer, admit)
  if is_paused() then return { {}, 'paused' } end
  local group, admitted = lost.check(), {}
  local position, may_skip = group['last-delivered-id'], true
  local read_count, is_caught_up = 0, false
  while #admitted < room and budget.is_left() and not is_caught_up do
    local count = budget.page_size(room - #admitted)
    local ahead = may_skip and skipped.ahead(position, count, group.pending > 0) or {}
    may_skip = next(ahead) ~= nil
    local page = claims.read_new(keys.stream, count, consumer)
    for i = 1, #page do
      local entry = page[i]
      position = entry[1]
      budget.spend(entry[2])
      -- `ahead` is limited to `count` ids, and some may be of trimmed entries. So the read can go
      -- past the last of them, and a later entry must be checked on its own.
      if ahead[position] or may_skip and skipped.has(position) then
        skipped.give_back(position, ahead[position])
      elseif not admit or admit(entry) then
        admitted[#admitted + 1] = entry
      end
    end
    read_count, is_caught_up = read_count + #page, #page < count
  end
  if group.must_count and read_count > 0 then lost.count_read(group, position, read_count) end
  if is_caught_up then return { admitted, 'caught-up', position } end
  return { admitted, (may_skip or group.must_count) and 'skipping' or 'behind', position }
end

-- Moves jobs from a list into its private stream, and reads them there. From then on each is an
-- entry like any other, with a lease. A job leaves the list only after the stream has it.
function read.list(room, consumer)
  if is_paused() then return { {}, 'paused' } end
  local found = claims.read_new(keys.stream, room, consumer)
  while #found < room and budget.is_left() do
    local job = redis.call('LINDEX', keys.list, -1)
    if not job then return { found, 'caught-up' } end
    budget.spend({ job })
    redis.call('XADD', keys.stream, '*', entries.QUEUE_JOB, job)
    redis.call('RPOP', keys.list)
    found[#found + 1] = claims.read_new(keys.stream, 1, consumer)[1]
  end
  return { found, 'behind' }
end

return read
