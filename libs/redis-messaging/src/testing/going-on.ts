import { BASICS } from '../redis/script.js';
import type { GroupStore } from '../store/group-store.js';
import { legacyScript } from '../store/legacy-script.js';

/** How long a test waits for a handler that may go on by itself while a wait is open, as after a `Promise.race`. */
export const GOING_ON_MS = 100;

/** The first recheck of a message that was suspended in doubt comes well within this. */
const SOON_MS = 10_000;

const HAS_NEW_DOUBT = legacyScript(
  [BASICS],
  `
  for _, id in ipairs(redis.call('ZRANGE', wakes, '-inf', now() + skew + ${SOON_MS}, 'BYSCORE')) do
    local packed = redis.call('HGET', suspended, id)
    local message = packed and cmsgpack.unpack(packed)
    if message and now() - message.since < ${GOING_ON_MS} and string.find(message.steps, '{"doubts":1}\\n$') then return 1 end
  end
`,
  'reads',
);

/** Whether the group has just suspended a message whose handler may still go on. */
export async function mayGoOn(group: GroupStore): Promise<boolean> {
  return (await group.run(HAS_NEW_DOUBT, [])) === 1;
}
