import { BASICS, READ_ONLY, Script } from '../../redis/script.js';

/** One call returns this many rows at most, and looks at `MOST_SCANNED` to find them. */
const MOST_ROWS = 500;
const MOST_SCANNED = 5000;

/**
 * Reads the rows that are due, earliest first, and passes over those of stalled streams. Such rows
 * gather at the head of the index, so the caller keeps a `Bookmark` of how far they go. The script starts
 * there, unless a row before the bookmark has come or gone.
 *
 * Keys: the schedule index. Arguments: the runtime's skew, a `Bookmark`, then the stalled streams.
 * Result: a `DueReply`.
 */
export const FIND_DUE: Script = new Script(`${READ_ONLY}${BASICS}
local index, time, passed, last = KEYS[1], now() + ARGV[1], tonumber(ARGV[2]), ARGV[3]
if passed > 0 and redis.call('ZRANK', index, last) ~= passed - 1 then passed, last = 0, '' end
local stalled = {}
for i = 4, #ARGV do stalled[ARGV[i]] = true end

local due, at = {}, passed
local count = redis.call('ZCOUNT', index, '-inf', '(' .. time)
local limit = math.min(count, at + ${MOST_SCANNED})
while at < limit and #due < 2 * ${MOST_ROWS} do
  local page = redis.call('ZRANGE', index, at, math.min(at + ${MOST_ROWS}, limit) - 1, 'WITHSCORES')
  for i = 1, #page, 2 do
    if #due == 2 * ${MOST_ROWS} then break end
    at = at + 1
    if not stalled[string.match(page[i], ' (.*)') or ''] then
      due[#due + 1], due[#due + 2] = page[i], page[i + 1]
    elseif #due == 0 then
      passed, last = at, page[i]
    end
  end
end
local following = redis.call('ZRANGE', index, at, at, 'WITHSCORES')[2]
return { due, following and math.max(following - time + 1, 0) or false, time, { passed, last } }
`);

/** How many rows at the head of the index are those of stalled streams, and the last of them. */
export type Bookmark = readonly [passed: number, last: string];

/** `nextDueIn` is the ms until the first row that the script did not get to is due. */
export type DueReply = [
  rowsAndTimes: string[],
  nextDueIn: number | null,
  now: number,
  bookmark: Bookmark,
];
