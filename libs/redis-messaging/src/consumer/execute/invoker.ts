import type { Delivery } from '../../store/delivery.js';
import type { Inputs } from './inputs.js';
import type { Failed, Outcome } from './outcome.js';
import type { Run } from './run.js';

/**
 * The wrapper around a handler's call. It creates the handler's `ctx`, and provides the features
 * that depend on it, such as steps and waits.
 */
export interface Invoker {
  /**
   * Calls the handler with the run's messages. A message that it leaves out gets the outcome given
   * to `run.skip`, or else counts as a success.
   */
  invoke(run: Run): unknown;
  /** The outcome of a message that the handler would not get. Throws if the message can't be read. */
  screen(delivery: Delivery): Outcome | undefined;
  /** What becomes of a message that has failed, given the `outcome` that the handler's retries allow. */
  failureOf(delivery: Delivery, outcome: Failed, run?: Run): Failed;
  /** Hears of an outcome other than a plain success, before it is recorded. */
  noteOutcome(delivery: Delivery, outcome: Outcome, run?: Run): void;
  stop(): void;
}

/** What an executor offers its invoker. */
export interface ExecutorParts {
  readonly inputs: Inputs;
  /** The runs in progress. */
  readonly runs: () => readonly Run[];
  /** Ends a run whose handler will never return. */
  readonly endRun: (run: Run) => void;
}
