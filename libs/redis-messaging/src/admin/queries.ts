import {
  callable,
  type Check,
  type Checked,
  checkObject,
  flag,
  invalidOption,
  listOf,
  literal,
  mustBe,
  name,
  oneOf,
  text,
  wholeNumber,
} from '../options/checks.js';
import { Duration, duration } from '../options/duration.js';
import { HANDLER_CHECKS } from '../options/handler-options.js';
import { anyId, idText, type OwnId } from '../options/own-id.js';
import { entryId, firstIdOf, lastIdOf, type Position } from '../options/position.js';
import { signal } from '../options/replay-options.js';
import { keyText } from '../options/write-options.js';
import { type Confirm, confirm } from './confirmation.js';
import type { LetterFilter, LetterSelection } from './dead-letter-store.js';
import type { PendingState } from './message-state.js';

/** One page of a list. */
export interface PageQuery {
  /** From 1 to 10,000. Default: 100. */
  limit?: number | string;
  /** The `id` of the last item of the previous page, or its `name` if items have no id. */
  after?: string;
}

/** The options of `RedisMessagingAdmin.deadLetters`. */
export interface DeadLetterQuery extends PageQuery, LetterFilter {}

/** The options of `RedisMessagingAdmin.redrive`. */
export interface RedriveOptions extends LetterSelection {
  /** `false` only counts, and throws a `ConfirmationRequiredError`. Default: `true`. */
  confirm?: Confirm;
  /**
   * Also redrives locked letters: failed children whose parent has gone on without them. A child
   * whose parent was undone is never redriven. Default: `false`.
   */
  unlock?: boolean;
}

/** The options of `RedisMessagingAdmin.discard`. */
export interface DiscardOptions extends LetterSelection {
  /**
   * The error's `confirmation`, or `true`. It is needed without `ids`. With `ids`, it is needed
   * only if `undo: true` would leave the work of a step that has no undo. `false` always asks. A
   * confirmation leaves out letters that arrived after the count.
   */
  confirm?: Confirm;
  /**
   * Needed if a letter has steps to undo, or children that had not ended.
   *
   * `true` cancels the children, undoes the steps and ends the message as cancelled. The group's
   * handler runs the undo after `discard` has resolved. If an undo fails for good, the message gets
   * a new letter. A letter that is past its point of no return stays, unless `ids` names it.
   *
   * `false` only deletes the letter. Its steps stay as they are, its children go on, and a parent
   * that waits for it sees it fail.
   */
  undo?: boolean;
}

/** The group that a call is about. For a queue, it is the queue's name. */
export interface GroupQuery {
  group: string;
}

/** The options of `RedisMessagingAdmin.pending`. */
export interface PendingQuery extends PageQuery, GroupQuery {
  /**
   * Only the messages in this state. Suspended messages are listed soonest deadline first. Default:
   * all but the suspended ones.
   */
  state?: PendingState | 'suspended';
  /** The same as `state: 'retrying'`. Default: `false`. */
  retrying?: boolean;
  /**
   * Only the suspended messages that wait for a signal of this name, in the order of the signals'
   * ids.
   */
  waitingFor?: string;
  /**
   * Only the messages that began under this version. With no `state`, the suspended messages are
   * listed too, after the others. Only suspended messages above version 1 have an index. For the
   * rest, the call reads messages until the page is full.
   */
  version?: number | string;
}

/** The options of `RedisMessagingAdmin.removeGroup`. */
export interface RemoveGroupOptions extends GroupQuery {
  /**
   * The error's `confirmation`, or `true`. It is needed if the call would drop, skip or repeat
   * messages.
   */
  confirm?: Confirm;
}

/** The options of `RedisMessagingAdmin.seek`. */
export interface SeekOptions extends RemoveGroupOptions {
  /**
   * The first entry to run from now on: an id, a time, `'beginning'` or `'new'`. An id or time
   * after the last entry means `'new'`.
   */
  to: Position;
}

