import type { Cipher } from '../encryption/cipher.js';
import { FIND_LETTERS, LOCATE } from '../redis/scripts.generated.js';
import { Runtime } from '../runtime.js';
import { inBatches } from '../store/delivery.js';
import { GroupStore } from '../store/group-store.js';
import { describeStream } from '../store/stream-counts.js';
import { readLetter, StoredLetter } from '../wire/dead-letter.js';
import { type Fields, RawEntry } from '../wire/fields.js';
import { compareIds } from '../wire/ids.js';
import { JobFailureReason, JobStatus, readSnapshot } from '../wire/job.js';
import { StreamKeys } from '../wire/keys.js';
import type { ParentLink } from './deadlock.js';
import { type MessageState, PUBLIC_STATES, type StateName } from './message-state.js';
import { type PendingReply, PendingStatus, pendingStatusOf } from './pending-entries.js';
import { deadlineAt } from './timeline.js';

/** A message's current state in one group. */
export interface GroupOutcome extends Partial<Omit<PendingStatus, 'state' | 'idle'>> {
  readonly group: string;
  readonly state: MessageState;
  /** For a suspended message, when its first deadline comes. */
  readonly wakesAt?: Date | undefined;
  /** For a dead letter: its own id, for `redrive` and `discard`, and why it was given up. */
  readonly letterId?: string;
  readonly reason?: JobFailureReason | undefined;
  /**
   * The job's status, if the message is a job of this group. It is kept until the job's `keepFor`
   * has passed.
   */
  readonly job?: JobStatus | undefined;
  /** The id that the caller gave the job, if any. */
  readonly jobId?: string;
}

/** A `GroupOutcome`, and the stored data behind it. */
export interface Located {
  readonly outcome: GroupOutcome;
  /** The message's stored contents, from its dead letter, or from the group if `withCopies` is set. */
  readonly copy: StoredLetter | undefined;
  /** The stored names of the signals that would wake it, if `withCopies` is set. */
  readonly signals: readonly string[];
  readonly parent: ParentLink | null;
}

type LocationReply = [
  /** None if the message has ended or is a dead letter. */
  state: StateName | null,
  pending: PendingReply | null,
  wakesAt: string | null,
  job: Fields | null,
  /** The fields are stored in the same format as a dead letter's. */
  contents: [fields: Fields, signals: string[]] | null,
  parent: ParentLink | null,
];

type LettersReply = [
  cursor: string | null,
  found: [id: string, messageId: string, group: string][],
];

const IDS_PER_CALL = 50;

/** Finds some messages in each of a stream's groups, and in removed groups that left letters. Resolves to a list for each id. */
export async function locate(
  runtime: Runtime,
  keys: StreamKeys,
  ids: readonly string[],
  { withCopies = false, signal }: { withCopies?: boolean; signal?: AbortSignal | undefined },
): Promise<Located[][]> {
  const { redis } = runtime;
  const cipher = runtime.cipherOf(keys).lenient;
  const letters = await lettersOf(runtime, keys, ids, signal);
  const { groups } = await describeStream(redis, keys);
  const located = ids.map((): Located[] => []);
  for (const group of new Set([
    ...groups,
    ...[...letters.values()].flatMap((byGroup) => [...byGroup.keys()]),
  ])) {
    const store = new GroupStore(runtime, keys, group);
    const replies: LocationReply[] = [];
    for (const batch of inBatches(ids, IDS_PER_CALL))
      replies.push(
        ...(await store.run<LocationReply[]>(LOCATE, [Number(withCopies), ...batch], redis)),
      );
    for (const [index, reply] of replies.entries()) {
      const [state, , , , contents, parent] = reply;
      const [fields, signals = []] = contents ?? [];
      const letterId = state ? undefined : letters.get(ids[index]!)?.get(group);
      const letter = letterId ? await loadLetter(runtime, keys, letterId) : undefined;
      if (!letter && !groups.includes(group)) continue;
      located[index]!.push({
        outcome: { ...outcomeAt(group, reply, cipher), ...letter?.outcome },
        copy: fields ? readLetter(fields) : letter?.copy,
        signals,
        parent,
      });
    }
  }
  return located;
}

/** `undefined` if the letter has gone. */
async function loadLetter(
  runtime: Runtime,
  keys: StreamKeys,
  letterId: string,
): Promise<{ copy: StoredLetter; outcome: Omit<GroupOutcome, 'group'> } | undefined> {
  const key = keys.deadLetters;
  const [entry] = await runtime.redis.call<RawEntry[]>(key, 'xrange', [key, letterId, letterId]);
  if (!entry) return undefined;
  const { reason, error, attempts } = readLetter(
    runtime.cipherOf(keys).lenient.decryptEntry(entry[1]),
  );
  return {
    copy: readLetter(entry[1]),
    outcome: { state: PUBLIC_STATES.dead, letterId, reason, error, attempts },
  };
}

function outcomeAt(
  group: string,
  [state, pending, wakesAt, record]: LocationReply,
  cipher: Cipher,
): GroupOutcome {
  const job = record ? readSnapshot(cipher.decryptRecord(record)) : undefined;
  const ofJob = job && {
    job: job.status,
    ...(job.ownId && { jobId: job.ownId }),
    reason: job.reason,
  };
  if (pending) {
    const { idle: _idle, ...status } = pendingStatusOf(pending, cipher);
    return { group, ...ofJob, ...status };
  }
  const deadline = deadlineAt(wakesAt);
  return {
    group,
    state: PUBLIC_STATES[state ?? 'done'],
    ...ofJob,
    ...(deadline && { wakesAt: deadline }),
  };
}

/**
 * The id of each message's latest letter in each group. A letter is never older than its message,
 * so the scan starts at the time of the oldest message.
 */
async function lettersOf(
  { redis }: Runtime,
  keys: StreamKeys,
  ids: readonly string[],
  signal: AbortSignal | undefined,
): Promise<Map<string, Map<string, string>>> {
  const letters = new Map<string, Map<string, string>>();
  let from: string | null | undefined = ids.toSorted(compareIds)[0]?.split('-')[0];
  while (from) {
    signal?.throwIfAborted();
    const [rest, found]: LettersReply = await redis.run(
      FIND_LETTERS,
      [keys.deadLetters],
      [from, ...ids],
    );
    for (const [id, messageId, group] of found)
      letters.set(
        messageId,
        (letters.get(messageId) ?? new Map<string, string>()).set(String(group), id),
      );
    from = rest;
  }
  return letters;
}
