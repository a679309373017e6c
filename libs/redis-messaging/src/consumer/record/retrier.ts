import { setMaxListeners } from 'node:events';
import { pauseAfter, sleep } from '../../async/timers.js';
import { isOutage } from '../../redis/call-error.js';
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
  async run<Reply>(action: string, call: () => Promise<Reply>): Promise<Reply | undefined> {
    const { signal } = this.givingUp;
    for (let tries = 1; !signal.aborted; tries++) {
      try {
        return await call();
      } catch (error) {
        this.failures.note(action, error);
        await sleep(pauseAfter(tries, isOutage(error) ? 250 : 2000), signal);
      }
    }
    return undefined;
  }

  /** Stops trying. Whatever Redis never heard of is recovered when its lease runs out. */
  giveUp(): void {
    this.givingUp.abort();
  }
}
