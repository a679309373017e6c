import { detached } from '../async/context.js';
import { never } from '../async/deferred.js';
import type { Eventually } from '../async/eventually.js';
import { WaitGroup } from '../async/wait-group.js';
import { GIVEN_BACK } from '../consumer/execute/outcome.js';
import type { Run } from '../consumer/execute/run.js';
import type { StreamHandlerDefinition } from '../consumer/handler-definition.js';
import { RedisMessagingError, unrecoverable } from '../errors.js';
import type { Delivery } from '../store/delivery.js';
import type { Fault } from '../telemetry-hooks.js';
import { CANCELLATION } from '../wire/job.js';
import { Journal } from '../wire/journal.js';
import { isBackoff, type StepRecord } from '../wire/step-record.js';
import { reviveThrown } from '../wire/thrown.js';
import { CatchUp, stepsChanged } from './catch-up.js';
import type { Checkpoint } from './checkpoint.js';
import type { WorkflowHost } from './host.js';
import { isTracked } from './job-runs.js';
import { JournalWriter } from './journal-writer.js';
import { isChecked, nextAction, requiredSteps, versionOf } from './next-action.js';
import { PathNotes } from './path-notes.js';
import { Sequencer } from './sequencer.js';
import { callInScope, scopeOf, StepScope, type StepScopes } from './step-scope.js';

/** What the workflows of one handler share. */
export interface WorkflowParts {
  readonly handler: StreamHandlerDefinition;
  readonly host: WorkflowHost;
  readonly scopes: StepScopes;
  /** Ends a run whose handler will never return. */
  readonly endRun: (run: Run) => void;
}

/** Receives the handler's calls during a run that undoes steps. */
export interface UndoCollector {
  /** Returns whether the handler must keep running to reach more steps. */
  reach(checkpoint: Checkpoint<unknown>): boolean;
  /** For a call that has no stored outcome. */
  block(call: Pick<Checkpoint<unknown>, 'name' | 'isWait'>): Promise<never>;
}

const MAX_STEPS = 1000;

/**
 * The state that the steps, waits and children of one run share. For each of their calls, it
 * carries out what `nextAction` decides.
 */
export class Workflow {
  readonly host: WorkflowHost;
  readonly journal: Journal;
  readonly writer: JournalWriter;
  readonly path: PathNotes;
  readonly version: number;
  readonly sequencer: Sequencer = new Sequencer();
  /** The names of the steps that are in flight. */
  readonly running = new Set<string>();
  /** How often a checkpoint has been called. */
  calls = 0;
  /** How many outcomes and errors the handler has been given. */
  handedOver = 0;
  /** Whether this run has begun any work whose outcome was not in the journal. */
  hasStarted = false;
  /** The latest failure of a step that has retries of its own. */
  stepFailure: Fault = undefined;
  /**
   * Set once the run has used a wait. Names the timeouts, signals and children that caused an
   * error.
   */
  causesOf: ((error: unknown, isDecision: boolean) => string[]) | undefined = undefined;
  /** Set in a run that undoes. */
  collector: UndoCollector | undefined = undefined;
  /** Unset if the journal was empty. */
  private catchUp: CatchUp | undefined = undefined;
  private readonly isChecked: boolean;
  private readonly claimed = new Set<string>();
  /**
   * The latest scope that runs without async tracking, so its callbacks can't be distinguished from
   * the handler's own code.
   */
  private untracked: StepScope | undefined = undefined;
  /** Of the outcomes that the handler has been given, the last in the journal. */
  private latest: StepRecord | undefined = undefined;
  private unresolved = 0;
  private isStartingOver = false;

