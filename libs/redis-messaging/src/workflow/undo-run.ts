import { completionOf } from '../async/completion.js';
import { AsyncContext } from '../async/context.js';
import { Deferred } from '../async/deferred.js';
import { GIVEN_BACK, type GivenUp, type Outcome } from '../consumer/execute/outcome.js';
import { RedisMessagingError, unrecoverable } from '../errors.js';
import type { Wait } from '../store/run-writes.js';
import type { Fault } from '../telemetry-hooks.js';
import { describeFailure, explain } from '../wire/failure.js';
import type { Decision } from '../wire/journal-lines.js';
import type { Journal } from '../wire/journal.js';
import { excerpt } from '../wire/redact.js';
import type { StepRecord } from '../wire/step-record.js';
import { type CatchUp, stepsChanged } from './catch-up.js';
import type { Checkpoint } from './checkpoint.js';
import { isRequest } from './job-runs.js';
import { planUndo, standingSteps, type UndoPlan } from './undo-plan.js';
import { timeToGoOn } from './waits.js';
import type { UndoCollector, Workflow } from './workflow.js';

type Undo = (step: StepRecord) => Promise<unknown>;

const LONGEST_QUOTE = 1500;

/**
 * A run that undoes a message's steps. An undo is a closure, so the handler must run from the top
 * to supply the undos. It gets the stored outcomes, and starts no new work.
 */
export class UndoRun implements UndoCollector {
  private readonly journal: Journal;
  private readonly decision: Decision;
  private plan: UndoPlan;
  private catchUp: CatchUp | undefined;
  /**
   * The undo of each step that the handler has reached, bound to the async context of that call.
   */
  private readonly reached = new Map<string, Undo | undefined>();
  /**
   * The names of the calls that have no stored outcome. `blockedSteps` has the promises of those
   * that are steps, so that they can be rejected.
   */
  private readonly blocked = new Set<string>();
  private readonly blockedSteps: Deferred<never>[] = [];
  /**
   * Set once blocked steps have been rejected. An error from the handler may then be that
   * rejection.
   */
  private hasFailedSteps = false;

  constructor(private readonly workflow: Workflow) {
    this.journal = workflow.journal;
    this.decision = this.journal.decision!;
    this.plan = planUndo(this.journal);
  }

  /** Throws if an undo fails, or if the handler doesn't reach every step that is to be undone. */
  async run(callHandler: () => unknown): Promise<Outcome> {
    const { isFinishingUndo } = this.journal;
    const waits = isFinishingUndo ? [] : this.openChildren();
    if (waits.length > 0) return { next: 'suspend', waits };

    // Lock failed children even if there is nothing to undo here, since this message's own parent
    // may undo work that they rely on.
    if (this.plan.steps.length > 0 || this.workflow.delivery.job?.parent) await this.lockChildren();
    if (this.plan.steps.length > 0) await this.collect(callHandler);
    for (const step of this.plan.steps) await this.undo(step);
    return isFinishingUndo
      ? GIVEN_BACK
      : this.ending(this.plan.barrier?.name, this.plan.barrier?.why);
  }

  /** What becomes of the message if the run has failed for good. */
  failed(error: unknown): GivenUp {
    const cause = excerpt(explain(describeFailure(error)), LONGEST_QUOTE);
    const [unreached] = this.catchUp?.unreached ?? [];
    if (unreached !== undefined)
      return this.ending(unreached, `the handler did not reach it (${cause})`);
    const step = this.plan.steps.find(({ undo }) => undo !== 'done');
    return this.ending(step?.name, step?.undo ? `its undo failed (${cause})` : cause);
  }

  reach({ name, undo }: Checkpoint<unknown>): boolean {
    const { workflow, catchUp } = this;
    if (workflow.scope) {
      throw unrecoverable(
        `The step "${name}" was started inside an undo, which can start none. Do the work in the undo itself.`,
      );
    }
    const call = undo && ((step: StepRecord) => workflow.call(name, (key) => undo(step, key)));
    this.reached.set(name, call && new AsyncContext().bind(call));
    catchUp!.reach(name);
    return catchUp!.unreached.size > 0;
  }

  block({ name, isWait }: Pick<Checkpoint<unknown>, 'name' | 'isWait'>): Promise<never> {
    const call = new Deferred<never>();
    if (!isWait) this.blockedSteps.push(call);
    this.blocked.add(name);
    this.catchUp!.noteProgress();
    return call.promise;
  }

