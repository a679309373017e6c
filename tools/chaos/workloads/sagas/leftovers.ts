import type { Fleet } from '../../fleet.js';
import type { Topology } from '../../topologies/topology.js';
import { readEntries, readUnfinished } from '../redis-view.js';
import {
  DEAD_LETTERS,
  GENERATIONS,
  jobKeyOf,
  KEEPS,
  LATE_LINES,
  PART_HOLDS,
  PART_LETTERS,
  PARTS,
  STREAM,
} from './plan.js';

/**
 * Suspended messages, waiters, open jobs, sets of children and notices are keys with no expiry,
 * which the trial looks for. This looks inside the keys that may stay.
 *
 * @param dropped The ids of the jobs whose letters were discarded with their undos unfinished.
 */
export async function sagaLeftovers(
  topology: Topology,
  fleet: Fleet,
  dropped: ReadonlySet<string>,
): Promise<string[]> {
  const found = [
    ...(await strayHolds(topology, PART_LETTERS, PART_HOLDS)),
    ...(await strayHolds(topology, DEAD_LETTERS, KEEPS)),
    ...(await strayLateLines(topology)),
    ...(await strayUndos(topology, dropped)),
  ];
  for (const stream of [STREAM, DEAD_LETTERS, PARTS]) {
    found.push(...(await readUnfinished(await topology.clientFor(stream), stream, fleet)));
  }
  return found;
}

/** A job's record may last as long as its letter. The audit checks which of them have to. */
export async function jobsWithLetters(topology: Topology): Promise<string[]> {
  const letters = await readEntries(await topology.clientFor(STREAM), DEAD_LETTERS);
  return letters.map(({ fields }) => jobKeyOf(fields['_dlq.id']!));
}

async function strayHolds(
  topology: Topology,
  deadLetters: string,
  holds: string,
): Promise<string[]> {
  const client = await topology.clientFor(deadLetters);
  const letters = new Set((await readEntries(client, deadLetters)).map(({ id }) => id));
  const held = await client.hkeys(holds);
  return held.filter((id) => !letters.has(id)).map((id) => `${id} in ${holds}, which is no letter`);
}

/** A letter whose children had not ended keeps the news of their end there. */
async function strayLateLines(topology: Topology): Promise<string[]> {
  const client = await topology.clientFor(STREAM);
  const letters = await readEntries(client, DEAD_LETTERS);
  const dead = new Set(letters.map(({ fields }) => fields['_dlq.id']));
  const ids = await client.hkeys(LATE_LINES);
  return ids.filter((id) => !dead.has(id)).map((id) => `late lines for ${id}, which has no letter`);
}

async function strayUndos(topology: Topology, dropped: ReadonlySet<string>): Promise<string[]> {
  const client = await topology.clientFor(STREAM);
  const letters = await readEntries(client, DEAD_LETTERS);
  const dead = new Set([...dropped, ...letters.map(({ fields }) => fields['_dlq.id'])]);
  return Object.entries(await client.hgetall(GENERATIONS))
    .filter(([step, state]) => state.includes('undoing') && !dead.has(step.split(' ')[0]))
    .map(([step]) => `the undo of ${step}, unfinished and with no letter`);
}
