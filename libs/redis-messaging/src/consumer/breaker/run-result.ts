import type { RunResult } from '../../store/breaker.js';
import type { Delivery } from '../../store/delivery.js';
import { isOutageSign, type Outcome } from '../execute/outcome.js';
import type { Run } from '../execute/run.js';

export type EndedRun = Pick<
  Run,
  'deliveries' | 'skipped' | 'hasCalledHandler' | 'failedMembers' | 'stepLog' | 'isUndo'
>;

/**
 * What a run shows about the health of the provider, which is the service that the handler calls.
 */
export interface Verdict {
  readonly result: RunResult;
  /**
   * The failures that count: first the failed attempts of steps, then those of the run or its
   * members.
   */
  readonly errors: readonly unknown[];
  /** If a message or a step now has one attempt left, how many times it has failed. */
  readonly streak?: number | undefined;
}

/** The result of a batch is the first of these that any member has. */
const PRECEDENCE: readonly RunResult[] = ['succeeded', 'failed', 'undecided', 'unused'];

/**
 * A shorter streak of failures is too common to open a breaker. This equals the default `retries`.
 */
const MIN_STREAK = 3;

/**
 * `outcomes` has an item for each of the run's messages, in order. `retries` is the handler's
 * option.
 */
export function verdictOf(run: EndedRun, outcomes: readonly Outcome[], retries: number): Verdict {
  if (run.isUndo || !run.hasCalledHandler) return { result: 'unused', errors: [] };
  const results = run.deliveries.map((delivery, index) =>
    run.skipped?.has(delivery) ? 'unused' : resultOf(run, delivery, outcomes[index]!),
  );
  const result = PRECEDENCE.find((each) => results.includes(each))!;
  const steps = run.stepLog?.retriesThatCount(result !== 'failed') ?? [];
  const errors = steps.map(({ error }) => error);
  if (result !== 'failed') return { result, errors };

  const failed = outcomes.filter((_, index) => results[index] === 'failed');
  const own = failed.flatMap((outcome) => ('error' in outcome ? [outcome.error] : []));
  const retried = failed.flatMap((outcome) =>
    outcome.next === 'retry' ? [{ failures: outcome.failures, retries }] : [],
  );
  const streak = [...steps, ...retried].find(
    (each) => each.failures === each.retries && each.failures >= MIN_STREAK,
  )?.failures;
  // Members that fail individually each use up an attempt, so each counts. Counting them as one
  // failure would open the breaker too late.
  return { result, errors: [...errors, ...(run.failedMembers ? own : own.slice(0, 1))], streak };
}

function resultOf(run: EndedRun, delivery: Delivery, outcome: Outcome): RunResult {
  switch (outcome.next) {
    case 'acknowledge':
      return 'succeeded';
    case 'suspend':
      return outcome.failure ? 'failed' : run.stepLog?.finished.length ? 'succeeded' : 'unused';
    case 'retry': {
      // A batch that is halved at no cost in attempts has one bad member, and is no sign of an outage.
      const isHalved = run.deliveries.length > 1 && outcome.failures === delivery.failures;
      return isOutageSign(outcome.error) && !isHalved ? 'failed' : 'undecided';
    }
    case 'dead-letter':
      return outcome.reason === 'failed' && isOutageSign(outcome.error) ? 'failed' : 'undecided';
    default:
      return 'unused';
  }
}
