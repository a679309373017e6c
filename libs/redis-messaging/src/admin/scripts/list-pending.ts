import { BASICS, READ_ONLY, Script } from '../../redis/script.js';
import type { Fields } from '../../wire/fields.js';
import { RUNNING_FOR } from './running-for.js';

/**
 * Reads a page of what a group has read and not finished, from one of its two streams.
 *
 * Keys: that stream, the group's retries, history and activity.
 * Arguments: group, what goes before an id in a ref, from, limit, consumer ('' for all).
 * Result: 1 where the stream has more, and the rows.
 */
export const LIST_PENDING: Script = new Script(`${READ_ONLY}${BASICS}${RUNNING_FOR}
local key, retries, history, activity = unpack(KEYS)
local group, mark, from, limit, consumer = unpack(ARGV)
if not find_group(key, group) then return { 0, {} } end

local query = { key, group, from, '+', limit, consumer ~= '' and consumer or nil }
local rows, page = redis.call('XPENDING', unpack(query)), {}
for _, row in ipairs(rows) do
  if budget <= 0 then break end
  local ref, entry = mark .. row[1], redis.call('XRANGE', key, row[1], row[1])[1]
  spend(entry and entry[2])
  local record, due = redis.call('HGET', history, ref), redis.call('ZSCORE', retries, ref)
  page[#page + 1] = { row[1], row[2], row[3], record, due, entry and entry[2] or false, running_for(activity, ref, row) }
end
return { (#page < #rows or #rows == tonumber(limit)) and 1 or 0, page }
`);

export type PendingRow = [
  id: string,
  consumer: string,
  idle: number,
  history: string | null,
  due: string | null,
  fields: Fields | null,
  runningFor: number,
];
export type PendingReply = [hasMore: 0 | 1, rows: PendingRow[]];
