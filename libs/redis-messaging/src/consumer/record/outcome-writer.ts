import { setMaxListeners } from 'node:events';
import { afterIo, pauseAfter, sleep } from '../../async/timers.js';
import { WaitGroup } from '../../async/wait-group.js';
import type { HandlerSettings } from '../../options/handler-options.js';
import { isOutage } from '../../redis/call-error.js';
import { type Delivery, inBatches, SCRIPT_BATCH } from '../../store/delivery.js';
import type { GroupStore } from '../../store/group-store.js';
import { outcomeOf, sharedOutcome } from '../execute/outcome.js';

export interface SettlerListener {
  /** Redis has recorded what became of these, so their leases can go. */
  settled(deliveries: readonly Delivery[]): void;
  /** A retry will be due in `delay` ms. */
  parked(delay: number): void;
}

/** Tells Redis what became of each message, and keeps trying through an outage. */
export class OutcomeWriter {
  private succeeded: Delivery[] = [];
  private readonly calls = new WaitGroup();
  private readonly givingUp = new AbortController();

  constructor(
    private readonly group: GroupStore,
    private readonly settings: HandlerSettings,
    private readonly listener: SettlerListener,
  ) {
    setMaxListeners(0, this.givingUp.signal);
  }

  /** Aborts once it has given up. */
  get signal(): AbortSignal {
    return this.givingUp.signal;
  }

  /** The acknowledgements of one turn of the event loop travel together. */
  acknowledge(delivery: Delivery): void {
    const waiting = this.succeeded.push(delivery);
    if (waiting >= SCRIPT_BATCH) this.sendAcknowledgements();
    else if (waiting === 1) afterIo(() => this.sendAcknowledgements());
  }

  /** `isShared` says that the error is a whole batch's, and so may be another member's fault. */
  fail(delivery: Delivery, error: unknown, isShared: boolean = false): void {
    const own = outcomeOf(error, delivery.failures + 1, this.settings, (backoffError) =>
      this.group.reportError('working out the backoff', backoffError),
    );
    const outcome = isShared ? sharedOutcome(own, delivery.failures) : own;
    const isPostponed = own.next === 'retry' && own.failures === delivery.failures;
    delivery.isUnbatched ||= isShared && !isPostponed;
    void this.settle([delivery], 'recording a failure', async () => {
      if (outcome.next === 'dead-letter')
        return this.group.deadLetter(delivery, outcome.reason, error);
      await this.group.retry(delivery, outcome.delay, outcome.failures, error);
      this.listener.parked(outcome.delay);
    });
  }

  async release(deliveries: readonly Delivery[]): Promise<void> {
    await Promise.all(
      [...inBatches(deliveries)].map((batch) =>
        this.settle(batch, 'releasing messages', () => this.group.release(batch)),
      ),
    );
  }

  /** Resolves once Redis has everything that was reported so far. */
  flush(): Promise<void> {
    this.sendAcknowledgements();
    return this.calls.idle();
  }

  /** Stops trying. Whatever Redis never heard of is recovered when its lease runs out. */
  giveUp(): void {
    this.givingUp.abort();
  }

  /** Makes a call until it succeeds. Every group script is safe to repeat. */
  async persist<Reply>(action: string, call: () => Promise<Reply>): Promise<Reply | undefined> {
    const { signal } = this.givingUp;
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        return await call();
      } catch (error) {
        this.group.reportError(action, error);
        this.group.trouble.note(action, error);
        await sleep(pauseAfter(failures, isOutage(error) ? 250 : 2000), signal);
      }
    }
    return undefined;
  }

  private sendAcknowledgements(): void {
    const batch = this.succeeded;
    if (batch.length === 0) return;
    this.succeeded = [];
    void this.settle(batch, 'acknowledging', () => this.group.acknowledge(batch));
  }

  private async settle(
    batch: Delivery[],
    action: string,
    call: () => Promise<void>,
  ): Promise<void> {
    this.calls.begin();
    await this.persist(action, call);
    this.listener.settled(batch);
    this.calls.end();
  }
}
