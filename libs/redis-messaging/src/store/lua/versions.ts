import { BASICS } from '../../redis/script.js';
import type { Fragment } from '../legacy-script.js';
import { JOURNAL } from './journal.js';
import { WALK } from './walk.js';

/** How a version's mark starts. A signal's stored name is an array of two strings, so none is taken for a mark. */
export const VERSION_MARK = '[0,';

/**
 * Lua for the version under which a message began.
 *
 * A suspended message of a version above 1 lists a mark such as `[0,2]` among its signals. So `waiters`
 * can count each version at any size, and whatever ends the suspension removes the mark with the signals.
 */
export const VERSIONS: Fragment = {
  uses: [JOURNAL],
  lua: `
local function number_in(steps, kind)
  local at = find_line(steps, '{"' .. kind .. '":')
  return at and tonumber(string.match(steps, '^%d+', at + #kind + 4))
end
-- nil if the journal has no steps.
local function version_of(steps)
  return number_in(steps, 'version') or has_steps(steps) and 1 or nil
end
local function version_mark(version)
  return string.format('${VERSION_MARK}%d]', version)
end
`,
};

/**
 * Lua for `dlq_versions`, which saves reading every letter to count their versions. It has a count for each
 * `<version> <group>`, with 0 for no steps, of the letters up to the id `seen`. `gone` is how many letters
 * the stream had lost by then, so it shows when another program has removed one. The count then starts again.
 */
export const LETTER_VERSIONS: Fragment = {
  uses: [BASICS, WALK, VERSIONS],
  lua: `
local function tally_field(fields)
  return string.format('%d ', version_of((recorded(fields, 'steps'))) or 0) .. recorded(fields, 'group')
end
-- Call it before the letter is deleted.
local function untally(id)
  local seen = redis.call('HGET', dlq_versions, 'seen')
  local letter = seen and redis.call('XRANGE', dlq, id, id)[1]
  if not letter then return end
  redis.call('HINCRBY', dlq_versions, 'gone', 1)
  if not is_before(seen, id) then redis.call('HINCRBY', dlq_versions, tally_field(letter[2]), -1) end
end
-- Takes the stored tally a page further, and stores nothing. Also returns whether it has changed, and whether letters are left.
local function tally_letters()
  if redis.call('XLEN', dlq) == 0 then return {} end
  local info, tally = by_name(redis.call('XINFO', 'STREAM', dlq)), by_name(redis.call('HGETALL', dlq_versions))
  local gone, has_changed = info['entries-added'] - info.length, false
  if tonumber(tally.gone or -1) ~= gone or is_before(tally.seen, info['first-entry'][1]) then tally = { gone = gone } end
  local rest = walk(dlq, tally.seen and '(' .. tally.seen or '-', '+', function(id, fields)
    local field = tally_field(fields)
    tally[field], tally.seen, has_changed = (tally[field] or 0) + 1, id, true
  end)
  return tally, has_changed, rest
end
`,
};
