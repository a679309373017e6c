import { BASICS, READ_ONLY, Script } from '../../redis/script.js';
import { RIVAL_NAME } from '../../store/lua/rival-name.js';

/**
 * Checks that a name's helper keys are its own.
 *
 * Keys: the stream or list. Result: why the name can't be used, or nil.
 */
export const FIND_RIVAL: Script = new Script(`${READ_ONLY}${BASICS}${RIVAL_NAME}
local rival = rival_of(KEYS[1], true, false)
return rival and name_clash(KEYS[1], rival) or false
`);
