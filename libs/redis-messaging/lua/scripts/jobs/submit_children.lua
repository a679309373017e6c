#!lua flags=allow-oom
-- Submits a page of a set's children, each once. A child that failed before its parent's redrive
-- keeps its id and the steps of its letter. It gets the new payload, which may name a step that was
-- done again.
--
-- It runs at `maxmemory` too, since a parent frees its memory only once its children have run. The
-- parent's consumer bounds the growth.
--
-- Arguments: the set's token and size, the `ParentAddress` as JSON, the first index, and the
-- children's `JobOptions` as JSON with no index or key. Then, for each child, its number of values,
-- an `EarlierChild` as JSON ('' for none), and its entry's values, which end with its place.
-- Result: 1, or nil if there is no such group.
local call = require('store.call')
local child_generations = require('store.child_generations')
local child_sets = require('store.child_sets')
local flat = require('lib.flat')
local job_record = require('wire.job_record')
local jobs = require('store.jobs')
local position = require('store.position')
local keys = declare_keys('stream')

if not position.find_group() then return call.reply() end

local args = call.args
local token, size, parent, first_index, shared_options = unpack(args, 1, 5)
local set, outcomes = child_sets.open(token, size, parent), {}

local function adopt(earlier, index, options, fields)
  local id, job = earlier.id, jobs.find(earlier.id)
  local has_ended = job and job_record.has_ended(job)
  local is_cancelled_since = job and job.cancelled and earlier.reason ~= 'cancelled'
  local is_left_alone = is_cancelled_since or earlier.staysFailed
  if not earlier.reason or not job and is_left_alone then
    outcomes[#outcomes + 1] = child_sets.never_submitted(token, index)
  elseif job and (job.state == 'done' or is_left_alone and has_ended and job.unsettled ~= '1') then
    outcomes[#outcomes + 1] = { token = token, index = index, outcome = job_record.outcome_of(job) }
  elseif job and (is_left_alone or not has_ended) then
    jobs.set(job, 'terms', options)
    jobs.set(job, 'lone', nil)
  else
    local letter =
      require('states.dead').load(job and job.letter ~= '' and job.letter or earlier.letter)
    local gone = { id = id, state = require('states.dropped'), stored = {}, journal = '' }
    require('store.redrive').as_child(letter or gone, fields, options)
  end
  return id
end

local new_ids, new_options = {}, {}
local options_start = string.sub(shared_options, 1, -2) .. ',"index":'

-- Its values are the arguments from `first` to `last`. Returns its id.
local function submit(index, earlier, first, last)
  local options = options_start .. string.format('%d', index)
  for at = first, last, 2 do
    if args[at] == '_key' then options = options .. ',"key":' .. cjson.encode(args[at + 1]) end
  end
  options = options .. '}'
  if earlier ~= '' then
    return adopt(cjson.decode(earlier), index, options, { unpack(args, first, last) })
  end
  local id = redis.call('XADD', keys.stream, '*', unpack(args, first, last))
  local count = #new_ids + 1
  new_ids[count], new_options[count] = id, options
  return id
end

local at, index, ids = 6, tonumber(first_index), {}
local submitted = tonumber(redis.call('HGET', set, 'submitted') or 0)
while at <= #args do
  local last = at + 1 + args[at]
  if index >= submitted then
    local id, place = submit(index, args[at + 1], at + 2, last), args[last]
    flat.append(ids, string.format('id:%d', index), id)
    child_generations.note_child(place, id)
  end
  at, index = last + 1, index + 1
end
jobs.create(new_ids, new_options)
child_sets.record(outcomes)
-- This is always a write, so that a WAIT after a repeat covers the children.
redis.call('HSET', set, 'submitted', math.max(index, submitted), unpack(ids))
child_sets.notify_if_complete(token)
return call.reply(1)
