import { never } from '../async/deferred.js';
import { StepLog } from '../consumer/breaker/step-log.js';
import {
  isOfOwnValue,
  ownCodeOf,
  putsOff,
  RedisMessagingError,
  StepFailedError,
  unrecoverable,
} from '../errors.js';
import { callable } from '../options/checks.js';
import { type CheckedStepOptions, checkStepOptions, stepName } from '../options/step-options.js';
import { describeFailure } from '../wire/failure.js';
import { backoffOf, type StepRecord } from '../wire/step-record.js';
import { stringifyJson } from '../wire/stringify-json.js';
import { describeThrown, reviveThrown } from '../wire/thrown.js';
import type { Checkpoint } from './checkpoint.js';
import { StepAttempt } from './step-attempt.js';
import type { Waits } from './waits.js';
import type { Workflow } from './workflow.js';

const NO_OPTIONS: CheckedStepOptions = {};

/** One call of `ctx.step`. */
export class Step implements Checkpoint<unknown> {
  readonly name: string;
  readonly isWait = false;
  readonly undo: Checkpoint<unknown>['undo'];
  readonly options: CheckedStepOptions;
  /** Set for a step with its own retries, whose backoffs are waits. */
  waits: Waits | undefined = undefined;
  private readonly action: (key: string, attempt: StepAttempt) => unknown;

  constructor(
    private readonly workflow: Workflow,
    name: unknown,
    action: unknown,
    options: unknown,
  ) {
    this.name = stepName(name, 'ctx.step: the name');
    this.action = callable(action, 'ctx.step: the second argument');
    this.options = options === undefined ? NO_OPTIONS : checkStepOptions(options);
    const { undo } = this.options;
    this.undo = undo && ((step, key) => undo(step.value, key));
  }

  perform(): Promise<void> {
    if (this.waits) return this.retry(this.waits);
    return this.attempt(this.workflow.delivery.failures + 1);
  }

  present({ value }: StepRecord): unknown {
    return value;
  }

  private get record(): StepRecord | undefined {
    return this.workflow.journal.steps.get(this.name);
  }

  private get log(): StepLog | undefined {
    const { run, parts } = this.workflow;
    return parts.handler.settings.breaker ? (run.stepLog ??= new StepLog()) : undefined;
  }

  private async retry(waits: Waits): Promise<void> {
    const { workflow, name } = this;
    for (;;) {
      const failed = this.record?.failed;
      if (failed && 'error' in failed)
        throw this.spent(failed.failures, reviveThrown(failed.error));
      if (failed) {
        if (failed.delay > 0)
          await waits.until(backoffOf(name), { delay: failed.delay, signals: [] });
        if (workflow.run.isHalted || workflow.run.hasReturned) return never();
        // An attempt that had timed out may have finished since.
        if (this.record!.endedAt) return;
        workflow.noteStart(this);
      }
      await this.attempt((failed?.failures ?? 0) + 1);
      if (this.record?.endedAt) return;
      if (workflow.run.isHalted) return never();
    }
  }

  /** Resolves once the journal has the step's result, or a failure that will be retried. */
  private async attempt(number: number): Promise<void> {
    const { workflow, name } = this;
    const attempt = new StepAttempt(workflow.run, number);
    workflow.activity.begin();
    workflow.running.add(name);
    try {
      const begun = workflow.writer.begin(name, this.undo !== undefined);
      if (begun) await begun;
      this.log?.noteStart(name);
      let result: unknown;
      try {
        result = await this.act(attempt);
      } catch (error) {
        workflow.running.delete(name);
        return await this.fail(error, attempt);
      }
      this.log?.noteFinish(name);
      await this.save(result, workflow.run.abortedBy !== undefined);
    } finally {
      workflow.running.delete(name);
      workflow.activity.end();
    }
  }

  private act(attempt: StepAttempt): Promise<unknown> {
    const { name, options } = this;
    const acting = this.workflow.call(name, (key) => this.action(key, attempt));
    if (options.timeout === undefined) return acting;
    const late = (): Error =>
      new RedisMessagingError(
        'TIMEOUT',
        `The step "${name}" ran past its timeout of ${options.timeout} ms.`,
      );
    // A result that arrives after the timeout is still stored, since its side effect has happened.
    return attempt.limit(acting, options.timeout, late, (result) => this.save(result, true));
  }

  /** Throws, unless the step is to try again, in this run or a later one. */
  private async fail(error: unknown, { attempt, hasTimedOut }: StepAttempt): Promise<void> {
    const { workflow, name } = this;
    const { writer, run, host, delivery, parts } = workflow;
    // The run was aborted, so the attempt was interrupted. It is not recorded as a failure.
    if (run.abortedBy) throw error;
    const { retries, backoff = parts.handler.settings.backoff } = this.options;
    const isOwnFailure =
      retries !== undefined &&
      ownCodeOf(error) !== 'UNRECOVERABLE' &&
      !putsOff(error) &&
      !isOfOwnValue(error);
    if (isOwnFailure && retries > 0 && delivery.isFreeTrial) {
      await writer.noteThrow(name, hasTimedOut);
      return workflow.failTrial(error);
    }
    const delay =
      isOwnFailure && attempt <= retries ? host.backoffAfter(backoff, attempt, error) : undefined;
    if (isOwnFailure) {
      const next = delay === undefined ? { error: describeThrown(error) } : { delay };
      workflow.beginChecking();
      writer.noteFirst({ failed: name, failures: attempt, ...next });
    }
    if (delay === undefined) this.log?.noteGivingUp(name);
    else this.log?.noteRetry({ step: name, error, failures: attempt, retries: retries! });
    await writer.noteThrow(name, hasTimedOut);
    if (delay === undefined) throw isOwnFailure ? this.spent(attempt, error) : error;
    workflow.stepFailure = { error };
    host.reportRetry(delivery, { step: name, attempt, delay, error });
  }

  private spent(attempts: number, cause: unknown): StepFailedError {
    return new StepFailedError(
      `The step "${this.name}" has failed ${attempts} time(s): ${describeFailure(cause).message}`,
      cause,
    );
  }

  /**
   * Stores the step's result. If it can't be stored, the error is unrecoverable, since a retry
   * would repeat the side effect only to fail here again.
   */
  private save(result: unknown, isLate: boolean): Promise<void> {
    const { journal, host, writer, path } = this.workflow;
    const mark = path.keepsErrors(this.name, isLate) ? ',"keepsErrors":true' : '';
    const [name, generation] = [JSON.stringify(this.name), journal.generationOf(this.name)];
    try {
      const json =
        result === undefined ? '' : stringifyJson(result, host.maxMessageBytes, 'result');
      const line =
        generation === 0 && !mark
          ? `[${name}${json && `,${json}`}]`
          : `{"done":${name},"generation":${generation}${mark}${json && `,"value":${json}`}}`;
      const bytes = Buffer.byteLength(line);
      if (writer.hasRoomFor(bytes)) return writer.save(line, bytes);
      throw new Error("The message's steps would hold more than maxMessageBytes in all.");
    } catch (error) {
      throw unrecoverable(
        `The step "${this.name}" ran, but its result can't be stored. ${(error as Error).message}`,
      );
    }
  }
}
