import { HandlerSettings } from '../options/handler-options.js';
import { Activity } from '../wire/activity.js';
import { ErrorTally } from '../wire/error-tally.js';
import { describeFailure, isPostponement } from '../wire/failure.js';
import { duration } from '../wire/format.js';
import { Failed, Outcome } from './execute/outcome.js';
import { Run } from './execute/run.js';

/**
 * Outcomes count for a minute. If there are few, they count for `QUIET_WINDOW_MS`, which is longer
 * than the longest default backoff.
 */
const WINDOW_MS = 60_000;
const QUIET_WINDOW_MS = 900_000;
const ENOUGH_OUTCOMES = 20;
const CAUSES_REPORTED = 3;
/** The report adds up this many of the commonest causes of each tally. */
const CAUSES_PER_TALLY = 10;
const RUNS_REPORTED = 100;
const TIMEOUTS_REPORTED = 5;
/** No run counts as stuck sooner, unless it is past its timeout. */
const SHORTEST_HANG_MS = 60_000;
const HANG_WITH_NO_TIMEOUT_MS = 300_000;

interface Tally {
  readonly since: number;
  succeeded: number;
  failed: number;
  errors?: ErrorTally;
}

/** The runs in progress. */
type Runs = readonly Pick<Run, 'startedAt' | 'deliveries'>[];

/** Keeps the activity that a consumer reports about itself. It uses neither a clock nor Redis. */
export class ActivityLog {
  private current: Tally;
  private earlier: Tally[] = [];
  private timedOut: string[] | undefined;
  private longestRun = 0;
  private busySince: number | undefined;

  constructor(
    private readonly settings: HandlerSettings,
    now: number,
  ) {
    this.current = { since: now, succeeded: 0, failed: 0 };
  }

  noteOutcome(outcome: Outcome): void {
    const failure = outcome.next === 'suspend' ? outcome.failure : isFailure(outcome) && outcome;
    if (failure) {
      this.current.failed++;
      (this.current.errors ??= new ErrorTally()).add(describeFailure(failure.error));
    } else if (outcome.next === 'acknowledge' || outcome.next === 'suspend') {
      this.current.succeeded++;
    }
  }

  /** For a run that ended by itself. */
  noteRun(ms: number): void {
    if (ms > this.longestRun) this.longestRun = ms;
  }

  noteTimeout(ref: string): void {
    this.timedOut = [...(this.timedOut ?? []), ref].slice(-TIMEOUTS_REPORTED);
  }

  /**
   * Returns `undefined` if there is nothing to report. `toRedisTime` is how many ms Redis's clock
   * is ahead of `now`.
   */
  report(
    now: number,
    toRedisTime: number,
    runs: Runs,
    problem: string | undefined,
  ): Activity | undefined {
    const { succeeded, failed } = this.turnOver(now);
    const longest = runs.toSorted((a, b) => a.startedAt - b.startedAt).slice(0, RUNS_REPORTED);
    const isFull = runs.length >= this.settings.concurrency;
    this.busySince = isFull ? (this.busySince ?? now) : undefined;
    const limits = LIMITS.filter((name) => !isFull && this.settings[name] !== undefined);
    if (succeeded + failed + runs.length + limits.length === 0 && !problem) return undefined;
    const counted = this.earlier.flatMap((tally) => tally.errors?.top(CAUSES_PER_TALLY) ?? []);
    const errors = new ErrorTally(counted).top(CAUSES_REPORTED);
    return {
      succeeded,
      failed,
      errors: errors.map(([error]) => error),
      errorCounts: errors.map(([, count]) => count),
      started: Object.fromEntries(
        longest.map(({ deliveries, startedAt }) => [
          deliveries[0]!.ref,
          Math.round(startedAt + toRedisTime),
        ]),
      ),
      timedOut: this.timedOut,
      stuck: this.hangOf(longest[0], now) ?? problem,
      limits,
      busyFor: Math.round(now - (this.busySince ?? now)),
    };
  }

  private turnOver(now: number): Pick<Tally, 'succeeded' | 'failed'> {
    const total = { succeeded: 0, failed: 0 };
    const kept: Tally[] = [];
    for (const tally of [this.current, ...this.earlier]) {
      const hasEnough = total.succeeded + total.failed >= ENOUGH_OUTCOMES;
      if (kept.length > 0 && now - tally.since > (hasEnough ? WINDOW_MS : QUIET_WINDOW_MS)) break;
      if (tally.succeeded + tally.failed === 0 || now - tally.since > QUIET_WINDOW_MS) continue;
      total.succeeded += tally.succeeded;
      total.failed += tally.failed;
      kept.push(tally);
    }
    this.earlier = kept;
    this.current = { since: now, succeeded: 0, failed: 0 };
    return total;
  }

  /**
   * Describes the run if it seems stuck. A long job is not stuck, so the threshold depends on the
   * timeout and on how long earlier runs took.
   */
  private hangOf(run: Runs[number] | undefined, now: number): string | undefined {
    const { timeout } = this.settings;
    const expected = timeout === Infinity ? HANG_WITH_NO_TIMEOUT_MS : timeout / 5;
    const limit = Math.min(timeout, Math.max(SHORTEST_HANG_MS, expected, 3 * this.longestRun));
    if (!run || now - run.startedAt < limit) return undefined;
    return `message ${run.deliveries[0]!.id} has been running for ${duration(now - run.startedAt)}`;
  }
}

const LIMITS = ['rateLimit', 'perKey', 'globalConcurrency'] as const;

function isFailure(outcome: Outcome): outcome is Failed {
  if (outcome.next === 'dead-letter') return outcome.reason !== 'cancelled';
  return outcome.next === 'retry' && !isPostponement(outcome.error);
}
