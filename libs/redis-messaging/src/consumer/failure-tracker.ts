import { performance } from 'node:perf_hooks';
import { describeFailure, explain } from '../wire/failure.js';

/** Failing work is tried again within 2 s, so a longer quiet means that it has come through. */
const QUIET = 2500;
/** An error or two is no reason to call a consumer stuck. */
const PATIENCE = 1000;

/** Tells a passing error from one that keeps a consumer from getting on. */
export class FailureTracker {
  private since = 0;
  private lastAt = -Infinity;
  private description = '';

  /** What keeps failing, if anything does. */
  get lasting(): string | undefined {
    const isLasting =
      performance.now() - this.lastAt < QUIET && this.lastAt - this.since > PATIENCE;
    return isLasting ? this.description : undefined;
  }

  note(action: string, error: unknown): void {
    const now = performance.now();
    if (now - this.lastAt >= QUIET) this.since = now;
    this.lastAt = now;
    this.description = `${action} keeps failing: ${explain(describeFailure(error))}`;
  }
}
