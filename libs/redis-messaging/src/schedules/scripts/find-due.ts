import { BASICS, READ_ONLY, Script } from '../../redis/script.js';

/**
 * Reads the rows that are due, earliest first.
 *
 * Keys: the schedule index. Arguments: the runtime's skew.
 * Result: rows and their times in turn, the ms until the next row is due, and the time now.
 */
export const FIND_DUE: Script = new Script(`${READ_ONLY}${BASICS}
local time = now() + ARGV[1]
local due = redis.call('ZRANGE', KEYS[1], '-inf', '(' .. time, 'BYSCORE', 'LIMIT', 0, 500, 'WITHSCORES')
local first = redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2]
return { due, first and math.max(first - time + 1, 0) or false, time }
`);

export type DueReply = [rowsAndTimes: string[], nextDueIn: number | null, now: number];
