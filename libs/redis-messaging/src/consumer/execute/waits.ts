import { detached } from '../../async/context.js';
import { Deferred } from '../../async/deferred.js';
import { nextTurn, within } from '../../async/timers.js';
import { UnrecoverableError } from '../../errors.js';
import type { Wait } from '../../store/scripts/check-waits.js';
import type { Checkpoints } from './checkpoints.js';
import { errorOf } from './run-host.js';
import type { Run } from './run.js';

/** While a step is in flight beside them, waits stay in memory and are looked at this often. */
const POLL_PERIOD_MS = 200;
const MAX_SIGNALS = 1000;

/**
 * The waits of one run that have yet to end. Every kind of wait comes through `until`. Once they are
 * all that the run has left to do, it is suspended.
 */
export class Waits {
  private readonly open = new Map<string, { readonly wait: Wait; readonly ended: Deferred }>();
  private needsCheck = false;
  private isWatching = false;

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
            this.checkpoints.save(JSON.stringify({ wait: name, until: 0 })),
          );
    }
    const signals = [...this.open.values()].reduce(
      (sum, each) => sum + each.wait.signals.length,
      wait.signals.length,
    );
    if (signals > MAX_SIGNALS)
      throw new UnrecoverableError(`A message can wait for ${MAX_SIGNALS} signals at once.`);

    const ended = new Deferred();
    this.open.set(name, { wait: { ...wait, name: JSON.stringify(name) }, ended });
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
      else return this.suspend();
    }
    this.isWatching = false;
  }

  private async check(): Promise<void> {
    const { host, run, delivery, journal } = this.checkpoints;
    this.needsCheck = false;
    const lines = await host.checkWaits(delivery, this.list());
    if (typeof lines !== 'string') return run.abort(errorOf(lines));
    journal.read(lines);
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
      const stored = this.checkpoints.journal.steps.get(name)?.wait;
      return stored ? { ...wait, deadline: stored.until, isStored: true } : wait;
    });
  }

  /** A run that has been told to stop ends here too, with the outcome that its reason gives. */
  private suspend(): void {
    const { run } = this.checkpoints;
    run.halt({ next: 'suspend', waits: this.list() });
    this.endRun(run);
  }
}
