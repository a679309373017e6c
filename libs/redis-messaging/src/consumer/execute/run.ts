import { AsyncContext } from '../../async/context.js';
import { never } from '../../async/deferred.js';
import type { WaitGroup } from '../../async/wait-group.js';
import { RedisMessagingError } from '../../errors.js';
import type { Delivery } from '../../store/delivery.js';
import type { Fault, RunTrace } from '../../telemetry-hooks.js';
import type { StepLog } from '../breaker/step-log.js';
import type { Outcome } from './outcome.js';

/** One shared instance, since capturing a stack trace costs more than a quick step does. */
const SUSPENDED = new RedisMessagingError('SUSPENDED', 'The message waits, and will run again.');

/** One call of a handler, with one message or a batch of them. */
export class Run {
  /** Why the run was told to stop. From then on, what the handler does no longer counts, but see `acceptLateSuccess`. */
  abortedBy: RedisMessagingError | undefined = undefined;
  hasCalledHandler = false;
  /** Set once the handler has returned or thrown. A branch of it that goes on may start no step. */
  hasReturned = false;
  /** Boxed, since `undefined` can be thrown too. */
  thrown: Fault = undefined;
  /** The members of a batch that have failed on their own, with the error of each. */
  failedMembers: Map<Delivery, unknown> | undefined = undefined;
  /**
   * The messages that never reached the handler, such as expired or cancelled ones, with their
   * outcomes.
   */
  skipped: Map<Delivery, Outcome> | undefined = undefined;
  /** Set once the handler itself has settled. Interceptors may go on, but the run waits for nothing more. */
  isHandlerDone = false;
  /** What the handler itself threw. Its other branches may still run until the interceptors are done. */
  handlerFault: Fault = undefined;
  /** Set if the handler will never settle, since the invoker has ended the run. */
  isHalted = false;
  /** The outcome that it was halted with. */
  verdict: Outcome | undefined = undefined;
  /** The error that it was halted with. */
  private haltedBy: Fault = undefined;
  /** Called once if the handler does anything more after the run was halted. */
  onGoingOn: (() => void) | undefined = undefined;
  /** Called if the handler throws, in time to add to `work`. */
  onThrow: (() => void) | undefined = undefined;
  hasEnded = false;
  /** `isUndo` and `stepLog` are for the breaker. */
  isUndo = false;
  stepLog: StepLog | undefined = undefined;
  /** A job's result, as JSON. */
  result: string | undefined = undefined;
  /** Work that must finish before the run ends, or its results would be lost. */
  work: WaitGroup | undefined = undefined;
  /** What the wrapper around the handler keeps for each message. A `WeakMap` would slow steps by a fifth. */
  states: Map<Delivery, unknown> | undefined = undefined;
  trace: RunTrace | undefined = undefined;
  /** Its index in the executor's collection of runs in progress. */
  place = 0;
  /** Its listeners run in the context in which the handler first asked for the signal. */
  private stopping: { controller: AbortController; context: AsyncContext } | undefined = undefined;
  /** False once the handler has the signal or was refused a step, or the run has a second reason to stop. */
  private maySucceedLate = true;
  private onHalt: (() => void) | undefined = undefined;

  constructor(
    readonly deliveries: readonly Delivery[],
    readonly startedAt: number,
  ) {}

  /** Made on first use, since it costs more than a quick handler does. */
  get signal(): AbortSignal {
    this.maySucceedLate = false;
    this.stopping ??= { controller: new AbortController(), context: new AsyncContext() };
    if (this.abortedBy) this.stopping.controller.abort(this.abortedBy);
    return this.stopping.controller.signal;
  }

  /** The error that failed the run as a whole, if any. */
  get fault(): Fault {
    if (this.verdict) return undefined;
    return this.abortedBy ? { error: this.abortedBy } : (this.haltedBy ?? this.thrown);
  }

  abort(reason: RedisMessagingError): void {
    if (this.abortedBy) this.maySucceedLate = false;
    this.abortedBy ??= reason;
    const { stopping } = this;
    stopping?.context.run(() => stopping.controller.abort(this.abortedBy));
  }

  throwIfAborted(): void {
    if (!this.abortedBy) return;
    this.maySucceedLate = false;
    throw this.abortedBy;
  }

  /**
   * Counts a run as a success if its handler returned after the timeout, but could not have noticed
   * the abort. Such a handler has done all of its work.
   */
  acceptLateSuccess(): void {
    if (this.abortedBy?.code !== 'HANDLER_TIMEOUT' || this.thrown || this.isHalted) return;
    if (this.maySucceedLate) this.abortedBy = undefined;
  }

  /**
   * Marks the handler as never going to settle. If the run was already aborted, the abort decides
   * the outcome, and `verdict` is ignored.
   */
  halt(verdict: Outcome | undefined): void {
    this.isHalted = true;
    if (!this.abortedBy) this.verdict = verdict;
    if (this.verdict?.next === 'suspend') this.abort(SUSPENDED);
    this.onHalt?.();
  }

  /** Halts the run as a failed attempt, which no `catch` in the handler sees. */
  fail(error: unknown): void {
    this.haltedBy = { error };
    this.halt(undefined);
  }

  /** For a call that the handler makes once it has been halted. Nothing starts, and it never returns. */
  goOnAfterHalt(): Promise<never> {
    this.onGoingOn?.();
    this.onGoingOn = undefined;
    return never();
  }

  /** The call of the handler, with any enhancers, has settled. */
  noteReturn(thrown: Fault): void {
    this.hasReturned = true;
    this.thrown = thrown;
    if (thrown) this.onThrow?.();
    if (this.onGoingOn && !this.onHalt) void this.goOnAfterHalt();
  }

  supervise(call: Promise<void>): Promise<void | 'halted'> {
    // An interceptor may run the handler again.
    [this.isHandlerDone, this.handlerFault] = [false, undefined];
    return new Promise((resolve, reject) => {
      this.onHalt = () => resolve('halted');
      const fail = (error: unknown): void => {
        this.handlerFault = { error };
        reject(error);
      };
      void call.then(resolve, fail).then(() => {
        this.isHandlerDone = true;
        void this.goOnAfterHalt();
      });
    });
  }

  skip(delivery: Delivery, outcome: Outcome): void {
    (this.skipped ??= new Map()).set(delivery, outcome);
  }

  failMember(delivery: Delivery, error: unknown): void {
    (this.failedMembers ??= new Map()).set(delivery, error);
  }

  /** The messages that reached the handler, or failed on their way to it. */
  members(): readonly Delivery[] {
    return this.deliveries.filter((delivery) => !this.skipped?.has(delivery));
  }

  faultOf(delivery: Delivery): Fault {
    return this.failedMembers?.has(delivery)
      ? { error: this.failedMembers.get(delivery) }
      : this.fault;
  }
}
