import type { Signal } from '../contracts/signal-contract.js';
import type { StreamContract } from '../contracts/stream-contract.js';
import type { Duration } from '../options/duration.js';
import type { Backoff } from '../options/handler-options.js';
import type { SubmitOptions } from '../options/job-options.js';
import type { Headers } from '../wire/entry.js';
import type { Stored } from '../wire/stored.js';

/** The second argument of a step's action. */
export interface StepContext {
  /** Aborts when `ctx.signal` does, and at the step's own `timeout`. */
  readonly signal: AbortSignal;
  /** This attempt's number, from 1. For a step with no `retries` of its own, it is `ctx.attempt`. */
  readonly attempt: number;
}

/** The options of `ctx.step`. */
export interface StepOptions<Result> {
  /**
   * Reverses the step if its message is cancelled or throws `UnrecoverableError`. It gets the
   * step's result and key. The result is `undefined` if the step threw or was interrupted, in which
   * case the step may or may not have taken effect.
   */
  undo?: (result: Result | undefined, key: string) => unknown;
  /**
   * How many times to retry this step, up to 1,000, before it throws a `StepFailedError`. Default:
   * a failure of the step counts as a failure of the message.
   */
  retries?: number | string;
  /**
   * The wait before each of the step's retries. It holds no slot. Default: the handler's backoff.
   */
  backoff?: Backoff;
  /** How long one attempt may take. After that, its `signal` aborts and it fails. Default: none. */
  timeout?: Duration;
}

/** The options of `ctx.waitFor` and `ctx.waitForAny`. */
export interface WaitOptions {
  /** A duration, counted from the first run that reaches this wait, or a date. */
  timeout: Duration | Date;
}

/** The options of `ctx.child` and `ctx.children`. */
export interface ChildOptions<Result>
  extends
    Pick<StepOptions<Result>, 'undo'>,
    Pick<SubmitOptions, 'group' | 'key' | 'tenant' | 'headers' | 'priority' | 'keepFor'> {}

/** Which signal ended a `ctx.waitForAny`. */
export type Received<Sent> =
  Sent extends Signal<never, infer Payload, infer Name> ? { name: Name; payload: Payload } : never;

/** The second argument of a stream handler. */
export abstract class MessageContext {
  /** The entry's id. It is the same on every retry, recovery and redrive. */
  abstract readonly id: string;
  /** The stream's name, without the prefix. */
  abstract readonly stream: string;
  /** The consumer group. */
  abstract readonly group: string;
  /** This run's number, from 1. */
  abstract readonly attempt: number;
  /** The handler's `version` under which this message began. */
  abstract readonly version: number;
  /** The `key` that the sender gave. */
  abstract readonly key: string | undefined;
  /** The `tenant` that the sender gave. */
  abstract readonly tenant?: string | undefined;
  /** Its kind of event, on a stream that has several. */
  abstract readonly type?: string | undefined;
  /** The `headers` that the sender gave, or an empty object. */
  abstract readonly headers: Headers;
  /** When Redis accepted the message. */
  abstract readonly timestamp: Date;
  /** Aborts on timeout, on a lost lease, at the shutdown deadline, and when the message is cancelled or suspended. */
  abstract readonly signal: AbortSignal;
  /**
   * Runs `action` and stores its result, so that a later run of this message gets the result back
   * without running it. A crash inside `action` runs it again, so pass its `key`, which is always
   * the same, to the payment API or the like as an idempotency key.
   */
  abstract readonly step: <T>(
    name: string,
    action: (key: string, context: StepContext) => T | PromiseLike<T>,
    options?: StepOptions<Stored<NoInfer<T>>>,
  ) => Promise<Stored<T>>;

  /**
   * Waits for a duration or until a date, and holds no process meanwhile. After any wait the handler
   * runs again from the top, so side effects belong in steps.
   */
  abstract readonly sleep: (name: string, until: Duration | Date) => Promise<void>;

  /** Waits for a signal, which may have been sent already. Resolves to its payload, or to `undefined` at the timeout. */
  abstract readonly waitFor: <Payload>(
    name: string,
    signal: Signal<never, Payload>,
    options: WaitOptions,
  ) => Promise<Payload | undefined>;

  /** Like `waitFor`, but for whichever of several signals was sent first. */
  abstract readonly waitForAny: <Sent extends Signal<never, unknown>>(
    name: string,
    signals: readonly Sent[],
    options: WaitOptions,
  ) => Promise<Received<Sent> | undefined>;

  /**
   * Submits a job, once, and waits for its result. Rejects with a `JobFailedError` if the job
   * fails.
   */
  abstract readonly child: <Input = unknown, Result = unknown>(
    name: string,
    stream: string | StreamContract<Input, unknown, Result>,
    payload: NoInfer<Input>,
    options: ChildOptions<NoInfer<Result>>,
  ) => Promise<Result>;

  /** Submits up to 10,000 jobs, and resolves to what `Promise.allSettled` would give once all have ended. */
  abstract readonly children: <Input = unknown, Result = unknown>(
    name: string,
    stream: string | StreamContract<Input, unknown, Result>,
    payloads: readonly NoInfer<Input>[],
    options: ChildOptions<PromiseSettledResult<NoInfer<Result>>[]>,
  ) => Promise<PromiseSettledResult<Result>[]>;

  /** Undoes the message's steps and ends it as cancelled, with no dead letter. Write `return ctx.cancel(reason)`: it never settles. */
  abstract readonly cancel: (reason: string) => Promise<never>;

  /**
   * Shows any JSON value in the job's status. It does nothing if the message is not a job, or while
   * the run is replaying its stored steps.
   */
  abstract readonly progress: (value: unknown) => Promise<void>;
}
