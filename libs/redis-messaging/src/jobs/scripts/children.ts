import { type Fragment, GroupScript } from '../../store/group-script.js';
import { JOB_CONTROL } from '../../store/lua/job-control.js';
import { CHILD_SET, JOB_RECORD } from '../../store/lua/job-record.js';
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

/** What goes before the values of a child's entry. */
export interface ChildTerms {
  readonly count: number;
  readonly index: number;
  /** Its `JobTerms`, as JSON. */
  readonly terms: string;
  /** After its parent's redrive, how it ended before. */
  readonly earlier?: Pick<ChildOutcome, 'id' | 'letter' | 'reason'> | undefined;
}

/**
 * Submits a page of a set's children, each once. One that failed before its parent's redrive keeps
 * its id and the steps of its letter. It gets the new payload, which may name a step that was done again.
 *
 * Arguments: those of `OPEN_SET`, then for each child its `ChildTerms` and the values of its entry.
 * Result: 1, or nil where there is no such group.
 */
export const SUBMIT_CHILDREN: GroupScript = new GroupScript(
  [OPEN_SET, REDRIVE],
  `
  if not find_group(stream, group) then return false end
  local token, set = open_set()
  local function adopt(child, fields)
    local id, job = child.earlier.id, record_of(child.earlier.id)
    if not child.earlier.reason then
      record_outcome(token, child.index, '${NOT_SUBMITTED}')
    elseif job and job.state == 'done' then
      record_outcome(token, child.index, outcome_of(job))
    elseif job and not has_ended(job) then
      redis.call('HSET', job_prefix .. id, 'terms', child.terms)
    else
      local letter_id = job and job.letter ~= '' and job.letter or child.earlier.letter
      local letter = letter_id and redis.call('XRANGE', dlq, letter_id, letter_id)[1]
      local steps = letter and redriven_steps(letter[2]) or ''
      enqueue(id, with_record({ id = id, fields = fields, steps = steps }))
      reopen_job(id, child.terms)
      if letter then remove_letter(letter_id) end
    end
    return id
  end
  local i = 4
  while i <= #args do
    local child = cjson.decode(args[i])
    local fields = { unpack(args, i + 1, i + child.count) }
    local known = redis.call('HMGET', set, 'id:' .. child.index, 'outcome:' .. child.index)
    if not known[1] and not known[2] then
      local id = child.earlier and adopt(child, fields)
      if not id then
        id = redis.call('XADD', stream, '*', unpack(fields))
        create_job(job_prefix .. id, open_jobs, id, group, child.terms)
      end
      redis.call('HSET', set, 'id:' .. child.index, id)
    end
    i = i + child.count + 1
  end
  -- A write, so that a WAIT after a repeat covers the children.
  redis.call('HSET', set, 'parent', args[3])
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
  for index = tonumber(args[4]), args[2] - 1 do
    if budget <= 0 then return index end
    spend()
    local id, outcome = unpack(redis.call('HMGET', set, 'id:' .. index, 'outcome:' .. index))
    local job = id and not outcome and open_job(id)
    if job and not end_if_gone(job) then cancel_job(job) end
    if not id and not outcome then record_outcome(token, index, '${NOT_SUBMITTED}') end
  end
  notify_if_complete(token)
`,
);

/**
 * Keeps the letters of failed children from being redriven on their own, before their parent undoes
 * the steps that they rely on.
 *
 * Arguments: 1 where the parent's step has an undo for any work of theirs that stands, then each
 * child's id and its letter's. Result: 1, or nil where one may have run again.
 */
export const HOLD_LETTERS: GroupScript = new GroupScript(
  [JOB_RECORD],
  `
  for i = 2, #args, 2 do
    local job = record_of(args[i])
    if job and (job.state == 'done' or not has_ended(job) or job.effects == '1' and args[1] == '0') then return false end
    local letter = job and job.letter or args[i + 1]
    if letter ~= '' and #redis.call('XRANGE', dlq, letter, letter) > 0 then
      redis.call('HSET', dlq_holds, letter, 1)
    elseif not job then
      return false
    end
  end
  return 1
`,
);
