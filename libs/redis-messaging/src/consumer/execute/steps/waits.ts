import { performance } from 'node:perf_hooks';
import { detached } from '../../../async/context.js';
import { Deferred } from '../../../async/deferred.js';
import { nextTurn, sleep, within } from '../../../async/timers.js';
import { UnrecoverableError } from '../../../errors.js';
import type { Wait } from '../../../store/scripts/check-waits.js';
import type { Checkpoints } from './checkpoints.js';
import type { Run } from '../run.js';

/** While a step is in flight beside them, waits stay in memory and are looked at this often. */
const POLL_PERIOD_MS = 200;
const MAX_SIGNALS = 1000;
/** How much longer than it took before a handler gets, to go on by itself. */
const GOING_ON_GRACE_MS = 5000;

interface OpenWait {
  readonly wait: Wait;
  readonly ended: Deferred;
  /** How many outcomes the handler had been given when it began to wait. */
  readonly handedOver: number;
}

/**
 * The waits of one run that have yet to end. Every kind of wait comes through `until`. Once they are
 * all that the run has left to do, it is suspended.
 */
export class Waits {
  private readonly open = new Map<string, OpenWait>();
  private needsCheck = false;
  private isWatching = false;
  /** Since when the run has been idle, and after how many checkpoints. */
  private idle = { calls: -1, since: 0 };

  /** @param endRun Ends a run whose handler will never return. */
  constructor(
    private readonly checkpoints: Checkpoints,
    private readonly endRun: (run: Run) => void,
  ) {}

  /** Resolves once the journal has the outcome. It never rejects, so that no `catch` sees a suspension. */
  until(name: string, wait: Omit<Wait, 'name'>): Promise<void> | undefined {
    const stored = this.checkpoints.journal.steps.get(name);
    if (stored?.endedAt) {
      // `deliver` gives a wait's outcome as a step's result, which would stop an undo.
      const isKnown = stored.wait !== undefined || (wait.deadline ?? wait.delay) === undefined;
      return isKnown
        ? undefined
        : this.checkpoints.activity.during(
            this.checkpoints.writer.save(JSON.stringify({ wait: name, since: 0, until: 0 })),
          );
    }
    const signals = [...this.open.values()].reduce(
      (sum, each) => sum + each.wait.signals.length,
      wait.signals.length,
    );
    if (signals > MAX_SIGNALS)
      throw new UnrecoverableError(`A message can wait for ${MAX_SIGNALS} signals at once.`);

    const ended = new Deferred();
    this.open.set(name, {
      wait: { ...wait, name: JSON.stringify(name) },
      ended,
      handedOver: this.checkpoints.handedOver,
    });
    this.needsCheck = true;
    // The host fails only once the app has shut down, which has ended the run.
    if (!this.isWatching) detached(() => this.watch()).catch(() => undefined);
    return ended.promise;
  }

  private async watch(): Promise<void> {
    const { run, activity } = this.checkpoints;
    this.isWatching = true;
    while (this.open.size > 0) {
      await nextTurn();
      if (run.isHandlerDone || run.hasReturned || run.hasEnded) break;
      if (this.needsCheck && !run.abortedBy) await activity.during(this.check());
      else if (activity.isBusy)
        this.needsCheck ||= !(await within(POLL_PERIOD_MS, activity.idle()));
      else if (this.isGoingOn()) this.needsCheck = await sleep(POLL_PERIOD_MS).then(() => true);
      else return this.suspend();
    }
    this.isWatching = false;
  }

  private async check(): Promise<void> {
    const { journal } = this.checkpoints;
    await this.checkpoints.writer.checkWaits(() => {
      this.needsCheck = false;
      return this.list();
    });
    for (const [name, { ended }] of this.open) {
      if (!journal.steps.get(name)?.endedAt) continue;
      this.open.delete(name);
      ended.resolve();
      // A call stores no more than its budget allows, so others may have ended too.
      this.needsCheck = true;
    }
  }

  private list(): Wait[] {
    return [...this.open].map(([name, { wait }]) => {
      const { wait: stored, children } = this.checkpoints.journal.steps.get(name) ?? {};
      if (children?.outcomes) return { ...wait, hasOutcomes: true };
      return stored ? { ...wait, deadline: stored.until, since: stored.since } : wait;
    });
  }

  private isGoingOn(): boolean {
    const { calls, journal, run } = this.checkpoints;
    if (this.idle.calls !== calls) this.idle = { calls, since: performance.now() };
    const ms = journal.goesOn.get(calls);
    return (
      ms !== undefined &&
      !run.abortedBy &&
      performance.now() - this.idle.since < 2 * ms + GOING_ON_GRACE_MS
    );
  }

  /**
   * A run that has been told to stop ends here too, with the outcome that its reason gives.
   *
   * Waits that were open when the handler got another outcome may only be the losers of a race, and
   * nothing here can tell. If the handler then goes on, the message runs again and lets it.
   */
  private suspend(): void {
    const { run, host, delivery, journal, calls, handedOver } = this.checkpoints;
    const mayHaveLost = [...this.open.values()].every((each) => each.handedOver < handedOver);
    if (mayHaveLost && !run.abortedBy && !journal.goesOn.has(calls)) {
      run.onGoingOn = () => {
        const ms = Math.ceil(performance.now() - this.idle.since);
        host.wakeEarly(delivery, `${JSON.stringify({ goesOn: calls, ms })}\n`);
      };
    }
    run.halt({ next: 'suspend', waits: this.list() });
    this.endRun(run);
  }
}
