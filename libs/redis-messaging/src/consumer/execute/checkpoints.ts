import { hash } from 'node:crypto';
import type { Eventually } from '../../async/eventually.js';
import { WaitGroup } from '../../async/wait-group.js';
import { isOwnError, UnrecoverableError } from '../../errors.js';
import type { Delivery } from '../../store/delivery.js';
import { Denial } from '../../store/denial.js';
import type { FencedWrite } from '../../store/scripts/write-journal.js';
import { Journal, type StepRecord } from '../../wire/journal.js';
import { errorOf, type RunHost } from './run-host.js';
import type { Run } from './run.js';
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

/** What all kinds of step share in one run of one message: its journal, their names, their order and the fence. */
export class Checkpoints {
  readonly journal: Journal;
  /** Takes the place of `complete` in a run that undoes. */
  reach: ((checkpoint: Checkpoint<unknown>) => Promise<void>) | undefined;
  /** How often a checkpoint has been called. */
  calls = 0;
  /** The names of the steps whose own code is running. */
  readonly running = new Set<string>();
  private readonly claimed = new Set<string>();
  private readonly sequencer = new Sequencer();
  private unresolved = 0;
  private uninterruptedCalls = 0;
  /** The bytes of the lines that are on their way to the journal. */
  private savingBytes = 0;
  private isFenced: boolean;

  /** @param scope What makes a step's key unique: the stream's key, the group and the message's id. */
  constructor(
    readonly host: RunHost,
    readonly run: Run,
    readonly delivery: Delivery,
    readonly scope: readonly string[],
  ) {
    this.journal = new Journal(delivery.steps);
    this.isFenced = this.journal.hasUndo;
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
      this.activity.end();
    }
  }

  /** A step's idempotency key. It changes each time that the step has been undone. */
  keyOf(name: string): string {
    const generation = this.journal.generationOf(name);
    const parts = generation === 0 ? [...this.scope, name] : [...this.scope, name, generation];
    return hash('sha256', JSON.stringify(parts)).slice(0, 32);
  }

  /** Calls a step's action or its undo, with its key. */
  call(name: string, action: (key: string) => unknown): Promise<unknown> {
    const key = this.keyOf(name);
    const isRepeat = this.journal.generationOf(name) > 0;
    return callInsideStep(() =>
      isRepeat ? inRepeatedStep(this, key, () => action(key)) : action(key),
    );
  }

  /**
   * Records that a step is about to begin, and that this run still holds the message. Until a
   * message has a step with an undo, there is nothing for that to protect, and it costs nothing.
   */
  begin(name: string, hasUndo: boolean): Promise<unknown> | undefined {
    if (!hasUndo && !this.isFenced) return undefined;
    const unrecorded = this.isFenced ? [] : [...this.running];
    this.isFenced = true;
    return Promise.all([
      ...unrecorded.map((each) => this.writeBegin(each, false)),
      this.writeBegin(name, hasUndo),
    ]);
  }

  /** A step that threw and has no undo counts as never begun. */
  async retract(name: string): Promise<void> {
    if (!this.isFenced || this.journal.steps.get(name)?.generation !== undefined) return;
    await this.write({ kind: 'threw', name: JSON.stringify(name) }).catch(() => undefined);
  }

  /** Throws, and stops the run, where the message is no longer its own or has been cancelled. */
  async write(write: FencedWrite): Promise<void> {
    const lines = await this.host.writeJournal(this.delivery, write);
    if (typeof lines === 'string') return this.journal.read(lines);
    const error = errorOf(lines);
    if (lines !== Denial.UNDO_UNFINISHED) this.run.abort(error);
    throw error;
  }

  /** Stores a line whoever holds the message, since it tells of something that has happened. */
  async save(line: string, bytes: number = 0): Promise<void> {
    this.savingBytes += bytes;
    await this.host.saveStep(this.delivery, `${line}\n`);
    this.savingBytes -= bytes;
    this.journal.add(line);
  }

  hasRoomFor(bytes: number): boolean {
    return this.journal.bytes + this.savingBytes + bytes <= this.host.maxMessageBytes;
  }

  /** Redis stores the outcome of a wait before this process can measure it. */
  checkSize(name: string): void {
    if (this.hasRoomFor(0)) return;
    throw new UnrecoverableError(
      `With the outcome of "${name}", the message's steps hold more than maxMessageBytes in all. Send references, and not the data.`,
    );
  }

  async uninterrupted<T>(action: () => T): Promise<Awaited<T>> {
    this.uninterruptedCalls++;
    try {
      return await this.activity.during(callInsideStep(action));
    } finally {
      this.uninterruptedCalls--;
    }
  }

  checkRunning(): void {
    if (this.run.abortedBy) throw this.run.abortedBy;
    if (!this.run.hasReturned) return;
    throw new UnrecoverableError(
      'A step or a wait was called after its handler had finished. Await every step.',
    );
  }

  private writeBegin(name: string, hasUndo: boolean): Promise<void> {
    const { journal } = this;
    const known = journal.steps.get(name);
    if (known && (!hasUndo || known.generation !== undefined)) return this.write({ kind: 'check' });
    const generation = hasUndo ? journal.generationOf(name) : undefined;
    return this.write({
      kind: 'begin',
      name: JSON.stringify(name),
      generation,
      isFirst: !journal.hasUndo,
    });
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
