#!lua flags=allow-oom
-- The part of a sweep that only a group with jobs, waits, undos or limits for each key needs. It
-- ends jobs whose message has gone, rebuilds what another program has deleted, and forgets what
-- nothing can ask for any more.
--
-- Arguments: the last call's cursor. Result: the next cursor, 1 if there is more to do now, and
-- some `EndedChild`s.
local budget = require('lib.budget')
local call = require('store.call')
local cancel = require('store.cancel')
local child_generations = require('store.child_generations')
local clock = require('lib.clock')
local consumers = require('wire.consumers')
local dead = require('states.dead')
local find = require('store.find')
local flat = require('lib.flat')
local ids = require('lib.ids')
local job_record = require('wire.job_record')
local jobs = require('store.jobs')
local moved = require('store.moved')
local pending = require('store.pending')
local position = require('store.position')
local redrive = require('store.redrive')
local refs = require('store.refs')
local slots = require('store.slots')
local suspended = require('states.suspended')
local keys =
  declare_keys('stream', 'letters', 'open_jobs', 'moved', 'generations', 'cross_slot_events')

local DAY_MS = 86400000
-- For the generations that `store.child_generations` can't tell the end of.
local CHILD_GENERATION_LIFE_MS = 365 * DAY_MS

local function first_id_of(stream)
  return (redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1] or {})[1]
end

local first_id = first_id_of(keys.stream)

-- A job that lies behind the group or before the first entry is pending, or else it is gone.
-- Returns the next cursor, and whether there is more to do.
local function end_gone_jobs(cursor)
  local group, has_more = position.find_group(), false
  local bound = not group and 'inf'
    or first_id and math.max(ids.time_of(group['last-delivered-id']), ids.time_of(first_id))
    or '(inf'
  local function is_past_bound()
    return cursor >= redis.call('ZCOUNT', keys.open_jobs, 0, bound)
  end
  if is_past_bound() then cursor = 0 end
  for _, id in ipairs(redis.call('ZRANGE', keys.open_jobs, cursor, cursor + 199)) do
    if not budget.is_left() or is_past_bound() then break end
    local job = jobs.find(id)
    local is_open = job and not job_record.has_ended(job)
    if not is_open then redis.call('ZREM', keys.open_jobs, id) end
    if is_open and cancel.message_or_end(job) then
      cursor = cursor + 1
    else
      has_more = true
    end
  end
  local has_surplus = type(bound) == 'number'
    and redis.call('ZCOUNT', keys.open_jobs, 0, '(' .. bound) > group.pending
  return cursor, has_more or has_surplus
end

local function forget_gone_places()
  for _, field in ipairs(redis.call('HRANDFIELD', keys.moved, 20)) do
    local place = refs.is_redriven(field) and field or moved.place_of(field)
    local letter_id = moved.letter_at(place)
    if letter_id then
      if not dead.load(letter_id) then redrive.unblock_key(field) end
    elseif
      place
      and (place == moved.SUSPENDED or not refs.entry(place))
      and not suspended.has(field)
    then
      redis.call('HDEL', keys.moved, field)
    end
  end
end

local function free_idle_slots()
  for _, ref in ipairs(slots.sample_holders(100)) do
    local row = pending.row(ref)
    if not row or consumers.is_reserved(row.consumer) then slots.free({ { ref = ref } }) end
  end
end

-- Returns how many it has forgotten, and the children whose generations only their parent may need.
local function forget_generations()
  local first_letter, forgotten, ended_children = first_id_of(keys.letters), 0, {}
  -- A letter is written within a day of its message's last undo.
  local oldest_needed = first_letter and ids.time_of(first_letter) - DAY_MS or clock.now()
  local function can_run_again(id, written_at)
    return written_at > oldest_needed
      or refs.entry(id)
      or moved.place_of(id)
      or find.in_progress(id)
  end
  local function is_needed(field, value)
    if field == 'replayed' then
      return first_id and not ids.is_before(value, first_id) or can_run_again(value, 0)
    end
    local id, written_at = string.match(field, '^%d+-%d+'), tonumber(string.match(value, '%d+$'))
    if id then return can_run_again(id, written_at) end
    return written_at > clock.now() - CHILD_GENERATION_LIFE_MS
  end
  local function has_ended(note, written_at)
    for id in pairs(note.ids) do
      if can_run_again(id, written_at) then return false end
    end
    return true
  end

  local sample = flat.by_name(redis.call('HRANDFIELD', keys.generations, 50, 'WITHVALUES'))
  for field, value in pairs(sample) do
    local subject, note = child_generations.note_in(field, value)
    if not is_needed(field, value) then
      forgotten = forgotten + redis.call('HDEL', keys.generations, field)
    elseif note and has_ended(note, tonumber(string.match(value, '%d+$'))) then
      ended_children[#ended_children + 1] = { subject, value, note.parent }
    end
  end
  return forgotten, ended_children
end

local cursor, has_more = end_gone_jobs(tonumber(call.args[1]))
if suspended.rebuild_timers() then
  has_more = true
  call.note_ready()
end
forget_gone_places()
free_idle_slots()
local forgotten, ended_children = forget_generations()
has_more = has_more or forgotten > 10
if redis.call('EXISTS', keys.cross_slot_events) == 1 then call.note_events() end
return call.reply({ cursor, has_more and 1 or 0, ended_children })
