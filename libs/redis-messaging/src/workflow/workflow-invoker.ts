import type { Inputs } from '../consumer/execute/inputs.js';
import type { ExecutorParts, Invoker } from '../consumer/execute/invoker.js';
import { EXPIRED, type Failed, type Outcome } from '../consumer/execute/outcome.js';
import type { Run } from '../consumer/execute/run.js';
import type { StreamHandlerDefinition } from '../consumer/handler-definition.js';
import { unrecoverable } from '../errors.js';
import type { Delivery } from '../store/delivery.js';
import type { Envelope } from '../wire/entry.js';
import { Journal } from '../wire/journal.js';
import type { BatchMember } from './batch-member.js';
import { type ContextParts, RunContext } from './context.js';
import { passesOf } from './decision.js';
import { saveLines, type WorkflowHost } from './host.js';
import { isRequest, JobRuns } from './job-runs.js';
import { StepScopes } from './step-scope.js';
import { UndoRun } from './undo-run.js';
import { Workflow } from './workflow.js';

/** Puts steps, waits, undo, children and jobs around a handler's call. A message that uses none gets no `Workflow`. */
export class WorkflowInvoker implements Invoker, ContextParts {
  readonly jobs: JobRuns;
  readonly scopes: StepScopes = new StepScopes();
  readonly endRun: (run: Run) => void;
  private readonly inputs: Inputs;
  private readonly version: number;

  constructor(
    readonly handler: StreamHandlerDefinition,
    readonly host: WorkflowHost,
    { inputs, runs, endRun }: ExecutorParts,
  ) {
    this.jobs = new JobRuns(handler, host, runs);
    this.inputs = inputs;
    this.endRun = endRun;
    this.version = handler.settings.version ?? 1;
  }

  invoke(run: Run): unknown {
    if (this.handler.kind === 'batch') return this.invokeWithBatch(run);
    const delivery = run.deliveries[0]!;
    const other = this.inputs.otherType(delivery);
    if (other) return run.skip(delivery, other);
    this.inputs.decrypt(delivery);
    if (Journal.isPlain(delivery.journal)) return this.invokeWithOne(run, delivery, undefined);
    const workflow = this.newWorkflow(run, delivery);
    const newer = this.newerVersion(workflow.journal);
    if (newer) return run.skip(delivery, newer);
    return workflow.journal.decision
      ? this.undo(workflow)
      : this.invokeWithOne(run, delivery, workflow);
  }

  screen(delivery: Delivery): Outcome | undefined {
    const other = this.inputs.otherType(delivery);
    if (other) return other;
    this.inputs.decrypt(delivery);
    const isPlain = Journal.isPlain(delivery.journal) || !delivery.hasSteps;
    return isPlain
      ? this.inputs.screen(delivery)
      : this.newerVersion(new Journal(delivery.journal));
  }

  failureOf(delivery: Delivery, outcome: Failed, run?: Run): Failed {
    const workflow = workflowOf(delivery, run);
    if (workflow?.collector instanceof UndoRun)
      return outcome.next === 'retry' ? outcome : workflow.collector.failed(outcome.error);
    // A request's first failure goes to its caller.
    const isQuiet = isRequest(delivery);
    if (outcome.next === 'retry' && (!isQuiet || outcome.failures === delivery.failures))
      return outcome;
    const { error } = outcome;
    const ending =
      outcome.next === 'retry'
        ? ({ next: 'dead-letter', reason: 'failed', error } as const)
        : outcome;
    const passes = passesOf(ending, this.handler.settings.onExhausted);
    const causes = workflow?.causesOf?.(error, passes === 'thrown');
    return { ...ending, isQuiet, passes, causes };
  }

  /**
   * Stores the handler's version for a run that leaves no journal, if the next run would otherwise
   * assume a different version.
   */
  noteOutcome(delivery: Delivery, outcome: Outcome, run?: Run): void {
    if (delivery.journal !== '' || delivery.hasRun) return;
    const workflow = workflowOf(delivery, run);
    if (workflow?.journal.version !== undefined || workflow?.journal.steps.size) return;
    const { next } = outcome.next === 'pass-on' ? outcome.otherwise : outcome;
    const wouldBeMistaken =
      this.version > 1
        ? next === 'retry' || next === 'dead-letter'
        : next === 'release' && workflow?.hasStarted && this.handler.kind !== 'batch';
    if (wouldBeMistaken)
      saveLines(this.host, delivery, `{"tried":${this.version}}\n`).catch(() => undefined);
  }

