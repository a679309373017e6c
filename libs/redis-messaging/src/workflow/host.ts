import type { Eventually } from '../async/eventually.js';
import { WaitGroup } from '../async/wait-group.js';
import type { SourceContract } from '../contracts/source-contract.js';
import type { Source } from '../contracts/source.js';
import { RedisMessagingError, unrecoverable } from '../errors.js';
import type { ChildJobs } from '../jobs/child-jobs.js';
import type { HandlerSettings } from '../options/handler-options.js';
import type { Draft } from '../producer/producer.js';
import type { Delivery } from '../store/delivery.js';
import { Denial, leaseLost } from '../store/denial.js';
import type { FencedWrite, JobUpdate, Wait, Writer } from '../store/run-writes.js';
import { CANCELLATION } from '../wire/job.js';
import type { Salts } from '../wire/salts.js';
import type { ChildrenRecord } from '../wire/step-record.js';

/** A failed attempt of a step that will be retried after `delay` ms. */
export interface StepRetry {
  readonly step: string;
  readonly attempt: number;
  readonly delay: number;
  readonly error: unknown;
}

/**
 * What a run needs from Redis. Each call waits through an outage. The testing module implements
 * this without Redis.
 */
export interface WorkflowHost {
  readonly maxMessageBytes: number;
  sourceOf(contract: SourceContract<never>): Source;
  /**
   * `undefined` unless a lease may have lapsed. If so, it resolves once the leases are renewed. A
   * run that has lost its lease is aborted before then.
   */
  whenLeasesRenewed(): Promise<void> | undefined;
  saltsFor(delivery: Delivery): Eventually<Salts>;
  saveLines(delivery: Delivery, lines: string): Promise<unknown>;
  /** Resolves to the lines that Redis has made. */
  writeJournal(delivery: Delivery, write: FencedWrite & Writer): Promise<string | Denial>;
  /**
   * Resolves to the lines that Redis has added, or to the error that stops the run: the write was
   * denied, or the lines can't be decrypted.
   */
  checkWaits(
    delivery: Delivery,
    waits: readonly Wait[],
    notes: string,
  ): Promise<string | RedisMessagingError>;
  /** For a message that has just been suspended: adds a line, and runs it again now. */
  wakeEarly(delivery: Delivery, line: string): void;
  updateJob(delivery: Delivery, update: JobUpdate): Promise<0 | Denial>;
  /** A backoff function that fails is reported, and the default backoff stands in for it. */
  backoffAfter(backoff: HandlerSettings['backoff'], attempt: number, error: unknown): number;
  reportRetry(delivery: Delivery, retry: StepRetry): void;
  draftChildren: ChildJobs['draft'];
  /** This method and the three below stop retrying once `signal` aborts. See `ChildJobs`. */
  submitChildren(
    delivery: Delivery,
    signal: AbortSignal,
    ...children: [ChildrenRecord, readonly Draft[], isReplay: boolean]
  ): Promise<boolean>;
  lockChildren(
    signal: AbortSignal,
    ...children: Parameters<ChildJobs['lockForUndo']>
  ): Promise<boolean>;
  lockFailedChildren(
    signal: AbortSignal,
    ...children: Parameters<ChildJobs['lockFailed']>
  ): Promise<boolean>;
  retireChildren(signal: AbortSignal, children: ChildrenRecord): Promise<unknown>;
}

/**
 * Stores lines even if this run no longer holds the message, since they record something that has
 * already happened. The run's outcome is not written until they are stored.
 */
export function saveLines(host: WorkflowHost, delivery: Delivery, lines: string): Promise<unknown> {
  return (delivery.saves ??= new WaitGroup()).during(host.saveLines(delivery, lines));
}

/** The error that stops a run whose write a script has refused. */
export function errorOf(denial: Denial): RedisMessagingError {
  switch (denial) {
    case Denial.LOST:
      return leaseLost();
    case Denial.CANCELLED:
      return new RedisMessagingError('CANCELLED', CANCELLATION.message);
    case Denial.SHARED:
      return unrecoverable('the message has been replayed, and may have finished in another run');
    case Denial.UNDO_UNFINISHED:
      return unrecoverable(
        "An earlier undo of this step began and never finished, so a replay can't know whether the step stands. If the message's first dead letter is still there, redrive that, which finishes the undo.",
      );
  }
}
