import type { Runtime } from '../runtime.js';
import type { Failure } from '../wire/failure.js';
import type { Journal } from '../wire/journal.js';
import { StreamKeys } from '../wire/keys.js';
import { backoffOf, type ChildrenRecord, isBackoff, type StepRecord } from '../wire/step-record.js';

/** One of a message's steps, waits or sets of children. */
export interface TimelineStep {
  readonly name: string;
  readonly kind: 'step' | 'sleep' | 'signal' | 'children';
  /**
   * A `'begun'` step has no result yet, and may or may not have acted. A `'retrying'` step waits
   * for its own next attempt.
   */
  readonly state:
    'begun' | 'threw' | 'retrying' | 'waiting' | 'done' | 'timed-out' | 'undoing' | 'undone';
  /** A step's result, or a signal's payload. */
  readonly value: unknown;
  readonly hasUndo: boolean;
  /**
   * The step's last stored error. It is stored if the step used up its own retries, or if the
   * handler caught the error and went on.
   */
  readonly error?: Pick<Failure, 'name' | 'message'> & { readonly wasCaught: boolean };
  /** For a step with retries of its own, how often it has failed. */
  readonly failures?: number;
  /** For a wait: when it began, and its deadline. For a step that is `'retrying'`, `until` is its next attempt. */
  readonly since?: Date;
  readonly until?: Date;
  /**
   * For a set of children: where they run and how many have ended. `ids` has the first 100
   * children.
   */
  readonly children?: MessageLink<'ids', string[]> & {
    readonly total: number;
    readonly ended: number;
  };
}

export type MessageLink<Name extends string, Value> = {
  readonly stream: string;
  readonly group: string;
} & Readonly<Record<Name, Value>>;

/**
 * A wait that has not ended. If `kind` is `'step'`, the wait is the backoff before that step's next
 * attempt.
 */
export type OpenWait = Pick<TimelineStep, 'name' | 'kind' | 'until'>;

/** A signal, as in `defineSignal(stream, name).for(id)`. */
export interface SignalName {
  readonly name: string;
  readonly id: string;
}

const CHILDREN_SHOWN = 100;

/** A message's steps, waits and children, in the order in which they began. */
export function timelineOf(runtime: Runtime, journal: Journal): Promise<TimelineStep[]> {
  return Promise.all(
    stepsOf(journal).map(async (step) => ({
      ...timelineStepOf(step, journal),
      ...(step.children && { children: await childrenOf(runtime, step.children) }),
    })),
  );
}

export function openWaitsOf(journal: Journal): OpenWait[] {
  return stepsOf(journal)
    .map((step) => timelineStepOf(step, journal))
    .filter(({ state }) => state === 'waiting' || state === 'retrying')
    .map(({ name, kind, until }) => ({ name, kind, ...(until && { until }) }));
}

export function signalNamesOf(stored: readonly string[]): SignalName[] {
  return stored.map((signal) => {
    const [name, id] = JSON.parse(signal) as [string, string];
    return { name, id };
  });
}

/**
 * A suspended message's first deadline, from its due time. A message that waits only for children
 * has no deadline.
 */
export function deadlineAt(due: string | null): Date | undefined {
  return Number.isFinite(Number(due ?? NaN)) ? new Date(Number(due)) : undefined;
}

function stepsOf({ steps }: Journal): StepRecord[] {
  return [...steps.values()].filter(({ name }) => !isBackoff(name));
}

function timelineStepOf(step: StepRecord, journal: Journal): TimelineStep {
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
