import { UnrecoverableError } from '../../../errors.js';
import { callable, checkObject, literal } from '../../../options/checks.js';
import type { StepRecord } from '../../../wire/journal.js';
import { stringifyJson } from '../../../wire/stringify-json.js';
import type { Checkpoint, Checkpoints } from './checkpoints.js';

/** One call of `ctx.step`. */
export class Step implements Checkpoint<unknown> {
  readonly name: string;
  readonly isWait = false;
  readonly undo: Checkpoint<unknown>['undo'];
  private readonly action: (key: string) => unknown;

  constructor(
    private readonly checkpoints: Checkpoints,
    stepName: unknown,
    action: unknown,
    options: unknown,
  ) {
    this.name = literal(stepName, 'ctx.step: the name');
    this.action = callable(action, 'ctx.step: the second argument');
    const undo =
      options === undefined ? undefined : checkObject({ undo: callable }, options, 'ctx.step').undo;
    this.undo = undo && ((step, key) => undo(step.value, key));
  }

  complete(): Promise<void> | undefined {
    const stored = this.checkpoints.journal.steps.get(this.name);
    // A deploy may have given an undo to a step that has finished.
    const isComplete = stored?.endedAt && (!this.undo || stored.generation !== undefined);
    return isComplete ? undefined : this.perform(stored?.endedAt !== undefined);
  }

  present({ value }: StepRecord): unknown {
    return value;
  }

  private async perform(hasFinished: boolean): Promise<void> {
    const { checkpoints, name } = this;
    checkpoints.activity.begin();
    try {
      const begun = checkpoints.writer.begin(name, this.undo !== undefined);
      if (begun) await begun;
      if (!hasFinished) await this.save(await this.act());
    } finally {
      checkpoints.activity.end();
    }
  }

  private async act(): Promise<unknown> {
    const { checkpoints, name } = this;
    checkpoints.running.add(name);
    try {
      return await checkpoints.call(name, this.action);
    } catch (error) {
      checkpoints.noteStepError(error);
      await checkpoints.writer.retract(name);
      throw error;
    } finally {
      checkpoints.running.delete(name);
    }
  }

  /** A retry would repeat the side effect only to fail here again, so this failure is final. */
  private save(result: unknown): Promise<void> {
    const { journal, host } = this.checkpoints;
    const [name, generation] = [JSON.stringify(this.name), journal.generationOf(this.name)];
    try {
      const json =
        result === undefined ? '' : stringifyJson(result, host.maxMessageBytes, 'result');
      const line =
        generation === 0
          ? `[${name}${json && `,${json}`}]`
          : `{"done":${name},"generation":${generation}${json && `,"value":${json}`}}`;
      const bytes = Buffer.byteLength(line);
      if (this.checkpoints.writer.hasRoomFor(bytes))
        return this.checkpoints.writer.save(line, bytes);
      throw new Error("The message's steps would hold more than maxMessageBytes in all.");
    } catch (error) {
      throw new UnrecoverableError(
        `The step "${this.name}" ran, but its result can't be stored. ${(error as Error).message}`,
      );
    }
  }
}
