import type { Delivery } from '../../store/delivery.js';
import type { Inputs } from './inputs.js';
import type { Failed, Outcome } from './outcome.js';
import type { Run } from './run.js';

/** The wrapper around a handler's call. It makes the handler's `ctx`, and all that stands on it. */
export interface Invoker {
  /** Calls the handler with the run's messages. One that it skips has succeeded. */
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
