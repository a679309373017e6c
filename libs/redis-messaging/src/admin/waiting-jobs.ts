import type { Source } from '../contracts/source.js';
import { invalidOption } from '../options/checks.js';
import type { Runtime } from '../runtime.js';
import { inspect } from '../store/inspect.js';
import { JOB } from '../wire/entry.js';
import type { Written } from '../wire/fields.js';

/** Newest first, for a person to look at: a job that can't be read is shown unparsed. */
export async function listWaitingJobs(
  runtime: Runtime,
  source: Source,
  limit: number,
): Promise<unknown[]> {
  const { name, list } = source.keys;
  if (!list) throw invalidOption(`"${name}" is not a queue. "entries" lists a stream's messages.`);
  const jobs = await runtime.redis.call<Written[]>(list, 'lrange', [list, 0, limit - 1]);
  return jobs.map((job) => inspect(runtime, source, [JOB, job], Infinity).payload);
}
