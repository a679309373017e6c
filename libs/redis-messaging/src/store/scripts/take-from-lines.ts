import type { GroupScript } from '../group-script.js';
import { legacyScript } from '../legacy-script.js';
import { CONSUMER_NAMES, QUEUED } from '../lua/consumer-names.js';
import { DISPATCH } from '../lua/dispatch.js';
import { DROP_LINES, LINE_UP } from '../lua/lines.js';

/** Consumers with lines take once a second. Once none has for this long, a consumer with none gives their entries back. */
const LINES_IN_USE_MS = 5000;

/**
 * `TAKE` for a group with lines. What that would hand over joins its line first, so a retry keeps its
 * priority and waits for its key's limits as any message does.
 *
 * Arguments: those of `TAKE`, and the `LineRules`. Result: a `TakeReply`.
 */
export const TAKE_FROM_LINES: GroupScript = legacyScript(
  [CONSUMER_NAMES, LINE_UP, DROP_LINES, DISPATCH],
  `
  local rules, has_suspended = cjson.decode(args[4]), redis.call('EXISTS', wakes)
  -- It fails with NOGROUP where the stream has gone, which XINFO would not.
  redis.call('XPENDING', stream, group, '-', '+', 0)
  redis.call('SET', lines_in_use, (rules.globalConcurrency or rules.keyConcurrency) and 'slots' or 'turns', 'PX', ${LINES_IN_USE_MS})
  if redis.call('EXISTS', paused) == 1 then return { {}, has_suspended, 'paused', false } end

  local queued, held = 0, 0
  for _, source in ipairs(sources()) do
    for _, flat in ipairs(redis.call('XINFO', 'CONSUMERS', source[1], group)) do
      local consumer = by_name(flat)
      if consumer.name == '${QUEUED}' then queued = queued + consumer.pending end
      if not is_reserved(consumer.name) then held = held + consumer.pending end
    end
  end

  -- Lines that were deleted or evicted are made again, a page of each stream at a time.
  if redis.call('EXISTS', slots, turns_prefix .. 1, turns_prefix .. 2, turns_prefix .. 3) == 0 then drop_lines() end
  if redis.call('EXISTS', line_state) == 0 then redis.call('UNLINK', lines) end
  local missing = queued - redis.call('ZCARD', lines)
  local is_mending = missing > 0
  for _, source in ipairs(is_mending and sources() or {}) do
    local key, mark = unpack(source)
    local from = '-'
    for _, row in ipairs(redis.call('XPENDING', key, group, redis.call('HGET', line_state, 'from' .. mark) or '-', '+', 200, '${QUEUED}')) do
      if budget <= 0 then break end
      local entry = entry_of(mark .. row[1])
      spend(entry and entry[2])
      line_up(rules, mark .. row[1], row[4], entry and entry[2] or {})
      from = '(' .. row[1]
    end
    redis.call('HSET', line_state, 'from' .. mark, from)
  end

  budget = 250
  local left, due_in = take_waiting('${QUEUED}', args[3], function() return true end,
    function(...) line_up(rules, ...) end)
  store_lines(rules)

  budget = 600
  local free_slots = (rules.globalConcurrency or math.huge) - held
  local taken, turn_in = dispatch(rules, math.max(math.min(tonumber(args[2]), free_slots), 0), missing == 0)
  -- Whoever frees a slot takes next.
  if #taken >= free_slots then turn_in = false end
  local is_empty = not is_mending and redis.call('EXISTS', lines) == 0
  local needs_more = is_empty or not (rules.by or rules.hasPriorities) and redis.call('ZLEXCOUNT', lines, '[2n', '(2o') == 0
  if is_empty then redis.call('DEL', line_state) end
  local next_in = is_mending and 0 or math.min(due_in or math.huge, turn_in or math.huge)
  return { taken, has_suspended, false, next_in < math.huge and next_in, find_group(stream, group)['last-delivered-id'], needs_more and 1 or 0 }
`,
);
