import { performance } from 'node:perf_hooks';
import { afterIo, within } from '../async/timers.js';
import type { BreakerSettings } from '../options/breaker-options.js';
import type { RateLimit } from '../options/handler-options.js';
import type { Readers } from '../redis/readers.js';
import type { Retention } from '../retention/retention.js';
import type { Runtime } from '../runtime.js';
import type { Delivery } from '../store/delivery.js';
import type { GroupStore } from '../store/group-store.js';
import { memoryAt } from '../store/memory.js';
import { type QueueRules, queueRulesOf } from '../store/queue-rules.js';
import { ActivityLog } from './activity-log.js';
import { Breaker } from './breaker/breaker.js';
import { Dispatcher } from './dispatch/dispatcher.js';
import type { Isolation } from './dispatch/isolation.js';
import { RateLimiter } from './dispatch/rate-limiter.js';
import { Suspects } from './dispatch/suspects.js';
import { announcedTypesOf } from './event-types.js';
import { Executor } from './execute/executor.js';
import type { ExecutorParts, Invoker } from './execute/invoker.js';
import type { Outcome } from './execute/outcome.js';
import type { Run } from './execute/run.js';
import { FailureTracker } from './failure-tracker.js';
import { type Demand, NO_DEMAND } from './fetch/fetch-state.js';
import { MemoryThrottle } from './fetch/memory-throttle.js';
import { PrefetchBuffer } from './fetch/prefetch-buffer.js';
import { awaitsOutcomes, horizonOf, PrefetchEstimator } from './fetch/prefetch-estimator.js';
import { Prefetcher, TAKE_PERIOD_MS } from './fetch/prefetcher.js';
import { QueueIntake } from './fetch/queue-intake.js';
import { readStrategyOf } from './fetch/read-strategy.js';
import type { StreamHandlerDefinition } from './handler-definition.js';
import { Idleness } from './idleness.js';
import { Leases } from './leases.js';
import { MissingKeys } from './missing-keys.js';
import { OutcomeWriter } from './record/outcome-writer.js';
import { Retrier } from './record/retrier.js';

/** What a consumer offers its invoker. */
export interface ConsumerParts {
  readonly handler: StreamHandlerDefinition;
  readonly store: GroupStore;
  readonly retrier: Retrier;
  readonly outcomes: Pick<OutcomeWriter, 'flush'>;
  readonly leases: Pick<Leases, 'whenRenewed'>;
}

/** What all the consumers of a process share. */
export interface SharedParts {
  readonly readers: Readers;
  readonly isolation: Isolation;
  readonly retention: Retention;
  readonly newInvoker: (parts: ConsumerParts & ExecutorParts) => Invoker;
}

/** Handlers that never wait would starve timers and I/O, so they yield after this long. */
const TIME_SLICE_MS = 5;
/** Fetching stops while this many messages, beyond the running ones, are queued or await their acknowledgement. */
const MAX_HELD = 3000;
const MAX_HELD_BYTES = 48 * 2 ** 20;
/** Past the shutdown deadline, the last writes to Redis get this much longer. */
export const FINAL_FLUSH_TIMEOUT_MS = 1000;

/** One handler at work. Its parts change their own state and call `wake`, and `pump` does the rest. */
export class Consumer {
  private readonly buffer = new PrefetchBuffer();
  private readonly estimator: PrefetchEstimator;
  private readonly queueRules: QueueRules | undefined;
  private readonly throttle: MemoryThrottle;
  private readonly prefetcher: Prefetcher;
  private readonly rateLimiter: RateLimiter | undefined;
  private readonly breaker: Breaker | undefined;
  private readonly dispatcher: Dispatcher;
  private readonly executor: Executor;
  private readonly writer: OutcomeWriter;
  private readonly leases: Leases;
  private readonly idleness: Idleness;
  private readonly failures: FailureTracker;
  private readonly retrier: Retrier;
  private readonly activity: ActivityLog;
  private readonly missingKeys: MissingKeys;
  private sliceStartedAt = 0;
  private isYielding = false;
  private stopped: Promise<void> | undefined;
  readonly label: string;

