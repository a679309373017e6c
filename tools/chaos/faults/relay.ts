import { setTimeout as sleep } from 'node:timers/promises';
import type { AppProcess } from '../app-process.js';
import { Kind } from '../ledger.js';
import { causes, cutsReply, type Fault, processFault } from './fault.js';

/** A relay's add, whose receipt is its second key. The later call that lets it expire has no other. */
const RELAYED_ADD = /(?<!\r\n1)\r\n\$\d+\r\n\S+:receipt:outbox/;
/** Past the 5 s after which another relay takes a batch over. */
const FREEZE_MS = 5500;

/**
 * Strikes a producer when Redis has its relay's batch and Postgres doesn't know. That moment is
 * too short for a fault at a random time to meet it often.
 */
function midBatch(
  name: string,
  signal: NodeJS.Signals,
  finish: (app: AppProcess) => Promise<boolean>,
): Fault {
  return processFault(name, 'producer', async (app, { busy }) => {
    if (busy.has(app.route)) return false;
    busy.add(app.route);
    const wasCut = await cutsReply(app.route.proxies, RELAYED_ADD, () => app.signal(signal));
    busy.delete(app.route);
    return wasCut && finish(app);
  });
}

export const RELAY_FAULTS: readonly Fault[] = [
  midBatch('relay-killed', 'SIGKILL', (app) => app.ended.then(() => true)),
  midBatch('relay-frozen', 'SIGSTOP', (app) =>
    causes(app, Kind.Stalled, async () => {
      await sleep(FREEZE_MS);
      app.signal('SIGCONT');
    }),
  ),
];
