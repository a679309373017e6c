import { Denial } from '../denial.js';
import { GroupScript } from '../group-script.js';
import { GIVE_UP } from '../lua/give-up.js';

/** A write that only the run which holds a message may make. A `name` is JSON, to go into a line. */
export type FencedWrite =
  | {
      readonly kind: 'begin';
      readonly name: string;
      /** Set for a step with an undo: the least that its generation can be. */
      readonly generation?: number | undefined;
      /** Whether it is the first such step that the message has had. */
      readonly isFirst: boolean;
    }
  /** Writes nothing, for a step that has its line from an earlier run. */
  | { readonly kind: 'check' }
  | { readonly kind: 'threw'; readonly name: string }
  | { readonly kind: 'undo' | 'undone'; readonly name: string; readonly generation: number }
  | { readonly kind: 'line'; readonly line: string };

/**
 * Adds lines to the journals of messages that this consumer holds.
 *
 * A replay starts with an empty journal, so `generations` remembers each step that was undone, as
 * `<next generation> <undoing, undone or begun> <time>`. Its field `replayed` is the last id that a
 * move back has covered. A message up to there may have finished before, unless it was last undone.
 *
 * Arguments, for each write: ref, delivery count, a `FencedWrite` as JSON.
 * Result: for each, the line that it stands for ('' for none), or a `Denial`.
 */
export const WRITE_JOURNAL: GroupScript = new GroupScript(
  [GIVE_UP],
  `
  local function generation_of(id, name)
    local generation, state = string.match(redis.call('HGET', generations, id .. ' ' .. name) or '0 ', '(%d+) (%a*)')
    return tonumber(generation), state
  end
  local function set_generation(id, name, generation, state)
    redis.call('HSET', generations, id .. ' ' .. name, generation .. ' ' .. state .. ' ' .. now())
  end
  local function begin(id, write)
    local line = '{"begin":' .. write.name
    if not write.generation then return line .. '}\\n' end
    local generation, state = generation_of(id, write.name)
    if state == 'undoing' then return ${Denial.UNDO_UNFINISHED} end
    generation = math.max(generation, write.generation)
    if state == 'undone' then set_generation(id, write.name, generation, 'begun') end
    local replayed = write.isFirst and state ~= 'undone' and redis.call('HGET', generations, 'replayed')
    if replayed and not is_before(replayed, id) then line = line .. ',"isReplay":true' end
    return line .. ',"generation":' .. generation .. '}\\n'
  end
  -- Taking the line back, where it is the last, keeps a step that throws again and again from growing the journal.
  local function retract(ref, name)
    join_steps(ref)
    local steps, begun = steps_of(ref), '{"begin":' .. name .. '}\\n'
    if string.sub('\\n' .. steps, -#begun - 1) ~= '\\n' .. begun then return false end
    return redis.call('HSET', history, 'steps:' .. ref, string.sub(steps, 1, -#begun - 1))
  end
  local function apply(ref, count, write)
    if not is_mine(ref, count) then return ${Denial.LOST} end
    local id, kind, line = id_of(ref), write.kind, write.line
    if kind ~= 'threw' and is_cancel_due(open_job(ref)) then return ${Denial.CANCELLED} end
    if kind == 'check' then return '' end
    line = line or kind == 'begin' and begin(id, write) or '{"' .. kind .. '":' .. write.name .. '}\\n'
    if type(line) == 'number' or kind == 'threw' and retract(ref, write.name) then return line end
    if kind == 'undo' or kind == 'undone' then
      local generation = math.max(generation_of(id, write.name), write.generation + 1)
      set_generation(id, write.name, generation, kind == 'undo' and 'undoing' or 'undone')
    end
    add_step(ref, line)
    return line
  end
  local results = {}
  for i = 1, #args, 3 do results[#results + 1] = apply(args[i], args[i + 1], cjson.decode(args[i + 2])) end
  return results
`,
);
