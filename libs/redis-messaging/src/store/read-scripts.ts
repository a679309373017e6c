import type { GroupScript } from './group-script.js';
import { type Fragment, legacyScript } from './legacy-script.js';
import { QUEUED } from './lua/consumer-names.js';
import { LINE_UP } from './lua/lines.js';

/** A way to read new entries, for a consumer that starts them at once and for one whose group has lines. */
export interface ReadScripts {
  readonly direct: GroupScript;
  /** It puts them in their lines and returns none. Its third argument is the `LineRules`. */
  readonly intoLines: GroupScript;
  /** The same, for entries that nobody needs yet. Redis refuses it at `maxmemory`. */
  readonly ahead: GroupScript;
}

/** @param body Lua that reads as `me`, and returns a `ReadReply`. */
export function readScripts(uses: readonly Fragment[], body: string): ReadScripts {
  const intoLines = `
  local function read()${body}end
  me = '${QUEUED}'
  local rules, result = cjson.decode(args[3]), read()
  for _, entry in ipairs(result[1]) do line_up(rules, entry[1], '1', entry[2]) end
  store_lines(rules)
  has_freed = redis.call('EXISTS', lines)
  return { {}, result[2], result[3] or false, result[4] or 0, #result[1] }
`;
  return {
    direct: legacyScript(uses, body),
    intoLines: legacyScript([...uses, LINE_UP], intoLines),
    ahead: legacyScript([...uses, LINE_UP], intoLines, 'adds'),
  };
}