  constructor(
    private readonly runtime: Runtime,
    private readonly handler: StreamHandlerDefinition,
    private readonly store: GroupStore,
    private readonly shared: SharedParts,
  ) {
    const { concurrency, rateLimit, breaker } = handler.settings;
    this.label = handler.label;
    this.failures = new FailureTracker((action, error) => store.reportError(action, error));
    this.retrier = new Retrier(this.failures);
    this.activity = new ActivityLog(handler.settings, performance.now());
    this.missingKeys = new MissingKeys(handler.label, runtime.report);
    this.estimator = new PrefetchEstimator(concurrency, horizonOf(handler));
    this.throttle = new MemoryThrottle(
      () => memoryAt(runtime.server, store.keys.stream),
      this.wake,
    );
    this.idleness = new Idleness(
      // A queue's worker doesn't see the jobs that other processes take, so it is never slowed.
      () => (store.keys.list ? 1 : shared.readers.memberCount),
      () => this.prefetcher.takeIn(TAKE_PERIOD_MS),
    );
    this.queueRules = queueRulesOf(handler.settings);
    this.rateLimiter = rateLimit && this.newRateLimiter(rateLimit);
    this.breaker = breaker ? this.newBreaker(breaker) : undefined;
    this.dispatcher = this.newDispatcher();
    this.prefetcher = this.newPrefetcher();
    this.writer = this.newWriter();
    this.leases = this.newLeases();
    this.executor = this.newExecutor();
  }

  /** Why the consumer is making no progress, or `undefined` if nothing is wrong. */
  get problem(): string | undefined {
    if (this.shared.isolation.holder === this) {
      return 'it runs a message alone, since that may have killed earlier processes, and all other stream handlers here wait';
    }
    if (this.executor.isJammed) return 'every slot is held by a run that ignores its ctx.signal';
    return this.failures.lasting;
  }

  start(): void {
    this.shared.isolation.members.add(this);
    this.store.onFreed = () => this.takeNow();
    this.leases.start();
    this.wake();
  }

  /** Lets running handlers finish until `deadline`, and gives everything else back. */
  stop(deadline: number): Promise<void> {
    return (this.stopped ??= this.drain(deadline));
  }

  /** Looks for retries and woken messages now, and not at their time. */
  takeNow(): void {
    this.prefetcher.takeIn(0);
  }

  readonly wake = (): void => {
    if (!this.isYielding) this.pump((this.sliceStartedAt = performance.now()));
  };

  /** The consumer's loop: dispatch and execute what can start, then fetch what there is room for. */
  private pump(now: number): void {
    if (this.stopped || this.isYielding) return;
    for (let time = now; ;) {
      if (time - this.sliceStartedAt > TIME_SLICE_MS) return this.yield();
      const isHeld = this.throttle.holdsRuns || this.breaker?.holdsRuns;
      const deliveries = !isHeld && this.leases.check(time) && this.dispatcher.next();
      if (!deliveries) break;
      this.throttle.noteStart(deliveries);
      this.executor.start(deliveries, time);
      if (!this.dispatcher.hasWork) break;
      time = performance.now();
    }
    if (this.prefetcher.mayFetch) this.prefetcher.fetch(this.demand());
  }

  /**
   * The second half of the loop: this records each outcome, and `onRunEnd` then calls `pump` again.
   */
  private record(delivery: Delivery, outcome: Outcome): void {
    this.writer.record(delivery, outcome);
    this.activity.noteOutcome(outcome);
    this.missingKeys.noteOutcome(outcome);
    this.throttle.noteOutcome(delivery, outcome);
  }

  private onRunEnd(run: Run): void {
    const { deliveries, startedAt, abortedBy } = run;
    const now = performance.now();
    this.breaker?.noteRun(run);
    if (!abortedBy) this.activity.noteRun(now - startedAt);
    else if (abortedBy.code === 'HANDLER_TIMEOUT') this.activity.noteTimeout(deliveries[0]!.ref);
    this.estimator.noteRun(now - startedAt, deliveries.length);
    this.dispatcher.release(deliveries);
    this.pump(now);
  }

  private demand(): Demand {
    const { concurrency, size } = this.handler.settings;
    const { count, bytes } = this.leases;
    if (count > concurrency * size + MAX_HELD || bytes > MAX_HELD_BYTES) return NO_DEMAND;
    const { length } = this.buffer;
    const { readAhead } = this.estimator;
    if (length > readAhead) return NO_DEMAND;
    const unheld = awaitsOutcomes(this.handler.settings) ? concurrency * size - count : Infinity;
    const free = Math.max(Math.min(this.dispatcher.room - length, unheld), 0);
    return this.throttle.demand(free, readAhead);
  }

  private yield(): void {
    this.isYielding = true;
    afterIo(() => {
      this.isYielding = false;
      this.wake();
    });
  }

  private async drain(deadline: number): Promise<void> {
    const left = (least: number): number => Math.max(deadline - performance.now(), least);
    this.rateLimiter?.stop();
    const fetchingStopped = this.prefetcher.stop();
    await within(left(0), this.executor.idle());
    this.executor.stop();
    await within(
      left(FINAL_FLUSH_TIMEOUT_MS),
      fetchingStopped.then(() => this.leave()),
    );
    this.leases.stop();
    this.throttle.stop();
    this.retrier.giveUp();
    this.shared.isolation.remove(this);
  }

