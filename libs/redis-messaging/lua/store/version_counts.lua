-- Counts a group's unfinished messages that have begun, and its letters with steps, by version.
--
-- Only a bounded number of journals is read. A message whose journal was not read is counted under
-- every version that was seen, and under version 1.
local budget = require('lib.budget')
local call = require('store.call')
local consumers = require('wire.consumers')
local groups = require('lib.groups')
local journal = require('wire.journal')
local journals = require('store.journals')
local letter_versions = require('wire.letter_versions')
local letters = require('wire.letters')
local refs = require('store.refs')
local versions = require('wire.versions')
local walk = require('lib.walk')
local keys = declare_keys(
  'stream',
  'redriven',
  'attempts',
  'suspended',
  'waiters',
  'letters',
  'letter_counts',
  'letter_versions'
)

local version_counts = {}

local REDRIVEN_BUDGET, PENDING_BUDGET = 750, 500
-- Reading a journal is charged to the budget as half an entry.
local JOURNAL_BYTES = 4096

local counts, stranded, needed = { 0 }, 0, 0
-- The highest version of a live consumer.
local newest = 1
-- How many fields of the attempts hash belong to messages that have not been counted yet.
local fields_left

local function add(version, count)
  counts[version] = (counts[version] or 0) + count
end

-- Sets the budget. If only version 1 has been seen, the remaining messages are counted under that
-- version anyway, so fewer are read.
local function allow(entries)
  entries = table.maxn(counts) > 1 and entries or entries / 20
  budget.reset(entries)
  return entries
end

-- Returns how many of the group's letters are not in the tally yet.
local function count_letters()
  local tally, _, has_more = letter_versions.count_page(keys.letter_versions, keys.letters)
  local left = tonumber(redis.call('HGET', keys.letter_counts, call.group) or 0)
  for field, count in pairs(tally) do
    local version, group = string.match(field, '^(%d+) (.*)')
    if group == call.group then
      left = left - count
      if version ~= '0' and tonumber(count) > 0 then add(tonumber(version), count) end
    end
  end
  return has_more and math.max(left, 0) or 0
end

local function count_suspended()
  local unmarked, from, to = redis.call('HLEN', keys.suspended), versions.range_of_marks()
  while true do
    local member = redis.call('ZRANGE', keys.waiters, from, to, 'BYLEX', 'LIMIT', 0, 1)[1]
    if not member then break end
    local version = tonumber(string.match(member, '%d+', #versions.MARK + 1))
    local mark = versions.mark(version)
    local count = redis.call('ZLEXCOUNT', keys.waiters, '[' .. mark, '(' .. mark .. ':')
    add(version, count)
    unmarked, from = unmarked - count, '[' .. mark .. ':'
  end
  add(1, math.max(unmarked, 0))
end

-- The source stream's consumers. Those with running or delayed messages come first, since few of
-- the other messages have begun.
local function list_holders()
  local holders = {}
  for _, holder in ipairs(groups.consumers_of(keys.stream, call.group)) do
    if not consumers.is_reserved(holder.name) then
      holder.version = consumers.version_of(holder.name)
      add(holder.version, 0)
      local is_live = holder.idle <= consumers.lease_of(holder.name, 0)
      if is_live then newest = math.max(newest, holder.version) end
    end
    local has_begun = holder.version or holder.name == consumers.DELAYED
    table.insert(holders, has_begun and 1 or #holders + 1, holder)
  end
  return holders
end

-- Mirrors `versionOf` in src/workflow. `otherwise` is the version of a message that has never run.
local function decide(text, has_run, otherwise)
  return versions.of(text) or journal.number_of(text, 'tried') or has_run and 1 or otherwise
end

-- The version that a pending message with this journal is counted under, or nil.
function version_counts.version_of(message, text)
  local is_held = not consumers.is_reserved(message.consumer)
  local otherwise = refs.is_redriven(message.ref) and 1
    or is_held and consumers.version_of(message.consumer)
  return decide(text, redis.call('HEXISTS', keys.attempts, message.ref) == 1, otherwise) or nil
end

local function count_message(ref, earlier_lines, otherwise)
  local text = journals.read({ { ref = ref } })[1]
  local has_run = redis.call('HEXISTS', keys.attempts, ref) == 1
  fields_left = fields_left - (has_run and 1 or 0) - journals.count_fields(ref, text)
  budget.spend_bytes(JOURNAL_BYTES + #text)
  text = earlier_lines .. text
  local stored = versions.of(text)
  local version = stored or decide(text, has_run, otherwise)
  if version then add(version, 1) end
  if stored and stored > newest then
    stranded, needed = stranded + 1, math.max(needed, stored)
  end
end

-- Counts the messages in the redriven stream. Returns how many were left unread.
local function count_redriven()
  local left = redis.call('XLEN', keys.redriven)
  allow(REDRIVEN_BUDGET)
  walk.stream(keys.redriven, '-', '+', function(id, fields)
    count_message(refs.of_redriven(id), letters.get(fields, 'steps'), 1)
    left = left - 1
  end)
  return left
end

-- Counts the pending messages. Returns how many were left unread, in total and by the version of
-- the process that holds them.
local function count_pending(holders)
  local total_left, left_by_version, room = 0, {}, math.ceil(2 * allow(PENDING_BUDGET))
  for _, holder in ipairs(holders) do
    local left = holder.pending
    if left > 0 and fields_left > 0 and budget.is_left() then
      local rows = redis.call('XPENDING', keys.stream, call.group, '-', '+', room, holder.name)
      for _, row in ipairs(rows) do
        if fields_left <= 0 or not budget.is_left() then break end
        count_message(row[1], '', holder.version)
        left, room = left - 1, room - 1
      end
    end
    total_left = total_left + left
    if holder.version then
      left_by_version[holder.version] = (left_by_version[holder.version] or 0) + left
    end
  end
  return total_left, left_by_version
end

-- Returns the counts by version, how many messages can't run because they need a higher version
-- than any live consumer has, and the highest version that those messages need.
function version_counts.take()
  local unknown = count_letters()
  count_suspended()
  local holders = list_holders()
  fields_left = redis.call('HLEN', keys.attempts)
  unknown = unknown + count_redriven()
  local pending_left, held_left = count_pending(holders)
  for version, count in pairs(counts) do
    -- A pending message may have begun only if it has a field in the attempts hash, or if a process
    -- still holds it.
    local may_have_begun = math.max(fields_left, 0) + (held_left[version] or 0)
    counts[version] = count + unknown + math.min(pending_left, may_have_begun)
  end
  return counts, stranded, needed
end

return version_counts
