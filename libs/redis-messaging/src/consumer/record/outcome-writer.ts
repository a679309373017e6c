import { CallBatcher } from '../../async/call-batcher.js';
import { afterIo } from '../../async/timers.js';
import { WaitGroup } from '../../async/wait-group.js';
import type { Report } from '../../events.js';
import { type Delivery, inBatches, SCRIPT_BATCH } from '../../store/delivery.js';
import type { GroupStore } from '../../store/group-store.js';
import type {
  EndingRecord,
  FinishedJob,
  NewerRecord,
  RetryRecord,
  SuspendRecord,
} from '../../store/records.js';
import { WAIT_WEIGHT } from '../../store/run-writes.js';
import { ACKNOWLEDGED, type Outcome, type PassedOn } from '../execute/outcome.js';
import type { Retrier } from './retrier.js';

export interface OutcomeListener {
  /** Redis has recorded what became of these, so their leases can go. */
  recorded(deliveries: readonly Delivery[]): void;
  /** A retry will be due in `delay` ms. */
  parked(delay: number): void;
  /**
   * A suspended message will be due in `delay` ms. It is `null` if only its children can wake it.
   */
  suspended(delay: number | null): void;
}

type Recorded = { readonly delivery: Delivery };

/**
 * The bytes to budget for a stored error. The members of a batch share one error, which is counted
 * once, so that they are written in one call and retried together.
 */
const ERROR_BYTES = 10_000;
/**
 * These calls are smaller, since ending a job copies its result, and suspending or giving up a
 * message copies the message.
 */
const HEAVY_PER_CALL = 100;

/**
 * Turns outcomes into script calls. Outcomes of the same kind from the same turn of the event loop
 * are sent in one call.
 */
export class OutcomeWriter {
  private readonly calls = new WaitGroup();
  private lastError: unknown;
  private readonly batchers = {
    acknowledge: new CallBatcher<Delivery>(SCRIPT_BATCH, afterIo, (deliveries) => {
      void this.write(deliveries, 'acknowledging', () => this.store.acknowledge(deliveries));
    }),
    finishJob: this.batcherOf<FinishedJob>(HEAVY_PER_CALL, 'acknowledging', (jobs) =>
      this.store.finishJobs(jobs),
    ),
    suspend: this.batcherOf<SuspendRecord>(HEAVY_PER_CALL, 'suspending messages', async (records) =>
      this.listener.suspended(await this.store.suspend(records)),
    ),
    retry: this.batcherOf<RetryRecord>(SCRIPT_BATCH, 'recording a failure', async (records) => {
      await this.store.retry(records);
      this.listener.parked(Math.min(...records.map(({ delay }) => delay)));
    }),
    giveUp: this.batcherOf<EndingRecord>(HEAVY_PER_CALL, 'recording a failure', (records) =>
      this.store.giveUp(records),
    ),
    leave: this.batcherOf<NewerRecord>(
      SCRIPT_BATCH,
      'leaving messages to a newer version',
      (records) => this.store.leaveToNewer(records),
    ),
    passOn: new CallBatcher<PassedOn & Recorded>(SCRIPT_BATCH, afterIo, (records) => {
      void this.calls.during(this.passOn(records));
    }),
  };

  constructor(
    private readonly store: GroupStore,
    private readonly retrier: Retrier,
    private readonly report: Report,
    private readonly listener: OutcomeListener,
  ) {}

  record(delivery: Delivery, outcome: Outcome): void {
    if (delivery.saves?.isBusy) return void this.recordAfter(delivery.saves, delivery, outcome);
    const { batchers } = this;
    switch (outcome.next) {
      case 'acknowledge': {
        if (!delivery.job) return batchers.acknowledge.add(delivery);
        const { result = '' } = outcome;
        return batchers.finishJob.add({ delivery, hasExpired: false, result }, result.length);
      }
      case 'expire':
        this.report({ type: 'expired', ...this.store.about(delivery) });
        return delivery.job
          ? batchers.finishJob.add({ delivery, hasExpired: true, result: '' })
          : this.record(delivery, ACKNOWLEDGED);
      case 'suspend': {
        const { lines = '', recheckIn } = outcome;
        const waits = JSON.stringify(outcome.waits);
        const bytes = delivery.bytes + delivery.journal.length + waits.length * WAIT_WEIGHT;
        return batchers.suspend.add({ delivery, waits, lines, recheckIn }, bytes);
      }
      case 'retry': {
        const bytes = outcome.error === this.lastError ? 0 : ERROR_BYTES;
        this.lastError = outcome.error;
        return batchers.retry.add({ delivery, batchLimit: delivery.batchLimit, ...outcome }, bytes);
      }
      case 'dead-letter':
        return batchers.giveUp.add(
          { ...outcome, delivery },
          delivery.bytes + delivery.journal.length,
        );
      case 'pass-on':
        return batchers.passOn.add({ ...outcome, delivery });
      case 'leave':
        return batchers.leave.add({ ...outcome, delivery });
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

  private send(): void {
    for (const batcher of Object.values(this.batchers)) batcher.flush();
  }

  private batcherOf<Item extends Recorded>(
    maxItems: number,
    action: string,
    call: (records: Item[]) => Promise<void>,
  ): CallBatcher<Item> {
    return new CallBatcher(maxItems, afterIo, (records) => {
      void this.write(deliveriesOf(records), action, () => call(records));
    });
  }

  /**
   * Leaves messages to other processes. A message that none of them handles gets its `otherwise`
   * outcome.
   */
  private async passOn(records: readonly (PassedOn & Recorded)[]): Promise<void> {
    const isLeft = await this.retrier.run('leaving messages to another process', () =>
      this.store.passOn(records),
    );
    for (const [index, { delivery, otherwise }] of records.entries()) {
      if (isLeft?.[index] === false) this.record(delivery, otherwise);
    }
    this.send();
    this.listener.recorded(deliveriesOf(records.filter((_, index) => isLeft?.[index] !== false)));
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

function deliveriesOf(records: readonly Recorded[]): Delivery[] {
  return records.map(({ delivery }) => delivery);
}