/** The options of `RedisMessagingAdmin.channels`. */
export interface ChannelQuery extends PageQuery {
  /** A Redis glob. Default: `'*'`. */
  pattern?: string;
}

/**
 * The options of `RedisMessagingAdmin.triage` and `upcoming`. These lists are paged by offset,
 * since their order can change between pages.
 */
export interface OffsetQuery extends Pick<PageQuery, 'limit'> {
  /** How many items to skip, up to 1,000,000. Default: 0. */
  offset?: number | string;
}

/** The options of `RedisMessagingAdmin.triage`. */
export interface TriageQuery extends OffsetQuery {
  /** Part of a stream's name, of a group's name or of a state, in any letter case. */
  filter?: string;
}

/** The option of a call that can take long. */
export interface Abortable {
  /**
   * Stops the call between two batches. `find` then resolves to its matches so far, and a confirmed
   * `retryNow` or `skip` to its count so far. Other calls reject.
   */
  signal?: AbortSignal;
}

/** The options of `RedisMessagingAdmin.find`. A message must meet all that are given. */
export interface FindQuery extends Abortable {
  /** What a person types: an id, a key, or text in the payload. */
  term?: string | number;
  /** An entry's id, or the own id of a job or a schedule. */
  id?: OwnId;
  /** The message's exact key. A repeat's name and a `debounceKey` count as keys. */
  key?: string | number;
  /** Text in the payload, in any letter case. */
  text?: string | number;
  /** `false` makes a `term` match only ids and keys, and refuses `text`. Default: `true`. */
  inPayloads?: boolean;
  /**
   * `from` and `to` bound the time when a message was added, or when a schedule is due. A job in a
   * queue's list has no time, so it never matches either.
   */
  from?: Position;
  to?: Position;
  /** The call returns once it has about this many matches. From 1 to 1,000. Default: 25. */
  limit?: number | string;
  /** The call also returns after this long. Default: no limit. */
  within?: Duration;
  /** The `next` of the call before. */
  after?: string;
  /** Called after each batch, with the number of messages searched so far. */
  onProgress?: (progress: { readonly searched: number; readonly total: number }) => void;
}

/**
 * The option of a repair. Without `confirm`, the call only counts, and throws a
 * `ConfirmationRequiredError`.
 */
export interface Confirmable {
  /** The `confirmation` of the `ConfirmationRequiredError`, or `true`. */
  confirm?: Confirm;
}

/**
 * Selects waiting messages of a group for a repair. Give one of `id`, `key` and `all`. A
 * confirmation leaves out messages that were added, or began to wait, after the count.
 */
export interface WaitingQuery extends GroupQuery, Confirmable, Abortable {
  /** As in `ctx.id`, or a job's own id. */
  id?: OwnId;
  key?: string | number;
  all?: boolean;
}

/** The options of `RedisMessagingAdmin.retryNow`. */
export interface RetryNowQuery extends WaitingQuery {
  /**
   * `'suspended'` runs the handlers of suspended messages again, as after a deploy that removed
   * their wait. It ends no wait that is still in the code, and no backoff of a step's own retries.
   * Default: `'retrying'`.
   */
  state?: 'retrying' | 'suspended';
}

/** The options of `RedisMessagingAdmin.skip`. */
export interface SkipQuery extends WaitingQuery {
  /**
   * `false` drops the messages as they are: no step is undone, and their children go on. That
   * includes messages that are being undone or are past their point of no return. In a group with
   * no live consumer, it also includes messages that dead processes held. A job ends as cancelled,
   * with its finished steps in `standing`. Default: `true`.
   */
  undo?: boolean;
}

/** The options of a repair of one job or schedule. For a repeat, `id` may be its name. */
export interface IdQuery extends Confirmable {
  id: OwnId;
}

/** The options of `RedisMessagingAdmin.cancelSchedule`. */
export interface ScheduleQuery extends IdQuery {
  /**
   * Chooses the repeat, if `id` is both a repeat's name and a schedule's own id. Default: `false`.
   */
  isRepeat?: boolean;
}

