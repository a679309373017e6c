import type { Script } from '../../redis/script.js';
import { groupScript, RETRYING } from '../group-script.js';

/**
 * Parks a message until its retry is due. It stays in the group's pending list.
 *
 * Arguments: ref, delivery count, delay in ms, failures so far, error, 1 to keep it out of batches.
 * Result: 1 if it was parked.
 */
export const RETRY: Script = groupScript(`
  local ref, count, delay, failures, failure, unbatched = unpack(args)
  if not is_mine(ref, count) then return 0 end

  local record = history_of(ref)
  record.failures, record.error, record.alone = tonumber(failures), failure, nil
  record.unbatched = record.unbatched or unbatched == '1'
  save_history(ref, record)
  redis.call('ZADD', retries, now() + delay, ref)
  return claim(ref, '${RETRYING}', 'JUSTID') and 1 or 0
`);
