import { isDeepStrictEqual } from 'node:util';
import { breaker, type BreakerOptions, type BreakerSettings } from './breaker-options.js';
import {
  type Checked,
  checkObject,
  flag,
  invalidOption,
  isObject,
  mustBe,
  name,
  oneOf,
  wholeNumber,
} from './checks.js';
import { type Duration, duration, durationFrom } from './duration.js';
import { firstIdOf } from './position.js';

/** The wait after a failed run. `attempt` is the run that failed, from 1. */
export type Backoff = Duration | ((attempt: number, error: unknown) => Duration);

/** How a handler runs. Set them on the decorator, or in the module's `defaults` or `overrides`. */
export interface HandlerOptions {
  /** Further runs after the first failure, before the dead-letter stream. Default: 3. */
  retries?: number | string;
  /** The wait before a retry. Default: 5 s, 1 min, then 10 min each, all ±20%. */
  backoff?: Backoff;
  /** `'undo'` also undoes a message's steps once its retries, or a step's, are spent. Default: `'keep'`. */
  onExhausted?: 'keep' | 'undo';
  /** Raise it when the steps change. `ctx.version` is the one under which a message began. Default: 1. */
  version?: number | string;
  /** Runs at once in this process. Default: 1. */
  concurrency?: number | string;
  /** Then `ctx.signal` aborts and the run has failed. `Infinity` is no limit. Default: `'5m'`. */
  timeout?: Duration;
  /** Where a new group starts, inclusive: also an entry id or a time. Default: `'beginning'`. */
  startFrom?: 'beginning' | 'new' | (string & {}) | Date;
  /**
   * Messages with one `key` run one after another, in order, across all processes. `{ by }` takes
   * the key from that field of another program's entries. With `onDeadLetter: 'hold'`, a key waits for
   * its dead letter. Default: `false`.
   */
  ordered?: boolean | { by?: string; onDeadLetter?: 'continue' | 'hold' };
  /** At most `max` messages start in any stretch of `per`, in the whole group. Default: no limit. */
  rateLimit?: { max: number | string; per: Duration };
  /** Stops the whole group while most of its runs fail, and tries one now and then. Default: `false`. */
  breaker?: boolean | BreakerOptions;
  /** Runs at once in the whole group. Default: no limit. */
  globalConcurrency?: number | string;
  /** `'high'` messages go before `'normal'` and `'low'` ones, which still get one start in 20. Default: `false`. */
  priorities?: boolean;
  /** Keys take turns, so that one key's backlog delays no other. A message's `tenant` counts as its key. Default: `false`. */
  fair?: boolean;
  /** Limits for each key or `tenant`, in the whole group. It implies `fair`. Default: none. */
  perKey?: Pick<HandlerOptions, 'concurrency' | 'rateLimit'>;
}

/** The options of `@StreamHandler`. */
export interface StreamHandlerOptions extends HandlerOptions {
  /** Each group gets every message. Processes in one group share them. */
  group: string;
}

/** The options of `@QueueHandler`. */
export type QueueHandlerOptions = Omit<
  HandlerOptions,
  'startFrom' | 'ordered' | 'priorities' | 'fair' | 'perKey'
>;

/** The options of `@StreamBatchHandler`. `concurrency`, `globalConcurrency` and `timeout` count whole batches. */
export interface BatchHandlerOptions extends Omit<StreamHandlerOptions, 'perKey'> {
  /** The most messages in a batch, up to 10,000. Default: 100. */
  size?: number | string;
  /** The longest that a batch waits to fill, from its first message. Default: `'100ms'`. */
  wait?: Duration;
}

export interface RateLimit {
  readonly max: number;
  readonly per: number;
}

/** A handler's options, checked and filled in. */
export interface HandlerSettings {
  readonly retries: number;
  readonly backoff: (attempt: number, error: unknown) => number;
  readonly onExhausted: 'keep' | 'undo';
  /** Unset means 1, with no check for changed steps until a message waits or has an undo. */
  readonly version?: number | undefined;
  readonly concurrency: number;
  readonly timeout: number;
  /** `'new'`, the first id to deliver, or `'unset'`: the beginning, unless that is a surprise. */
  readonly startFrom: string;
  /** Messages to a run, which is 1 except for a batch handler. */
  readonly size: number;
  readonly wait: number;
  /** `by` is the field that holds the key, and `holds` whether a dead letter keeps it. */
  readonly ordered: { readonly by: string; readonly holds: boolean } | false;
  readonly breaker?: BreakerSettings | false;
  readonly rateLimit?: RateLimit;
  readonly globalConcurrency?: number | undefined;
  readonly priorities?: boolean | undefined;
  readonly fair?: boolean | undefined;
  readonly perKey?: { readonly concurrency?: number; readonly rateLimit?: RateLimit } | undefined;
}

export function defaultBackoff(attempt: number): number {
  const wait = [5000, 60_000][attempt - 1] ?? 600_000;
  return Math.round(wait * (0.8 + 0.4 * Math.random()));
}