/** The options of `RedisMessagingAdmin.signal`. */
export interface SignalQuery extends Confirmable {
  /** As in `defineSignal(stream, name).for(id)`. */
  name: string;
  id: string | number;
  /** Default: `null`. */
  payload?: unknown;
  /**
   * If the signal was sent before, replaces its payload. Messages that have already read a valid
   * payload keep it. If the old payload failed the handler's schema, also redrive the dead letter.
   * Default: `false`.
   */
  replace?: boolean;
}

function typed(value: unknown, where: string): string {
  return keyText(idText(value, where), where);
}

function cause(value: unknown, where: string): string {
  if (typeof value === 'string' && /^\s*[\da-f]{12}\s*$/i.test(value))
    return value.trim().toLowerCase();
  throw mustBe('the id of a cause, from deadLetterCauses', value, where);
}

const limit = wholeNumber(1, 10_000);
const filter = { group: name, cause, key: keyText, unsettled: flag } as const;
const selection = { ...filter, ids: listOf(entryId), signal, onProgress: callable } as const;

const offset = wholeNumber(0, 1_000_000);
const waiting = { group: name, id: anyId, key: keyText, all: flag, confirm, signal } as const;

const QUERIES = {
  triage: { limit, offset, filter: text },
  find: {
    term: typed,
    id: anyId,
    key: keyText,
    text: keyText,
    inPayloads: flag,
    from: firstIdOf,
    to: lastIdOf,
    limit: wholeNumber(1, 1000),
    within: duration,
    after: literal,
    signal,
    onProgress: callable,
  },
  message: { signal },
  upcoming: { limit, offset, signal },
  keyBacklogs: { limit, group: name, signal },
  awaitedSignals: { group: name },
  sentSignal: { name: typed, id: keyText },
  retryNow: { ...waiting, state: oneOf('retrying', 'suspended') },
  skip: { ...waiting, undo: flag },
  cancelJob: { id: anyId, confirm },
  cancelSchedule: { id: typed, isRepeat: flag, confirm },
  runRepeat: { id: typed, confirm },
  signal: { name: typed, id: keyText, payload: (value: unknown) => value, replace: flag, confirm },
  overview: { limit, after: literal },
  entries: { limit, after: entryId },
  waitingJobs: { limit },
  pending: {
    limit,
    after: literal,
    group: name,
    state: oneOf('held', 'retrying', 'released', 'waiting', 'suspended'),
    retrying: flag,
    waitingFor: typed,
    version: HANDLER_CHECKS.version,
  },
  channels: { limit, after: literal, pattern: literal },
  deadLetters: { limit, after: entryId, ...filter },
  countDeadLetters: filter,
  deadLetterCauses: { limit, group: name },
  redrive: { ...selection, confirm, unlock: flag },
  discard: { ...selection, confirm, undo: flag },
  pause: { group: name },
  resume: { group: name },
  seek: { group: name, to: HANDLER_CHECKS.startFrom, confirm },
  removeGroup: { group: name, confirm },
} as const satisfies Record<string, Record<string, Check<unknown>>>;

type Queries = typeof QUERIES;

export type CheckedFindQuery = Checked<Queries['find']>;
export type CheckedPendingQuery = Checked<Queries['pending']>;

/**
 * Checks the options of one of the admin's methods. `required` names the options that must be set.
 */
export function checkQuery<
  Method extends keyof Queries,
  Key extends keyof Queries[Method] & string = never,
>(
  method: Method,
  value: unknown,
  ...required: Key[]
): Checked<Queries[Method]> & Required<Pick<Checked<Queries[Method]>, Key>> {
  const where = `RedisMessagingAdmin.${method}`;
  const checked = checkObject<Queries[Method]>(QUERIES[method], value ?? {}, where);
  for (const key of required) {
    if (checked[key] === undefined) throw invalidOption(`${where}: "${key}" is required.`);
  }
  return checked as Checked<Queries[Method]> & Required<Pick<Checked<Queries[Method]>, Key>>;
}