  constructor(
    readonly parts: WorkflowParts,
    readonly run: Run,
    readonly delivery: Delivery,
  ) {
    const { host, handler } = parts;
    const { version } = handler.settings;
    const journal = (this.journal = new Journal(delivery.journal));
    this.host = host;
    this.writer = new JournalWriter(host, run, delivery, handler, journal, this.running);
    this.path = new PathNotes(journal, this.writer, handler.kind === 'batch');
    this.version = versionOf(journal, delivery.hasRun, version ?? 1);
    this.isChecked = isChecked(journal, version !== undefined);
    if (journal.steps.size > 0)
      this.catchUp = new CatchUp(new Set(requiredSteps(journal)), journal, delivery.failures);
  }

  /** Work in progress that must finish before the run ends or is suspended. */
  get activity(): WaitGroup {
    return (this.run.work ??= new WaitGroup());
  }

  /** The step, undo or `inbox.once` that the caller is inside. */
  get scope(): StepScope | undefined {
    return scopeOf(this);
  }

  /** Whether the handler is still replaying steps that an earlier run has stored. */
  get isCatchingUp(): boolean {
    if (this.hasStarted || !this.catchUp) return false;
    if (this.collector) return true;
    return [...this.journal.steps.values()].some(
      ({ name, isOptional }) => !isOptional && !isBackoff(name) && !this.claimed.has(name),
    );
  }

  /** Requires the handler to reach only these steps, and not every stored step. */
  catchUpWith(names: readonly string[]): CatchUp {
    return (this.catchUp = new CatchUp(new Set(names), this.journal, this.delivery.failures));
  }

  pass<T>(checkpoint: Checkpoint<T>): Promise<T> {
    const { name } = checkpoint;
    const { collector, catchUp, journal } = this;
    this.claim(name);
    if (collector && !collector.reach(checkpoint)) return never();
    catchUp?.reach(name);
    if (journal.hasUndo && !collector) this.path.notePlace(name, this.scope?.undoable);
    if (catchUp && !collector && !this.mayBeNested) this.path.noteReached(name);
    const errors = this.path.errorsOf(name);
    const unreached = catchUp?.unreached.size ?? 0;
    const action = nextAction(journal, { name, errors, isChecked: this.isChecked, unreached });
    if (action === 'start' || action === 'catch-up')
      // A step inside another is part of that step's work, which has begun.
      return this.perform(checkpoint, action === 'catch-up' && !this.scope);

    const outcome =
      action === 'block'
        ? collector!.block(checkpoint)
        : this.replay(checkpoint, action === 'rethrow' ? errors : undefined);
    // A replayed error may arrive sooner than the original did, before the handler awaits it. That
    // must not be an unhandled rejection.
    outcome.catch(() => undefined);
    return outcome;
  }

  /** Calls a step's action or its undo, with its key. */
  call(name: string, action: (key: string) => unknown): Promise<unknown> {
    this.run.throwIfAborted();
    const renewing = this.host.whenLeasesRenewed();
    if (renewing) return renewing.then(() => this.call(name, action));
    const key = this.writer.keys.keyOf(name);
    const repeatedKey = this.journal.generationOf(name) > 0 ? key : undefined;
    this.hasStarted = true;
    const step = this.journal.steps.get(name);
    const scope = this.newScope(repeatedKey, step?.generation === undefined ? step?.outer : name);
    const { scopes } = this.parts;
    const habit = scopes.habitOf(name);
    const isTracked =
      scopes.needsTracking(habit) || Boolean(scope.repeatedKey ?? scope.undoable ?? this.collector);
    if (!isTracked) this.untracked = scope;
    return callInScope(scope, isTracked, () => action(key), habit);
  }

  async uninterrupted<T>(action: () => T): Promise<Awaited<T>> {
    if (this.run.isHalted && (this.run.hasEnded || !this.scope)) {
      // A step would never settle here, but this must throw, so that the transaction around it
      // ends.
      void this.run.goOnAfterHalt();
      throw this.run.abortedBy ?? unrecoverable('The run of this message is over.');
    }
    return this.activity.during(callInScope(this.newScope(), true, action));
  }

