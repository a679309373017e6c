import { Activity } from '../wire/activity.js';
import { type CountedError, ErrorTally } from '../wire/error-tally.js';
import { Failure, isHandlerTimeout } from '../wire/failure.js';
import { duration } from '../wire/format.js';
import type { OrderedKey } from './deadlock.js';
import type { Stranded } from './versions.js';
import { quoted } from './wording.js';

/** A group's states, with the worst first. */
export const GROUP_STATES = [
  'stuck',
  'tripped',
  'failing',
  'no-consumer',
  'falling-behind',
  'limited',
  'paused',
  'fine',
] as const;

/**
 * A group's health. If several states apply, the group has the first of: paused, tripped,
 * no-consumer, stuck, failing, limited, falling-behind.
 *
 * - `'stuck'`: a run hangs, or messages wait for something that needs a person. With no timeout, a
 *   run hangs after five minutes, or three times its process's longest run if that is longer. The
 *   search for deadlocked ordered keys covers the 200 oldest jobs that have not run, in each of up
 *   to five groups.
 *
 * - `'failing'`: at least half of the latest runs failed, or retries wait and nothing has
 *   succeeded. The latest runs are those of the last minute, or of up to 15 minutes if there are
 *   fewer than 20. A `RetryLaterError` is not a failure.
 *
 * - `'falling-behind'`: a message that could start is over a minute old. For a queue, every slot
 *   has been busy for that long.
 */
export type GroupState = (typeof GROUP_STATES)[number];

/** A group's state, and the reason for it. */
export interface Diagnosis {
  readonly state: GroupState;
  /**
   * The reason, as a sentence for a person. It quotes no error or payload, and is empty if the
   * group is fine.
   */
  readonly why: string;
  /**
   * The most common of the group's latest errors and those of a sample of its unfinished messages.
   * For a tripped group, it is the last error.
   */
  readonly commonestError: string | undefined;
}

/** The facts from which a group's state is decided. */
export interface Symptoms {
  readonly isPaused: boolean;
  readonly consumers: number;
  readonly lag: number;
  readonly pending: number;
  readonly retrying: number;
  /**
   * The age in ms of the oldest message that waits only for a slot or a limit. It is `Infinity` if
   * jobs wait in a queue's list, since those jobs have no timestamp.
   */
  readonly lagAge: number;
  /** How long another program's consumer has held a message. */
  readonly longestIdle: number;
  /** Ordered keys that wait for their dead letter. */
  readonly heldKeys: number;
  /**
   * Deadlocked ordered keys: each is held by a message whose child waits for another of these keys.
   */
  readonly deadlock: readonly OrderedKey[];
  readonly stranded: Stranded | undefined;
  /** Set while the breaker is open, with the latest failure and the ms until a trial is due. */
  readonly breaker: { readonly error: Failure; readonly trialIn: number } | undefined;
  /** The last errors of some unfinished messages, which wait for a retry or are running it. */
  readonly retryErrors: readonly Failure[];
  readonly reports: readonly Activity[];
}

const BEHIND_MS = 60_000;
const LIMITED_MS = 1000;
const FOREIGN_HANG_MS = 300_000;

export function diagnose(symptoms: Symptoms): Diagnosis {
  const [state, why] = stateOf(symptoms);
  return { state, why, commonestError: new ErrorTally(errorsOf(symptoms)).commonest() };
}

/** The worst state among some groups, as a number to sort by. */
export function rankOf(groups: readonly Pick<Diagnosis, 'state'>[]): number {
  return Math.min(
    ...groups.map(({ state }) => GROUP_STATES.indexOf(state)),
    GROUP_STATES.length - 1,
  );
}

