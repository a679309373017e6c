import { Script } from '../../redis/script.js';
import { CHANGES_LIFE_MS } from '../../store/lua/job-record.js';

/**
 * Adds a part of a request's reply to its caller's stream, which expires if that caller has gone.
 *
 * Keys: the watcher's stream. Arguments: the request's token, the part.
 */
export const ADD_PART: Script = new Script(`
redis.call('XADD', KEYS[1], '*', 'part', ARGV[1], 'text', ARGV[2])
redis.call('PEXPIRE', KEYS[1], ${CHANGES_LIFE_MS}, 'NX')
`);
