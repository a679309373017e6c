import { performance } from 'node:perf_hooks';
import { clearTimeout } from 'node:timers';
import { Bag } from '../../async/bag.js';
import { callUntilComplete } from '../../async/completion.js';
import { detached } from '../../async/context.js';
import { after } from '../../async/timers.js';
import { WaitGroup } from '../../async/wait-group.js';
import { RedisMessagingError } from '../../errors.js';
import type { Runtime } from '../../runtime.js';
import type { Delivery } from '../../store/delivery.js';
import type { GroupStore } from '../../store/group-store.js';
import type { PrefetchEstimator } from '../fetch/prefetch-estimator.js';
import type { StreamHandlerDefinition } from '../handler-definition.js';
import type { OutcomeWriter } from '../record/outcome-writer.js';
import { invokerHost } from './invoker-host.js';
import { Invoker } from './invoker.js';
import { Run } from './run.js';

/** Calls the handler, holds it to its timeout, and passes on how each run ended. */
export class Runner {
  private readonly runs = new Bag<Run>();
  private readonly tally = new WaitGroup();
  private readonly invoker: Invoker;
  /** One timer serves every run: it is set for the next that can time out. */
  private watchdog: NodeJS.Timeout | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly handler: StreamHandlerDefinition,
    private readonly group: GroupStore,
    private readonly settler: OutcomeWriter,
    private readonly pace: PrefetchEstimator,
  ) {
    this.invoker = new Invoker(handler, invokerHost(runtime, group, settler));
  }

  get size(): number {
    return this.runs.size;
  }

  /** Whether every slot is held by a run that was told to stop, and hasn't. */
  get isJammed(): boolean {
    const isFull = this.runs.size >= this.handler.settings.concurrency;
    return isFull && this.runs.list().every(({ abortedBy }) => abortedBy !== undefined);
  }

  /** `onEnd` is called once, and never before `start` has returned. */
  start(deliveries: readonly Delivery[], now: number, onEnd: () => void): void {
    const run = new Run(deliveries, now, onEnd);
    run.trace = this.runtime.telemetry?.traceRun(this.handler, run);
    this.runs.add(run);
    this.tally.begin();
    this.watchdog ??= after(this.handler.settings.timeout, () => this.checkDeadlines());

    detached(() =>
      callUntilComplete(
        () => this.invoker.invoke(run),
        () => this.endAfterSteps(run, false, undefined),
        (error) => this.endAfterSteps(run, true, error),
      ),
    );
  }

  /** Tells the handler that its message now belongs to another consumer. */
  noteLost(delivery: Delivery): void {
    for (const run of this.runs.list()) {
      if (!run.deliveries.includes(delivery)) continue;
      this.runtime.report({ type: 'lease-lost', ...this.group.names, id: delivery.id });
      run.abort(new RedisMessagingError('LEASE_LOST', 'The lease on this message was lost.'));
    }
  }

  idle(): Promise<void> {
    return this.tally.idle();
  }

  /** Abandons every run. One that had already timed out still counts as failed. */
  stop(): void {
    clearTimeout(this.watchdog);
    for (const run of this.runs.list()) {
      run.abort(new RedisMessagingError('SHUTDOWN', 'The app is shutting down.'));
      this.end(run, true, undefined);
    }
  }

  private endAfterSteps(run: Run, hasFailed: boolean, error: unknown): void {
    run.hasReturned = true;
    if (run.steps) void run.steps.idle().then(() => this.end(run, hasFailed, error));
    else this.end(run, hasFailed, error);
  }

  private end(run: Run, hasFailed: boolean, error: unknown): void {
    if (!this.runs.delete(run)) return;
    const { deliveries, abortedBy, failedMembers, skippedMembers } = run;
    this.pace.noteRun(performance.now() - run.startedAt, deliveries.length);
    run.trace?.end(hasFailed, error);

    if (abortedBy && abortedBy.code !== 'HANDLER_TIMEOUT') {
      void this.settler.release(deliveries);
    } else {
      for (const delivery of deliveries) {
        if (failedMembers?.has(delivery)) this.settler.fail(delivery, failedMembers.get(delivery));
        else if ((!abortedBy && !hasFailed) || skippedMembers?.has(delivery))
          this.settler.acknowledge(delivery);
        else this.settler.fail(delivery, abortedBy ?? error, deliveries.length > 1);
      }
    }
    this.tally.end();
    run.onEnd();
  }

  private checkDeadlines(): void {
    const { timeout } = this.handler.settings;
    const now = performance.now();
    let next = timeout;
    for (const run of this.runs.list()) {
      const toTimeout = run.startedAt + timeout - now;
      const toAbandonment = toTimeout + this.runtime.settings.lease;
      if (toTimeout <= 0 && !run.abortedBy) {
        const message = `The handler ran past its timeout of ${timeout} ms.`;
        run.abort(new RedisMessagingError('HANDLER_TIMEOUT', message));
      }
      if (toAbandonment <= 0) this.end(run, true, undefined);
      else next = Math.min(next, toTimeout > 0 ? toTimeout : toAbandonment);
    }
    this.watchdog = this.runs.size > 0 ? after(next, () => this.checkDeadlines()) : undefined;
  }
}
