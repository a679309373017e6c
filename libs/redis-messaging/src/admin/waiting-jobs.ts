import type { Source } from '../contracts/source.js';
import { invalidOption } from '../options/checks.js';
import type { Runtime } from '../runtime.js';
import { inspectEntry, JOB } from '../wire/entry.js';
import type { Written } from '../wire/fields.js';

/** Newest first, for a person to look at: a job that can't be read is shown unparsed. */
export async function listWaitingJobs(
  { redis }: Runtime,
  { keys: { name, list }, contract }: Source,
  limit: number,
): Promise<unknown[]> {
  if (!list) throw invalidOption(`"${name}" is not a queue. "entries" lists a stream's messages.`);
  const jobs = await redis.call<Written[]>(list, 'lrange', [list, 0, limit - 1]);
  return jobs.map((job) => inspectEntry([JOB, job], contract, Infinity).payload);
}
