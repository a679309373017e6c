import type { Eventually } from '../../../async/eventually.js';
import { WaitGroup } from '../../../async/wait-group.js';
import { isOwnError, UnrecoverableError } from '../../../errors.js';
import type { Delivery } from '../../../store/delivery.js';
import { Journal, type StepRecord } from '../../../wire/journal.js';
import type { StreamHandlerDefinition } from '../../handler-definition.js';
import { JournalWriter } from './journal-writer.js';
import type { RunHost } from '../run-host.js';
import type { Run } from '../run.js';
import { Sequencer } from './sequencer.js';
import { callInsideStep, inRepeatedStep } from './step-scope.js';
/** A step, a wait or a set of children, as one run calls it. */
export interface Checkpoint<T> {
  readonly name: string;
  readonly isWait: boolean;
  readonly undo?: ((step: StepRecord, key: string) => unknown) | undefined;
  /** Resolves once the journal has its outcome, which an earlier run may have stored. */
  complete(): Promise<void> | undefined;
  /** What the handler gets of that outcome. */
  present(step: StepRecord): Eventually<T>;
}

const MAX_STEPS = 1000;

/** What all kinds of step share in one run of one message: its journal, their names and their order. */
export class Checkpoints {
  readonly journal: Journal;
  readonly writer: JournalWriter;
  /** Takes the place of `complete` in a run that undoes. */
  reach: ((checkpoint: Checkpoint<unknown>) => Promise<void>) | undefined;
  /** How often a checkpoint has been called. */
  calls = 0;
  /** How many outcomes the handler has been given. */
  handedOver = 0;
  /** The names of the steps whose own code is running. */
  readonly running = new Set<string>();
  private readonly claimed = new Set<string>();
  private readonly sequencer = new Sequencer();
  private unresolved = 0;
  private uninterruptedCalls = 0;
  private stepErrors: Set<unknown> | undefined;

  constructor(
    readonly host: RunHost,
    readonly run: Run,
    readonly delivery: Delivery,
    handler: StreamHandlerDefinition,
  ) {
    this.journal = new Journal(delivery.steps);
    this.writer = new JournalWriter(host, run, delivery, handler, this.journal, this.running);
  }

  /** Work that the run outlasts, and that keeps it from being suspended. */
  get activity(): WaitGroup {
    return (this.run.steps ??= new WaitGroup());
  }

  /** Whether a wait could be inside a step or the like. */
  get hasCodeRunning(): boolean {
    return this.running.size + this.uninterruptedCalls > 0;
  }

  async pass<T>(checkpoint: Checkpoint<T>): Promise<T> {
    const { name } = checkpoint;
    this.claim(name);
    const wasStored = this.journal.steps.get(name)?.endedAt !== undefined;
    try {
      await (this.reach ? this.reach(checkpoint) : checkpoint.complete());
    } catch (error) {
      this.claimed.delete(name);
      this.unresolved--;
      this.handedOver++;
      throw error;
    }

    const step = this.journal.steps.get(name)!;
    this.activity.begin();
    try {
      if (wasStored || this.unresolved > 1 || this.sequencer.isBusy)
        await this.sequencer.turnOf(step.endedAt!);
      const value = checkpoint.present(step);
      return checkpoint.isWait ? await value : value;
    } finally {
      this.unresolved--;
      this.handedOver++;
      this.activity.end();
    }
  }

  /** Calls a step's action or its undo, with its key. */
  call(name: string, action: (key: string) => unknown): Promise<unknown> {
    this.run.throwIfAborted();
    const renewing = this.host.whenLeasesRenewed();
    if (renewing) return renewing.then(() => this.call(name, action));
    const key = this.writer.keyOf(name);
    const isRepeat = this.journal.generationOf(name) > 0;
    return callInsideStep(() =>
      isRepeat ? inRepeatedStep(this, key, () => action(key)) : action(key),
    );
  }

  noteStepError(error: unknown): void {
    (this.stepErrors ??= new Set()).add(error);
  }

  isStepError(error: unknown): boolean {
    return this.stepErrors?.has(error) === true;
  }

  async uninterrupted<T>(action: () => T): Promise<Awaited<T>> {
    if (this.run.isHalted) {
      // Unlike a step it must throw, so that the transaction around it ends.
      void this.run.goOnAfterHalt();
      throw this.run.abortedBy ?? new UnrecoverableError('The message has been undone.');
    }
    this.uninterruptedCalls++;
    try {
      return await this.activity.during(callInsideStep(action));
    } finally {
      this.uninterruptedCalls--;
    }
  }

  checkRunning(): void {
    this.run.throwIfAborted();
    if (!this.run.hasReturned) return;
    throw new UnrecoverableError(
      'A step or a wait was called after its handler had finished. Await every step.',
    );
  }

  private claim(name: string): void {
    if (this.claimed.has(name)) {
      throw new UnrecoverableError(
        `The step "${name}" was used twice in one run, and the second would be skipped. Give each step its own name.`,
      );
    }
    if (this.claimed.size >= MAX_STEPS) {
      throw new UnrecoverableError(
        `A message can have ${MAX_STEPS} steps. Split the work into more messages.`,
      );
    }
    this.checkRunning();
    this.claimed.add(name);
    this.unresolved++;
    this.calls++;
  }
}

/** No retry can mend a call with bad arguments. */
export function asUnrecoverable(error: unknown): never {
  const isBadCall =
    isOwnError(error) && (error.code === 'INVALID_OPTION' || error.code === 'INVALID_PAYLOAD');
  throw isBadCall ? new UnrecoverableError(error.message) : error;
}
