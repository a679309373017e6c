-- Adds jobs for a `group`, as send/add.lua adds entries. Each has a record, whose key is
-- `recordPrefix` and the id, and a row in the group's `index`. If the run `hasIds`, each job has an
-- own id too, whose key starts with `ownIdPrefix`, and the run has their event `type`. A run from
-- the outbox `isRelayed`, and may say that its job `isCancelled`.
--
-- Values: each entry ends with the job's options as JSON, any row's age in ms, and any own id.
-- Result: the entry's id, `NO_GROUP`, `OTHER_GROUP` or `OTHER_TYPE`.
local add = require('send.add')
local clock = require('lib.clock')
local job_record = require('wire.job_record')
local own_ids = require('wire.own_ids')
local past_ids = require('wire.past_ids')
local runs = require('send.runs')

local submit = {}

-- A repeated submit keeps an ended job's record this long, so that its caller can read the result.
local RESUBMITTED_LIFE_MS = 60000

-- Gives the ids of an ended job the life that its record has now.
local function extend_ids(run, id)
  local record = run.recordPrefix .. id
  local life = redis.call('PTTL', record)
  if life < 0 then return end
  local group, options, has_aliases =
    unpack(redis.call('HMGET', record, 'group', 'terms', 'hasAliases'))
  local job = { id = id, group = group, hasAliases = has_aliases }
  own_ids.set_life(run.ownIdPrefix, job, cjson.decode(options), life)
end

local function keep_for_repeat(run, id, options)
  local life = math.min(cjson.decode(options).keepFor, RESUBMITTED_LIFE_MS)
  if redis.call('PEXPIRE', run.recordPrefix .. id, life, 'GT') == 1 then extend_ids(run, id) end
end

-- The job that an own id stands for, with its entry's `id`, its `group` and its `type`. For a row
-- that was written `age` ms ago, that may be a job whose record has expired since.
local function owner_of(run, id_key, id, age)
  local group, options =
    unpack(id and redis.call('HMGET', run.recordPrefix .. id, 'group', 'terms') or {})
  if group then return { id = id, group = group, type = cjson.decode(options).type } end
  return age and past_ids.find(id_key .. past_ids.JOB, tonumber(age))
end

local function repeat_of(run, owner, fields, options)
  if owner.group ~= run.group then return runs.refuse(run, fields, runs.OTHER_GROUP) end
  if owner.type ~= run.type then return runs.refuse(run, fields, runs.OTHER_TYPE) end
  keep_for_repeat(run, owner.id, options)
  return owner.id
end

-- The key of each job's own id, and by key the entry that each names so far.
local function look_up_ids(run)
  local id_keys, entry_ids = runs.last_values(run), {}
  for i = 1, #id_keys do
    id_keys[i] = own_ids.key_of(run.ownIdPrefix, id_keys[i])
  end
  for i, id in ipairs(redis.call('MGET', unpack(id_keys))) do
    if id then entry_ids[id_keys[i]] = id end
  end
  return id_keys, entry_ids
end

function submit.apply(run)
  local has_group, new_ids, new_own_ids = runs.group_names(KEYS[1])[run.group], {}, {}
  local at, id_keys, entry_ids = 0, nil, nil
  if run.hasIds then
    id_keys, entry_ids = look_up_ids(run)
  end

  local function submit_one(fields)
    at = at + 1
    local id_key = id_keys and table.remove(fields) and id_keys[at]
    local age = run.isRelayed and table.remove(fields)
    local options, dedupe_key = table.remove(fields), run.dedupeFor and runs.next_key()
    if runs.is_held(fields) then return runs.HELD end
    local first_id = id_key and entry_ids[id_key]
    local owner = id_key and (first_id or age) and owner_of(run, id_key, first_id, age)
    if owner then return repeat_of(run, owner, fields, options) end
    if not has_group then return runs.refuse(run, fields, runs.NO_GROUP) end

    local id, is_new = add.once(run, fields, dedupe_key)
    local record = run.recordPrefix .. id
    if not is_new then
      keep_for_repeat(run, id, options)
      if id_key and redis.call('EXISTS', record) == 1 then
        own_ids.add_alias(run.ownIdPrefix, id_key, id, record)
        extend_ids(run, id)
      end
      return id
    end
    job_record.store(record, run.group, options)
    new_ids[#new_ids + 1] = id
    if id_key then
      entry_ids[id_key], new_own_ids[#new_own_ids + 1], new_own_ids[#new_own_ids + 2] =
        id, id_key, id
    end
    -- A repeat gets this id, so the record must last as long as the dedupe key.
    if dedupe_key then job_record.keep_until(record, clock.now() + run.skew + run.dedupeFor) end
    -- Its consumer ends it unrun, or whoever first reads its status does.
    if run.isCancelled or first_id and first_id == own_ids.cancelled_in(run.group) then
      redis.call('HSET', record, 'cancelled', '1')
    end
    return id
  end

  local is_whole, result = pcall(runs.map_entries, run, submit_one)
  -- Redis rolls nothing back, so the jobs that were added before an error need these too.
  job_record.index(run.index, new_ids)
  if new_own_ids[1] then redis.call('MSET', unpack(new_own_ids)) end
  if is_whole then return result end
  -- `pcall` gives a refusal as text. Raised as text, it would lose its code, such as `OOM`.
  error(type(result) == 'string' and { err = result } or result)
end

return submit
