import type { RateLimit } from '../../options/handler-options.js';
import type { Fragment } from '../legacy-script.js';

/** How a group that has lines hands out their messages. Scripts get it as JSON. */
export interface LineRules {
  readonly hasPriorities: boolean;
  /** The field that holds the key, where each key has a line of its own. */
  readonly by?: string | undefined;
  readonly globalConcurrency?: number | undefined;
  readonly rateLimit?: RateLimit | undefined;
  readonly keyConcurrency?: number | undefined;
  readonly keyRateLimit?: RateLimit | undefined;
  /** Where entries have types: those that the handler runs, as the keys of `handled`. */
  readonly types?:
    | { readonly field: string; readonly default?: string | undefined; readonly handled: object }
    | undefined;
}

/** Lua that finds an entry's key, in the field `by` or else in `_key`, and its priority. */
export const KEY_OF = `
local function key_of(fields, by)
  local key, own_key, priority
  for i = 1, #fields, 2 do
    local name, value = fields[i], fields[i + 1]
    if name == '_priority' then priority = value end
    if value ~= '' and name == by then key = key or value end
    if value ~= '' and name == '_key' then own_key = value end
  end
  return key or own_key, priority
end
`;

/**
 * Lua for the turns of a group's lines. A line is named `<level><kind><the key's length>:<key>`. Its
 * kind is 'n' for new messages, or 'a' for those that run again, so that neither starves the other.
 * Each level has a sorted set of when its lines' turns come, in epoch µs. A line that waits for a
 * slot has no turn.
 */
export const TURNS = `
local last_turn
local function next_turn()
  if not last_turn then
    local time = redis.call('TIME')
    last_turn = time[1] * 1000000 + time[2]
  end
  last_turn = last_turn + 1
  return string.format('%d', last_turn)
end
-- \`slots\` has the key of each ref that holds one, and for each key its count and the level and kind of its lines that wait.
local has_slots
local function free_slot(ref)
  if has_slots == nil then has_slots = redis.call('EXISTS', slots) == 1 end
  local key = has_slots and redis.call('HGET', slots, ref)
  if not key then return end
  local waiting = redis.call('HGET', slots, 'waits:' .. key) or ''
  redis.call('HDEL', slots, ref, 'waits:' .. key)
  if redis.call('HINCRBY', slots, 'count:' .. key, -1) <= 0 then redis.call('HDEL', slots, 'count:' .. key) end
  for level, kind in string.gmatch(waiting, '(%d)(%a)') do
    redis.call('ZADD', turns_prefix .. level, 'NX', next_turn(), level .. kind .. key)
    has_freed = 1
  end
end
`;

/**
 * Lua that puts pending entries in their lines. They all share one sorted set, whose members sort by
 * line and then by id, and end with an 'r' for a redriven entry, and with its delivery count. Those
 * that run again sort by when they joined, or an old one that keeps failing would always be first.
 */
export const LINE_UP: Fragment = {
  uses: [KEY_OF, TURNS],
  lua: `
local LEVELS, LENGTHS = { high = '1', low = '3' }, {}
for length = 1, 20 do LENGTHS[length] = string.char(64 + length) end
local joining, joined_lines, joined_order, key_lengths = {}, {}, {}, {}
local function line_of(rules, ref, count, fields)
  local key, priority = key_of(fields, rules.by)
  key = rules.by and key or ''
  key_lengths[#key] = key_lengths[#key] or #key .. ':'
  local is_again = string.byte(ref) == 114 or count ~= '1' and redis.call('HEXISTS', history, ref) == 1
  return (rules.hasPriorities and LEVELS[priority] or '2') .. (is_again and 'a' or 'n') .. key_lengths[#key] .. key
end
local function line_up(rules, ref, count, fields)
  local line = line_of(rules, ref, count, fields)
  local mark, time, sequence = string.match(ref, '^(r?)(%d+)-(%d+)')
  local at = #joining
  local joined_at = ''
  if string.byte(line, 2) == 97 then
    -- It is kept, so that lines which are made again get the same member.
    redis.call('HSETNX', line_state, ref, next_turn())
    joined_at = '@' .. redis.call('HGET', line_state, ref)
  end
  joining[at + 1] = '0'
  joining[at + 2] = line .. joined_at .. LENGTHS[#time] .. time .. LENGTHS[#sequence] .. sequence .. mark .. ' ' .. count
  if not joined_lines[line] then joined_lines[line], joined_order[#joined_order + 1] = true, line end
end
-- Whether the lines were all made by these rules. Otherwise a deploy has changed them, until the lines are empty.
local function has_same_rules(rules)
  local own = tostring(rules.hasPriorities) .. ' ' .. (rules.by or '')
  if redis.call('HSETNX', line_state, 'rules', own) == 1 or redis.call('HGET', line_state, 'rules') == own then return true end
  redis.call('HSET', line_state, 'rules', 'mixed')
  return false
end
-- Writes what line_up has gathered.
local function store_lines(rules)
  if #joining == 0 then return end
  has_same_rules(rules)
  redis.call('ZADD', lines, unpack(joining))
  local by_level = {}
  for _, line in ipairs(joined_order) do
    local level = string.sub(line, 1, 1)
    local turns = by_level[level] or {}
    by_level[level], turns[#turns + 1], turns[#turns + 2] = turns, next_turn(), line
  end
  for level, turns in pairs(by_level) do redis.call('ZADD', turns_prefix .. level, 'NX', unpack(turns)) end
  joining, joined_lines, joined_order = {}, {}, {}
end
`,
};

export const DROP_LINES = `
local function drop_lines()
  redis.call('UNLINK', lines, line_state, slots, turns_prefix .. 1, turns_prefix .. 2, turns_prefix .. 3)
end
`;
