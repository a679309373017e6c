import { Failure } from './failure.js';

/** What a consumer says of its work at each sweep, for those who look from outside. Times are on Redis's clock. */
export interface Activity {
  /** Its latest outcomes. */
  readonly succeeded: number;
  readonly failed: number;
  /** Examples of the commonest errors among those outcomes. */
  readonly errors: readonly Failure[];
  /** How many errors each example stands for. Default: one. */
  readonly errorCounts?: readonly number[] | undefined;
  /** When its longest runs started, by ref. */
  readonly started: Readonly<Record<string, number>>;
  /** The refs of its latest runs that passed their timeout. Their records say whether they have finished since. */
  readonly timedOut?: readonly string[] | undefined;
  /** Why it is not getting on, as a clause. */
  readonly stuck?: string | undefined;
  /** The limits that it runs under, where it has a free slot. */
  readonly limits?: readonly string[] | undefined;
  /** For how many ms every slot has been taken. */
  readonly busyFor: number;
}