  private async leave(): Promise<void> {
    await Promise.all([this.writer.flush(), this.breaker?.flush()]);
    this.leases.stop();
    await this.store.leave().catch((error) => this.store.reportError('leaving', error));
  }

  private newPrefetcher(): Prefetcher {
    const { runtime, handler, store, shared, buffer, estimator, failures } = this;
    const { queueRules, rateLimiter, dispatcher } = this;
    const batches = handler.settings.size > 1 ? dispatcher : undefined;
    const queues = queueRules && new QueueIntake(store, queueRules, rateLimiter, batches);
    const strategy = readStrategyOf(handler, store, runtime.report, queues);
    return new Prefetcher(
      runtime.server,
      shared.readers,
      store,
      strategy,
      buffer,
      estimator,
      failures,
      {
        hold: (deliveries, requestedAt) => this.leases.hold(deliveries, requestedAt),
        release: (deliveries) => this.writer.release(deliveries),
        unstarted: () => this.dispatcher.drain(),
        wake: this.wake,
        idleness: this.idleness,
      },
      queues,
      handler,
    );
  }

  private newRateLimiter(limit: RateLimit): RateLimiter {
    return new RateLimiter({
      request: (wanted, unused) => this.store.permit(limit, wanted, unused),
      onError: (error) => this.store.reportError('applying the rate limit', error),
      startable: () => Math.min(this.buffer.length, this.dispatcher.room),
      hasUnstarted: () => this.dispatcher.hasUnstarted,
      wake: this.wake,
    });
  }

  private newBreaker(options: BreakerSettings): Breaker {
    return new Breaker(options, this.handler.settings.retries, this.store, this.runtime.report, {
      tripped: () => this.prefetcher.noteTripped(),
      tried: () => this.takeNow(),
      answered: this.wake,
    });
  }

  private newDispatcher(): Dispatcher {
    const { store, buffer, rateLimiter, retrier, wake } = this;
    const { isolation } = this.shared;
    const suspects = new Suspects(isolation, this, {
      mark: async (delivery, mark) =>
        (await retrier.run('marking a message', () => store.markStart(delivery, mark))) ?? false,
      flush: () => this.writer.flush(),
    });
    const settleUnrun = (delivery: Delivery): boolean => {
      const outcome = this.executor.screen(delivery);
      if (!outcome) return false;
      this.record(delivery, outcome);
      this.breaker?.noteUnrun(delivery);
      return true;
    };
    return new Dispatcher(this.handler.settings, {
      buffer,
      suspects,
      isolation,
      rateLimiter,
      settleUnrun,
      wake,
    });
  }

  private newExecutor(): Executor {
    const { runtime, handler, store, retrier, writer: outcomes, leases } = this;
    return new Executor(handler, {
      newInvoker: (parts) =>
        this.shared.newInvoker({ ...parts, handler, store, retrier, outcomes, leases }),
      maxMessageBytes: runtime.settings.maxMessageBytes,
      cipher: store.cipher,
      abandonAfter: runtime.settings.lease,
      telemetry: runtime.telemetry,
      now: () => store.time,
      isStillInStream: async (id) =>
        (await retrier.run('finding a dead letter', () => store.hasEntry(id))) ?? false,
      settle: (delivery, outcome) => {
        this.record(delivery, outcome);
        this.breaker?.noteOutcome(outcome);
      },
      ended: (run) => this.onRunEnd(run),
      warn: (message) => runtime.report({ type: 'warning', message }),
      reportBadBackoff: (error) => store.reportError('working out the backoff', error),
    });
  }

  private newWriter(): OutcomeWriter {
    return new OutcomeWriter(this.store, this.retrier, this.runtime.report, {
      recorded: (deliveries) => {
        this.leases.drop(deliveries);
        this.shared.retention.noteProgress(this.store.keys);
        // A slot of the group has come free, or a permit that a queued message can use.
        const rules = this.queueRules;
        if (rules && (rules.globalConcurrency || this.rateLimiter?.hasSpare)) this.takeNow();
        else this.wake();
      },
      parked: (delay) => this.prefetcher.takeIn(delay),
      suspended: (delay) => this.prefetcher.noteSuspended(delay),
    });
  }

  private newLeases(): Leases {
    const options = {
      hasQueues: this.queueRules !== undefined,
      types: announcedTypesOf(this.handler),
    };
    return new Leases(this.runtime, this.store, options, this.idleness, {
      lost: (delivery) => {
        if (!this.executor.abortLost(delivery)) return;
        this.runtime.report(
          { type: 'lease-lost', ...this.store.about(delivery) },
          delivery.context,
        );
      },
      renewed: this.wake,
      recovered: () => this.takeNow(),
      activity: () => {
        const now = performance.now();
        return this.activity.report(
          now,
          this.store.time - now,
          this.executor.inProgress,
          this.problem ?? this.missingKeys.problem,
        );
      },
    });
  }
}
