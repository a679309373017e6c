import { ALLOW_OOM, BASICS, Script } from '../../redis/script.js';

/**
 * Makes an arrival key last longer. See `CANCEL`.
 *
 * Keys: the arrival key. Arguments: a due time, and the ms that the key lasts after that.
 */
export const KEEP_ARRIVAL: Script = new Script(`${ALLOW_OOM}${BASICS}
redis.call('PEXPIRE', KEYS[1], string.format('%d', math.max(ARGV[1] - now(), 0) + ARGV[2]), 'GT')
`);
