import { setMaxListeners } from 'node:events';
import { throughOutages } from '../../redis/outages.js';
import type { KeepWaiting } from '../../redis/replica-wait.js';
import type { FailureTracker } from '../failure-tracker.js';

/** Makes a consumer's calls again until they succeed, through any outage. Each is safe to repeat. */
export class Retrier {
  private readonly givingUp = new AbortController();
  /** For a write that waits for replicas. */
  readonly keepWaiting: KeepWaiting;

  constructor(private readonly failures: FailureTracker) {
    setMaxListeners(0, this.givingUp.signal);
    this.keepWaiting = failures.whileWaitingForReplicas(this.givingUp.signal);
  }

  /** Resolves to `undefined` once it has given up. */
  run<Reply>(action: string, call: () => Promise<Reply>): Promise<Reply | undefined> {
    const shouldRetry = (error: unknown): boolean => {
      this.failures.note(action, error);
      return true;
    };
    return throughOutages(call, { shouldRetry }, this.givingUp.signal);
  }

  /** Stops trying. Whatever Redis never heard of is recovered when its lease runs out. */
  giveUp(): void {
    this.givingUp.abort();
  }
}
