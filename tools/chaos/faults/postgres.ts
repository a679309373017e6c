import { setTimeout as sleep } from 'node:timers/promises';
import type { Role } from '../app/protocol.js';
import { Kind } from '../ledger.js';
import { LEASE } from '../timings.js';
import { causes, cutsReply, databaseFault, type Fault, linkFault } from './fault.js';

function cutOff(role: Role): Fault {
  return linkFault(`postgres-cut-${role}`, role, (app, { database, random }) =>
    causes(app, Kind.DatabaseLost, async () => {
      const proxy = database.proxyOf(app.route);
      proxy.down();
      await sleep(random.between(0, LEASE / 2));
      proxy.up();
    }),
  );
}

function cutReply(name: string, role: Role, request: RegExp): Fault {
  return linkFault(name, role, ({ route }, { database }) =>
    cutsReply([database.proxyOf(route)], request),
  );
}

export const POSTGRES_FAULTS: readonly Fault[] = [
  cutOff('worker'),
  cutOff('producer'),
  cutReply('cut-commit-worker', 'worker', /COMMIT\b/),
  cutReply('cut-commit-producer', 'producer', /COMMIT\b/),
  cutReply('cut-reply-to-delete', 'producer', /WITH finished/),
  databaseFault('postgres-killed', async ({ server }, { random }) => {
    await server.kill();
    await sleep(random.between(0, LEASE / 2));
    await server.restart();
    return true;
  }),
];
