import type { Script } from '../../redis/script.js';
import { JOB } from '../../wire/entry.js';
import { groupScript } from '../group-script.js';

/**
 * Moves jobs from a list into its private stream, and reads them there. From then on each is an
 * entry like any other, with a lease. A job leaves the list only after the stream has it.
 *
 * Arguments: how many. Result: the entries.
 */
export const POP_JOBS: Script = groupScript(`
  local wanted = tonumber(args[1])
  local entries = read_new(stream, wanted)
  while #entries < wanted and budget > 0 do
    local job = redis.call('LINDEX', list, -1)
    if not job then break end
    spend({ job })
    redis.call('XADD', stream, '*', '${JOB}', job)
    redis.call('RPOP', list)
    entries[#entries + 1] = read_new(stream, 1)[1]
  end
  return entries
`);
