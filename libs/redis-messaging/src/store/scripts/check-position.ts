import { GroupScript } from '../group-script.js';
import { RECORD_LOSS } from '../lua/position.js';
import { SPARED } from '../lua/spared.js';

/**
 * Goes just before a bulk read. It notes entries that were trimmed unread, which that read would
 * hide, and allows the read unless the group is paused, or has an entry ahead to pass over.
 *
 * Result: the last id that the group has read.
 */
export const CHECK_POSITION: GroupScript = new GroupScript(
  [RECORD_LOSS, SPARED],
  `
  local found = check_position()
  local position = found['last-delivered-id']
  local needs_script = redis.call('EXISTS', paused) == 1 or next(spared_ahead(position, 1, found.pending > 0))
  if needs_script then forbid_bulk_reads() else allow_bulk_reads() end
  return position
`,
);
