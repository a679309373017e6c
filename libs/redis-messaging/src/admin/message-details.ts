import { Source } from '../contracts/source.js';
import { ParentAddress } from '../jobs/child-jobs.js';
import { Runtime } from '../runtime.js';
import { Envelope, inspectEntry, presentEntry, Priority, StreamEntry } from '../wire/entry.js';
import type { Failure } from '../wire/failure.js';
import { RawEntry } from '../wire/fields.js';
import { timeOf } from '../wire/ids.js';
import { type Journal, journalToShow } from '../wire/journal.js';
import { StreamKeys } from '../wire/keys.js';
import { storedVersionOf } from '../wire/presented-letter.js';
import { backoffOf, type ChildrenRecord, isBackoff, type StepRecord } from '../wire/step-record.js';
import { GroupOutcome, locate, Located } from './outcomes.js';

/** One of a message's steps, waits or sets of children. */
export interface TimelineStep {
  readonly name: string;
  readonly kind: 'step' | 'sleep' | 'signal' | 'children';
  /** A step that is `'begun'` has no result yet, and may or may not have acted. One that is `'retrying'` waits for a retry of its own. */
  readonly state:
    'begun' | 'threw' | 'retrying' | 'waiting' | 'done' | 'timed-out' | 'undoing' | 'undone';
  /** A step's result, or a signal's payload. */
  readonly value: unknown;
  readonly hasUndo: boolean;
  /** Its last stored error: the one that spent its own retries, or one that the handler went on from. */
  readonly error?: Pick<Failure, 'name' | 'message'> & { readonly wasCaught: boolean };
  /** For a step with retries of its own, how often it has failed. */
  readonly failures?: number;
  /** For a wait: when it began, and its deadline. For a step that is `'retrying'`, `until` is its next attempt. */
  readonly since?: Date;
  readonly until?: Date;
  /** `ids` are those of the first 100. */
  readonly children?: MessageLink<'ids', string[]> & {
    readonly total: number;
    readonly ended: number;
  };
}

type MessageLink<Name extends string, Value> = {
  readonly stream: string;
  readonly group: string;
} & Readonly<Record<Name, Value>>;

/** What one group has made of a message, in full. */
export interface GroupProgress extends GroupOutcome {
  /** The handler's version under which it began, once it has stored a step. */
  readonly version: number | undefined;
  /** In the order in which they began. A finished message keeps none. */
  readonly steps: TimelineStep[];
  /** The signals that would wake it. */
  readonly waitsFor: { readonly name: string; readonly id: string }[];
  /** For a child, until a day after all of its siblings have ended. */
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

const CHILDREN_SHOWN = 100;

export async function describeMessage(
  runtime: Runtime,
  { keys, contract }: Source,
  id: string,
  signal: AbortSignal | undefined,
): Promise<MessageDetails | undefined> {
  const [entry] = await runtime.redis.call<RawEntry[]>(keys.stream, 'xrange', [
    keys.stream,
    id,
    id,
  ]);
  const located = (await locate(runtime, keys, [id], { withCopies: true, signal }))[0]!;
  if (!entry && located.every(({ outcome }) => outcome.state === 'finished' && !outcome.job))
    return undefined;

  const fields = entry?.[1] ?? located.find(({ copy }) => copy?.fields.length)?.copy?.fields;
  const envelope: Envelope = fields
    ? inspectEntry(fields, contract, runtime.settings.maxMessageBytes)
    : { payload: undefined };
  return {
    ...presentEntry(id, envelope),
    addedAt: timeOf(id),
    priority: envelope.priority ?? 'normal',
    expiresAt: envelope.expiresAt === undefined ? undefined : new Date(envelope.expiresAt),
    isInStream: entry !== undefined,
    groups: await Promise.all(located.map((each) => progressOf(runtime, each))),
  };
}

async function progressOf(
  runtime: Runtime,
  { outcome, copy, signals, parent }: Located,
): Promise<GroupProgress> {
  const [stored] = parent ?? [];
  const [address, group, id] = stored ? (JSON.parse(stored) as ParentAddress) : [];
  const journal = journalToShow(copy?.steps ?? '');
  const steps = [...journal.steps.values()].filter(({ name }) => !isBackoff(name));
  return {
    ...outcome,
    version: storedVersionOf(journal),
    steps: await Promise.all(steps.map((step) => timelineStepOf(runtime, step, journal))),
    waitsFor: signals.map((signal) => {
      const [name, signalId] = JSON.parse(signal) as [string, string];
      return { name, id: signalId };
    }),
    parent: address && { stream: address[0], group: group!, id: id! },
  };
}

async function timelineStepOf(
  runtime: Runtime,
  step: StepRecord,
  journal: Journal,
): Promise<TimelineStep> {
  const { name, value, wait, children, generation, failed } = step;
  const backoff = journal.steps.get(backoffOf(name));
  // A message that is being undone tries no step again.
  const retry = !step.endedAt && !journal.decision && !backoff?.endedAt ? backoff?.wait : undefined;
  const error = errorOf(step);
  return {
    name,
    kind: children ? 'children' : wait ? (wait.canTimeOut ? 'signal' : 'sleep') : 'step',
    state: retry ? 'retrying' : stateOf(step),
    value,
    hasUndo: generation !== undefined,
    ...(error && { error }),
    ...(failed && { failures: failed.failures }),
    ...(retry && { until: new Date(retry.until) }),
    ...(wait && { since: new Date(wait.since), until: new Date(wait.until) }),
    ...(children && { children: await childrenOf(runtime, children) }),
  };
}

function errorOf({ failed, caught }: StepRecord): TimelineStep['error'] {
  const spent = failed && 'error' in failed ? failed.error : undefined;
  const error = spent ?? caught?.at(-1)?.error;
  return error && { name: error.name, message: error.message, wasCaught: !spent };
}

function stateOf({
  undo,
  endedAt,
  threwAt,
  wait,
  children,
  value,
}: StepRecord): TimelineStep['state'] {
  if (undo) return undo === 'done' ? 'undone' : 'undoing';
  if (!endedAt && threwAt && !wait && !children) return 'threw';
  if (!endedAt) return (wait ?? children) ? 'waiting' : 'begun';
  return wait?.canTimeOut && value === undefined ? 'timed-out' : 'done';
}

async function childrenOf(
  { redis }: Runtime,
  { set, outcomes }: ChildrenRecord,
): Promise<NonNullable<TimelineStep['children']>> {
  const { group, total } = set;
  const place = { stream: set.stream[0], group, total };
  if (outcomes)
    return {
      ...place,
      ended: total,
      ids: outcomes.slice(0, CHILDREN_SHOWN).flatMap(({ id }) => id ?? []),
    };
  const key = StreamKeys.at(set.stream).childSet(set.children);
  const fields = Array.from(
    { length: Math.min(total, CHILDREN_SHOWN) },
    (_, index) => `id:${index}`,
  );
  const [ended, ...ids] = await redis.call<(string | null)[]>(key, 'hmget', [
    key,
    'ended',
    ...fields,
  ]);
  return { ...place, ended: Number(ended), ids: ids.filter((id) => id !== null) };
}
