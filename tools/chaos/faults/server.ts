import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { LEASE } from '../timings.js';
import { cameTrue } from '../wait.js';
import { type Fault, serverFault } from './fault.js';

/** Acts, and resolves to whether Redis then gave some client this error. */
async function provokes(
  client: Redis,
  code: string,
  act: () => Promise<unknown>,
): Promise<boolean> {
  const pattern = new RegExp(`errorstat_${code}:count=(\\d+)`);
  const count = async (): Promise<number> =>
    Number(pattern.exec(await client.info('errorstats'))?.[1] ?? 0);
  const before = await count();
  await act();
  return cameTrue(async () => (await count()) > before, LEASE);
}

export const SERVER_FAULTS: readonly Fault[] = [
  {
    ...serverFault('redis-killed', async ({ server, client }, { random }) => {
      await server.kill();
      await sleep(random.between(0, 1.5 * LEASE));
      await server.restart();
      // The client holds this until the server has loaded its data.
      await client.ping();
      return true;
    }),
    topologies: ['single'],
  },
  serverFault('script-flush', ({ client }) =>
    provokes(client, 'NOSCRIPT', () => client.script('FLUSH')),
  ),
  serverFault('maxmemory', async ({ client }, { random }) => {
    // One byte, since trimming would soon get back under a limit near the present use.
    const wasFull = await provokes(client, 'OOM', () => client.config('SET', 'maxmemory', 1));
    await sleep(random.between(LEASE / 4, LEASE));
    await client.config('SET', 'maxmemory', 0);
    return wasFull;
  }),
];
