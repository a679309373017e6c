import { GroupScript } from '../group-script.js';
import { RECORD_LOSS } from '../lua/position.js';
import { SPARED } from '../lua/spared.js';

/**
 * Goes just before a plain `XREADGROUP`, and notes what that would hide: entries that were trimmed
 * unread, and entries that a replay spares.
 *
 * Arguments: how many entries will be read. Result: a `PositionResult`.
 */
export const CHECK_POSITION: GroupScript = new GroupScript(
  [RECORD_LOSS, SPARED],
  `
  local found, rows = check_position(), {}
  for _, row in pairs(spared_ahead(found['last-delivered-id'], args[1], found.pending > 0)) do
    rows[#rows + 1] = row
  end
  return { found['last-delivered-id'], rows }
`,
);

/** An entry as it was before a read took it. One with no consumer was not pending. */
export type SparedRow = [id: string, consumer: string, idle: number, count: number];
export type PositionResult = [position: string, spared: SparedRow[]];
