import {
  callable,
  type Check,
  checkObject,
  type Checked,
  flag,
  invalidOption,
  listOf,
  literal,
  mustBe,
  name,
  wholeNumber,
} from '../options/checks.js';
import { HANDLER_CHECKS } from '../options/handler-options.js';
import { entryId, type Position } from '../options/position.js';
import { signal } from '../options/replay-options.js';
import { type Confirm, confirm } from './confirmation.js';
import type { LetterFilter, LetterSelection } from './dead-letter-store.js';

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
}

/** The options of `RedisMessagingAdmin.discard`. */
export interface DiscardOptions extends LetterSelection {
  /** Needed to delete letters without naming their `ids`: the error's `confirmation`, or `true`. */
  confirm?: Confirm;
}

/** The group that a call is about. For a queue, it is the queue's name. */
export interface GroupQuery {
  group: string;
}

/** The options of `RedisMessagingAdmin.pending`. */
export interface PendingQuery extends PageQuery, GroupQuery {
  /** Only the messages that wait for a retry. Default: `false`. */
  retrying?: boolean;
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

function cause(value: unknown, where: string): string {
  if (typeof value === 'string' && /^\s*[\da-f]{12}\s*$/i.test(value))
    return value.trim().toLowerCase();
  throw mustBe('the id of a cause, from deadLetterCauses', value, where);
}

function pendingId(value: unknown, where: string): string {
  return typeof value === 'string' && value.startsWith('r')
    ? `r${entryId(value.slice(1), where)}`
    : entryId(value, where);
}

const limit = wholeNumber(1, 10_000);
const filter = { group: name, cause } as const;
const selection = { ...filter, ids: listOf(entryId), signal, onProgress: callable } as const;

const QUERIES = {
  overview: { limit, after: literal },
  entries: { limit, after: entryId },
  waitingJobs: { limit },
  pending: { limit, after: pendingId, group: name, retrying: flag },
  channels: { limit, after: literal, pattern: literal },
  deadLetters: { limit, after: entryId, ...filter },
  countDeadLetters: filter,
  deadLetterCauses: { limit, group: name },
  redrive: { ...selection, confirm },
  discard: { ...selection, confirm },
  pause: { group: name },
  resume: { group: name },
  seek: { group: name, to: HANDLER_CHECKS.startFrom, confirm },
  removeGroup: { group: name, confirm },
} as const satisfies Record<string, Record<string, Check<unknown>>>;

type Queries = typeof QUERIES;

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
