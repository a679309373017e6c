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
  /** The `id`, or else the `name`, of the last item of the page before. */
  after?: string;
}

/** The options of `RedisMessagingAdmin.deadLetters`. */
export interface DeadLetterQuery extends PageQuery, LetterFilter {}

/** The options of `RedisMessagingAdmin.redrive`. */
export interface RedriveOptions extends LetterSelection {
  /** `false` only counts, and throws a `ConfirmationRequiredError`. Default: `true`. */
  confirm?: Confirm;
  /** Also runs failed children whose parent has gone on without them. Default: `false`. */
  unlock?: boolean;
}

/** The options of `RedisMessagingAdmin.discard`. */
export interface DiscardOptions extends LetterSelection {
  /** Needed without `ids`, and to undo past a step: the error's `confirmation`, or `true`. `false` always asks. */
  confirm?: Confirm;
  /** Needed if a letter has steps to undo. `true` undoes them and cancels its message, and `false` leaves them. */
  undo?: boolean;
}

/** The group that a call is about. For a queue, it is the queue's name. */
export interface GroupQuery {
  group: string;
}

/** The options of `RedisMessagingAdmin.pending`. */
export interface PendingQuery extends PageQuery, GroupQuery {
  /** Only the messages in this state. Default: all but the suspended ones. */
  state?: PendingState | 'suspended';
  /** The same as `state: 'retrying'`. Default: `false`. */
  retrying?: boolean;
  /** Only the suspended messages that wait for a signal of this name. */
  waitingFor?: string;
  /** Only the messages that began under this version. With no `state`, suspended ones are listed too. */
  version?: number | string;
}

/** The options of `RedisMessagingAdmin.removeGroup`. */
export interface RemoveGroupOptions extends GroupQuery {
  /** Needed where the call would drop, skip or repeat messages: the error's `confirmation`, or `true`. */
  confirm?: Confirm;
}

/** The options of `RedisMessagingAdmin.seek`. */
export interface SeekOptions extends RemoveGroupOptions {
  /** The first entry to run from now on: an id, a time, `'beginning'` or `'new'`. */
  to: Position;
}

/** The options of `RedisMessagingAdmin.channels`. */
export interface ChannelQuery extends PageQuery {
  /** A Redis glob. Default: `'*'`. */
  pattern?: string;
}

/** The options of `RedisMessagingAdmin.triage` and `upcoming`, whose order changes as you page. */
export interface OffsetQuery extends Pick<PageQuery, 'limit'> {
  /** How many to leave out. Default: 0. */
  offset?: number | string;
}

/** The options of `RedisMessagingAdmin.triage`. */
export interface TriageQuery extends OffsetQuery {
  /** Part of a stream's name, of a group's name or of a state, in any letter case. */
  filter?: string;
}

/** For a call that may read much. */
export interface Abortable {
  /** Stops it between two steps. */
  signal?: AbortSignal;
}

/** The options of `RedisMessagingAdmin.find`. A message must meet all that are given. */
export interface FindQuery extends Abortable {
  /** What a person types: an id, a key, or text in the payload. */
  term?: string | number;
  /** An entry's id, or the own id of a job or a schedule. */
  id?: OwnId;
  key?: string | number;
  /** Text in the payload, in any letter case. */
  text?: string | number;
  /** `false` makes a `term` match only ids and keys, and refuses `text`. Default: `true`. */
  inPayloads?: boolean;
  /** When it was added, or when a schedule is due. */
  from?: Position;
  to?: Position;
  /** The call returns once it has about this many. Default: 25. */
  limit?: number | string;
  /** It also returns after this long. Default: no limit. */
  within?: Duration;
  /** The `next` of the call before. */
  after?: string;
  onProgress?: (progress: { readonly searched: number; readonly total: number }) => void;
}

/** For a repair. Without `confirm`, it only counts, and throws a `ConfirmationRequiredError`. */
export interface Confirmable {
  /** That error's `confirmation`, or `true`. */
  confirm?: Confirm;
}

/** Which of a group's waiting messages a repair is for. Give one of `id`, `key` and `all`. */
export interface WaitingQuery extends GroupQuery, Confirmable, Abortable {
  /** As in `ctx.id`, or a job's own id. */
  id?: OwnId;
  key?: string | number;
  all?: boolean;
}

/** The options of `RedisMessagingAdmin.retryNow`. */
export interface RetryNowQuery extends WaitingQuery {
  /** `'suspended'` runs the handlers of suspended messages again, and ends no wait. Default: `'retrying'`. */
  state?: 'retrying' | 'suspended';
}

/** The options of `RedisMessagingAdmin.skip`. */
export interface SkipQuery extends WaitingQuery {
  /** `false` drops the messages as they are: no step is undone, and their children go on. Default: `true`. */
  undo?: boolean;
}

/** The options of the admin's repairs of one job or schedule. A repeat goes by its name too. */
export interface IdQuery extends Confirmable {
  id: OwnId;
}

/** The options of `RedisMessagingAdmin.cancelSchedule`. */
export interface ScheduleQuery extends IdQuery {
  /** Means the repeat with this name, where a schedule has the same text as its own id. */
  isRepeat?: boolean;
}

/** The options of `RedisMessagingAdmin.signal`. */
export interface SignalQuery extends Confirmable {
  /** As in `defineSignal(stream, name).for(id)`. */
  name: string;
  id: string | number;
  /** Default: `null`. */
  payload?: unknown;
  /** Gives a signal that was sent before this payload. Messages that have woken keep the old one. Default: `false`. */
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

/** Checks the options of one of the admin's methods. `required` names those that it can't do without. */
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
