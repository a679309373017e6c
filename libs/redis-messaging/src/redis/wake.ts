import { ALLOW_OOM, Script } from './script.js';

/**
 * Ends a blocked `XREAD` that includes this private stream. `CLIENT UNBLOCK` would need an
 * administrator's rights.
 *
 * Keys: the reader's wake stream. Arguments: the id of the entry to add.
 */
export const WAKE: Script = new Script(`${ALLOW_OOM}
redis.call('XADD', KEYS[1], 'MAXLEN', 1, ARGV[1], 'wake', 1)
redis.call('PEXPIRE', KEYS[1], 2000)
`);
