import { type Fragment, GroupScript } from '../../store/group-script.js';
import { FINISH } from '../../store/lua/finish.js';
import { JOB_CONTROL } from '../../store/lua/job-control.js';
import { CHILD_SET } from '../../store/lua/job-record.js';
import { REDRIVE } from '../../store/lua/redrive.js';
import { CANCELLATION, type ChildOutcome } from '../../wire/job.js';

/** Lua that makes a set unless it exists, from the first three arguments: token, size, its parent's `Address`. */
const OPEN_SET: Fragment = {
  uses: [CHILD_SET],
  lua: `
local function open_set()
  local set = set_prefix .. args[1]
  if redis.call('EXISTS', set) == 0 then redis.call('HSET', set, 'total', args[2], 'parent', args[3], 'ended', 0) end
  return args[1], set
end
`,
};

/** The outcome of a child that this set never started. */
const NOT_SUBMITTED = JSON.stringify({ reason: 'cancelled', error: CANCELLATION });

/** The value of a letter's hold if its parent has been undone. Any other value names the run that holds it. */
export const PARENT_UNDONE = '1';

/** How a child ended before its parent's redrive. */
export type EarlierChild = Pick<ChildOutcome, 'id' | 'letter' | 'reason'>;

/**
 * Submits a page of a set's children, each once. One that failed before its parent's redrive keeps
 * its id and the steps of its letter. It gets the new payload, which may name a step that was done again.
 *
 * Arguments: those of `OPEN_SET`, the first index, their `JobTerms` as JSON with no index or key, then for
 * each child its number of values, an `EarlierChild` as JSON ('' for none) and its entry's values.
 * Result: 1, or nil where there is no such group.
 */
export const SUBMIT_CHILDREN: GroupScript = new GroupScript(
  [OPEN_SET, REDRIVE],
  `
  if not find_group(stream, group) then return false end
  local token, set = open_set()
  local function adopt(earlier, index, terms, fields)
    local id, job = earlier.id, record_of(earlier.id)
    local is_cancelled_since = job and job.cancelled and earlier.reason ~= 'cancelled'
    if not earlier.reason then
      record_outcome(token, index, '${NOT_SUBMITTED}')
    elseif job and (job.state == 'done' or is_cancelled_since and has_ended(job) and job.unsettled ~= '1') then
      record_outcome(token, index, outcome_of(job))
    elseif job and (is_cancelled_since or not has_ended(job)) then
      redis.call('HSET', job_prefix .. id, 'terms', terms)
      redis.call('HDEL', job_prefix .. id, 'lone')
    else
      local letter_id = job and job.letter ~= '' and job.letter or earlier.letter
      local letter = letter_id and redis.call('XRANGE', dlq, letter_id, letter_id)[1]
      local steps = letter and redriven_steps((recorded(letter[2], 'steps'))) .. take_late_lines(id) or ''
      enqueue(id, with_record({ id = id, fields = fields, steps = steps }, 'reason', letter and earlier.reason or false))
      reopen_job(id, terms, letter)
      if letter then remove_letter(letter_id) end
    end
    return id
  end
  local i, index, submitted = 6, tonumber(args[4]), tonumber(redis.call('HGET', set, 'submitted') or 0)
  local written, terms_start = {}, string.sub(args[5], 1, -2) .. ',"index":'
  while i <= #args do
    local last = i + 1 + args[i]
    if index >= submitted then
      local number = string.format('%d', index)
      local own_key = ''
      for at = i + 2, last, 2 do
        if args[at] == '_key' then own_key = ',"key":' .. cjson.encode(args[at + 1]) end
      end
      local terms, id = terms_start .. number .. own_key .. '}'
      if args[i + 1] ~= '' then
        id = adopt(cjson.decode(args[i + 1]), index, terms, { unpack(args, i + 2, last) })
      else
        id = redis.call('XADD', stream, '*', unpack(args, i + 2, last))
        create_job(job_prefix .. id, open_jobs, id, group, terms)
      end
      written[#written + 1], written[#written + 2] = 'id:' .. number, id
    end
    i, index = last + 1, index + 1
  end
  -- Always a write, so that a WAIT after a repeat covers the children.
  redis.call('HSET', set, 'submitted', math.max(index, submitted), unpack(written))
  notify_if_complete(token)
  return 1
`,
  'adds',
);

