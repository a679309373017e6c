import { performance } from 'node:perf_hooks';
import { detached } from '../async/context.js';
import { Deferred, never } from '../async/deferred.js';
import { nextTurn, within } from '../async/timers.js';
import { unrecoverable } from '../errors.js';
import type { Wait } from '../store/run-writes.js';
import type { Journal } from '../wire/journal.js';
import type { Workflow } from './workflow.js';

/** While a step is running beside them, waits stay in memory and are checked this often. */
const POLL_PERIOD_MS = 200;
const MAX_SIGNALS = 1000;
/**
 * The extra time that a handler gets to continue by itself, on top of twice what it took before.
 */
const GOING_ON_GRACE_MS = 5000;
/**
 * If the handler may not really have been waiting (see `Waits.suspend`), its message runs again
 * after this long. Each further delay is eight times longer.
 */
const FIRST_RECHECK_MS = 2000;
const RECHECK_FACTOR = 8;

/**
 * How many ms to delay a suspension after `calls` checkpoints. It is 0 unless an earlier run's
 * handler continued by itself at that point, after it had been suspended.
 */
export function timeToGoOn(journal: Journal, calls: number): number {
  const ms = journal.resumedAfter?.get(calls);
  return ms === undefined ? 0 : 2 * ms + GOING_ON_GRACE_MS;
}

class OpenWait {
  readonly ended: Deferred = new Deferred();

  /** @param handedOver How many outcomes the handler had been given when it began to wait. */
  constructor(
    readonly wait: Wait,
    readonly handedOver: number,
  ) {}
}

/**
 * The waits of one run that have not ended. Every kind of wait goes through `until`. The run is
 * suspended once it has nothing left to do but wait.
 */
export class Waits {
  private readonly open = new Map<string, OpenWait>();
  /** How many signals the open waits have in all. */
  private signals = 0;
  private needsCheck = false;
  private isWatching = false;
  /** Since when the run has been idle, and after how many checkpoints. */
  private idle = { calls: -1, since: 0 };

  constructor(private readonly workflow: Workflow) {}

  /** Resolves once the journal has the outcome. It never rejects, so that no `catch` sees a suspension. */
  until(name: string, wait: Omit<Wait, 'name'>): Promise<void> | undefined {
    if (this.workflow.journal.steps.get(name)?.endedAt) return undefined;
    if (this.signals + wait.signals.length > MAX_SIGNALS)
      throw unrecoverable(`A message can wait for ${MAX_SIGNALS} signals at once.`);
    this.signals += wait.signals.length;

    const from = this.workflow.journal.rereads?.get(name)?.wait?.since;
    const options = from === undefined ? wait : { ...wait, from, delay: 0, deadline: undefined };
    const open = new OpenWait({ name: JSON.stringify(name), ...options }, this.workflow.handedOver);
    this.open.set(name, open);
    this.needsCheck = true;
    // The host fails only once the app has shut down, which has ended the run.
    if (!this.isWatching) detached(() => this.watch()).catch(() => undefined);
    return open.ended.promise;
  }

  private async watch(): Promise<void> {
    const { run, activity } = this.workflow;
    this.isWatching = true;
    while (this.open.size > 0) {
      await nextTurn();
      if (run.isHandlerDone || run.hasReturned || run.isHalted || run.hasEnded) break;
      if (this.needsCheck && !run.abortedBy) await activity.during(this.check());
      else if (activity.isBusy) await this.pause(activity.idle());
      else if (this.isGoingOn()) await this.pause(never());
      else return this.suspend();
    }
    this.isWatching = false;
  }

  /** Waits for `work`, or until the next check is due. */
  private async pause(work: Promise<void>): Promise<void> {
    if (!(await within(POLL_PERIOD_MS, work))) this.needsCheck = true;
  }

  private async check(): Promise<void> {
    const { journal } = this.workflow;
    await this.workflow.writer.checkWaits(() => {
      this.needsCheck = false;
      return this.list();
    });
    for (const [name, { wait, ended }] of this.open) {
      if (!journal.steps.get(name)?.endedAt) continue;
      this.open.delete(name);
      this.signals -= wait.signals.length;
      ended.resolve();
      // A call stores no more than its budget allows, so others may have ended too.
      this.needsCheck = true;
    }
  }

  private list(): Wait[] {
    return [...this.open].map(([name, { wait }]) => {
      const { wait: stored, children } = this.workflow.journal.steps.get(name) ?? {};
      if (children?.outcomes) return { ...wait, hasOutcomes: true };
      const times = stored && { deadline: stored.until, since: stored.since };
      // Adding members after a spread takes V8 several times as long.
      return Object.assign({}, wait, times, this.workflow.path.isParallel && { isBeside: true });
    });
  }

  private isGoingOn(): boolean {
    const { calls, journal, run } = this.workflow;
    if (this.idle.calls !== calls) this.idle = { calls, since: performance.now() };
    return !run.abortedBy && performance.now() - this.idle.since < timeToGoOn(journal, calls);
  }

  /**
   * A run that has been told to stop ends here too, with the outcome that its reason gives.
   *
   * There is no way to tell whether the handler is awaiting these waits or some work of its own. If
   * it continues by itself after the suspension, the message runs again, and that run is given time
   * to continue. This is likely if every wait was already open when the handler got another
   * outcome, since the waits may have lost a `Promise.race`. This process may exit before the
   * handler continues, so such a message also runs again from time to time.
   */
  private suspend(): void {
    const { run, host, delivery, journal, parts, calls, handedOver, stepFailure } = this.workflow;
    const isInDoubt = [...this.open.values()].every((each) => each.handedOver < handedOver);
    const held = timeToGoOn(journal, calls);
    const mayHoldLonger = held === 0 || (isInDoubt && held < parts.handler.settings.timeout / 3);
    if (mayHoldLonger && !run.abortedBy) {
      run.onGoingOn = () => {
        const ms = Math.ceil(performance.now() - this.idle.since);
        host.wakeEarly(delivery, `${JSON.stringify({ goesOn: calls, ms })}\n`);
      };
    }
    const recheck = isInDoubt && {
      lines: `{"doubts":${journal.doubts + 1}}\n`,
      recheckIn: FIRST_RECHECK_MS * RECHECK_FACTOR ** Math.min(journal.doubts, 8),
    };
    run.halt({ next: 'suspend', waits: this.list(), failure: stepFailure, ...recheck });
    parts.endRun(run);
  }
}
