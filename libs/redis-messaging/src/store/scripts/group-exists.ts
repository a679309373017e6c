import { ReadMostlyScript } from '../../redis/read-mostly-script.js';
import type { Script } from '../../redis/script.js';
import { groupScript } from '../group-script.js';

/** Result: 1 where the stream has the group. */
export const GROUP_EXISTS: Script = new ReadMostlyScript(
  groupScript(`
  return find_group(stream, group) and 1 or 0
`).source,
);
