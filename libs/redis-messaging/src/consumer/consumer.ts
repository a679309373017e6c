import { performance } from 'node:perf_hooks';
import { detached } from '../async/context.js';
import { afterIo, within } from '../async/timers.js';
import type { Runtime } from '../runtime.js';
import type { Delivery } from '../store/delivery.js';
import type { GroupStore } from '../store/group-store.js';
import { Batcher } from './dispatch/batcher.js';
import { type Isolation, isSuspect } from './dispatch/isolation.js';
import { RateLimiter } from './dispatch/rate-limiter.js';
import { Runner } from './execute/runner.js';
import { intakeOf } from './fetch/intake-of.js';
import { PrefetchEstimator } from './fetch/prefetch-estimator.js';
import { Prefetcher } from './fetch/prefetcher.js';
import type { StreamHandlerDefinition } from './handler-definition.js';
import { Leases } from './leases.js';
import { OutcomeWriter } from './record/outcome-writer.js';

/** Handlers that never wait would starve timers and I/O, so they pause after this many ms. */
const TIME_SLICE = 5;
/** Fetching stops while more than this, beyond the running ones, awaits a start or Redis's word. */
const MAX_HELD = 3000;
const MAX_HELD_BYTES = 32 * 2 ** 20;
/** Past the shutdown deadline, the last word to Redis gets this many ms more. */
export const FINAL_FLUSH_TIMEOUT_MS = 1000;

/** One handler at work: it starts messages from its feed whenever a slot is free. */
export class Consumer {
  private readonly leases: Leases;
  private readonly settler: OutcomeWriter;
  private readonly runner: Runner;
  private readonly feed: Prefetcher;
  private readonly limiter: RateLimiter | undefined;
  private readonly gatherer: Batcher;
  /** Messages that hold a slot while they wait to run alone. */
  private readonly suspects = new Set<Delivery>();
  private sliceStartedAt = 0;
  private isPausing = false;
  private stopped: Promise<void> | undefined;

  constructor(
    runtime: Runtime,
    private readonly handler: StreamHandlerDefinition,
    private readonly group: GroupStore,
    private readonly isolation: Isolation,
  ) {
    const { concurrency, size, wait, rateLimit } = handler.settings;
    const capacity = concurrency * size;
    // A list keeps its jobs for other programs, and under a rate limit read-ahead would only wait.
    const pace = new PrefetchEstimator(concurrency, !group.keys.list && !rateLimit);
    const room = (): number => Math.max(this.freeSlots * size - this.gatherer.count, 0);
    group.onFreed = () => this.feed.takeIn(0);
    this.leases = new Leases(runtime, group, {
      lost: (delivery) => this.runner.noteLost(delivery),
      recovered: () => this.feed.takeIn(0),
    });
    this.settler = new OutcomeWriter(group, handler.settings, {
      settled: (deliveries) => {
        this.leases.drop(deliveries);
        this.feed.fill();
      },
      parked: (delay) => this.feed.takeIn(delay),
    });
    this.runner = new Runner(runtime, handler, group, this.settler, pace);
    this.feed = new Prefetcher(runtime.server, group, intakeOf(handler, runtime.report), pace, {
      freeSlots: () => (this.limiter?.isPaused ? 0 : room()),
      isBacklogged: () =>
        this.leases.count > capacity + MAX_HELD ||
        (this.leases.count > 2 * capacity && this.leases.bytes > MAX_HELD_BYTES),
      hold: (deliveries) => this.leases.hold(deliveries),
      release: (deliveries) => this.settler.release(deliveries),
      wake: this.wake,
    });
    this.limiter = rateLimit && new RateLimiter(this.feed, group, rateLimit, room, this.wake);
    this.gatherer = new Batcher(this.limiter ?? this.feed, size, wait, this.wake);
    this.feed.onPaused = () => this.gatherer.close();
  }

  private get freeSlots(): number {
    if (!this.isolation.isOpen) return 0;
    return this.handler.settings.concurrency - this.runner.size;
  }

  /** Why the consumer is stuck, if it is. */
  get problem(): string | undefined {
    if (this.runner.isJammed) return 'every slot is held by a run that ignores its ctx.signal';
    return this.group.trouble.lasting;
  }

  start(): void {
    this.isolation.onOpen.add(this.wake);
    this.leases.start();
    detached(this.wake);
  }

  /** Lets running handlers finish until `deadline`, and gives everything else back. */
  stop(deadline: number): Promise<void> {
    return (this.stopped ??= this.drain(deadline));
  }

  private readonly wake = (): void => {
    if (!this.isPausing) this.sliceStartedAt = performance.now();
    this.startRuns();
  };

  private readonly onRunEnd = (): void => {
    this.isolation.runs.end();
    this.startRuns();
  };

  private startRuns(): void {
    while (!this.isPausing && this.freeSlots > 0) {
      const now = performance.now();
      if (now - this.sliceStartedAt > TIME_SLICE) return this.pause();
      const deliveries = this.gatherer.next();
      if (!deliveries) break;
      const [delivery] = deliveries;
      if (!delivery) continue;
      if (isSuspect(delivery)) {
        this.suspects.add(delivery);
        void this.isolation.alone(() => this.runAlone(delivery));
      } else {
        this.isolation.runs.begin();
        this.runner.start(deliveries, now, this.onRunEnd);
      }
    }
    this.feed.fill();
  }

  private pause(): void {
    this.isPausing = true;
    afterIo(() => {
      this.isPausing = false;
      this.wake();
    });
  }

  /** The mark stays until Redis has the outcome, so nothing else may start before then. */
  private async runAlone(delivery: Delivery): Promise<void> {
    if (!this.suspects.has(delivery)) return;
    const mark = (): Promise<boolean> => this.group.isolate(delivery);
    const isMarked = await this.settler.persist('isolating a message', mark);
    if (!this.suspects.delete(delivery) || !isMarked) return;
    await new Promise<void>((end) => this.runner.start([delivery], performance.now(), end));
    await this.settler.flush();
  }

  private async drain(deadline: number): Promise<void> {
    const left = (least: number): number => Math.max(deadline - performance.now(), least);
    this.isolation.onOpen.delete(this.wake);
    this.limiter?.stop();
    const readerClosed = this.feed.stop();
    void this.settler.release([...this.suspects, ...this.gatherer.close()]);
    this.suspects.clear();

    await within(left(0), this.runner.idle());
    this.runner.stop();
    await within(
      left(FINAL_FLUSH_TIMEOUT_MS),
      readerClosed.then(() => this.leave()),
    );
    this.leases.stop();
    this.settler.giveUp();
  }

  private async leave(): Promise<void> {
    await this.settler.flush();
    this.leases.stop();
    await this.group.leave().catch((error) => this.group.reportError('leaving', error));
  }
}
