import { performance } from 'node:perf_hooks';
import { isOutage } from '../redis/call-error.js';
import type { KeepWaiting } from '../redis/replica-wait.js';
import { describeFailure } from '../wire/failure.js';

/**
 * Failing work is retried within 4 s, so a longer time with no error means that it has succeeded.
 */
const QUIET_MS = 4500;
/** An error or two is no reason to call a consumer stuck. */
const MIN_FAILING_MS = 1000;

/**
 * Reports a consumer's own errors, and distinguishes a brief failure from a lasting failure that
 * stops its progress.
 */
export class FailureTracker {
  private since = 0;
  private lastAt = -Infinity;
  private description = '';

  constructor(private readonly report: (action: string, error: unknown) => void) {}

  /** What keeps failing, if anything does. */
  get lasting(): string | undefined {
    const isLasting =
      performance.now() - this.lastAt < QUIET_MS && this.lastAt - this.since > MIN_FAILING_MS;
    return isLasting ? this.description : undefined;
  }

  /** An outage is the connection's problem, and ends when Redis is back. */
  note(action: string, error: unknown): void {
    if (isOutage(error)) this.report(action, error);
    else this.noteOwn(action, error);
  }

  private noteOwn(action: string, error: unknown): void {
    this.report(action, error);
    const now = performance.now();
    if (now - this.lastAt >= QUIET_MS) this.since = now;
    this.lastAt = now;
    this.description = `${action} keeps failing: ${describeFailure(error).message}`;
  }

  /** Waits for replicas until `signal` aborts, and counts each delay as a failure. */
  whileWaitingForReplicas(signal: AbortSignal): KeepWaiting {
    return (delay) => {
      this.noteOwn('waiting for a replica', delay);
      return !signal.aborted;
    };
  }
}
