import { afterIo } from '../../async/timers.js';
import { WaitGroup } from '../../async/wait-group.js';
import type { Report } from '../../events.js';
import { type Delivery, inBatches, SCRIPT_BATCH } from '../../store/delivery.js';
import type { GroupStore, RetryRecord } from '../../store/group-store.js';
import { ACKNOWLEDGED, type Outcome } from '../execute/outcome.js';
import type { Retrier } from './retrier.js';

export interface OutcomeListener {
  /** Redis has recorded what became of these, so their leases can go. */
  recorded(deliveries: readonly Delivery[]): void;
  /** A retry will be due in `delay` ms. */
  parked(delay: number): void;
}

/** An error may be long. The members of a batch share theirs, and so come back together. */
const ERRORS_PER_CALL = 100;

/** Turns outcomes into script calls. Those of one turn of the event loop travel together. */
export class OutcomeWriter {
  private succeeded: Delivery[] = [];
  private retries: RetryRecord[] = [];
  private errors = 0;
  private isScheduled = false;
  private readonly calls = new WaitGroup();

  constructor(
    private readonly store: GroupStore,
    private readonly retrier: Retrier,
    private readonly report: Report,
    private readonly listener: OutcomeListener,
  ) {}

  record(delivery: Delivery, outcome: Outcome): void {
    switch (outcome.next) {
      case 'expire':
        this.report({ type: 'expired', ...this.store.names, id: delivery.id });
        return this.record(delivery, ACKNOWLEDGED);
      case 'acknowledge':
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
          this.store.deadLetter(delivery, outcome.reason, outcome.error),
        );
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
    const { succeeded, retries } = this;
    if (succeeded.length > 0) {
      this.succeeded = [];
      void this.write(succeeded, 'acknowledging', () => this.store.acknowledge(succeeded));
    }
    if (retries.length > 0) {
      this.retries = [];
      this.errors = 0;
      const deliveries = retries.map(({ delivery }) => delivery);
      void this.write(deliveries, 'recording a failure', async () => {
        await this.store.retry(retries);
        this.listener.parked(Math.min(...retries.map(({ delay }) => delay)));
      });
    }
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
