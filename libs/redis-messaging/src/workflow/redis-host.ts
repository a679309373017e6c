import type { Eventually } from '../async/eventually.js';
import type { ConsumerParts } from '../consumer/consumer.js';
import { backoffAfter } from '../consumer/execute/outcome.js';
import type { SourceContract } from '../contracts/source-contract.js';
import type { Source } from '../contracts/source.js';
import type { RedisMessagingError } from '../errors.js';
import type { ChildJobs } from '../jobs/child-jobs.js';
import type { HandlerSettings } from '../options/handler-options.js';
import type { Draft } from '../producer/producer.js';
import {
  CHECK_WAITS,
  SAVE_STEPS,
  UPDATE_JOBS,
  USE_SALTS,
  WAKE_EARLY,
  WRITE_JOURNAL,
} from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import type { Delivery } from '../store/delivery.js';
import type { Denial } from '../store/denial.js';
import type { GroupScript } from '../store/group-script.js';
import type { GroupStore } from '../store/group-store.js';
import {
  type FencedWrite,
  type JobUpdate,
  type Wait,
  WAIT_WEIGHT,
  type Writer,
} from '../store/run-writes.js';
import type { Salts } from '../wire/salts.js';
import type { ChildrenRecord } from '../wire/step-record.js';
import { errorOf, type StepRetry, type WorkflowHost } from './host.js';
import { RunCalls } from './run-calls.js';
import { SaltCache } from './salt-cache.js';

/** What the runs of one consumer write before they end. */
export class RedisHost implements WorkflowHost {
  readonly maxMessageBytes: number;
  private readonly store: GroupStore;
  private readonly salts: SaltCache;
  private readonly saves: RunCalls<never>;
  private readonly journal: RunCalls<string | Denial>;
  private readonly waits: RunCalls<string | Denial>;
  private readonly jobs: RunCalls<0 | Denial>;

  constructor(
    private readonly runtime: Runtime,
    private readonly children: ChildJobs,
    private readonly consumer: ConsumerParts,
  ) {
    const { store, retrier } = consumer;
    this.store = store;
    const callsOf = <Result>(script: GroupScript, action: string): RunCalls<Result> =>
      new RunCalls(runtime.server, store, retrier, script, action);
    const salts = callsOf<string | null>(USE_SALTS, 'reading the salt of step keys');
    this.salts = new SaltCache(() => salts.call([''], 0));
    this.maxMessageBytes = runtime.settings.maxMessageBytes;
    this.saves = callsOf(SAVE_STEPS, 'storing a step');
    this.journal = callsOf(WRITE_JOURNAL, 'recording a step');
    this.waits = callsOf(CHECK_WAITS, 'checking a wait');
    this.jobs = callsOf(UPDATE_JOBS, 'updating a job');
  }

  sourceOf(contract: SourceContract<never>): Source {
    return this.runtime.sourceOf(contract);
  }

  whenLeasesRenewed(): Promise<void> | undefined {
    return this.consumer.leases.whenRenewed();
  }

  saltsFor(delivery: Delivery): Eventually<Salts> {
    return this.salts.get(delivery);
  }

  saveLines({ ref, id }: Delivery, lines: string): Promise<unknown> {
    const stored = this.store.cipher.encryptJournal(lines);
    return this.saves.call([ref, ref === id ? '' : id, stored], stored.length);
  }

  writeJournal({ ref, count }: Delivery, write: FencedWrite & Writer): Promise<string | Denial> {
    const json = JSON.stringify({ ...write, notes: this.store.cipher.encryptJournal(write.notes) });
    return this.journal.call([ref, count, json], json.length);
  }

  async checkWaits(
    { ref, count, bytes, journal }: Delivery,
    waits: readonly Wait[],
    notes: string,
  ): Promise<string | RedisMessagingError> {
    const { cipher } = this.store;
    const json = JSON.stringify(waits);
    const lines = await this.waits.call(
      [ref, count, json, cipher.encryptJournal(notes)],
      json.length * WAIT_WEIGHT + bytes + journal.length,
    );
    try {
      return typeof lines === 'string' ? cipher.decryptJournal(lines) : errorOf(lines);
    } catch (error) {
      return error as RedisMessagingError;
    }
  }

  wakeEarly({ id }: Delivery, line: string): void {
    void this.consumer.outcomes
      .flush()
      .then(() =>
        this.consumer.retrier.run('waking a message', () => this.store.run(WAKE_EARLY, [id, line])),
      );
  }

  updateJob({ ref, count }: Delivery, [kind, given]: JobUpdate): Promise<0 | Denial> {
    const value = kind === 'progress' ? this.store.cipher.encrypt(given) : given;
    return this.jobs.call([ref, count, kind, value], String(value).length);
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

  draftChildren(...children: Parameters<ChildJobs['draft']>): Promise<Draft[]> {
    return this.children.draft(...children);
  }

  submitChildren(
    { id, job }: Delivery,
    signal: AbortSignal,
    ...children: [ChildrenRecord, readonly Draft[], isReplay: boolean]
  ): Promise<boolean> {
    const parent = [this.store.keys.address, this.store.name, id, !job?.parent] as const;
    return this.persist('submitting children', signal, () =>
      this.children.submit(parent, ...children),
    );
  }

  lockChildren(
    signal: AbortSignal,
    ...children: Parameters<ChildJobs['lockForUndo']>
  ): Promise<boolean> {
    return this.persist("holding children's letters", signal, () =>
      this.children.lockForUndo(...children),
    );
  }

  lockFailedChildren(
    signal: AbortSignal,
    ...children: Parameters<ChildJobs['lockFailed']>
  ): Promise<boolean> {
    return this.persist("holding a child's letter", signal, () =>
      this.children.lockFailed(...children),
    );
  }

  retireChildren(signal: AbortSignal, children: ChildrenRecord): Promise<unknown> {
    return this.persist("freeing children's keys", signal, () =>
      this.children.retire(children).then(() => true),
    );
  }

  /**
   * Retries a call until it succeeds or `signal` aborts. Otherwise the handler would mistake a
   * Redis error for a failure of its children.
   */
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
