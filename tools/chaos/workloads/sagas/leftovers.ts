import type { Fleet } from '../../fleet.js';
import type { Topology } from '../../topologies/topology.js';
import { readEntries, readUnfinished } from '../redis-view.js';
import { DEAD_LETTERS, GENERATIONS, PART_HOLDS, PART_LETTERS, PARTS, STREAM } from './plan.js';

/**
 * Suspended messages, waiters, open jobs, sets of children and notices are keys with no expiry,
 * which the trial looks for. This looks inside the keys that may stay.
 */
export async function sagaLeftovers(topology: Topology, fleet: Fleet): Promise<string[]> {
  const found = [...(await strayHolds(topology)), ...(await strayUndos(topology))];
  for (const stream of [STREAM, DEAD_LETTERS, PARTS]) {
    found.push(...(await readUnfinished(await topology.clientFor(stream), stream, fleet)));
  }
  return found;
}

async function strayHolds(topology: Topology): Promise<string[]> {
  const client = await topology.clientFor(PARTS);
  const letters = new Set((await readEntries(client, PART_LETTERS)).map(({ id }) => id));
  const held = await client.hkeys(PART_HOLDS);
  return held.filter((id) => !letters.has(id)).map((id) => `a hold on ${id}, which is no letter`);
}

async function strayUndos(topology: Topology): Promise<string[]> {
  const client = await topology.clientFor(STREAM);
  const letters = await readEntries(client, DEAD_LETTERS);
  const dead = new Set(letters.map(({ fields }) => fields['_dlq.id']));
  return Object.entries(await client.hgetall(GENERATIONS))
    .filter(([step, state]) => state.includes('undoing') && !dead.has(step.split(' ')[0]))
    .map(([step]) => `the undo of ${step}, unfinished and with no letter`);
}
