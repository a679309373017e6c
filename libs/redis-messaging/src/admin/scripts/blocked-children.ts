import type { GroupScript } from '../../store/group-script.js';
import { legacyScript } from '../../store/legacy-script.js';
import { WAITING } from '../../store/lua/consumer-names.js';
import { KEY_OF } from '../../store/lua/lines.js';
import { SUSPENSION } from '../../store/lua/suspension.js';
import { VERSION_MARK } from '../../store/lua/versions.js';
import { JOB_HELD_KEYS } from '../../wire/entry.js';

/** A child's parent, as the JSON of a `ParentAddress`, and the token of the set that it waits for. */
export type ParentLink = [parent: string, token: string];

const PARENT_LINK = `
local function parent_link(id)
  local job = open_job(id)
  local token = job and cjson.decode(job.terms).set
  local parent = token and redis.call('HGET', set_prefix .. token, 'parent')
  return parent and { parent, token }
end
`;

/**
 * Finds the children that wait for an ordered key while an ancestor holds another. It looks at the
 * group's oldest jobs that have not run, since one that can never start soon becomes one of those.
 *
 * Result: for each, the key that it waits for and its `ParentLink`.
 */
export const BLOCKED_CHILDREN: GroupScript = legacyScript(
  [SUSPENSION, KEY_OF, PARENT_LINK],
  `
  if redis.call('EXISTS', heads, open_jobs) < 2 then return {} end
  -- Only the group's consumers know which field it is ordered by.
  local function busy_key_in(fields)
    local function if_busy(key) return key and redis.call('HEXISTS', chains, 'tail:' .. key) == 1 and key end
    local key = if_busy(key_of(fields))
    for i = 2, math.min(#fields, 100), 2 do key = key or #fields[i] < 1000 and if_busy(fields[i]) end
    return key
  end
  local blocked = {}
  for _, id in ipairs(redis.call('ZRANGE', open_jobs, 0, '(inf', 'BYSCORE', 'LIMIT', 0, 200)) do
    if budget <= 0 then break end
    local row = pending_row(id)
    local entry = row and row[2] == '${WAITING}' and redis.call('HEXISTS', heads, id) == 0 and entry_of(id)
    spend(entry and entry[2])
    local key = entry and by_name(entry[2])['${JOB_HELD_KEYS}'] and busy_key_in(entry[2])
    local link = key and parent_link(id)
    if link then blocked[#blocked + 1] = { key, link } end
  end
  return blocked
`,
  'reads',
);

export type BlockedChild = [key: string, link: ParentLink];

/**
 * Looks at a parent that only its children can wake.
 *
 * Arguments: its id, and a set's token. Result: nil if it doesn't wait for that set, or has a deadline or a
 * signal to wake it. Otherwise the ordered key that it holds and its own `ParentLink`, each nil if it has none.
 */
export const BLOCKED_PARENT: GroupScript = legacyScript(
  [SUSPENSION, PARENT_LINK],
  `
  local id, token = unpack(args)
  local message = redis.call('ZSCORE', wakes, id) == 'inf' and suspended_message(id)
  if not message or not string.find(message.steps, '{"children":"' .. token .. '"', 1, true) then return false end
  for _, signal in ipairs(message.signals) do
    if string.sub(signal, 1, ${VERSION_MARK.length}) ~= '${VERSION_MARK}' then return false end
  end
  return { redis.call('HGET', heads, id), parent_link(id) or false }
`,
  'reads',
);

export type BlockedParent = [key: string | null, link: ParentLink | null] | null;
