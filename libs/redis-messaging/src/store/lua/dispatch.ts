import { JOB_GROUP, JOB_REQUEST } from '../../wire/entry.js';
import type { Fragment } from '../legacy-script.js';
import { QUEUED } from './consumer-names.js';
import { LINE_UP } from './lines.js';
import { STARTS } from './starts.js';
import { TAKE_WAITING } from './take-waiting.js';

/** A lower level that waits gets one start in this many. */
const STARTS_PER_LOWER_START = 20;

/**
 * Lua that hands the messages of a group's lines to this consumer: the highest level first, and
 * within a level one of each line in turn. A message holds its slots for as long as a consumer holds
 * it, so whatever ends a lease frees them.
 */
export const DISPATCH: Fragment = {
  uses: [TAKE_WAITING, LINE_UP, STARTS],
  lua: `
local function new_level(level, ready_by, wanted)
  local turns = turns_prefix .. level
  local ready = redis.call('ZRANGE', turns, '-inf', ready_by, 'BYSCORE', 'LIMIT', 0, wanted)
  -- Only where all its lines are here can one have a second turn in this call.
  return { turns = turns, ready = ready, at = 1, is_whole = #ready < wanted, changes = {} }
end
local function store_turns(level)
  local kept, ended = {}, {}
  for line, turn in pairs(level.changes) do
    if turn then kept[#kept + 1], kept[#kept + 2] = turn, line else ended[#ended + 1] = line end
  end
  if #kept > 0 then redis.call('ZADD', level.turns, unpack(kept)) end
  if #ended > 0 then redis.call('ZREM', level.turns, unpack(ended)) end
end
-- The highest level that has a line ready, unless a lower one has been passed over for too long.
local function choose(levels)
  local chosen
  for _, level in ipairs(levels) do
    if level.ready[level.at] and (not chosen or level.passed >= ${STARTS_PER_LOWER_START - 1} and chosen.passed < ${STARTS_PER_LOWER_START - 1}) then chosen = level end
  end
  return chosen
end
local function count_start(levels, chosen)
  local is_outranked = false
  for _, level in ipairs(levels) do
    local is_waiting = level ~= chosen and level.ready[level.at]
    level.passed = level == chosen and 0 or level.passed + (is_waiting and is_outranked and 1 or 0)
    is_outranked = is_outranked or is_waiting or level == chosen
  end
end

-- Reads a line a page at a time. Returns its first member, and whether another follows.
local pages = {}
local function first_in(line)
  local page = pages[line]
  if not page or page.at == page.size then
    local size = page and math.min(page.size * 2, 64) or 2
    local from = page and page.members[page.at] or line
    local members = redis.call('ZRANGE', lines, '[' .. from, '(' .. line .. 'z', 'BYLEX', 'LIMIT', '0', page and size or '2')
    page = { members = members, at = 1, size = size }
    pages[line] = page
  end
  return page.members[page.at], page.members[page.at + 1] ~= nil
end
-- Whether the consumer will acknowledge it unrun: it has expired, is of another type, or is another group's dead letter.
local function needs_no_run(rules, ref, fields, time)
  local named = by_name(fields)
  local kind = rules.types and (named[rules.types.field] ~= '' and named[rules.types.field] or rules.types.default)
  if kind and not rules.types.handled[kind] then return true end
  if locate(ref) == redriven then return false end
  if named['_dlq.group'] and string.find(stream, '}.*:dlq$') then return named['_dlq.group'] ~= group end
  local within = named['${JOB_GROUP}'] == group and tonumber(string.match(named['${JOB_REQUEST}'] or '', '%S+$') or '')
  local expires = within and string.match(ref, '^%d+') + within or tonumber(named['_expires'] or '')
  -- The consumer's clock is a little behind, and a run that it starts must have been counted.
  return expires and expires + 100 < time and steps_of(ref) == ''
end

-- A member may be left from a message that has been skipped, cancelled or taken since.
local function claim_queued(ref, count)
  local row = pending_row(ref)
  return row and row[2] == '${QUEUED}' and row[4] == count and claim(ref, me)
end
-- Where the lines have as many members as they have entries none is left over, and several can go at once.
local function claim_all(ids, counts, taken)
  if #ids == 0 then return end
  local entries, at = redis.call('XCLAIM', stream, group, me, '0', unpack(ids)), 1
  for i = 1, #ids do
    local entry = entries[at]
    if entry and entry[1] == ids[i] then
      spend(entry[2])
      taken[#taken + 1], at = taken_entry(ids[i], counts[i] + 1, entry[2]), at + 1
    elseif not entry_of(ids[i]) then
      give_up(ids[i], {})
    end
    ids[i] = nil
  end
end

-- Returns the taken entries, and the ms until there can be more where that is known.
local function dispatch(rules, wanted, is_exact)
  local is_mixed = not has_same_rules(rules)
  local time, taken, served, levels, group_wait = now(), {}, {}, {}, 0
  local ids, counts, has_key_limits = {}, {}, rules.keyConcurrency or rules.keyRateLimit
  local ready_by = string.format('%d', (time + 2) * 1000)
  local passed = redis.call('HMGET', line_state, 1, 2, 3)
  for number = 1, 3 do
    levels[number] = new_level(number, ready_by, math.min(wanted, 500) + 1)
    levels[number].passed = tonumber(passed[number] or 0)
  end

  -- Gives the line a later turn, or none, where its key is at a limit.
  local function is_limited(level, line, key)
    if rules.keyConcurrency and tonumber(redis.call('HGET', slots, 'count:' .. key) or 0) >= rules.keyConcurrency then
      local waits = redis.call('HGET', slots, 'waits:' .. key) or ''
      if not string.find(waits, string.sub(line, 1, 2)) then redis.call('HSET', slots, 'waits:' .. key, waits .. string.sub(line, 1, 2)) end
      level.changes[line] = false
      return true
    end
    local wait = rules.keyRateLimit and start_wait(key_starts_prefix .. key, rules.keyRateLimit, time) or 0
    if wait > 0 then level.changes[line] = string.format('%d', (time + wait + 2) * 1000) end
    return wait > 0
  end
  local function start(member, line, key)
    local id_time, sequence, mark, count = string.match(member, '%u(%d+)%u(%d+)(r?) (%d+)$', #line + 1)
    local ref = mark .. id_time .. '-' .. sequence
    if string.byte(line, 2) == 97 then redis.call('HDEL', line_state, ref) end
    if is_exact and not is_mixed and mark == '' and not (has_key_limits or rules.rateLimit) then
      counts[#ids + 1], ids[#ids + 1] = count, ref
      -- Few at a time, since any of them may be large.
      if #ids == 8 then claim_all(ids, counts, taken) end
      return true
    end
    claim_all(ids, counts, taken)
    local entry = claim_queued(ref, tonumber(count))
    if not entry then return false end
    spend(entry[2])
    if is_mixed and line_of(rules, ref, count, entry[2]) ~= line then
      claim(ref, '${QUEUED}', 'JUSTID')
      return line_up(rules, ref, count + 1, entry[2])
    end
    taken[#taken + 1] = taken_entry(ref, count + 1, entry[2])
    if rules.keyConcurrency then
      free_slot(ref)
      has_slots = true
      redis.call('HSET', slots, ref, key)
      redis.call('HINCRBY', slots, 'count:' .. key, 1)
    end
    if (rules.rateLimit or rules.keyRateLimit) and not needs_no_run(rules, ref, entry[2], time) then
      if rules.rateLimit then note_start(starts, rules.rateLimit, time) end
      if rules.keyRateLimit then note_start(key_starts_prefix .. key, rules.keyRateLimit, time) end
    end
    return true
  end

  while #taken + #ids < wanted and budget > 0 do
    local level = choose(levels)
    group_wait = level and rules.rateLimit and start_wait(starts, rules.rateLimit, time) or 0
    if not level or group_wait > 0 then break end
    local line = level.ready[level.at]
    local key, member, has_next = has_key_limits and string.sub(line, 3), first_in(line)
    level.at = level.at + 1
    if not member then
      level.changes[line] = false
    elseif not (has_key_limits and is_limited(level, line, key)) then
      served[#served + 1], pages[line].at = member, pages[line].at + 1
      level.changes[line] = has_next and next_turn()
      if has_next and level.is_whole then level.ready[#level.ready + 1] = line end
      if not start(member, line, key) then spend() elseif rules.hasPriorities then count_start(levels, level) end
    end
    -- A level that has more lines than were read must not be passed over.
    if not level.is_whole and not level.ready[level.at] then break end
  end

  claim_all(ids, counts, taken)
  if #served > 0 then redis.call('ZREM', lines, unpack(served)) end
  local next_turn_at = math.huge
  for _, level in ipairs(levels) do store_turns(level) end
  store_lines(rules)
  for _, level in ipairs(levels) do
    next_turn_at = math.min(next_turn_at, tonumber(redis.call('ZRANGE', level.turns, 0, 0, 'WITHSCORES')[2] or 'inf'))
  end
  if #taken > 0 and rules.hasPriorities then redis.call('HSET', line_state, 1, levels[1].passed, 2, levels[2].passed, 3, levels[3].passed) end
  return taken, next_turn_at < math.huge and math.max(math.ceil(next_turn_at / 1000) - time - 2, group_wait, 0)
end
`,
};
