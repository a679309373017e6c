import { BASICS } from '../../redis/script.js';
import { Denial } from '../denial.js';
import { type Fragment, GroupScript } from '../group-script.js';
import { JOB_RECORD } from '../lua/job-record.js';
import { JOURNAL } from '../lua/journal.js';
import { MESSAGE } from '../lua/message.js';
import { SIGNALS } from '../lua/signals.js';

/** What a run waits for: a set of children, or a time and any signals that may come before it. */
export interface Wait {
  /** As JSON, to go into a line. */
  readonly name: string;
  readonly token?: string | undefined;
  /** Whether the run has their outcomes already. */
  readonly hasOutcomes?: boolean;
  /** In epoch ms. Where it is not yet known, it is `delay` from now. */
  readonly deadline?: number | undefined;
  readonly delay?: number | undefined;
  /** When it began, once the journal has it. */
  readonly since?: number | undefined;
  /** For a new wait that takes the place of an earlier one, when that began. */
  readonly from?: number | undefined;
  readonly signals: readonly string[];
  /** Whether its outcome names the signal. */
  readonly isAny?: boolean | undefined;
  /** It may stay open while its message runs, awaits a retry or is a dead letter. */
  readonly isBeside?: true | undefined;
}

/** Each byte of a list of waits costs Redis about as much as this many bytes of a payload do. */
export const WAIT_WEIGHT = 32;

/** Lua that finds when a wait ended, in epoch µs, how to make the lines that say so, and by which signal. */
export const WAIT_END: Fragment = {
  uses: [BASICS, JOURNAL, SIGNALS],
  lua: `
local function end_of(wait, time, steps)
  if wait.token then
    local ended = ended_line(steps, wait.token)
    if not ended then return nil end
    return string.match(ended, '"at":(%d+)') * 1000, function() return '{"joined":' .. wait.name .. '}\\n', not wait.hasOutcomes and ended end
  end
  local at, first, payload = (wait.deadline + 1) * 1000
  for _, signal in ipairs(wait.signals) do
    local sent_at, earlier_payload = first_send(signal_prefix .. signal, wait.since)
    if sent_at and sent_at < at then at, first, payload = sent_at, signal, earlier_payload end
  end
  if not first and time <= wait.deadline then return nil end
  return at, function()
    local value = first and (payload or redis.call('HGET', signal_prefix .. first, 'payload'))
    if value and wait.isAny then value = '{"name":' .. cjson.encode(cjson.decode(first)[1]) .. ',"payload":' .. value .. '}' end
    return '{"woke":' .. wait.name .. (value and ',"value":' .. value or '') .. '}\\n'
  end, first
end
`,
};

/**
 * Fixes the deadlines of new waits, and stores the outcomes of those that have ended, in the order
 * in which they did.
 *
 * Arguments, for each run: ref, delivery count, its `Wait`s as JSON, and lines to add first.
 * Result: for each, the lines that it made, or a `Denial`.
 */
export const CHECK_WAITS: GroupScript = new GroupScript(
  [JOB_RECORD, MESSAGE, WAIT_END],
  `
  local time = now() + skew
  local function check(ref, count, waits, notes)
    if not is_mine(ref, count) then return ${Denial.LOST} end
    if is_cancel_due(open_job(ref)) then return ${Denial.CANCELLED} end
    local written, ends, steps = {}, {}
    local function store(line, known)
      add_step(ref, notes .. line)
      notes = ''
      spend({ line })
      written[#written + 1] = (known or '') .. line
    end
    for place, wait in ipairs(waits) do
      steps = steps or wait.token and message_of(ref).steps
      if not wait.token and not wait.since then
        wait.since, wait.deadline = wait.from or time, wait.deadline or time + wait.delay
        store(string.format('{"wait":%s,"since":%d,"until":%d%s}\\n', wait.name, wait.since, wait.deadline, #wait.signals > 0 and ',"canTimeOut":true' or ''))
      end
      local at, make_line = end_of(wait, time, steps)
      if at then ends[#ends + 1] = { at, place, make_line } end
      for _, signal in ipairs(not at and wait.isBeside and wait.signals or {}) do
        note_waiter(signal_prefix .. signal, wait.deadline, time)
      end
    end
    table.sort(ends, function(a, b) return a[1] < b[1] or a[1] == b[1] and a[2] < b[2] end)
    for i, ended in ipairs(ends) do
      if i > 1 and budget <= 0 then break end
      store(ended[3]())
    end
    if notes ~= '' then add_step(ref, notes) end
    return table.concat(written)
  end
  local results = {}
  for i = 1, #args, 4 do results[#results + 1] = check(args[i], args[i + 1], cjson.decode(args[i + 2]), args[i + 3]) end
  return results
`,
);
