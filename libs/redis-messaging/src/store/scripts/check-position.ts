import type { Script } from '../../redis/script.js';
import { groupScript } from '../group-script.js';

/**
 * Goes just before a plain read, and notes what that read would hide: entries that were removed
 * unread, and entries that a move back must not run again.
 *
 * Arguments: how many entries will be read. Result: a `PositionReply`.
 */
export const CHECK_POSITION: Script = groupScript(`
  local found = check_position()
  if not found then return { '0-0', {} } end
  local spared = {}
  for id, row in pairs(spared_ahead(found, args[1])) do spared[#spared + 1] = { id, row[2], row[3], row[4] } end
  return { found['last-delivered-id'], spared }
`);

/** An entry as it was before a read took it. One with no consumer had finished. */
export type SparedRow = [id: Buffer, consumer: Buffer, idle: number, count: number];
export type PositionReply = [position: Buffer, spared: SparedRow[]];
