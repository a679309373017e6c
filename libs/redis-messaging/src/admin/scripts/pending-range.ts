import { BASICS } from '../../redis/script.js';
import type { GroupScript } from '../../store/group-script.js';
import { legacyScript } from '../../store/legacy-script.js';
import { QUEUED, RELEASED, WAITING } from '../../store/lua/consumer-names.js';
import { FINISH } from '../../store/lua/finish.js';
import { STEPS } from '../../store/lua/history.js';
import { REPLAY } from '../../store/lua/replay.js';
import { SPARED } from '../../store/lua/spared.js';

/**
 * A script that runs `visit` for a page of a group's pending entries, with `id` and `owner` set,
 * and counts those for which it returns true.
 *
 * Arguments: from, to. Result: where to go on from (nil at the end), and the count.
 */
function pendingScript(visit: string, setUp: string = ''): GroupScript {
  return legacyScript(
    [BASICS, STEPS, FINISH, SPARED, REPLAY],
    `
  local found = find_group(stream, group)
  if not found then return { false, 0 } end

  local function is_unstarted(id, owner)
    if owner ~= '${RELEASED}' and owner ~= '${WAITING}' and owner ~= '${QUEUED}' then return false end
    return redis.call('HEXISTS', history, id) == 0 and steps_of(id) == ''
  end

  local function has_entry(id)
    local entry = redis.call('XRANGE', stream, id, id)[1]
    if entry then spend(entry[2]) end
    return entry ~= nil
  end

${setUp}
  local function visit(id, owner)${visit}end

  local count = 0
  for _, row in ipairs(redis.call('XPENDING', stream, group, args[1], args[2], 500)) do
    spend()
    if visit(row[1], row[2]) then count = count + 1 end
    if budget <= 0 then return { '(' .. row[1], count } end
  end
  return { false, count }
`,
  );
}

/** Counts the pending entries that the stream still holds. */
export const COUNT_PENDING: GroupScript = pendingScript(`
    return has_entry(id)
`);

/** Counts the entries that were read and never started. */
export const COUNT_UNSTARTED: GroupScript = pendingScript(`
    return is_unstarted(id, owner)
`);

/** Acknowledges those entries. One that is not first in line for its key is passed over in its turn. */
export const SKIP_UNSTARTED: GroupScript = pendingScript(`
    if not is_unstarted(id, owner) then return false end
    finish({ id })
    return true
`);

/**
 * Makes unstarted entries that lie ahead of the group unread, so that they run once, in their turn.
 * A key's line is undone from its front, and only while the group is paused: between two calls, a
 * consumer would start what is left of it. A trimmed entry stays, to become a dead letter.
 */
export const UNREAD_UNSTARTED: GroupScript = pendingScript(`
    if not is_before(found['last-delivered-id'], id) or not is_unstarted(id, owner) then return false end
    if redis.call('HEXISTS', heads, id) == 1 then
      local has_line = redis.call('HEXISTS', chains, 'next:' .. id) == 1
      if has_line and redis.call('EXISTS', paused) == 0 then return false end
    elseif owner == '${WAITING}' then
      return false
    end
    if not has_entry(id) then return false end
    forget_spared(id)
    finish({ id })
    return true
`);

/** Notes the pending entries, so that a replay spares them even where they end before it gets there. */
export const SPARE_PENDING: GroupScript = pendingScript(`
    redis.call('ZADD', spared, 0, spared_member(id))
`);

/** Numbers a move back, and marks the pending entries that are no replays, so that their steps can still be undone. */
export const MARK_ORIGINALS: GroupScript = pendingScript(
  `
    if not is_replay(id, id, move - 1) then remember(id, 'original', move, 'noted') end
`,
  `
  local move = (remembered_number('moves back') or 0) + (args[1] == '-' and 1 or 0)
  remember('moves', 'back', move, 'noted')
`,
);
