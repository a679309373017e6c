import { withMigrationGuard } from '../../../libs/redis-messaging/src/redis/migration-guard.js';
import { ACKNOWLEDGE_FENCED } from '../../../libs/redis-messaging/src/redis/scripts.generated.js';
import type { HeldRequest } from '../../../test/support/proxy.js';
import type { AppProcess } from '../app-process.js';
import { Kind, type LedgerRecord } from '../ledger.js';
import { LEASE } from '../timings.js';
import { cameTrue } from '../wait.js';
import { ORDERED, ORDERED_STREAM } from '../workloads/tasks/plan.js';
import { type Fault, networkFault } from './fault.js';

const [ON_A_CLUSTER] = withMigrationGuard(ACKNOWLEDGE_FENCED, [ORDERED_STREAM, '{a}:key']);
/** The script's hash, its number of keys, and the first key. */
const ACKNOWLEDGEMENT = new RegExp(
  `(${ACKNOWLEDGE_FENCED.sha}|${ON_A_CLUSTER.sha})\\s+\\$\\d+\\s+\\d+\\s+\\$\\d+\\s+${ORDERED_STREAM}\\s`,
);
/** How far back a worker's finished tasks may still be unacknowledged. */
const RECENT_TASKS = 20;

/**
 * A worker is cut off just as it acknowledges ordered tasks. That request reaches Redis only once
 * its lease has lapsed, and another worker is in the middle of repeating one of them.
 */
export const HELD_UP_ACKNOWLEDGEMENT: Fault = networkFault(
  'held-up-acknowledgement',
  'worker',
  async (app, { fleet }) => {
    const { proxies } = app.route;
    const finished: number[] = [];
    let isRepeating = false;
    const listen = ({ kind, group, message }: LedgerRecord, from: AppProcess): void => {
      if (group !== ORDERED) return;
      if (from === app && kind === Kind.TaskDone) finished.push(message);
      if (from !== app && kind === Kind.TaskBegan) isRepeating ||= finished.includes(message);
    };
    fleet.listeners.push(listen);

    let held: HeldRequest | undefined;
    const disarms = proxies.map((proxy) =>
      proxy.holdRequest(ACKNOWLEDGEMENT, (request) => (held = request)),
    );
    await cameTrue(() => held !== undefined, LEASE, 1);
    for (const disarm of disarms) disarm();
    if (held) {
      const from = Date.now();
      for (const proxy of proxies) proxy.down();
      app.readLedger();
      for (const worker of fleet.alive('worker')) {
        for (const amount of finished.slice(-RECENT_TASKS)) worker.order({ to: 'linger', amount });
      }
      await cameTrue(() => isRepeating, 3 * LEASE);
      held.deliver();
      for (const proxy of proxies) proxy.up();
      fleet.processes
        .findLast(({ route }) => route === app.route)!
        .silences.push({ from, to: Date.now() });
    }
    fleet.listeners.splice(fleet.listeners.indexOf(listen), 1);
    return held !== undefined && isRepeating;
  },
);
