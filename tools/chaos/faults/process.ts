import { setTimeout as sleep } from 'node:timers/promises';
import type { Order, Role } from '../app/protocol.js';
import { Kind } from '../ledger.js';
import { LEASE } from '../timings.js';
import { causes, type Fault, processFault } from './fault.js';

function sigkill(role: Role): Fault {
  return processFault(`sigkill-${role}`, role, async (app) => {
    app.signal('SIGKILL');
    await app.ended;
    return app.count(Kind.Exiting) === 0;
  });
}

function ordered(name: string, role: Role, order: Order): Fault {
  return processFault(name, role, (app) => causes(app, Kind.Obeyed, () => app.order(order)));
}

export const PROCESS_FAULTS: readonly Fault[] = [
  sigkill('worker'),
  sigkill('producer'),
  processFault('sigterm', 'worker', async (app, { fleet }) => {
    await fleet.terminate(app);
    return app.count(Kind.Exiting) === 0;
  }),
  processFault('sigstop', 'worker', (app, { random }) =>
    causes(app, Kind.Stalled, async () => {
      app.signal('SIGSTOP');
      await sleep(random.between(1.3 * LEASE, 2 * LEASE));
      app.signal('SIGCONT');
    }),
  ),
  processFault('blocked-event-loop', 'worker', (app, { random }) =>
    causes(app, Kind.Stalled, () =>
      app.order({ to: 'block', amount: random.between(1.3 * LEASE, 2 * LEASE) }),
    ),
  ),
  ordered('handlers-fail', 'worker', { to: 'fail', amount: 100 }),
  ordered('handlers-hang', 'worker', { to: 'hang', amount: 4 }),
  ordered('handler-exits', 'worker', { to: 'exit', amount: 1 }),
  ordered('poison-message', 'producer', { to: 'poison', amount: 1 }),
];