  /**
   * Waits for the sets of children that have not ended. The decision to undo has cancelled them.
   */
  private openChildren(): Wait[] {
    return [...this.journal.steps.values()].flatMap(({ name, children }) =>
      children && !children.outcomes
        ? { name: JSON.stringify(name), token: children.set.children, signals: [] }
        : [],
    );
  }

  private async lockChildren(): Promise<void> {
    const { host, run } = this.workflow;
    const runningAgain = new Set<string>();
    for (const { name, children, generation } of this.journal.steps.values()) {
      const holding =
        this.decision.passes === 'all' ? 'all' : generation === undefined ? 'no undo' : 'undo';
      const failed =
        children?.outcomes?.filter(
          ({ letter, hasEffects }) => letter && (holding !== 'no undo' || !hasEffects),
        ) ?? [];
      if (
        failed.length > 0 &&
        !(await host.lockChildren(run.signal, children!.set, failed, holding))
      )
        runningAgain.add(name);
    }
    this.plan = planUndo(this.journal, runningAgain);
  }

  /** Resolves once the handler has reached every step of the plan. */
  private async collect(callHandler: () => unknown): Promise<void> {
    const { workflow, blocked } = this;
    const names = this.plan.steps.map(({ name }) => name);
    const catchUp = (this.catchUp = workflow.catchUpWith(names));
    let fault: Fault;
    let hasSettled = false;
    void completionOf(callHandler)
      .catch((error: unknown) => void (fault = this.hasFailedSteps ? undefined : { error }))
      .then(() => {
        hasSettled = true;
        catchUp.noteProgress();
      });

    for (await catchUp.replayed(); catchUp.unreached.size > 0; await catchUp.replayed()) {
      workflow.run.throwIfAborted();
      if (this.failBlockedSteps()) continue;
      const patience = hasSettled || blocked.size > 0 ? this.patience(catchUp) : Infinity;
      if (await catchUp.progresses(patience, workflow.run.signal)) continue;
      workflow.run.throwIfAborted();
      const [[stored], [called]] = [[...catchUp.unreached].slice(-1), blocked];
      if (fault) throw fault.error;
      const instead = called === undefined ? 'returned' : `called "${called}"`;
      throw stepsChanged(stored!, instead, workflow.version);
    }
  }

  /**
   * A journal of format 2 doesn't record the errors that the handler caught. The remaining steps
   * may come after such an error, so this rejects the blocked steps to send the handler down that
   * path.
   */
  private failBlockedSteps(): boolean {
    const steps = this.blockedSteps.splice(0);
    for (const step of steps)
      step.reject(new Error('This step did not finish, and its message is being undone.'));
    this.hasFailedSteps ||= steps.length > 0;
    return steps.length > 0;
  }

  /**
   * How many ms to wait after the handler has stopped, in case another of its branches is still
   * running.
   */
  private patience({ moment }: CatchUp): number {
    const { calls } = this.workflow;
    return calls === 0 ? 0 : Math.max(moment, timeToGoOn(this.journal, calls));
  }

  private async undo(step: StepRecord): Promise<void> {
    const { workflow } = this;
    const undo = this.reached.get(step.name);
    if (!undo)
      throw new RedisMessagingError(
        'STEPS_CHANGED',
        `The step "${step.name}" no longer has an undo.`,
      );
    const target = { name: JSON.stringify(step.name), generation: step.generation! };
    await workflow.writer.write(step.undo ? { kind: 'check' } : { kind: 'undo', ...target });
    await undo(step);
    await workflow.writer.write({ kind: 'undone', ...target });
    // Reset the failures, so that the next undo gets the full number of retries.
    workflow.delivery.failures = 0;
  }

  private ending(stoppedAt: string | undefined, why: string | undefined): GivenUp {
    const { undoing: reason, error, attempts, passes = 'thrown' } = this.decision;
    const left = this.journal.undoable(false).map(({ name }) => `"${name}"`);
    const ending = {
      next: 'dead-letter',
      reason,
      error,
      attempts,
      passes,
      isQuiet: reason === 'cancelled' || isRequest(this.workflow.delivery),
      hasEffects: left.length > 0 || this.plan.barrier !== undefined,
      standing: standingSteps(this.journal),
    } as const;
    if (left.length === 0) return ending;

    // After a redrive, the error has such a note already.
    const cause = excerpt(error.message.split(' Undoing stopped at "')[0]!, LONGEST_QUOTE);
    const message = `${sentence(cause)} Undoing stopped at "${stoppedAt}": ${sentence(why!)} Not undone: ${left.join(', ')}.`;
    return { ...ending, isQuiet: false, error: { ...error, message } };
  }
}

function sentence(text: string): string {
  return /[.!?]$/.test(text) ? text : `${text}.`;
}
