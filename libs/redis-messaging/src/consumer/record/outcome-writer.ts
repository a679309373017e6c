import { afterIo } from '../../async/timers.js';
import { WaitGroup } from '../../async/wait-group.js';
import type { Report } from '../../events.js';
import { inBatches, SCRIPT_BATCH, type Delivery } from '../../store/delivery.js';
import type { GroupStore } from '../../store/group-store.js';
import type { FinishedJob, RetryRecord, SuspendRecord } from '../../store/records.js';
import { WAIT_WEIGHT } from '../../store/scripts/check-waits.js';
import { ACKNOWLEDGED, PassedOn, type Outcome } from '../execute/outcome.js';
import type { Retrier } from './retrier.js';

export interface OutcomeListener {
  /** Redis has recorded what became of these, so their leases can go. */
  recorded(deliveries: readonly Delivery[]): void;
  /** A retry will be due in `delay` ms. */
  parked(delay: number): void;
  /** The same for a suspended message, unless only its children can wake it. */
  suspended(delay: number | null): void;
}

/** An error may be long. The members of a batch share theirs, and so come back together. */
const ERRORS_PER_CALL = 100;
/** Ending a job or suspending a message takes Redis many commands, and copies the result or the message. */
const HEAVY_PER_CALL = 100;
const BYTES_PER_CALL = 2 ** 20;

/** Turns outcomes into script calls. Those of one turn of the event loop travel together. */
export class OutcomeWriter {
  private succeeded: Delivery[] = [];
  private retries: RetryRecord[] = [];
  private jobs: FinishedJob[] = [];
  private suspensions: SuspendRecord[] = [];
  private readonly passed: (PassedOn & { delivery: Delivery })[] = [];
  private readonly left: { delivery: Delivery; version: number }[] = [];
  private errors = 0;
  private bytes = 0;
  private isScheduled = false;
  private readonly calls = new WaitGroup();

  constructor(
    private readonly store: GroupStore,
    private readonly retrier: Retrier,
    private readonly report: Report,
    private readonly listener: OutcomeListener,
  ) {}

  record(delivery: Delivery, outcome: Outcome): void {
    if (delivery.saves?.isBusy) return void this.recordAfter(delivery.saves, delivery, outcome);
    switch (outcome.next) {
      case 'expire':
        this.report({ type: 'expired', ...this.store.about(delivery) });
        return delivery.job
          ? this.finishJob({ delivery, hasExpired: true, result: '' })
          : this.record(delivery, ACKNOWLEDGED);
      case 'suspend': {
        const { lines = '', recheckIn } = outcome;
        const waits = JSON.stringify(outcome.waits);
        this.bytes += delivery.bytes + delivery.steps.length + waits.length * WAIT_WEIGHT;
        return this.sendSoon(
          this.suspensions.push({ delivery, waits, lines, recheckIn }) >= HEAVY_PER_CALL ||
            this.bytes > BYTES_PER_CALL,
        );
      }
      case 'acknowledge':
        if (delivery.job)
          return this.finishJob({ delivery, hasExpired: false, result: outcome.result ?? '' });
        return this.sendSoon(this.succeeded.push(delivery) >= SCRIPT_BATCH);
      case 'retry': {
        const retry = { delivery, batchLimit: delivery.batchLimit, ...outcome };
        if (this.retries.at(-1)?.error !== retry.error) this.errors++;
        return this.sendSoon(
          this.retries.push(retry) >= SCRIPT_BATCH || this.errors > ERRORS_PER_CALL,
        );
      }
      case 'dead-letter':
        return void this.write([delivery], 'recording a failure', () =>
          this.store.giveUp(delivery, outcome),
        );
      case 'pass-on':
        return this.sendSoon(this.passed.push({ ...outcome, delivery }) >= SCRIPT_BATCH);
      case 'leave':
        return this.sendSoon(this.left.push({ ...outcome, delivery }) >= SCRIPT_BATCH);
      case 'release':
        return void this.release([delivery]);
    }
  }

  async release(deliveries: readonly Delivery[]): Promise<void> {
    await Promise.all(
      [...inBatches(deliveries)].map((batch) =>
        this.write(batch, 'releasing messages', () => this.store.release(batch)),
      ),
    );
  }

  /** Resolves once Redis has everything that was recorded so far. */
  flush(): Promise<void> {
    this.send();
    return this.calls.idle();
  }

  /**
   * A run that is abandoned or shut down can end while a step's result waits for Redis. If its
   * outcome got there first, the next run would repeat that step.
   */
  private async recordAfter(saves: WaitGroup, delivery: Delivery, outcome: Outcome): Promise<void> {
    this.calls.begin();
    await saves.idle();
    this.record(delivery, outcome);
    this.send();
    this.calls.end();
  }

  private finishJob(job: FinishedJob): void {
    this.bytes += job.result.length;
    this.sendSoon(this.jobs.push(job) >= HEAVY_PER_CALL || this.bytes > BYTES_PER_CALL);
  }

  private sendSoon(isFull: boolean): void {
    if (isFull) return this.send();
    if (this.isScheduled) return;
    this.isScheduled = true;
    afterIo(() => {
      this.isScheduled = false;
      this.send();
    });
  }

  private send(): void {
    const { succeeded, retries, jobs, suspensions } = this;
    this.bytes = 0;
    if (this.passed.length > 0) void this.passOn(this.passed.splice(0));
    if (this.left.length > 0) {
      const left = this.left.splice(0);
      void this.write(deliveriesOf(left), 'leaving messages to a newer version', () =>
        this.store.leaveToNewer(left),
      );
    }
    if (jobs.length > 0) {
      this.jobs = [];
      void this.write(deliveriesOf(jobs), 'acknowledging', () => this.store.finishJobs(jobs));
    }
    if (suspensions.length > 0) {
      this.suspensions = [];
      void this.write(deliveriesOf(suspensions), 'suspending messages', async () =>
        this.listener.suspended(await this.store.suspend(suspensions)),
      );
    }
    if (succeeded.length > 0) {
      this.succeeded = [];
      void this.write(succeeded, 'acknowledging', () => this.store.acknowledge(succeeded));
    }
    if (retries.length > 0) {
      this.retries = [];
      this.errors = 0;
      void this.write(deliveriesOf(retries), 'recording a failure', async () => {
        await this.store.retry(retries);
        this.listener.parked(Math.min(...retries.map(({ delay }) => delay)));
      });
    }
  }

  private async passOn(records: OutcomeWriter['passed']): Promise<void> {
    this.calls.begin();
    const isLeft = await this.retrier.run('leaving messages to another process', () =>
      this.store.passOn(records),
    );
    for (const [index, { delivery, otherwise }] of records.entries()) {
      if (isLeft?.[index] === false) this.record(delivery, otherwise);
    }
    this.send();
    this.listener.recorded(deliveriesOf(records.filter((_, index) => isLeft?.[index] !== false)));
    this.calls.end();
  }

  private async write(
    deliveries: readonly Delivery[],
    action: string,
    call: () => Promise<void>,
  ): Promise<void> {
    this.calls.begin();
    await this.retrier.run(action, call);
    this.listener.recorded(deliveries);
    this.calls.end();
  }
}

function deliveriesOf(records: readonly { readonly delivery: Delivery }[]): Delivery[] {
  return records.map(({ delivery }) => delivery);
}
