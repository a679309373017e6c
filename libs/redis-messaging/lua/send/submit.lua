-- Adds jobs for a `group`, as send/add.lua adds entries. Each has a record, whose key is
-- `recordPrefix` and the id, and a row in the group's `index`.
--
-- Values: each entry ends with one more, the job's options as JSON.
-- Result: the job's id, or `NO_GROUP`.
local add = require('send.add')
local clock = require('lib.clock')
local job_record = require('wire.job_record')
local runs = require('send.runs')

local submit = {}

-- A repeated submit keeps an ended job's record this long, so that its caller can read the result.
local RESUBMITTED_LIFE_MS = 60000

function submit.apply(run)
  local has_group, new_ids = runs.group_names(KEYS[1])[run.group], {}
  local is_whole, result = pcall(runs.map_entries, run, function(fields)
    local options, dedupe_key = table.remove(fields), run.dedupeFor and runs.next_key()
    if not has_group then return runs.NO_GROUP end
    local id, is_new = add.once(run, fields, dedupe_key)
    local record = run.recordPrefix .. id
    if is_new then
      job_record.store(record, run.group, options)
      new_ids[#new_ids + 1] = id
      -- A repeat gets this id, so the record must last as long as the dedupe key.
      if dedupe_key then job_record.keep_until(record, clock.now() + run.skew + run.dedupeFor) end
    else
      local life = math.min(cjson.decode(options).keepFor, RESUBMITTED_LIFE_MS)
      redis.call('PEXPIRE', record, life, 'GT')
    end
    return id
  end)
  -- Redis rolls nothing back, so the jobs that were added before an error need their rows too.
  job_record.index(run.index, new_ids)
  if is_whole then return result end
  -- `pcall` gives a refusal as text. Raised as text, it would lose its code, such as `OOM`.
  error(type(result) == 'string' and { err = result } or result)
end

return submit
