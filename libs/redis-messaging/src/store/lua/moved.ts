import type { Fragment } from '../legacy-script.js';
import { PENDING } from './pending.js';

/**
 * Lua that finds a message which has left its stream: it was suspended or redriven. `moved` maps
 * its id to its ref, to '' while it is suspended, or to 'd' and the id of a letter that holds its key.
 * It also maps a ref back to the id.
 */
export const MOVED: Fragment = {
  uses: [PENDING],
  lua: `
local function entry_of(ref)
  local key, id = locate(ref)
  return redis.call('XRANGE', key, id, id)[1]
end
local function id_of(ref)
  local key, id = locate(ref)
  return key == redriven and redis.call('HGET', moved, ref) or id
end
-- The ref of a message that is pending, or that waits in the redriven stream.
local function ref_of(id)
  local ref = redis.call('HGET', moved, id)
  if ref and locate(ref) == redriven and entry_of(ref) then return ref end
  return pending_row(id) and id
end
`,
};
