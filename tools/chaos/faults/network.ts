import { setTimeout as sleep } from 'node:timers/promises';
import type { Role } from '../app/protocol.js';
import { Kind } from '../ledger.js';
import { LEASE, SEND_TIMEOUT } from '../timings.js';
import { causes, cutsReply, type Fault, networkFault } from './fault.js';

function cutReply(name: string, role: Role, request: RegExp): Fault {
  return networkFault(name, role, ({ route }) => cutsReply(route.proxies, request));
}

function connectionFaults(role: Role): Fault[] {
  return [
    networkFault(`reset-${role}`, role, (app) =>
      causes(app, Kind.Disconnected, () => app.route.proxies.forEach((proxy) => proxy.reset())),
    ),
    networkFault(`black-hole-${role}`, role, async (app) => {
      const from = Date.now();
      const wasNoticed = await causes(app, Kind.Disconnected, () =>
        app.route.proxies.forEach((proxy) => proxy.blackHole()),
      );
      app.silences.push({ from, to: Date.now() });
      return wasNoticed;
    }),
    networkFault(`partition-${role}`, role, (app, { random, fleet }) =>
      causes(app, Kind.Disconnected, async () => {
        const from = Date.now();
        for (const proxy of app.route.proxies) proxy.down();
        await sleep(Math.max(LEASE, SEND_TIMEOUT) + random.between(500, 1500));
        for (const proxy of app.route.proxies) proxy.up();
        const last = fleet.processes.findLast(({ route }) => route === app.route)!;
        last.silences.push({ from, to: Date.now() });
      }),
    ),
  ];
}

export const NETWORK_FAULTS: readonly Fault[] = [
  ...connectionFaults('worker'),
  ...connectionFaults('producer'),
  cutReply('cut-reply-to-add', 'producer', /:receipt:(?!outbox)/),
  cutReply('cut-reply-to-read', 'worker', /\r\nxread(group)?\r\n/i),
  cutReply('cut-reply-to-script', 'worker', /:history:/),
];