export const HANDLER_DEFAULTS: HandlerSettings = {
  retries: 3,
  backoff: defaultBackoff,
  onExhausted: 'keep',
  concurrency: 1,
  timeout: 300_000,
  startFrom: 'unset',
  size: 1,
  wait: 0,
  ordered: false,
};

export function backoff(value: unknown, where: string): HandlerSettings['backoff'] {
  if (typeof value === 'function') {
    const waitAfter: HandlerSettings['backoff'] = (attempt, error) =>
      duration(value(attempt, error), `${where}: its result`);
    return Object.assign(waitAfter, { given: value });
  }
  const wait = duration(value, where);
  return Object.assign(() => wait, { given: wait });
}

/** The first option that both set, and differently. A backoff goes by what it was made from. */
export function differenceOf(
  a: CheckedHandlerOptions,
  b: CheckedHandlerOptions,
): string | undefined {
  const meaningOf = (options: object, option: string): unknown => {
    const value: unknown = Reflect.get(options, option);
    return (value as { given?: unknown }).given ?? value;
  };
  return Object.keys(a).find(
    (option) => option in b && !isDeepStrictEqual(meaningOf(a, option), meaningOf(b, option)),
  );
}

export function timeoutOption(value: unknown, where: string): number {
  const isOff =
    value === Infinity || (typeof value === 'string' && /^\s*infinity\s*$/i.test(value));
  return isOff ? Infinity : durationFrom(1)(value, where);
}

function startFrom(value: unknown, where: string): string {
  const word = typeof value === 'string' ? value.trim().toLowerCase() : undefined;
  if (word === 'new' || word === '$') return 'new';
  try {
    return firstIdOf(word === 'beginning' ? '0' : value, where);
  } catch {
    throw mustBe("'beginning', 'new', an entry id or a Date", value, where);
  }
}

function ordered(value: unknown, where: string): HandlerSettings['ordered'] {
  if (!isObject(value)) return flag(value, where) && { by: '_key', holds: false };
  const { by, onDeadLetter } = checkObject(
    { by: name, onDeadLetter: oneOf('hold', 'continue') },
    value,
    where,
  );
  // An unset variable must not pass for the default field.
  const needsBy = 'by' in value || onDeadLetter === undefined;
  return { by: needsBy ? name(by, `${where}: "by"`) : '_key', holds: onDeadLetter === 'hold' };
}

function perKey(value: unknown, where: string): NonNullable<HandlerSettings['perKey']> {
  const limits = checkObject({ concurrency: wholeNumber(1, 1_000_000), rateLimit }, value, where);
  if (Object.keys(limits).length > 0) return limits;
  throw invalidOption(
    `${where} needs "concurrency" or "rateLimit". For turns with no limit, set "fair".`,
  );
}

function rateLimit(value: unknown, where: string): RateLimit {
  const { max, per } = checkObject(
    { max: wholeNumber(1, 1_000_000), per: durationFrom(1) },
    value,
    where,
  );
  if (max !== undefined && per !== undefined) return { max, per };
  throw invalidOption(`${where} needs both "max" and "per", as in { max: 100, per: '1s' }.`);
}

export const HANDLER_CHECKS = {
  retries: wholeNumber(0),
  backoff,
  onExhausted: oneOf('keep', 'undo'),
  version: wholeNumber(1, 1_000_000_000),
  concurrency: wholeNumber(1, 10_000),
  timeout: timeoutOption,
  startFrom,
  ordered,
  breaker,
  rateLimit,
  globalConcurrency: wholeNumber(1, 1_000_000),
  priorities: flag,
  fair: flag,
  perKey,
} as const;

export const BATCH_CHECKS = {
  ...HANDLER_CHECKS,
  size: wholeNumber(1, 10_000),
  wait: duration,
} as const;

export type CheckedHandlerOptions = Checked<typeof BATCH_CHECKS>;

export function checkHandlerOptions(
  kind: string,
  value: unknown,
  where: string,
): { group: string; options: CheckedHandlerOptions } {
  const checks = kind === 'batch' ? BATCH_CHECKS : HANDLER_CHECKS;
  const { group, ...options } = checkObject({ group: name, ...checks }, value ?? {}, where);
  if (group === undefined) {
    throw invalidOption(`${where}: "group" is required. Name the job, as in { group: 'billing' }.`);
  }
  return { group, options: kind === 'batch' ? { size: 100, wait: 100, ...options } : options };
}

/** A queue has one group, which goes by the queue's name, and neither a history nor keys. */
export function checkQueueOptions(value: unknown, where: string): CheckedHandlerOptions {
  const streamsOnly = (_value: unknown, option: string): never => {
    throw invalidOption(
      `${option} is for streams. A list gives each job to one worker, oldest first. Leave it out, or use @StreamHandler.`,
    );
  };
  const checks = {
    ...HANDLER_CHECKS,
    group: streamsOnly,
    startFrom: streamsOnly,
    ordered: streamsOnly,
    priorities: streamsOnly,
    fair: streamsOnly,
    perKey: streamsOnly,
  };
  return checkObject(checks, value ?? {}, where);
}
