import { Source } from '../contracts/source.js';
import type { Cipher } from '../encryption/cipher.js';
import { ParentAddress } from '../jobs/child-jobs.js';
import { Runtime } from '../runtime.js';
import { inspect } from '../store/inspect.js';
import { Envelope, presentEntry, Priority, StreamEntry } from '../wire/entry.js';
import { RawEntry } from '../wire/fields.js';
import { timeOf } from '../wire/ids.js';
import { journalToShow } from '../wire/journal.js';
import { storedVersionOf } from '../wire/presented-letter.js';
import { GroupOutcome, locate, Located } from './outcomes.js';
import {
  type MessageLink,
  type SignalName,
  signalNamesOf,
  timelineOf,
  type TimelineStep,
} from './timeline.js';

/** A message's outcome in one group, with its steps and waits. */
export interface GroupProgress extends GroupOutcome {
  /**
   * The handler version under which the message began. It is set once the message has stored a
   * step.
   */
  readonly version: number | undefined;
  /**
   * The message's steps, waits and children, in the order in which they began. A finished message
   * keeps none.
   */
  readonly steps: TimelineStep[];
  /** The signals that would wake it. */
  readonly waitsFor: SignalName[];
  /**
   * The parent of a child message. It is known until a day after all of the parent's children in
   * that set have ended.
   */
  readonly parent: MessageLink<'id', string> | undefined;
}

/** All that Redis has of one message. */
export interface MessageDetails<Payload = unknown> extends StreamEntry<Payload> {
  readonly addedAt: Date;
  readonly priority: Priority;
  readonly expiresAt: Date | undefined;
  /** `false` once its entry has been trimmed. What is shown then comes from a group's copy, if there is one. */
  readonly isInStream: boolean;
  readonly groups: GroupProgress[];
}

export async function describeMessage(
  runtime: Runtime,
  source: Source,
  id: string,
  signal: AbortSignal | undefined,
): Promise<MessageDetails | undefined> {
  const { keys } = source;
  const [entry] = await runtime.redis.call<RawEntry[]>(keys.stream, 'xrange', [
    keys.stream,
    id,
    id,
  ]);
  const located = (await locate(runtime, keys, [id], { withCopies: true, signal }))[0]!;
  if (!entry && located.every(({ outcome }) => outcome.state === 'finished' && !outcome.job))
    return undefined;

  const fields = entry?.[1] ?? located.find(({ copy }) => copy?.fields.length)?.copy?.fields;
  const envelope: Envelope = fields ? inspect(runtime, source, fields) : { payload: undefined };
  const cipher = runtime.cipherOf(keys).lenient;
  return {
    ...presentEntry(id, envelope),
    addedAt: timeOf(id),
    priority: envelope.priority ?? 'normal',
    expiresAt: envelope.expiresAt === undefined ? undefined : new Date(envelope.expiresAt),
    isInStream: entry !== undefined,
    groups: await Promise.all(located.map((each) => progressOf(runtime, cipher, each))),
  };
}

async function progressOf(
  runtime: Runtime,
  cipher: Cipher,
  { outcome, copy, signals, parent }: Located,
): Promise<GroupProgress> {
  const [stored] = parent ?? [];
  const [address, group, id] = stored ? (JSON.parse(stored) as ParentAddress) : [];
  const journal = journalToShow(cipher.decryptJournal(copy?.steps ?? ''));
  return {
    ...outcome,
    version: storedVersionOf(journal),
    steps: await timelineOf(runtime, journal),
    waitsFor: signalNamesOf(signals),
    parent: address && { stream: address[0], group: group!, id: id! },
  };
}
