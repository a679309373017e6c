import type { RunResult } from '../../store/breaker.js';
import type { Delivery } from '../../store/delivery.js';
import { isOutageSign, type Outcome } from '../execute/outcome.js';
import type { Run } from '../execute/run.js';

export type EndedRun = Pick<
  Run,
  'deliveries' | 'skipped' | 'hasCalledHandler' | 'failedMembers' | 'stepLog' | 'isUndo'
>;

/** What a run shows of the provider. */
export interface Verdict {
  readonly result: RunResult;
  /** Each failure that counts: those of the steps' own attempts, and then the run's or its members'. */
  readonly errors: readonly unknown[];
}

/** The result of a batch is the first of these that any member has. */
const PRECEDENCE: readonly RunResult[] = ['succeeded', 'failed', 'undecided', 'unused'];

/** `outcomes` has one for each of the run's messages, in their order. */
export function verdictOf(run: EndedRun, outcomes: readonly Outcome[]): Verdict {
  if (run.isUndo || !run.hasCalledHandler) return { result: 'unused', errors: [] };
  const results = run.deliveries.map((delivery, index) =>
    run.skipped?.has(delivery) ? 'unused' : resultOf(run, delivery, outcomes[index]!),
  );
  const result = PRECEDENCE.find((each) => results.includes(each))!;
  const errors = run.stepLog?.errorsOfRetries(result !== 'failed') ?? [];
  if (result !== 'failed') return { result, errors };
  const own = outcomes.flatMap((outcome, index) =>
    results[index] === 'failed' && 'error' in outcome ? [outcome.error] : [],
  );
  // Members that fail one by one each use up an attempt, so one failure for all would open it too late.
  return { result, errors: [...errors, ...(run.failedMembers ? own : own.slice(0, 1))] };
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
