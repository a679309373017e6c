import { isEntryId } from '../options/own-id.js';
import type { OutboxJob } from '../outbox-hooks.js';
import { FIND_JOB } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import type { StreamKeys } from '../wire/keys.js';

/** A job that has a record in Redis. */
export interface StoredJob {
  readonly entryId: string;
  readonly group: string;
}

/** Finds a job in Redis by its entry's id or its own. `dedupeKey` finds the job that an outbox's row repeats. */
export async function findJob(
  { redis }: Runtime,
  keys: StreamKeys,
  id: string,
  dedupeKey?: string,
): Promise<StoredJob | undefined> {
  if (isEntryId(id)) {
    const group = await redis.call<string | null>(keys.stream, 'hget', [keys.job(id), 'group']);
    return group === null ? undefined : { entryId: id, group };
  }
  const found = await redis.run<[entryId: string, group: string] | null>(
    FIND_JOB,
    [
      keys.ownIdPrefix,
      keys.job(''),
      ...(dedupeKey === undefined ? [] : [keys.dedupe('submit', dedupeKey)]),
    ],
    [id],
  );
  return found ? { entryId: found[0], group: found[1] } : undefined;
}

/** The same, or else the job's row in this process's outbox. */
export async function locateJob(
  runtime: Runtime,
  keys: StreamKeys,
  id: string,
): Promise<StoredJob | OutboxJob | undefined> {
  const stored = await findJob(runtime, keys, id);
  if (stored || !runtime.outbox || isEntryId(id)) return stored;
  const row = await runtime.outbox.jobs.find(keys, id);
  // The row may have reached Redis between the two looks.
  return (await findJob(runtime, keys, id, row?.dedupeKey)) ?? row;
}

/** An entry's id as it is, or the entry's id of the job that has this own id. */
export async function entryIdOf(
  runtime: Runtime,
  keys: StreamKeys,
  id: string,
): Promise<string | undefined> {
  return isEntryId(id) ? id : (await findJob(runtime, keys, id))?.entryId;
}