/**
 * Cancels a page of a set's unfinished children. Those that were never submitted now never will be.
 *
 * Arguments: those of `OPEN_SET`, and the first index. Result: the index to go on from (nil at the end).
 */
export const CANCEL_CHILDREN: GroupScript = new GroupScript(
  [OPEN_SET, JOB_CONTROL],
  `
  local token, set = open_set()
  redis.call('HSET', set, 'submitted', args[2])
  for index = tonumber(args[4]), args[2] - 1 do
    if budget <= 0 then return index end
    spend()
    local id, outcome = unpack(redis.call('HMGET', set, 'id:' .. index, 'outcome:' .. index))
    if id and not outcome then cancel_by_id(id) end
    if not id and not outcome then record_outcome(token, index, '${NOT_SUBMITTED}') end
  end
  notify_if_complete(token)
`,
);

/**
 * Whether the parent's step has an undo for its children's work. With `all`, a person has decided to
 * undo the parent whatever they did, so one that runs again is cancelled.
 */
export type Holding = 'no undo' | 'undo' | 'all';

/**
 * Keeps the letters of failed children from being redriven on their own, before their parent undoes
 * the steps that they rely on.
 *
 * Arguments: a `Holding`, then each child's id and its letter's. Result: nil if one may have run again,
 * or else the journals of those letters that have children of their own.
 */
export const HOLD_LETTERS: GroupScript = new GroupScript(
  [JOB_CONTROL],
  `
  local holding, journals = args[1], {}
  for i = 2, #args, 2 do
    if holding == 'all' then cancel_by_id(args[i]) end
    local job = record_of(args[i])
    local has_run = job and (job.state == 'done' or not has_ended(job) or job.effects == '1' and holding == 'no undo')
    if has_run and holding ~= 'all' then return false end
    local letter = job and job.letter or args[i + 1]
    local entry = letter ~= '' and redis.call('XRANGE', dlq, letter, letter)[1]
    if entry then
      redis.call('HSET', dlq_holds, letter, '${PARENT_UNDONE}')
      local steps = recorded(entry[2], 'steps')
      if find_line(steps, '{"children":') then journals[#journals + 1] = steps end
    elseif not job and holding ~= 'all' then
      return false
    end
  end
  return journals
`,
);

/**
 * Holds the letters of failed children while their parent may go on without them, or releases those holds.
 *
 * Arguments: 'hold' or 'release', the holder, then each child's id and its letter's. Result: nil if a child
 * to hold has been redriven and has not failed again, or else the journals of those letters that have children.
 */
export const HOLD_FAILED: GroupScript = new GroupScript(
  [JOB_CONTROL],
  `
  local is_holding, holder, journals = args[1] == 'hold', args[2], {}
  for i = 3, #args, 2 do
    local job = record_of(args[i])
    if is_holding and job and (job.state == 'done' or not has_ended(job) or job.unsettled == '1') then return false end
    local letter = job and job.letter or args[i + 1]
    local entry = letter ~= '' and redis.call('XRANGE', dlq, letter, letter)[1]
    if entry then
      local held_by = redis.call('HGET', dlq_holds, letter)
      if is_holding and held_by ~= '${PARENT_UNDONE}' then redis.call('HSET', dlq_holds, letter, holder) end
      if not is_holding and held_by == holder then redis.call('HDEL', dlq_holds, letter) end
      local steps = recorded(entry[2], 'steps')
      if find_line(steps, '{"children":') then journals[#journals + 1] = steps end
    end
  end
  return journals
`,
);

/**
 * Frees the ordered keys that children's dead letters hold.
 *
 * Arguments: the children's ids.
 */
export const FREE_KEYS: GroupScript = new GroupScript(
  [FINISH],
  `
  for _, id in ipairs(args) do
    local letter = string.match(redis.call('HGET', moved, id) or '', '^d(.*)')
    if letter then free_held_key(id, letter) end
  end
`,
);
