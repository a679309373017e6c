import { MAY_GO_ON } from '../redis/scripts.generated.js';
import type { GroupStore } from '../store/group-store.js';

/** How long a test waits for a handler that may go on by itself while a wait is open, as after a `Promise.race`. */
export const GOING_ON_MS = 100;

/** Whether the group has just suspended a message whose handler may still go on. */
export async function mayGoOn(group: GroupStore): Promise<boolean> {
  return (await group.run(MAY_GO_ON, [GOING_ON_MS])) === 1;
}
