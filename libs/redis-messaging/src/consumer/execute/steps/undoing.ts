import { completionOf } from '../../../async/completion.js';
import { AsyncContext } from '../../../async/context.js';
import { Deferred, never } from '../../../async/deferred.js';
import { within } from '../../../async/timers.js';
import { UnrecoverableError } from '../../../errors.js';
import type { Wait } from '../../../store/scripts/check-waits.js';
import type { Fault } from '../../../telemetry-hooks.js';
import { describeFailure, explain } from '../../../wire/failure.js';
import type { Decision } from '../../../wire/journal-lines.js';
import type { Journal, StepRecord } from '../../../wire/journal.js';
import { excerpt } from '../../../wire/redact.js';
import type { Checkpoint, Checkpoints } from './checkpoints.js';
import { isRequest } from '../job-runs.js';
import { GIVEN_BACK, type GivenUp, type Outcome } from '../outcome.js';
import type { UndoReport } from '../run.js';
import { isInsideStep } from './step-scope.js';
import { planUndo, type UndoPlan } from './undo-plan.js';

type Undo = (step: StepRecord) => Promise<unknown>;

/** A handler that has called no checkpoint for this long is waiting for one that has no outcome. */
const STUCK_MS = 50;
/** After this much longer, it has gone as far as it will. */
const FINISHED_MS = 1000;
const LONGEST_QUOTE = 1500;

/**
 * A run of a message that has been given up. An undo is a closure, so the handler runs from the top
 * to hand them over. It gets the stored outcomes, and starts nothing.
 */
export class Undoing implements UndoReport {
  hasProgressed = false;
  private readonly journal: Journal;
  private readonly decision: Decision;
  private plan: UndoPlan;
  /** The undo of each step that the handler has reached, bound to the context in which it did. */
  private readonly reached = new Map<string, Undo | undefined>();
  private readonly blockedSteps: Deferred[] = [];
  /** Whether it has reached a wait that has no outcome. */
  private isBlocked = false;
  private hasSettled = false;
  private changed = new Deferred();
  private readonly unfinished = new Error(
    'This step did not finish, and its message is being undone.',
  );

  constructor(private readonly checkpoints: Checkpoints) {
    this.journal = checkpoints.journal;
    this.decision = this.journal.decision!;
    this.plan = planUndo(this.journal);
    checkpoints.reach = (checkpoint) => this.reach(checkpoint);
  }

  /** Throws the error of an undo, or of a handler that failed before it had reached them all. */
  async run(callHandler: () => unknown): Promise<Outcome> {
    const { isFinishingUndo } = this.journal;
    const waits = isFinishingUndo ? [] : this.openChildren();
    if (waits.length > 0) return { next: 'suspend', waits };

    // A child's own parent may undo what its children rely on.
    if (this.plan.steps.length > 0 || this.checkpoints.delivery.job?.parent)
      await this.holdChildren();
    const fault = this.plan.steps.length > 0 ? await this.collect(callHandler) : undefined;
    for (const step of this.plan.steps) {
      const undo = this.reached.get(step.name);
      if (undo) await this.undo(step, undo);
      else if (fault && !this.reached.has(step.name)) throw fault.error;
      else
        return this.ending(
          step.name,
          this.reached.has(step.name) ? 'it no longer has an undo' : 'the handler did not reach it',
        );
    }
    return isFinishingUndo
      ? GIVEN_BACK
      : this.ending(this.plan.barrier?.name, this.plan.barrier?.why);
  }

  failed(error: unknown): GivenUp {
    const step = this.plan.steps.find(({ undo }) => undo !== 'done');
    const cause = excerpt(explain(describeFailure(error)), LONGEST_QUOTE);
    if (step?.undo) return this.ending(step.name, `its undo failed (${cause})`);
    const isReached = this.reached.has(step?.name ?? '');
    return this.ending(
      step?.name,
      isReached ? cause : `the handler failed before it reached it (${cause})`,
    );
  }

  /** The decision has cancelled them. */
  private openChildren(): Wait[] {
    return [...this.journal.steps.values()].flatMap(({ name, children }) =>
      children && !children.outcomes
        ? { name: JSON.stringify(name), token: children.set.children, signals: [] }
        : [],
    );
  }