  stop(): void {
    this.jobs.stop();
  }

  newWorkflow(run: Run, delivery: Delivery): Workflow {
    const workflow = new Workflow(this, run, delivery);
    (run.states ??= new Map()).set(delivery, workflow);
    return workflow;
  }

  private newerVersion({ version = 1 }: Journal): Outcome | undefined {
    return version > this.version ? { next: 'leave', version } : undefined;
  }

  private async undo(workflow: Workflow): Promise<void> {
    const { run, delivery } = workflow;
    const undoRun = (workflow.collector = new UndoRun(workflow));
    run.isUndo = true;
    this.inputs.findJob(delivery);
    let verdict: Outcome | undefined;
    try {
      verdict = await undoRun.run(() => this.invokeWithOne(run, delivery, workflow));
    } finally {
      run.halt(verdict);
    }
  }

  private invokeWithOne(run: Run, delivery: Delivery, workflow: Workflow | undefined): unknown {
    if (this.handler.kind === 'dead-letter') return this.invokeWithLetter(run, delivery, workflow);
    const envelope = this.inputs.open(delivery);
    if (!envelope) return run.skip(delivery, EXPIRED);
    const context = new RunContext(this, run, delivery, envelope, workflow);
    return delivery.job
      ? this.invokeWithJob(run, envelope, context, workflow)
      : this.inputs.callWithPayload(run, envelope, context);
  }

  private invokeWithJob(
    run: Run,
    envelope: Envelope,
    context: RunContext,
    workflow: Workflow | undefined,
  ): Promise<unknown> {
    const call = (): unknown => this.inputs.callWithPayload(run, envelope, context);
    return workflow?.journal.decision ? this.jobs.runToUndo(run, call) : this.jobs.run(run, call);
  }

  private async invokeWithLetter(
    run: Run,
    delivery: Delivery,
    workflow: Workflow | undefined,
  ): Promise<unknown> {
    const mustGoOn = workflow !== undefined && hasWaitsOrUndos(workflow.journal);
    const opened = await this.inputs.openLetter(delivery, mustGoOn);
    if (!opened) return undefined;
    const [letter, envelope] = opened;
    return this.inputs.call(run, letter, new RunContext(this, run, delivery, envelope, workflow));
  }

  private async invokeWithBatch(run: Run): Promise<unknown> {
    const members = new Map<Delivery, BatchMember>();
    for (const delivery of run.deliveries) {
      const fail = (error: unknown): void => run.failMember(delivery, error);
      try {
        const envelope = this.openMember(run, delivery);
        if (!envelope) continue;
        const checking = this.inputs.payloadOf(envelope);
        const payload = checking instanceof Promise ? await checking : checking;
        members.set(delivery, {
          payload,
          ctx: new RunContext(this, run, delivery, envelope),
          fail,
        });
      } catch (error) {
        fail(error);
      }
    }

    const call = (): unknown =>
      members.size > 0 ? this.inputs.call(run, [...members.values()]) : undefined;
    const starting = this.jobs.startAll(run);
    if (!starting) return call();
    await starting;
    for (const delivery of run.skipped?.keys() ?? []) members.delete(delivery);
    return this.jobs.watch(run, call);
  }

  /** `undefined` for a member that is skipped. */
  private openMember(run: Run, delivery: Delivery): Envelope | undefined {
    const other = this.inputs.otherType(delivery);
    if (!other) this.inputs.decrypt(delivery);
    const journal =
      other || Journal.isPlain(delivery.journal) ? undefined : new Journal(delivery.journal);
    const outcome = other ?? (journal && this.newerVersion(journal));
    if (!outcome && journal && hasWaitsOrUndos(journal)) {
      throw unrecoverable(
        "The message has waited or has steps to undo, which a batch handler can't take over.",
      );
    }
    const envelope = outcome ? undefined : this.inputs.open(delivery);
    if (!envelope) run.skip(delivery, outcome ?? EXPIRED);
    return envelope;
  }
}

function workflowOf(delivery: Delivery, run: Run | undefined): Workflow | undefined {
  return run?.states?.get(delivery) as Workflow | undefined;
}

function hasWaitsOrUndos({ hasWaited, hasUndo, decision }: Journal): boolean {
  return hasWaited || hasUndo || decision !== undefined;
}
