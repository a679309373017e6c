import { BASICS } from '../../redis/script.js';
import { GroupScript } from '../group-script.js';

/** Result: 1 where the stream has the group. */
export const GROUP_EXISTS: GroupScript = new GroupScript(
  [BASICS],
  `
  return find_group(stream, group) and 1 or 0
`,
  'reads',
);