  private async holdChildren(): Promise<void> {
    const { host, run } = this.checkpoints;
    const runningAgain = new Set<string>();
    for (const { name, children, generation } of this.journal.steps.values()) {
      const hasUndo = generation !== undefined;
      const failed =
        children?.outcomes?.filter(
          ({ letter, hasEffects }) => letter && (hasUndo || !hasEffects),
        ) ?? [];
      if (
        failed.length > 0 &&
        !(await host.holdChildren(run.signal, children!.set, failed, hasUndo))
      )
        runningAgain.add(name);
    }
    this.plan = planUndo(this.journal, runningAgain);
  }

  private get hasReachedAll(): boolean {
    return this.plan.steps.every(({ name }) => this.reached.has(name));
  }

  /** Resolves to the handler's own failure, if it has had one. */
  private async collect(callHandler: () => unknown): Promise<Fault> {
    let fault: Fault;
    void completionOf(callHandler)
      .catch((error: unknown) => void (fault = error === this.unfinished ? undefined : { error }))
      .then(() => (this.hasSettled = true));

    for (
      let quiet = 0;
      !this.hasReachedAll && quiet < FINISHED_MS && !this.checkpoints.run.abortedBy;
    ) {
      const hasChanged = await within(STUCK_MS, (this.changed = new Deferred()).promise);
      const isQuiet =
        this.hasSettled || (this.isBlocked && !this.journal.goesOn.has(this.checkpoints.calls));
      quiet = hasChanged || !isQuiet ? 0 : quiet + STUCK_MS;
      // The steps that are left lie behind one that threw, so the handler must have caught that.
      if (!hasChanged) for (const step of this.blockedSteps.splice(0)) step.reject(this.unfinished);
    }
    return fault;
  }

  private async reach({ name, isWait, undo }: Checkpoint<unknown>): Promise<void> {
    if (this.checkpoints.running.size > 0 && isInsideStep()) {
      throw new UnrecoverableError(
        `The step "${name}" was started inside an undo, which can start none. Do the work in the undo itself.`,
      );
    }
    const call =
      undo && ((step: StepRecord) => this.checkpoints.call(name, (key) => undo(step, key)));
    this.reached.set(name, call && new AsyncContext().bind(call));
    this.changed.resolve();
    if (this.hasReachedAll) return never();
    if (this.journal.steps.get(name)?.endedAt) return undefined;
    this.isBlocked ||= isWait;
    const blocked = new Deferred();
    if (!isWait) this.blockedSteps.push(blocked);
    return blocked.promise;
  }

  private async undo(step: StepRecord, undo: Undo): Promise<void> {
    const { checkpoints } = this;
    const terms = { name: JSON.stringify(step.name), generation: step.generation! };
    await checkpoints.writer.write(step.undo ? { kind: 'check' } : { kind: 'undo', ...terms });
    checkpoints.checkRunning();
    checkpoints.running.add(step.name);
    await undo(step);
    await checkpoints.writer.write({ kind: 'undone', ...terms });
    this.hasProgressed = true;
  }

  private ending(stoppedAt: string | undefined, why: string | undefined): GivenUp {
    const { undoing: reason, error, attempts } = this.decision;
    const left = this.journal.undoable(false).map(({ name }) => `"${name}"`);
    const hasEffects = left.length > 0 || this.plan.barrier !== undefined;
    const ending = { next: 'dead-letter', reason, error, attempts, hasEffects } as const;
    if (left.length === 0)
      return { ...ending, isQuiet: reason === 'cancelled' || isRequest(this.checkpoints.delivery) };

    // After a redrive, the error has such a note already.
    const cause = excerpt(error.message.split(' Undoing stopped at "')[0]!, LONGEST_QUOTE);
    const message = `${cause}${/[.!?]$/.test(cause) ? '' : '.'} Undoing stopped at "${stoppedAt}": ${why}. Not undone: ${left.join(', ')}.`;
    return { ...ending, error: { ...error, message } };
  }
}