  /** Ends the run with the handler's decision to undo its steps. */
  cancel(reason: string): Promise<never> {
    if (this.collector) return this.collector.block({ name: 'ctx.cancel', isWait: true });
    this.checkRunning();
    if (this.hasUntrackedStep) this.parts.scopes.hasOverlaps = true;
    const error = { ...CANCELLATION, message: reason };
    this.run.halt({
      next: 'dead-letter',
      reason: 'cancelled',
      error,
      isQuiet: true,
      passes: 'thrown',
    });
    return this.endHalted(new RedisMessagingError('CANCELLED', reason));
  }

  /**
   * Ends the run, so that the message runs again at once. The handler gets neither the outcome that
   * is being handed over nor any later outcome.
   */
  startOver(): void {
    this.isStartingOver = true;
    this.run.halt(GIVEN_BACK);
    void this.endHalted(new RedisMessagingError('SUSPENDED', 'The message will run again.'));
  }

  /** Ends an open breaker's trial with a step's error, which then costs the step no attempt. */
  failTrial(error: unknown): void {
    if (this.run.isHalted) return;
    this.run.fail(error);
    void this.endHalted(new RedisMessagingError('SUSPENDED', 'The message will run again.'));
  }

  /**
   * Whether an earlier run continued past this outcome, and began a step that this run has not
   * reached.
   */
  hasGoneFurther(name: string): boolean {
    const { steps } = this.journal;
    const { endedAt = Infinity } = steps.get(name)!;
    return [...(this.catchUp?.unreached ?? [])].some((each) => steps.get(each)!.beganAt > endedAt);
  }

  checkRunning(): void {
    this.run.throwIfAborted();
    if (!this.run.hasReturned) return;
    throw unrecoverable(
      'A step or a wait was called after its handler had finished. Await every step.',
    );
  }

  beginChecking(): void {
    this.path.beginChecking(this.version, this.claimed, this.catchUp?.unreached);
  }

  noteStart({ name, isWait, undo }: Checkpoint<unknown>): void {
    // Once the handler has failed, no error is stored, so that the retry calls the failed steps again.
    // If another step has failed too, this step may be its fallback, and so must not begin.
    const { handlerFault } = this.run;
    if (!handlerFault) this.path.noteGoingOn(name);
    else if (this.path.hasErrorBesides(handlerFault.error)) throw handlerFault.error;
    // Only a plain step can be nested, since a wait or a step with an undo is refused inside a
    // step.
    this.path.noteStart(name, !isWait && !undo && this.running.size > 0 && this.mayBeNested);
  }

  private newScope(
    repeatedKey: string | undefined = this.scope?.repeatedKey,
    undoable: string | undefined = this.scope?.undoable,
  ): StepScope {
    return new StepScope(this, repeatedKey, undoable);
  }

  private claim(name: string): void {
    if (this.claimed.has(name)) {
      throw unrecoverable(
        `The step "${name}" was used twice in one run, and the second would be skipped. Give each step its own name.`,
      );
    }
    if (this.claimed.size >= MAX_STEPS) {
      throw unrecoverable(
        `A message can have ${MAX_STEPS} steps. Split the work into more messages.`,
      );
    }
    this.checkRunning();
    this.claimed.add(name);
    if (this.unresolved++ > 0) this.path.isParallel = true;
    if (this.hasUntrackedStep) this.parts.scopes.hasOverlaps = true;
    this.calls++;
  }

  private async perform<T>(checkpoint: Checkpoint<T>, mustCatchUp: boolean): Promise<T> {
    const { name, isWait, undo } = checkpoint;
    const { journal } = this;
    if (mustCatchUp) await this.awaitCatchUp(name);
    try {
      const isVersioned = this.parts.handler.settings.version ?? (journal.triedVersion ?? 1) > 1;
      if (isWait || undo || isVersioned) this.beginChecking();
      this.noteStart(checkpoint);
      this.hasStarted = true;
      await checkpoint.perform();
    } catch (error) {
      const position = journal.steps.get(name)?.threwAt ?? Infinity;
      return this.handOver(this.isAlone ? undefined : position, () => this.throwTo(name, error));
    }

    const step = journal.steps.get(name)!;
    if (isWait || !this.isAlone)
      return this.handOver(this.isAlone ? undefined : step.endedAt, () =>
        this.present(checkpoint, step),
      );
    this.noteHandedOver();
    return this.present(checkpoint, step);
  }

