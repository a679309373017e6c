import { BASICS } from '../../redis/script.js';
import { JOB } from '../../wire/entry.js';
import { READ_NEW } from '../lua/pending.js';
import { readScripts, type ReadScripts } from '../read-scripts.js';

/**
 * Moves jobs from a list into its private stream, and reads them there. From then on each is an
 * entry like any other, with a lease. A job leaves the list only after the stream has it.
 *
 * Arguments: how many. Result: a `ReadReply`.
 */
export const POP_JOBS: ReadScripts = readScripts(
  [BASICS, READ_NEW],
  `
  if redis.call('EXISTS', paused) == 1 then return { {}, 'paused' } end
  local wanted = tonumber(args[1])
  local entries = read_new(stream, wanted)
  while #entries < wanted and budget > 0 do
    local job = redis.call('LINDEX', list, -1)
    if not job then return { entries, 'caught-up' } end
    spend({ job })
    redis.call('XADD', stream, '*', '${JOB}', job)
    redis.call('RPOP', list)
    entries[#entries + 1] = read_new(stream, 1)[1]
  end
  return { entries, 'behind' }
`,
);
