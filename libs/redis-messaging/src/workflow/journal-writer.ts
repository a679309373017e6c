import { Deferred } from '../async/deferred.js';
import { WaitGroup } from '../async/wait-group.js';
import type { Run } from '../consumer/execute/run.js';
import type { StreamHandlerDefinition } from '../consumer/handler-definition.js';
import { unrecoverable } from '../errors.js';
import type { Delivery } from '../store/delivery.js';
import { Denial } from '../store/denial.js';
import type { FencedWrite, Wait } from '../store/run-writes.js';
import type { JournalLine } from '../wire/journal-lines.js';
import type { Journal } from '../wire/journal.js';
import { errorOf, type WorkflowHost } from './host.js';
import { StepKeys } from './step-keys.js';

/** Adds one run's lines to its message's journal, both in Redis and in memory. */
export class JournalWriter {
  /** The keys are loaded by the time that `begin`, `write` or `checkWaits` resolves. */
  readonly keys: StepKeys;
  /** The bytes of the lines that are on their way to the journal. */
  private savingBytes = 0;
  private isFenced: boolean;
  /** The steps whose begin line this run wrote. */
  private ownBegins: Set<string> | undefined;
  /** Lines to send with the next write. If `areNotesDue`, no step may begin until they are sent. */
  private notes = '';
  private areNotesDue = false;
  private sendingNotes: Promise<void> | undefined;
  private readonly saves = new WaitGroup();
  private checking: Promise<unknown> | undefined;

  /** @param running The names of the steps that are in flight. */
  constructor(
    private readonly host: WorkflowHost,
    private readonly run: Run,
    private readonly delivery: Delivery,
    private readonly handler: StreamHandlerDefinition,
    private readonly journal: Journal,
    private readonly running: ReadonlySet<string>,
  ) {
    this.isFenced = journal.hasUndo;
    this.keys = new StepKeys(host, handler, delivery, journal);
  }

  /** Adds a line without a round trip. It is sent with the next write. */
  note(line: JournalLine): void {
    const text = JSON.stringify(line);
    this.journal.add(text);
    this.notes += `${text}\n`;
  }

  /** Like `note`, for a line that Redis must have before any step begins. */
  noteFirst(line: JournalLine): void {
    this.note(line);
    this.areNotesDue = true;
  }

  /**
   * Records that a step is about to begin, and checks that this run still holds the message. That
   * only matters once the message has a step with an undo, so until then no begin line is written.
   */
  begin(name: string, hasUndo: boolean): Promise<unknown> | undefined {
    if (!hasUndo && !this.isFenced) return this.sendDueNotes() ?? this.keys.load();
    const unrecorded = this.isFenced ? [] : [...this.running].filter((each) => each !== name);
    this.isFenced = true;
    return Promise.all([
      this.sendingNotes,
      ...unrecorded.map((each) => this.writeBegin(each, false)),
      this.writeBegin(name, hasUndo),
    ]);
  }

  /**
   * Records the end of an attempt that gave no result. An attempt that timed out stays open, since
   * it may still take effect. A step also stays open if an earlier attempt of it is open.
   */
  async noteThrow(name: string, hasTimedOut: boolean): Promise<void> {
    const { isOpen, threwAt } = this.journal.steps.get(name) ?? {};
    const isOwnAttempt = this.ownBegins?.delete(name) === true;
    const isFirstThrow = !isOpen && !threwAt && this.journal.version !== undefined;
    const kind = hasTimedOut
      ? !isOpen && this.handler.kind !== 'batch' && 'begin'
      : (isOwnAttempt || isFirstThrow) && 'threw';
    // If the write is refused, the run has been stopped. The step's own error says more.
    await (kind ? this.write({ kind, name: JSON.stringify(name) }) : this.sendDueNotes())?.catch(
      () => undefined,
    );
  }

  /**
   * Checks the waits, and stores the outcomes of those that have ended. It never overlaps a save,
   * since the journal in memory must have outcomes in the same order as Redis has them.
   */
  async checkWaits(waits: () => Wait[]): Promise<void> {
    const checked = new Deferred();
    this.checking = checked.promise;
    try {
      await this.saves.idle();
      // A salt that belongs in the journal must be there before the message leaves its stream.
      const loading = this.keys.load();
      if (loading) await loading;
      // A step that begins meanwhile must wait until these notes are stored.
      if (this.areNotesDue) this.sendingNotes = checked.promise;
      const lines = await this.host.checkWaits(this.delivery, waits(), this.takeNotes());
      if (typeof lines === 'string') this.journal.read(lines);
      else this.run.abort(lines);
    } finally {
      this.checking = undefined;
      if (this.sendingNotes === checked.promise) this.sendingNotes = undefined;
      checked.resolve();
    }
  }

  /**
   * Throws and aborts the run if the run no longer holds the message, or the message was cancelled.
   */
  async write(write: FencedWrite): Promise<void> {
    const [isFirst, notes] = [!this.journal.hasUndo, this.takeNotes()];
    const loading = this.keys.load();
    if (loading) await loading;
    const { subject, isReplay } = this.keys.identity;
    const writer = { subject, isFirst, isReplay, notes };
    const lines = await this.host.writeJournal(this.delivery, { ...write, ...writer });
    if (typeof lines === 'string') return this.journal.read(lines);
    const error = errorOf(lines);
    if (lines === Denial.LOST || lines === Denial.CANCELLED) this.run.abort(error);
    throw error;
  }

  /** Stores a line in Redis as `saveLines` does, and then adds it to the journal in memory. */
  async save(line: string, bytes: number = 0): Promise<void> {
    const unsaved = (this.delivery.saves ??= new WaitGroup());
    unsaved.begin();
    this.savingBytes += bytes;
    while (this.checking) await this.checking;
    this.saves.begin();
    try {
      await this.host.saveLines(
        this.delivery,
        `${this.areNotesDue ? '' : this.takeNotes()}${line}\n`,
      );
      this.journal.add(line);
    } finally {
      this.savingBytes -= bytes;
      this.saves.end();
      unsaved.end();
    }
  }

  hasRoomFor(bytes: number): boolean {
    return this.journal.bytes + this.savingBytes + bytes <= this.host.maxMessageBytes;
  }

  /** Redis stores the outcome of a wait before this process can measure it. */
  checkSize(name: string): void {
    if (this.hasRoomFor(0)) return;
    throw unrecoverable(
      `With the outcome of "${name}", the message's steps hold more than maxMessageBytes in all. Send references, and not the data.`,
    );
  }

  private takeNotes(): string {
    const { notes } = this;
    this.notes = '';
    this.areNotesDue = false;
    return notes;
  }

  private sendDueNotes(): Promise<void> | undefined {
    if (!this.areNotesDue) return this.sendingNotes;
    const sending = this.write({ kind: 'check' }).finally(() => {
      if (this.sendingNotes === sending) this.sendingNotes = undefined;
    });
    return (this.sendingNotes = sending);
  }

  private writeBegin(name: string, hasUndo: boolean): Promise<void> {
    const { isOpen, threwAt, generation } = this.journal.steps.get(name) ?? {};
    if (generation !== undefined || (isOpen && !threwAt && !hasUndo))
      return this.write({ kind: 'check' });
    if (!hasUndo && !isOpen) (this.ownBegins ??= new Set()).add(name);
    return this.write({
      kind: 'begin',
      name: JSON.stringify(name),
      generation: hasUndo ? this.journal.generationOf(name) : undefined,
      hasThrown: threwAt !== undefined,
    });
  }
}