  /** Gives the handler a stored outcome, or the stored error of that `call`. */
  private async replay<T>(checkpoint: Checkpoint<T>, call: number | undefined): Promise<T> {
    const { name, undo } = checkpoint;
    const step = this.journal.steps.get(name)!;
    const caught = call === undefined ? undefined : step.caught![call]!;
    const replaying = this.catchUp?.replaying;
    replaying?.begin();
    try {
      // A deploy may have given an undo to a step that has run.
      if (undo && step.generation === undefined && !this.collector) {
        this.beginChecking();
        await this.activity.during(this.writer.begin(name, true)!);
      }
      return await this.handOver(caught?.at ?? step.endedAt, () =>
        caught ? this.throwTo(name, reviveThrown(caught.error)) : this.present(checkpoint, step),
      );
    } finally {
      replaying?.end();
    }
  }

  private get hasUntrackedStep(): boolean {
    return this.untracked?.hasEnded === false;
  }

  private get mayBeNested(): boolean {
    return this.scope !== undefined || this.hasUntrackedStep;
  }

  private get isAlone(): boolean {
    return this.unresolved === 1 && !this.sequencer.isBusy;
  }

  /**
   * Gives the handler an outcome. If it has a `position` in the journal, earlier positions go
   * first.
   */
  private async handOver<T>(position: number | undefined, give: () => Eventually<T>): Promise<T> {
    this.activity.begin();
    try {
      if (position !== undefined) await this.sequencer.turnOf(position);
      if (!this.isStartingOver) return await give();
    } catch (error) {
      if (!this.isStartingOver) throw error;
    } finally {
      this.noteHandedOver();
      this.activity.end();
    }
    return never();
  }

  private noteHandedOver(): void {
    this.unresolved--;
    this.handedOver++;
  }

  private present<T>(checkpoint: Checkpoint<T>, step: StepRecord): Eventually<T> {
    if (step.endedAt! > (this.latest?.endedAt ?? 0)) this.latest = step;
    return checkpoint.present(step);
  }

  /**
   * Throws a step's error to the handler, and frees the name so that the step can be called again.
   */
  private throwTo(name: string, error: unknown): never {
    this.claimed.delete(name);
    this.path.noteError(name, error, this.latest?.name);
    throw error;
  }

  /**
   * Waits for the handler to reach every stored step. If the steps have changed, this fails the
   * whole run, so that no `catch` mistakes the error for a failure of the step. A batch's member
   * throws instead.
   */
  private async awaitCatchUp(name: string): Promise<void> {
    const { run, catchUp } = this;
    const hasCaughtUp = await this.activity.during(catchUp!.completes());
    if (run.isHalted || run.thrown) return never();
    run.throwIfAborted();
    if (hasCaughtUp) return;
    const [stored] = catchUp!.unreached;
    const error = stepsChanged(stored!, `called "${name}"`, this.version);
    if (this.parts.handler.kind === 'batch') throw error;
    run.fail(error);
    return this.endHalted(error);
  }

  /** Steps in flight finish first, or their results would be lost. */
  private endHalted(reason: RedisMessagingError): Promise<never> {
    const { run, delivery, activity } = this;
    const end = async (): Promise<void> => {
      if (isTracked(delivery) && this.running.size === 0 && !run.abortedBy)
        await activity.during(this.host.updateJob(delivery, ['threw', ''])).catch(() => undefined);
      await activity.idle();
      this.parts.endRun(run);
      run.abort(reason);
    };
    void detached(end);
    return never();
  }
}
