import { setTimeout as sleep } from 'node:timers/promises';
import type { Release } from '../app/protocol.js';
import type { Fleet } from '../fleet.js';
import { Kind, type LedgerRecord } from '../ledger.js';
import { WAIT_TIMEOUT_MS } from '../timings.js';
import type { Route } from '../topologies/topology.js';
import { cameTrue } from '../wait.js';
import { Board } from '../workloads/sagas/board.js';
import { CHANGES } from '../workloads/sagas/plan.js';
import { type Situation, SITUATIONS } from '../workloads/sagas/situations.js';
import type { Fault } from './fault.js';

/** Waits until the apps have recorded all of these since the fault began, and resolves to whether they have. */
type Meets = (...situations: Situation[]) => Promise<boolean>;

/** Other faults can keep every order from moving for a long while. */
const PATIENCE = 2 * WAIT_TIMEOUT_MS;
const FORWARD = CHANGES.map((change) => `unguarded ${change}, forward` as const);
const BACK = CHANGES.map((change) => `unguarded ${change}, back` as const);
/** Between two workers of an unguarded deploy. */
const ROLLING_PAUSE = 500;

function workflowFault(
  name: string,
  strike: (fleet: Fleet, meets: Meets) => Promise<boolean>,
): Fault {
  return {
    name,
    line: name,
    async inject({ fleet }) {
      const met = new Set<Situation>();
      const listener = ({ kind, group }: LedgerRecord): void => {
        if (kind === Kind.SituationMet) met.add(SITUATIONS[group]!);
      };
      fleet.listeners.push(listener);
      try {
        return await strike(fleet, (...wanted) =>
          cameTrue(() => wanted.every((one) => met.has(one)), PATIENCE),
        );
      } finally {
        fleet.listeners.splice(fleet.listeners.indexOf(listener), 1);
      }
    },
  };
}

function workerRoutes({ processes }: Fleet): Route[] {
  return [...new Set(processes.filter(({ role }) => role === 'worker').map(({ route }) => route))];
}

/** The workers get changed steps and a bug under the same version, one by one, and are rolled back in the same way. */
async function deployUnguarded(fleet: Fleet, meets: Meets): Promise<boolean> {
  const board = new Board(fleet.dir);
  const workers = workerRoutes(fleet).length;
  const rollFrom = (slot: number): Promise<unknown> =>
    board.during(`bad-release-${slot}`, async () => {
      await sleep(ROLLING_PAUSE);
      if (slot === workers - 1) return meets('stopped by a bug');
      await rollFrom(slot + 1);
      // In a mixed fleet, orders keep crossing between the releases in both directions.
      return slot === 0 ? meets(...FORWARD, ...BACK) : sleep(ROLLING_PAUSE);
    });
  await rollFrom(0);
  return meets(...FORWARD, ...BACK, 'stopped by a bug');
}

/** One worker gets the next version and is rolled back. Its orders wait until every worker gets it. */
async function deployGuarded(fleet: Fleet, meets: Meets): Promise<boolean> {
  const routes = workerRoutes(fleet);
  const canary = routes[0]!;
  const stable = fleet.releaseOf(canary);
  const next = (): Release => ({ version: stable.version + 1, deployedAt: Date.now() });
  await new Board(fleet.dir).during(`canary-${stable.version + 1}`, async () => {
    await fleet.deploy(canary, next());
    await meets('guarded change, held on a canary');
    await fleet.deploy(canary, stable);
  });
  const release = next();
  for (const route of routes.toReversed()) await fleet.deploy(route, release);
  return meets('guarded change, old order', 'guarded change, outlived a rollback');
}

export const WORKFLOW_FAULTS: readonly Fault[] = [
  workflowFault('guarded-deploy', deployGuarded),
  workflowFault('unguarded-deploy', deployUnguarded),
  workflowFault('provider-outage', (fleet, meets) =>
    new Board(fleet.dir).during('outage', () => meets('stopped by an outage')),
  ),
];
