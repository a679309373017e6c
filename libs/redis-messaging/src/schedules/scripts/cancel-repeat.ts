import { ALLOW_OOM, BASICS, Script, TOUCH } from '../../redis/script.js';
import { FIND_TIMED, REMOVE_SCHEDULED } from '../../store/lua/timing.js';

/**
 * Removes the repeat of a name and an event type. With no type, it removes that name's repeats of every type.
 *
 * Keys: scheduled entries. Arguments: a `TimedName` as JSON. Result: the ids that it removed.
 */
export const CANCEL_REPEAT: Script =
  new Script(`${ALLOW_OOM}${BASICS}${TOUCH}${FIND_TIMED}${REMOVE_SCHEDULED}
local scheduled, terms, ids = KEYS[1], cjson.decode(ARGV[1]), {}
local names = terms.type and {} or typed_fields(scheduled, terms.name)
names[terms.type and field_for(scheduled, terms) or terms.name] = true
for name in pairs(names) do ids[#ids + 1] = find_named(scheduled, name) end
touch(scheduled)
for _, id in ipairs(ids) do remove_scheduled(scheduled, id) end
return ids
`);
