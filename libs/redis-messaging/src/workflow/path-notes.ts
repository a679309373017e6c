import type { Journal } from '../wire/journal.js';
import type { JournalWriter } from './journal-writer.js';
import { StepErrors } from './step-errors.js';

/**
 * Writes the journal lines that later runs need to follow this run's path through the handler, and
 * to detect that the steps have changed.
 */
export class PathNotes {
  /** Whether the handler has called a checkpoint while another was open. */
  isParallel = false;
  private errors: StepErrors | undefined = undefined;

  /** @param staysPlain Set for a batch. Its journals keep to format 2 until `beginChecking`. */
  constructor(
    private readonly journal: Journal,
    private readonly writer: JournalWriter,
    private readonly staysPlain: boolean,
  ) {}

  errorsOf(name: string): number {
    return this.errors?.countOf(name) ?? 0;
  }

  isStepError(error: unknown): boolean {
    return this.errors?.has(error) === true;
  }

  hasErrorBesides(error: unknown): boolean {
    return this.errors?.hasUncaughtBesides(error) === true;
  }

  /** @param after The latest outcome that the handler had been given. */
  noteError(name: string, error: unknown, after: string | undefined): void {
    (this.errors ??= new StepErrors()).add(name, error, after);
  }

  /** Gives the journal its version line, from which on every run is checked for changed steps. */
  beginChecking(version: number, called: Iterable<string>, unreached: Iterable<string> = []): void {
    const { writer } = this;
    if (this.isChecking) return;
    writer.noteFirst({ version });
    for (const name of [...called, ...(this.errors?.names ?? [])]) this.announce(name);
    for (const name of unreached) writer.note({ optional: name });
    for (const line of this.errors?.caught() ?? []) writer.note(line);
    if (this.isParallel) writer.note({ parallel: true });
  }

  /** The handler is starting `name`, so it has caught its earlier errors. This records them. */
  noteGoingOn(name: string): void {
    const caught = this.errors?.goOnTo(name);
    if (!caught || this.isMute) return;
    for (const line of caught) {
      if (this.journal.steps.get(line.caught)?.caught?.[line.call]) continue;
      if (this.isChecking) this.writer.noteFirst(line);
      else this.writer.note(line);
    }
  }

  /**
   * A step that `isNested` is noted as optional, since no run reaches it once the outer step has
   * finished.
   */
  noteStart(name: string, isNested: boolean): void {
    const { journal, writer } = this;
    if (this.isChecking && this.isParallel && !journal.isParallel) writer.note({ parallel: true });
    if (!isNested) this.announce(name);
    else if (!this.isMute && !journal.steps.get(name)?.isOptional) writer.note({ optional: name });
  }

  /** @param inside The step with an undo inside which the handler has called `name`, if any. */
  notePlace(name: string, inside: string | undefined): void {
    if (this.journal.steps.get(name)?.outer !== inside) this.writer.note({ nested: name, inside });
  }

  /** Whether a step's result must leave its stored errors as they are. */
  keepsErrors(name: string, isLate: boolean): boolean {
    return (isLate || this.errorsOf(name) > 0) && !this.isMute;
  }

  /** The handler has reached a step outside any other, so later runs must reach it too. */
  noteReached(name: string): void {
    if (this.journal.steps.get(name)?.isOptional) this.writer.note({ required: name });
  }

  private announce(name: string): void {
    if (this.isChecking && !this.journal.knows(name)) this.writer.note({ required: name });
  }

  private get isChecking(): boolean {
    return this.journal.version !== undefined;
  }

  private get isMute(): boolean {
    return this.staysPlain && !this.isChecking;
  }
}
