#!lua flags=no-writes
-- Finds the children that wait for an ordered key while an ancestor holds another key. It looks
-- only at the group's oldest jobs that have not run, since a deadlocked job is soon among the
-- oldest.
--
-- Result: a `BlockedChild` for each.
local blocked = require('states.blocked')
local budget = require('lib.budget')
local call = require('store.call')
local entries = require('wire.entries')
local find = require('store.find')
local flat = require('lib.flat')
local jobs = require('store.jobs')
local ordered_keys = require('store.ordered_keys')
local parent_link = require('admin.parent_link')
local refs = require('store.refs')
local keys = declare_keys('open_jobs')

local MAX_JOBS, MAX_FIELDS, MAX_KEY_BYTES = 200, 100, 1000

-- Only the group's consumers know which field it is ordered by, so any field may have the key.
local function busy_key_in(fields)
  local key = entries.key_of(fields)
  if key and ordered_keys.is_busy(key) then return key end
  for i = 2, math.min(#fields, MAX_FIELDS), 2 do
    if #fields[i] < MAX_KEY_BYTES and ordered_keys.is_busy(fields[i]) then return fields[i] end
  end
end

local function awaited_key_of(id)
  local is_follower = find.at(id, id).state == blocked and not ordered_keys.held_by(id)
  local entry = is_follower and refs.entry(id)
  local fields = entry and entry[2]
  budget.spend(fields)
  return fields and flat.by_name(fields)[entries.JOB_HELD_KEYS] and busy_key_in(fields)
end

local children = {}
if not ordered_keys.are_in_use() then return call.reply(children) end
local oldest = redis.call('ZRANGE', keys.open_jobs, 0, '(inf', 'BYSCORE', 'LIMIT', 0, MAX_JOBS)
for _, id in ipairs(oldest) do
  if not budget.is_left() then break end
  local key = awaited_key_of(id)
  local link = key and parent_link(jobs.attach({ { id = id } })[1].job)
  if link then children[#children + 1] = { key, link } end
end
return call.reply(children)
