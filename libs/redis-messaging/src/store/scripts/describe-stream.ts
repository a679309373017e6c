import { BASICS, READ_ONLY, Script } from '../../redis/script.js';

/**
 * Describes a stream, which need not exist.
 *
 * Keys: stream. Result: a `StreamReply`.
 */
export const DESCRIBE_STREAM: Script = new Script(`${READ_ONLY}${BASICS}
if redis.call('EXISTS', KEYS[1]) == 0 then return { 0, 0, '0-0', {} } end
local info, names = by_name(redis.call('XINFO', 'STREAM', KEYS[1])), {}
for i, group in ipairs(groups_of(KEYS[1])) do names[i] = group.name end
return { info.length, info['entries-added'], info['last-generated-id'], names, 1 }
`);

export type StreamReply = [
  length: number,
  added: number,
  lastId: string,
  groups: string[],
  exists?: 1,
];
