import { RedisMessagingError } from '../errors.js';
import { isEntryId } from '../options/own-id.js';
import type { OutboxJob } from '../outbox-hooks.js';
import { FIND_JOB } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import type { StreamKeys } from '../wire/keys.js';

/** What two jobs with one own id must share, for the second to repeat the first. */
export interface JobKind {
  readonly group: string;
  readonly type?: string | undefined;
}

/** A job that has a record in Redis. It has its `type` only if it was found by an own id. */
export interface StoredJob extends JobKind {
  readonly entryId: string;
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
  const found = await redis.run<[entryId: string, group: string, type?: string] | null>(
    FIND_JOB,
    [
      keys.ownIdPrefix,
      keys.job(''),
      ...(dedupeKey === undefined ? [] : [keys.dedupe('submit', dedupeKey)]),
    ],
    [id],
  );
  return found ? { entryId: found[0], group: found[1], type: found[2] } : undefined;
}

/** The same, or else the job's row in this process's outbox. It throws if the job is not of the `expected` kind. */
export async function locateJob(
  runtime: Runtime,
  keys: StreamKeys,
  id: string,
  expected?: JobKind,
): Promise<StoredJob | OutboxJob | undefined> {
  let found: StoredJob | OutboxJob | undefined = await findJob(runtime, keys, id);
  if (!found && runtime.outbox && !isEntryId(id)) {
    const row = await runtime.outbox.jobs.find(keys, id);
    // The row may have reached Redis between the two looks.
    found = (await findJob(runtime, keys, id, row?.dedupeKey)) ?? row;
  }
  if (!found || !expected || (found.group === expected.group && found.type === expected.type))
    return found;
  throw new RedisMessagingError(
    'ID_IN_USE',
    `"${keys.name}" has a job of another group or type with the id ${JSON.stringify(id)}, so this job's row is set aside. An id counts for the whole stream, so give each its own.`,
  );
}

/** An entry's id as it is, or the entry's id of the job that has this own id. */
export async function entryIdOf(
  runtime: Runtime,
  keys: StreamKeys,
  id: string,
): Promise<string | undefined> {
  return isEntryId(id) ? id : (await findJob(runtime, keys, id))?.entryId;
}
