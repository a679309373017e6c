import type { ConsumerParts } from '../consumer/consumer.js';
import { backoffAfter } from '../consumer/execute/outcome.js';
import type { SourceContract } from '../contracts/source-contract.js';
import type { Source } from '../contracts/source.js';
import type { ChildJobs } from '../jobs/child-jobs.js';
import type { HandlerSettings } from '../options/handler-options.js';
import type { EntryOptions } from '../producer/add-arguments.js';
import type { Draft } from '../producer/producer.js';
import type { Runtime } from '../runtime.js';
import type { Delivery } from '../store/delivery.js';
import type { Denial } from '../store/denial.js';
import type { GroupScript } from '../store/group-script.js';
import type { GroupStore } from '../store/group-store.js';
import { CHECK_WAITS, type Wait, WAIT_WEIGHT } from '../store/scripts/check-waits.js';
import { SAVE_STEPS } from '../store/scripts/save-steps.js';
import { type JobUpdate, UPDATE_JOBS } from '../store/scripts/update-jobs.js';
import { WAKE_EARLY } from '../store/scripts/wake-early.js';
import { type FencedWrite, WRITE_JOURNAL, type Writer } from '../store/scripts/write-journal.js';
import type { ChildrenRecord } from '../wire/step-record.js';
import { CallBatcher } from './call-batcher.js';
import type { StepRetry, WorkflowHost } from './host.js';

/** What the runs of one consumer write before they end. */
export class RedisHost implements WorkflowHost {
  readonly maxMessageBytes: number;
  private readonly store: GroupStore;
  private readonly steps: CallBatcher<never>;
  private readonly journal: CallBatcher<string | Denial>;
  private readonly waits: CallBatcher<string | Denial>;
  private readonly jobs: CallBatcher<0 | Denial>;

  constructor(
    private readonly runtime: Runtime,
    private readonly children: ChildJobs,
    private readonly consumer: ConsumerParts,
  ) {
    const { store, retrier } = consumer;
    this.store = store;
    const batcherOf = <Result>(script: GroupScript, action: string): CallBatcher<Result> =>
      new CallBatcher(runtime.server, store, retrier, script, action);
    this.maxMessageBytes = runtime.settings.maxMessageBytes;
    this.steps = batcherOf(SAVE_STEPS, 'storing a step');
    this.journal = batcherOf(WRITE_JOURNAL, 'recording a step');
    this.waits = batcherOf(CHECK_WAITS, 'checking a wait');
    this.jobs = batcherOf(UPDATE_JOBS, 'updating a job');
  }

  sourceOf(contract: SourceContract<never>): Source {
    return this.runtime.sourceOf(contract);
  }

  whenLeasesRenewed(): Promise<void> | undefined {
    return this.consumer.leases.whenRenewed();
  }

  saveLines({ ref, id }: Delivery, lines: string): Promise<unknown> {
    return this.steps.add([ref === id ? ref : `${ref} ${id}`, lines], lines.length);
  }

  writeJournal({ ref, count }: Delivery, write: FencedWrite & Writer): Promise<string | Denial> {
    const json = JSON.stringify(write);
    return this.journal.call([ref, count, json], json.length);
  }

  checkWaits(
    { ref, count, bytes, steps }: Delivery,
    waits: readonly Wait[],
    notes: string,
  ): Promise<string | Denial> {
    const json = JSON.stringify(waits);
    return this.waits.call(
      [ref, count, json, notes],
      json.length * WAIT_WEIGHT + bytes + steps.length,
    );
  }

  wakeEarly({ id }: Delivery, line: string): void {
    void this.consumer.outcomes
      .flush()
      .then(() =>
        this.consumer.retrier.run('waking a message', () => this.store.run(WAKE_EARLY, [id, line])),
      );
  }

  updateJob({ ref, count }: Delivery, update: JobUpdate): Promise<0 | Denial> {
    return this.jobs.call([ref, count, ...update], String(update[1]).length);
  }

  backoffAfter(backoff: HandlerSettings['backoff'], attempt: number, error: unknown): number {
    return backoffAfter(backoff, attempt, error, (bad) =>
      this.store.reportError('working out the backoff', bad),
    );
  }

  reportRetry(delivery: Delivery, retry: StepRetry): void {
    this.runtime.report(
      { type: 'retry', ...this.store.about(delivery), ...retry },
      delivery.context,
    );
  }

  draftChildren(
    source: Source,
    payloads: readonly unknown[],
    options: EntryOptions,
  ): Promise<Draft[]> {
    return this.children.draft(source, payloads, options);
  }

  submitChildren(
    { id }: Delivery,
    signal: AbortSignal,
    ...children: [ChildrenRecord, readonly Draft[], isReplay: boolean]
  ): Promise<boolean> {
    const parent = [this.store.keys.address, this.store.name, id] as const;
    return this.persist('submitting children', signal, () =>
      this.children.submit(parent, ...children),
    );
  }

  holdChildren(signal: AbortSignal, ...children: Parameters<ChildJobs['hold']>): Promise<boolean> {
    return this.persist("holding children's letters", signal, () =>
      this.children.hold(...children),
    );
  }

  holdFailedChildren(
    signal: AbortSignal,
    ...children: Parameters<ChildJobs['holdFailed']>
  ): Promise<boolean> {
    return this.persist("holding a child's letter", signal, () =>
      this.children.holdFailed(...children),
    );
  }

  retireChildren(signal: AbortSignal, children: ChildrenRecord): Promise<unknown> {
    return this.persist("freeing children's keys", signal, () =>
      this.children.retire(children).then(() => true),
    );
  }

  /** The handler would take an error of Redis's for a failure of its children. */
  private async persist(
    action: string,
    signal: AbortSignal,
    call: () => Promise<boolean>,
  ): Promise<boolean> {
    const result = await this.consumer.retrier.run(action, async () =>
      signal.aborted ? undefined : call(),
    );
    if (result === undefined) throw signal.reason;
    return result;
  }
}
