import { hash } from 'node:crypto';
import { UnrecoverableError } from '../../errors.js';
import { callable, literal } from '../../options/checks.js';
import { parseJson } from '../../wire/parse-json.js';
import { stringifyJson } from '../../wire/stringify-json.js';

/** A value as it reads back from JSON: a `Date` has become text. */
export type Stored<T> = T extends { toJSON(): infer Json }
  ? Json
  : T extends object
    ? { [Key in keyof T]: Stored<T[Key]> }
    : T;

export interface StepStore {
  /** What makes a step's key unique: the stream's key, the group and the message's id. */
  readonly scope: readonly string[];
  /** The lines of earlier runs: `[name]` or `[name, result]`, as JSON, one for each step. */
  readonly earlier: string;
  readonly maxBytes: number;
  /** Throws once the run has been told to stop. */
  checkRunning(): void;
  save(line: string): Promise<void>;
}

const MAX_STEPS = 1000;

/** The steps of one run of one message. */
export class Steps {
  private readonly results = new Map<string, unknown>();
  private readonly begun = new Set<string>();
  private bytes: number;

  constructor(private readonly store: StepStore) {
    this.bytes = Buffer.byteLength(store.earlier);
    // Backwards, so that of two runs which overlapped and both saved a step, the first one counts.
    for (const line of store.earlier.split('\n').filter(Boolean).reverse()) this.remember(line);
  }

  async run(stepName: string, action: (key: string) => unknown): Promise<unknown> {
    const name = literal(stepName, 'ctx.step: the name');
    callable(action, 'ctx.step: the second argument');
    if (this.begun.has(name)) {
      throw new UnrecoverableError(
        `The step "${name}" was used twice in one run, and the second would be skipped. Give each step its own name.`,
      );
    }
    if (this.begun.size >= MAX_STEPS) {
      throw new UnrecoverableError(
        `A message can have ${MAX_STEPS} steps. Split the work into more messages.`,
      );
    }
    this.store.checkRunning();
    this.begun.add(name);
    if (!this.results.has(name)) await this.perform(name, action);
    return this.results.get(name);
  }

  private async perform(name: string, action: (key: string) => unknown): Promise<void> {
    const key = hash('sha256', JSON.stringify([...this.store.scope, name]));
    let result: unknown;
    try {
      result = await action(key.slice(0, 32));
    } catch (error) {
      this.begun.delete(name);
      throw error;
    }
    const line = this.lineOf(name, result);
    await this.store.save(`${line}\n`);
    this.remember(line);
  }

  /** A retry would repeat the side effect only to fail here again, so this failure is final. */
  private lineOf(name: string, result: unknown): string {
    try {
      const json =
        result === undefined ? '' : `,${stringifyJson(result, this.store.maxBytes, 'result')}`;
      const line = `[${JSON.stringify(name)}${json}]`;
      this.bytes += Buffer.byteLength(line);
      if (this.bytes <= this.store.maxBytes) return line;
      throw new Error("The message's steps would hold more than maxMessageBytes in all.");
    } catch (error) {
      throw new UnrecoverableError(
        `The step "${name}" ran, but its result can't be stored. ${(error as Error).message}`,
      );
    }
  }

  private remember(line: string): void {
    const [name, result] = parseJson(line) as [string, unknown];
    this.results.set(name, result);
  }
}