function stateOf(symptoms: Symptoms): [GroupState, string] {
  const { isPaused, consumers, lag, pending, retrying, lagAge, longestIdle, heldKeys, reports } =
    symptoms;
  if (isPaused) return ['paused', `It is paused, and ${lag + retrying} message(s) wait.`];
  if (symptoms.breaker) {
    const { trialIn } = symptoms.breaker;
    const trial = trialIn > 0 ? `in ${duration(trialIn)}` : 'now';
    const absence = consumers === 0 ? ', and no process runs it' : '';
    return [
      'tripped',
      `Its breaker is open, and ${lag + retrying} message(s) wait. A trial is due ${trial}${absence}.`,
    ];
  }
  if (consumers === 0)
    return ['no-consumer', `No process runs it, and ${lag + pending} message(s) wait.`];

  const stuck =
    reports.find((report) => report.stuck)?.stuck ??
    (longestIdle > FOREIGN_HANG_MS &&
      `another program has held a message for ${duration(longestIdle)}`);
  if (stuck) return ['stuck', `${stuck[0]!.toUpperCase()}${stuck.slice(1).replace(/\.+$/, '')}.`];
  const { deadlock, stranded } = symptoms;
  if (stranded)
    return [
      'stuck',
      `${stranded.messages} message(s) wait for a process with version ${stranded.version} of the handler, and none is running.`,
    ];
  if (deadlock.length > 0)
    return [
      'stuck',
      `The ordered keys ${keysOf(deadlock)} each wait for a child that is in line behind another of them. Cancel or skip one of the messages that hold them.`,
    ];
  if (heldKeys > 0)
    return [
      'stuck',
      `${heldKeys} ordered key(s) wait until their dead letters are redriven or discarded.`,
    ];

  // Until that message succeeds, its next run is likely to hang too.
  if (symptoms.retryErrors.some(isHandlerTimeout))
    return ['stuck', 'A message ran past its timeout, and has not finished since.'];

  const total = (name: 'succeeded' | 'failed'): number =>
    reports.reduce((sum, report) => sum + report[name], 0);
  const [succeeded, failed] = [total('succeeded'), total('failed')];
  if (failed > 0 && failed >= succeeded)
    return ['failing', `${failed} of its latest ${failed + succeeded} run(s) failed.`];
  // A restart resets the consumers' counts of failures, but the waiting retries are still in Redis.
  if (succeeded === 0 && retrying > 0 && symptoms.retryErrors.length > 0)
    return ['failing', `${retrying} message(s) wait for a retry, and none has succeeded lately.`];

  if (lag === 0) return ['fine', ''];
  const limits = new Set(reports.flatMap((report) => report.limits ?? []));
  const isList = lagAge === Infinity;
  if (limits.size > 0 && lagAge > LIMITED_MS)
    return ['limited', `${lag} message(s) wait behind its ${[...limits].join(' or ')}.`];
  const waited = isList
    ? Math.min(...reports.map(({ busyFor }) => busyFor), reports.length === 0 ? 0 : Infinity)
    : lagAge;
  if (waited <= BEHIND_MS) return ['fine', ''];
  const since = isList ? 'every slot has been busy for' : 'the oldest was added';
  return [
    'falling-behind',
    `${lag} message(s) wait, and ${since} ${duration(waited)}${isList ? '' : ' ago'}.`,
  ];
}

/** Lists the keys for a sentence. If they are in several groups, it names each key's group. */
function keysOf(keys: readonly OrderedKey[]): string {
  const byPlace = new Map<string, string[]>();
  for (const { stream, group, key } of keys) {
    const place = ` in the group "${group}" of "${stream}"`;
    byPlace.set(place, [...(byPlace.get(place) ?? []), key]);
  }
  return [...byPlace]
    .map(([place, names]) => quoted(names) + (byPlace.size > 1 ? place : ''))
    .join(' and ');
}

function errorsOf({ breaker, reports, retryErrors }: Symptoms): CountedError[] {
  if (breaker) return [[breaker.error, 1]];
  const reported = reports.flatMap(({ errors, errorCounts }) =>
    errors.map((error, index): CountedError => [error, errorCounts?.[index] ?? 1]),
  );
  return [...reported, ...retryErrors.map((error): CountedError => [error, 1])];
}
