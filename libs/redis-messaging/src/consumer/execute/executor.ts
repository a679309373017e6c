import { performance } from 'node:perf_hooks';
import { Alarm } from '../../async/alarm.js';
import { Bag } from '../../async/bag.js';
import { callUntilComplete } from '../../async/completion.js';
import { detached } from '../../async/context.js';
import { WaitGroup } from '../../async/wait-group.js';
import { isKeyWait, RedisMessagingError } from '../../errors.js';
import type { Delivery } from '../../store/delivery.js';
import { leaseLost } from '../../store/denial.js';
import type { Fault, Telemetry, TracedRun } from '../../telemetry-hooks.js';
import { handlerTimeout } from '../../wire/failure.js';
import type { StreamHandlerDefinition } from '../handler-definition.js';
import { Inputs, type InputsHost } from './inputs.js';
import type { ExecutorParts, Invoker } from './invoker.js';
import { keyWaitOutcomeOf } from './key-wait.js';
import {
  ACKNOWLEDGED,
  batchOutcomeOf,
  CANCELLED,
  type Failed,
  GIVEN_BACK,
  type Outcome,
  outcomeOf,
  trialOutcomeOf,
} from './outcome.js';
import { Run } from './run.js';

/** The executor's dependencies. The testing module implements them without Redis. */
export interface ExecutorHost extends InputsHost {
  newInvoker(parts: ExecutorParts): Invoker;
  /** How long past its timeout a run is waited for. */
  readonly abandonAfter: number;
  readonly telemetry: Telemetry | undefined;
  /** Gets each message's outcome, and then the run, once it has ended. Never from within `start`. */
  settle(delivery: Delivery, outcome: Outcome): void;
  ended(run: Run): void;
  reportBadBackoff(error: unknown): void;
}

/** Calls the handler, holds it to its timeout, and turns each run into its messages' outcomes. */
export class Executor {
  private readonly runs = new Bag<Run>();
  private readonly running = new WaitGroup();
  private readonly invoker: Invoker;
  /** One timer serves every run: it is set for the next that can time out. */
  private readonly watchdog = new Alarm(() => this.checkDeadlines());
  private failedRunsInARow = 0;

  constructor(
    private readonly handler: StreamHandlerDefinition,
    private readonly host: ExecutorHost,
  ) {
    this.invoker = host.newInvoker({
      inputs: new Inputs(handler, host),
      runs: () => this.runs.list(),
      endRun: (run) => this.end(run),
    });
  }

  get inProgress(): readonly Run[] {
    return this.runs.list();
  }

  /** Whether every slot is held by a run that was told to stop, and hasn't. */
  get isJammed(): boolean {
    const isFull = this.runs.size >= this.handler.settings.concurrency;
    return isFull && this.runs.list().every(({ abortedBy }) => abortedBy !== undefined);
  }

  start(deliveries: readonly Delivery[], now: number): void {
    const run = new Run(deliveries, now);
    const { telemetry } = this.host;
    if (telemetry) run.trace = telemetry.traceRun(() => this.describe(run));
    this.runs.add(run);
    this.running.begin();
    if (!this.watchdog.isSet) this.watchdog.ringIn(this.handler.settings.timeout);

    const returned = (): void => this.endAfterWork(run, undefined);
    const threw = (error: unknown): void => this.endAfterWork(run, { error });
    detached(() => callUntilComplete(() => this.invoker.invoke(run), returned, threw));
  }

  /** The outcome of a message that would never reach the handler. */
  screen(delivery: Delivery): Outcome | undefined {
    try {
      return detached(() => this.invoker.screen(delivery));
    } catch (error) {
      const outcome = this.failureOf(delivery, error);
      this.invoker.noteOutcome(delivery, outcome);
      return outcome;
    }
  }

  /**
   * Aborts the run of a message that now belongs to another consumer. Returns whether the handler
   * had been called with the message.
   */
  abortLost(delivery: Delivery): boolean {
    const run = this.runs.list().find(({ deliveries }) => deliveries.includes(delivery));
    run?.abort(leaseLost());
    return run?.hasCalledHandler === true;
  }

