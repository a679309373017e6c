import { Runtime } from '../runtime.js';
import { inBatches } from '../store/delivery.js';
import { GroupStore } from '../store/group-store.js';
import { describeStream } from '../store/stream-counts.js';
import { readLetter, StoredLetter } from '../wire/dead-letter.js';
import { RawEntry } from '../wire/fields.js';
import { compareIds } from '../wire/ids.js';
import { JobFailureReason, JobStatus, readSnapshot } from '../wire/job.js';
import { StreamKeys } from '../wire/keys.js';
import type { MessageState } from './message-state.js';
import { PendingStatus, pendingStatusOf } from './pending-entries.js';
import { LETTERS_OF, LettersReply, LOCATE, Place } from './scripts/locate.js';

/** What one group has made of a message so far. */
export interface GroupOutcome extends Partial<Omit<PendingStatus, 'state' | 'idle'>> {
  readonly group: string;
  readonly state: MessageState;
  /** For a suspended message, when its first deadline comes. */
  readonly wakesAt?: Date | undefined;
  /** For a dead letter: its own id, for `redrive` and `discard`, and why it was given up. */
  readonly letterId?: string;
  readonly reason?: JobFailureReason | undefined;
  /** Where the message is a job of this group, until its `keepFor` has passed. */
  readonly job?: JobStatus | undefined;
}

/** A `GroupOutcome`, with what it was made from. */
export interface Located {
  readonly outcome: GroupOutcome;
  readonly place: Place;
  readonly letter: StoredLetter | undefined;
}

const IDS_PER_CALL = 50;

/** Finds some messages in each of a stream's groups, and in removed groups that left letters. Resolves to a list for each id. */
export async function locate(
  runtime: Runtime,
  keys: StreamKeys,
  ids: readonly string[],
  { withCopies = false, signal }: { withCopies?: boolean; signal?: AbortSignal | undefined },
): Promise<Located[][]> {
  const { redis } = runtime;
  const letters = await lettersOf(runtime, keys, ids, signal);
  const { groups } = await describeStream(redis, keys);
  const located = ids.map((): Located[] => []);
  for (const group of new Set([
    ...groups,
    ...[...letters.values()].flatMap((byGroup) => [...byGroup.keys()]),
  ])) {
    const store = new GroupStore(runtime, keys, group);
    const places: Place[] = [];
    for (const batch of inBatches(ids, IDS_PER_CALL))
      places.push(...(await store.run<Place[]>(LOCATE, [Number(withCopies), ...batch], redis)));
    for (const [index, place] of places.entries()) {
      const letterId = place[0] === 'finished' ? letters.get(ids[index]!)?.get(group) : undefined;
      const [entry] = letterId
        ? await redis.call<RawEntry[]>(keys.deadLetters, 'xrange', [
            keys.deadLetters,
            letterId,
            letterId,
          ])
        : [];
      if (!entry && !groups.includes(group)) continue;
      const letter = entry && readLetter(entry[1]);
      const failure = letter && {
        state: 'dead-letter' as const,
        letterId,
        reason: letter.reason,
        error: letter.error,
        attempts: letter.attempts,
      };
      located[index]!.push({ outcome: { ...outcomeAt(group, place), ...failure }, place, letter });
    }
  }
  return located;
}

function outcomeAt(group: string, [place, row, wakesAt, record]: Place): GroupOutcome {
  const job = record ? readSnapshot(record) : undefined;
  const ofJob = job && { job: job.status, reason: job.reason };
  if (place === 'pending') {
    const { idle: _idle, ...status } = pendingStatusOf(row!);
    return { group, ...ofJob, ...status };
  }
  const hasDeadline = place === 'suspended' && Number.isFinite(Number(wakesAt ?? NaN));
  return {
    group,
    state: place,
    ...ofJob,
    ...(hasDeadline && { wakesAt: new Date(Number(wakesAt)) }),
  };
}

/** The id of each message's latest letter in each group. No letter is older than its message. */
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
      LETTERS_OF,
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
