import type { Registration } from '../consumer/consumers.js';
import { legacyScript } from '../store/legacy-script.js';
import { MESSAGE } from '../store/lua/message.js';
import { VERSIONS } from '../store/lua/versions.js';
import type { TestEngine } from './test-engine.js';

/** The messages in a group's set of retries, as a test must wait for them. */
export interface Retries {
  /** How many began under a version that no attached app has. They never run. */
  readonly left: number;
  /** How many others are not due yet. */
  readonly later: number;
  /** The ms until the first of those others has fallen due. */
  readonly dueIn: number;
}

/** Arguments: the highest version that an app has. Result: `Retries`, with nil for never. */
const COUNT_RETRIES = legacyScript(
  [MESSAGE, VERSIONS],
  `
  local rows, time, left, later, due_in = redis.call('ZRANGE', retries, 0, -1, 'WITHSCORES'), now() + skew, 0, 0, false
  for i = 1, #rows, 2 do
    local steps, due = message_of(rows[i]).steps, tonumber(rows[i + 1])
    if (version_of(steps) or 1) > tonumber(args[1]) then
      left = left + 1
    else
      if redis.call('ZSCORE', for_newer, rows[i]) then due = time end
      if due > time then later = later + 1 end
      due_in = due_in or math.max(due + 1 - time, 0)
    end
  end
  return { left, later, due_in }
`,
  'reads',
);

export async function countRetries(
  engines: readonly TestEngine[],
  { group }: Registration,
): Promise<Retries> {
  const versions = engines
    .filter((engine) => !engine.hasEnded)
    .flatMap((engine) => engine.consumers.all)
    .filter(
      (each) => each.group.keys.stream === group.keys.stream && each.group.name === group.name,
    )
    .map(({ handler }) => handler.settings.version ?? 1);
  const [left, later, dueIn] = await group.run<[number, number, number | null]>(COUNT_RETRIES, [
    Math.max(1, ...versions),
  ]);
  return { left, later, dueIn: dueIn ?? Infinity };
}
