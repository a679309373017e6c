import type { Figure } from '../figure.js';
import { Rig } from '../rig.js';

/** Measures what one kind of work costs. */
export type Cost = () => Promise<Figure[]>;

/** Does the work at two sizes, each on a new Redis, and gives how many times more the larger costs. */
export async function growth(
  name: string,
  [small, large]: [number, number],
  limit: number,
  cost: (rig: Rig, size: number) => Promise<number>,
): Promise<Figure[]> {
  const base = await Rig.use((rig) => cost(rig, small));
  const value = (await Rig.use((rig) => cost(rig, large))) / base;
  return [{ name: `${name}, beside ${small}:`, value, limit, unit: 'times' }];
}

/** Calls `work` for each index below `count`, 500 at a time. */
export async function times<T>(count: number, work: (index: number) => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  while (results.length < count) {
    const length = Math.min(500, count - results.length);
    const first = results.length;
    results.push(...(await Promise.all(Array.from({ length }, (_, at) => work(first + at)))));
  }
  return results;
}
