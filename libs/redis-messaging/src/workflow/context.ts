import { AsyncContext } from '../async/context.js';
import type { Run } from '../consumer/execute/run.js';
import { unrecoverable } from '../errors.js';
import { invalidOption } from '../options/checks.js';
import { stepName } from '../options/step-options.js';
import type { Delivery } from '../store/delivery.js';
import type { Envelope, Headers } from '../wire/entry.js';
import { describeFailure } from '../wire/failure.js';
import { timeOf } from '../wire/ids.js';
import { CANCELLATION } from '../wire/job.js';
import { asMisuse, type Checkpoint } from './checkpoint.js';
import { type ContextHooks, HOOKS } from './context-hooks.js';
import type { JobRuns } from './job-runs.js';
import { MessageContext } from './message-context.js';
import { Step } from './step.js';
import { Waiting } from './waiting.js';
import type { Workflow, WorkflowParts } from './workflow.js';

/** What the contexts of one handler share. */
export interface ContextParts extends WorkflowParts {
  readonly jobs: JobRuns;
  newWorkflow(run: Run, delivery: Delivery): Workflow;
}

/** What a handler sees of its run. Its methods are getters, so that `{ step }` works as a handler's parameter. */
export class RunContext extends MessageContext {
  readonly id: string;
  readonly stream: string;
  readonly group: string;
  readonly attempt: number;
  readonly key: string | undefined;
  readonly tenant: string | undefined;
  readonly type: string | undefined;
  readonly headers: Headers;
  readonly #parts: ContextParts;
  readonly #run: Run;
  readonly #delivery: Delivery;
  #knownWorkflow: Workflow | undefined;
  #knownWaiting: Waiting | undefined;

  constructor(
    parts: ContextParts,
    run: Run,
    delivery: Delivery,
    envelope: Envelope,
    workflow?: Workflow,
  ) {
    super();
    this.id = delivery.id;
    this.stream = parts.handler.source.keys.name;
    this.group = parts.handler.group;
    this.attempt = delivery.failures + 1;
    this.key = envelope.key;
    this.tenant = envelope.tenant;
    this.type = envelope.type;
    this.headers = envelope.headers ?? {};
    this.#parts = parts;
    this.#run = run;
    this.#delivery = delivery;
    this.#knownWorkflow = workflow;
  }

  get timestamp(): Date {
    return timeOf(this.id);
  }

  get signal(): AbortSignal {
    return this.#run.signal;
  }

  get version(): number {
    return this.#workflow.version;
  }

  get step(): MessageContext['step'] {
    return ((name: unknown, action: unknown, options: unknown) =>
      this.#call(() => {
        const step = new Step(this.#workflow, name, action, options);
        if (step.undo) this.#checkCanUndo(step.name);
        if (step.options.retries !== undefined) {
          this.#checkCanWait(`The step "${step.name}" has its own retries`);
          step.waits = this.#waiting.waits;
        }
        return this.#workflow.pass(step);
      })) as MessageContext['step'];
  }

  get sleep(): MessageContext['sleep'] {
    return (name, until) =>
      this.#wait('ctx.sleep', name, ({ signals }) => signals.sleep(name, until));
  }

  get waitFor(): MessageContext['waitFor'] {
    return (name, signal, options) =>
      this.#wait('ctx.waitFor', name, ({ signals }) => signals.waitFor(name, signal, options));
  }

  get waitForAny(): MessageContext['waitForAny'] {
    return (name, all, options) =>
      this.#wait('ctx.waitForAny', name, ({ signals }) => signals.waitForAny(name, all, options));
  }

  get child(): MessageContext['child'] {
    return (name, stream, payload, options) =>
      this.#wait('ctx.child', name, ({ children }) => children.one(name, stream, payload, options));
  }

  get children(): MessageContext['children'] {
    return (name, stream, payloads, options) =>
      this.#wait('ctx.children', name, ({ children }) =>
        children.many(name, stream, payloads, options),
      );
  }

  get cancel(): MessageContext['cancel'] {
    return (reason) =>
      this.#call(() => {
        this.#checkCanWait('ctx.cancel was called');
        return this.#workflow.cancel(
          reason ? describeFailure(reason).message : CANCELLATION.message,
        );
      });
  }

  get progress(): MessageContext['progress'] {
    return async (value) => {
      if (!this.#delivery.job || this.#workflow.isCatchingUp) return;
      await this.#parts.jobs.progress(this.#run, this.#delivery, value);
    };
  }

  get [HOOKS](): ContextHooks {
    return {
      scope: async () => {
        const { writer, scope: step } = this.#workflow;
        await writer.keys.load();
        const { scope } = writer.keys.identity;
        return step?.repeatedKey ? [...scope, step.repeatedKey] : scope;
      },
      uninterrupted: (action) => this.#workflow.uninterrupted(action),
      supervise: (call) => this.#run.supervise(call),
      hasUndo: () => this.#knownWorkflow?.journal.hasUndo === true,
      logHere: () => void (this.#delivery.context = new AsyncContext()),
    };
  }

  get #workflow(): Workflow {
    return (this.#knownWorkflow ??= this.#parts.newWorkflow(this.#run, this.#delivery));
  }

  get #waiting(): Waiting {
    return (this.#knownWaiting ??= new Waiting(this.#workflow));
  }

  /**
   * Once the run is halted, no call starts, unless it is made inside a step that is still running.
   * A call with bad arguments rejects, and doesn't throw.
   */
  #call<T>(call: () => Promise<T>): Promise<T> {
    if (this.#run.isHalted && !this.#workflow.scope) return this.#run.goOnAfterHalt();
    try {
      return call();
    } catch (error) {
      return Promise.reject(asMisuse(error));
    }
  }

  #wait<T>(
    method: string,
    name: string,
    make: (waiting: Waiting) => Checkpoint<unknown>,
  ): Promise<T> {
    const outcome = this.#call(() => {
      this.#checkCanWait(`${method}("${stepName(name, `${method}: the name`)}") was called`);
      return this.#workflow.pass(make(this.#waiting));
    });
    // A child may fail before the handler has come to await it, which must not end the process.
    outcome.catch(() => undefined);
    return outcome as Promise<T>;
  }

  #checkCanWait(what: string): void {
    this.#refuseBatch(what);
    if (!this.#workflow.scope) return;
    throw invalidOption(
      `${what} inside a step, an undo or inbox.once, which can't be suspended. Move it before that or after it.`,
    );
  }

  #checkCanUndo(step: string): void {
    this.#refuseBatch(`The step "${step}" has an undo`);
    if (!this.#workflow.scope) return;
    throw invalidOption(
      `The step "${step}" has an undo inside a step, an undo or inbox.once, where no later run would reach it. Move the step out of it.`,
    );
  }

  #refuseBatch(what: string): void {
    if (this.#parts.handler.kind !== 'batch') return;
    throw unrecoverable(
      `${what} in a batch handler, whose messages can neither wait nor be undone. Use @StreamHandler.`,
    );
  }
}
