import { ALLOW_OOM, BASICS, Script, TOUCH } from '../../redis/script.js';
import { FIND_TIMED, REMOVE_SCHEDULED } from '../../store/lua/timing.js';

/**
 * Removes an entry that still waits for its time, and frees its `dedupeKey` for a new one.
 *
 * Keys: scheduled entries, then the entry's dedupe key if it has one. Arguments: id.
 * Result: 1 if the entry was there.
 */
export const CANCEL: Script =
  new Script(`${ALLOW_OOM}${BASICS}${TOUCH}${FIND_TIMED}${REMOVE_SCHEDULED}
touch(KEYS[1])
return remove_scheduled(KEYS[1], ARGV[1]) and 1 or 0
`);