  idle(): Promise<void> {
    return this.running.idle();
  }

  /** Abandons every run. One that had already timed out still counts as failed. */
  stop(): void {
    this.watchdog.cancel();
    this.invoker.stop();
    for (const run of this.runs.list()) {
      run.abort(new RedisMessagingError('SHUTDOWN', 'The app is shutting down.'));
      this.end(run);
    }
  }

  private endAfterWork(run: Run, thrown: Fault): void {
    run.noteReturn(thrown);
    if (run.work?.isBusy) void run.work.idle().then(() => this.endReturned(run));
    else this.endReturned(run);
  }

  private endReturned(run: Run): void {
    if (run.abortedBy && !run.hasEnded) run.acceptLateSuccess();
    this.end(run);
  }

  private end(run: Run): void {
    if (!this.runs.delete(run)) return;
    run.hasEnded = true;
    run.trace?.end(run.members().map((delivery) => run.faultOf(delivery)));
    this.failedRunsInARow = run.fault ? this.failedRunsInARow + 1 : 0;
    if (run.fault || run.failedMembers || run.skipped || run.verdict) this.settleEach(run);
    else if (run.result)
      this.host.settle(run.deliveries[0]!, { next: 'acknowledge', result: run.result });
    else for (const delivery of run.deliveries) this.host.settle(delivery, ACKNOWLEDGED);
    this.running.end();
    this.host.ended(run);
  }

  private settleEach(run: Run): void {
    const { deliveries, abortedBy, failedMembers, skipped, verdict } = run;
    const isInterrupted = abortedBy !== undefined && abortedBy.code !== 'HANDLER_TIMEOUT';
    // Members with the same number of failures share a backoff, so that they are retried together.
    const shared = new Map<number, Failed>();
    const outcomeFor = (delivery: Delivery): Outcome => {
      const known = skipped?.get(delivery) ?? verdict;
      if (known) return known;
      if (isInterrupted) return abortedBy.code === 'CANCELLED' ? CANCELLED : GIVEN_BACK;
      const fault = run.faultOf(delivery);
      if (!fault) return ACKNOWLEDGED;
      if (deliveries.length === 1 || failedMembers?.has(delivery))
        return this.failureOf(delivery, fault.error, run);
      const { failures } = delivery;
      if (!shared.has(failures)) shared.set(failures, this.failureOf(delivery, fault.error));
      return batchOutcomeOf(
        shared.get(failures)!,
        failures,
        deliveries.length,
        this.failedRunsInARow,
      );
    };
    for (const delivery of deliveries) {
      const outcome = outcomeFor(delivery);
      this.invoker.noteOutcome(delivery, outcome, run);
      this.host.settle(delivery, outcome);
    }
  }

  private failureOf(delivery: Delivery, error: unknown, run?: Run): Failed {
    const { settings } = this.handler;
    const onBadBackoff = (bad: unknown): void => this.host.reportBadBackoff(bad);
    const decide = delivery.isFreeTrial ? trialOutcomeOf : outcomeOf;
    const outcome = isKeyWait(error)
      ? keyWaitOutcomeOf(error, delivery, this.host.now())
      : detached(() => decide(error, delivery.failures + 1, settings, onBadBackoff));
    return this.invoker.failureOf(delivery, outcome, run);
  }

  private describe(run: Run): TracedRun {
    const { kind, source, group } = this.handler;
    return { stream: source.keys.name, group, isBatch: kind === 'batch', messages: run.members() };
  }

  private checkDeadlines(): void {
    const { timeout } = this.handler.settings;
    const now = performance.now();
    for (const run of this.runs.list()) {
      const toTimeout = run.startedAt + timeout - now;
      const toAbandonment = toTimeout + this.host.abandonAfter;
      if (toTimeout <= 0 && !run.abortedBy) run.abort(handlerTimeout(timeout));
      if (toAbandonment <= 0) this.end(run);
      // Ring within `timeout` at the latest. `start` doesn't reset an alarm that is set, so a run
      // that starts now depends on this alarm too.
      else this.watchdog.ringIn(Math.min(toTimeout > 0 ? toTimeout : toAbandonment, timeout));
    }
  }
}
