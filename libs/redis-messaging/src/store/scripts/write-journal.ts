import { Denial } from '../denial.js';
import { GroupScript } from '../group-script.js';
import { STEPS } from '../lua/history.js';
import { JOB_RECORD } from '../lua/job-record.js';
import { JOURNAL } from '../lua/journal.js';
import { REPLAY } from '../lua/replay.js';

/** A write that only the run which holds a message may make. A `name` is JSON, to go into a line. */
export type FencedWrite =
  /** `generation` is set for a step with an undo, and is the least that it can be. */
  | {
      readonly kind: 'begin';
      readonly name: string;
      readonly generation?: number | undefined;
      readonly hasThrown?: boolean;
    }
  /** Makes no line, as for a step that has its line from an earlier run. */
  | { readonly kind: 'check' }
  | { readonly kind: 'threw'; readonly name: string }
  | { readonly kind: 'undo' | 'undone'; readonly name: string; readonly generation: number }
  | { readonly kind: 'children'; readonly line: string };

/** What the script needs to know of the message that a write is for. */
export interface Writer {
  /** What its step keys are made from: its id, or for a child its place under its parent. */
  readonly subject: string;
  /** Whether none of its steps so far has had an undo. */
  readonly isFirst: boolean;
  /** It is the child of a replay. */
  readonly isReplay: boolean;
  /** Lines to add first. */
  readonly notes: string;
}

/**
 * Adds lines to the journals of messages that this consumer holds.
 *
 * A replay starts with an empty journal, so `generations` remembers each step that was undone, as
 * `<next generation> <undoing, undone or begun> <time>`. Where two copies of a message may have used
 * one key, it is marked as `shared`, and neither copy may undo what the other relies on.
 *
 * Arguments, for each write: ref, delivery count, a `FencedWrite` and its `Writer` as one JSON object.
 * Result: for each, the lines that it made ('' for none), or a `Denial`.
 */
export const WRITE_JOURNAL: GroupScript = new GroupScript(
  [JOB_RECORD, STEPS, JOURNAL, REPLAY],
  `
  local function generation_of(write)
    local row = redis.call('HGET', generations, write.subject .. ' ' .. write.name) or '0 '
    local generation, state = string.match(row, '(%d+) (%a*)')
    return tonumber(generation), state
  end
  local function is_shared(write)
    return redis.call('HEXISTS', generations, write.subject .. ' shared') == 1
  end
  local function may_have_finished(ref, write)
    return write.isFirst and (write.isReplay or is_replay(ref, id_of(ref)))
  end
  local function begin(ref, write)
    if not write.generation then return '{"begin":' .. write.name .. '}\\n' end
    local generation, state = generation_of(write)
    if state == 'undoing' then return ${Denial.UNDO_UNFINISHED} end
    generation = math.max(generation, write.generation)
    local line = '{"begin":' .. write.name .. ',"generation":' .. generation .. '}\\n'
    if state == 'undone' then
      remember(write.subject, write.name, generation, 'begun')
    elseif (state == 'begun' or may_have_finished(ref, write)) and not find_line((steps_of(ref)), line) then
      remember(write.subject, 'shared', 0, 'noted')
    end
    return line
  end
  local function undo(write)
    if write.kind == 'undo' and is_shared(write) then return ${Denial.SHARED} end
    local generation, state = generation_of(write)
    -- A repeat of this write must not pass for the end of the generation after it.
    if generation <= write.generation or state == 'undoing' then
      remember(write.subject, write.name, write.generation + 1, write.kind == 'undo' and 'undoing' or 'undone')
    end
    return '{"' .. write.kind .. '":' .. write.name .. '}\\n'
  end
  -- A new attempt takes back the last one's line, so that a step that keeps throwing grows no journal.
  local function reopen(ref, write)
    if not write.hasThrown or write.generation or write.notes ~= '' then return false end
    join_steps(ref)
    local steps, threw = steps_of(ref), '{"threw":' .. write.name .. '}\\n'
    local last_attempt = '\\n{"begin":' .. write.name .. '}\\n' .. threw
    if string.sub('\\n' .. steps, -#last_attempt) ~= last_attempt then return false end
    return redis.call('HSET', history, 'steps:' .. ref, string.sub(steps, 1, -#threw - 1))
  end
  local function lines_of(ref, write)
    if write.kind == 'check' then return '' end
    if write.kind == 'begin' then return begin(ref, write) end
    if write.kind == 'threw' then return '{"threw":' .. write.name .. '}\\n' end
    if write.kind ~= 'children' then return undo(write) end
    return write.line .. ((may_have_finished(ref, write) or is_shared(write)) and '{"replay":true}\\n' or '')
  end
  local function apply(ref, count, write)
    if not is_mine(ref, count) then return ${Denial.LOST} end
    if write.kind ~= 'threw' and is_cancel_due(open_job(ref)) then return ${Denial.CANCELLED} end
    local written = lines_of(ref, write)
    local added = write.notes .. (type(written) == 'string' and written or '')
    if added ~= '' and not reopen(ref, write) then add_step(ref, added) end
    return written
  end
  local results = {}
  for i = 1, #args, 3 do results[#results + 1] = apply(args[i], args[i + 1], cjson.decode(args[i + 2])) end
  return results
`,
);
