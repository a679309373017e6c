import type {
  Caught,
  ChildrenEnded,
  ChildSet,
  Decision,
  Done,
  FailedAttempt,
  JournalLine,
  Woke,
} from './journal-lines.js';
import { parseJson } from './parse-json.js';
import { redriveOf } from './redrive-rules.js';
import { backoffOf, type ChildrenRecord, isBackoff, type StepRecord } from './step-record.js';

/**
 * A message's steps, as the lines of its journal add up. Runs can overlap and a write can be
 * repeated, so of two lines that say the same thing, the first counts.
 */
export class Journal {
  readonly steps = new Map<string, StepRecord>();
  /** The version under which the message began. From this line on, runs are checked for changed steps. */
  version: number | undefined;
  /** The version of a run that ended before any step was stored. */
  triedVersion: number | undefined;
  salt: string | undefined;
  /** Some of its steps or waits ran side by side. */
  isParallel = false;
  /** By the number of checkpoints called: the ms that the handler took to go on from there, though a wait was open. */
  resumedAfter: Map<number, number> | undefined;
  /** How often it has been suspended in doubt, since its last outcome. */
  doubts = 0;
  /** Set from the decision until a redrive has finished any undo that had begun. */
  decision: Decision | undefined;
  /** It was redriven, and goes forward once that undo is done. */
  isFinishingUndo = false;
  /** Whether any step of it has had an undo. */
  hasUndo = false;
  /** Whether it has begun a wait or a set of children. */
  hasWaited = false;
  /** It is a replay, and may have finished before. */
  isReplay = false;
  /** What the outcomes that stand take of `maxMessageBytes`. */
  bytes = 0;
  /** The waits whose signal could not be read, as they were before a redrive. Each looks for a replacement. */
  rereads: Map<string, StepRecord> | undefined;
  private generations: Map<string, number> | undefined;
  private causes: readonly string[] | undefined;
  /** The steps whose `required` line has come ahead of their first own line. */
  private announced: Set<string> | undefined;
  /** The step of each set of children, by the set's token. */
  private setNames: Map<string, string> | undefined;
  private position = 0;
  private redrivenAt = 0;

  constructor(lines: string = '') {
    if (lines !== '') this.read(lines);
  }

  /** Whether lines hold nothing but the results of plain steps. */
  static isPlain(lines: string): boolean {
    return !lines.startsWith('{') && !lines.includes('\n{');
  }

  /** The generation that a step has, or the least that it will have. */
  generationOf(name: string): number {
    return this.steps.get(name)?.generation ?? this.generations?.get(name) ?? 0;
  }

  /** Whether a line has told of this step, if only that it is about to begin. */
  knows(name: string): boolean {
    return this.steps.has(name) || this.announced?.has(name) === true;
  }

  /** The outcomes that stand, by name. */
  results(): Record<string, unknown> {
    const standing = [...this.steps.values()].filter(
      ({ name, endedAt, undo }) => endedAt && undo !== 'done' && !isBackoff(name),
    );
    return Object.fromEntries(
      standing.map(({ name, value, children }) => [name, children?.outcomes ?? value]),
    );
  }

  /** The steps that have an undo, and for which it is done, or is not. */
  undoable(isDone: boolean): StepRecord[] {
    return [...this.steps.values()].filter(
      ({ generation, undo }) => generation !== undefined && (undo === 'done') === isDone,
    );
  }

  /** Whether any step or wait began after this one had ended. */
  hasBegunAfter({ endedAt = Infinity }: StepRecord): boolean {
    return [...this.steps.values()].some(({ beganAt }) => beganAt > endedAt);
  }

  read(lines: string): void {
    for (const line of lines.split('\n')) if (line !== '') this.add(line);
  }

  add(text: string): void {
    const line = parseJson(text) as JournalLine;
    this.position++;
    if (Array.isArray(line))
      this.finish({ done: line[0] as string, generation: 0, value: line[1] }, text);
    else if ('done' in line) this.finish(line, text);
    else if ('version' in line) this.noteVersion(line.version);
    else if ('begin' in line) this.begin(line.begin, line.generation);
    else if ('wait' in line) this.openWait(line.wait, line.since, line.until, line.canTimeOut);
    else if ('woke' in line) this.wake(line, Buffer.byteLength(text));
    else if ('threw' in line)
      Object.assign(this.open(line.threw), { isOpen: false, threwAt: this.position });
    else if ('caught' in line) this.noteCaught(line);
    else if ('failed' in line) this.noteFailure(line);
    else if ('children' in line) this.openChildren(line);
    else if ('submitted' in line) this.markChildren(line.submitted, { isSubmitted: true });
    else if ('locked' in line) this.markChildren(line.locked, { isLocked: true });
    else if ('unlocked' in line) this.markChildren(line.unlocked, { isLocked: false });
    else if ('ended' in line) this.endChildren(line);
    else if ('joined' in line) this.join(this.open(line.joined));
    else if ('reopened' in line) this.waitAgain(line.reopened);
    else if ('optional' in line) this.open(line.optional).isOptional = true;
    else if ('required' in line) this.require(line.required);
    else if ('nested' in line) this.nest(line.nested, line.inside);
    else if ('parallel' in line) this.isParallel = true;
    else if ('tried' in line) this.triedVersion ??= line.tried;
    else if ('salt' in line) this.salt = line.salt;
    else if ('replay' in line) this.isReplay = true;
    else if ('goesOn' in line) (this.resumedAfter ??= new Map()).set(line.goesOn, line.ms);
    else if ('doubts' in line) this.doubts = line.doubts;
    else if ('blamed' in line) this.causes = line.blamed;
    else if ('undoing' in line) [this.decision, this.isFinishingUndo] = [line, false];
    else if ('undo' in line) this.open(line.undo).undo ??= 'begun';
    else if ('undone' in line) this.finishUndo(line.undone);
    else if ('redriven' in line) this.redrive();
  }

  /** A step that no run has announced may lie behind an error that was not stored, as in format 2. */
  private open(name: string): StepRecord {
    let step = this.steps.get(name);
    if (step) return step;
    const isOptional = this.version !== undefined && !this.announced?.delete(name);
    this.steps.set(name, (step = { name, beganAt: this.position, bytes: 0, isOptional }));
    return step;
  }

  private require(name: string): void {
    const step = this.steps.get(name);
    if (step) [step.isOptional, step.requiredAt] = [false, this.position];
    else (this.announced ??= new Set()).add(name);
  }

  /** A new inner step takes its outer step's generation, so its key is new in a replay too. */
  private nest(name: string, outer: string | undefined): void {
    if (outer !== undefined && !this.steps.has(name)) {
      const generation = Math.max(this.generationOf(name), this.generationOf(outer));
      (this.generations ??= new Map()).set(name, generation);
    }
    const step = this.open(name);
    step.outer = outer;
    if (outer !== undefined) step.isOptional = true;
  }

  /** The handler may now take another path, so it need not reach the steps that came after `position`. */
  private leavePath(position: number): void {
    for (const step of this.steps.values())
      if ((step.requiredAt ?? step.beganAt) > position) step.isOptional = true;
  }

  /** Until this line, a step that threw was called again. The run that writes it stores its own errors next. */
  private noteVersion(version: number): void {
    if (this.version !== undefined) return;
    this.version = version;
    for (const step of this.steps.values()) step.caught &&= undefined;
  }

  private begin(name: string, generation: number | undefined): void {
    const step = this.open(name);
    step.generation ??= generation;
    step.isOpen = true;
    step.threwAt = undefined;
    this.hasUndo ||= generation !== undefined;
  }

  private openWait(name: string, since: number, until: number, canTimeOut?: true): void {
    const earlier = this.steps.get(name);
    // A redrive of format 2 forgets more timeouts than `redriveOf` does, and the wait then begins again.
    if (earlier?.wait && earlier.endedAt! < this.redrivenAt) {
      this.forget(earlier);
      this.leavePath(earlier.endedAt!);
    }
    this.open(name).wait ??= { since, until, canTimeOut: canTimeOut === true };
    this.hasWaited = true;
  }

  private wake(line: Woke, bytes: number): void {
    const { value, damage } = (line.value === undefined && this.rereads?.get(line.woke)) || line;
    this.rereads?.delete(line.woke);
    const step = this.open(line.woke);
    if (damage && !step.endedAt) step.damage = damage;
    this.end(step, value, bytes);
  }

  /** A late result from before an undo says nothing of the step that has taken its place. */
  private finish({ done: name, generation, keepsErrors, value }: Done, text: string): void {
    if (generation !== this.generationOf(name)) return;
    const step = this.open(name);
    // The handler went on from this result. To replay the error would run its fallback as well.
    if (step.caught && !step.endedAt && !keepsErrors && this.version !== undefined) {
      step.caught = undefined;
      this.leavePath(step.beganAt);
    }
    this.end(step, value, Buffer.byteLength(text));
  }

  private end(step: StepRecord, value: unknown, bytes: number): void {
    if (step.endedAt) return;
    step.endedAt = this.position;
    step.value = value;
    this.bytes += step.bytes = bytes;
    this.doubts = 0;
  }

  private noteCaught({ caught: name, call, after, error }: Caught): void {
    const step = this.open(name);
    if (call !== (step.caught ??= []).length) return;
    // Its place is between that outcome and the next, and after any earlier error there.
    const previous = after === undefined ? 0 : (this.steps.get(after)?.endedAt ?? 0);
    step.caught.push({ error, at: previous + this.position / (this.position + 1) });
    step.threwAt ??= this.position;
    this.resetRetries(step);
  }

  private noteFailure(failed: FailedAttempt): void {
    const step = this.open(failed.failed);
    if (failed.failures <= (step.failed?.failures ?? 0)) return;
    this.resetRetries(step);
    step.failed = failed;
  }

  private resetRetries(step: StepRecord): void {
    step.failed = undefined;
    const backoff = this.steps.get(backoffOf(step.name));
    if (backoff) this.forget(backoff);
  }

  private forget({ name, bytes }: StepRecord): void {
    this.bytes -= bytes;
    this.steps.delete(name);
  }

  private openChildren(set: ChildSet): void {
    const step = this.open(set.name);
    const last = step.children;
    this.hasWaited = true;
    if (last && !last.areDue) return;
    (this.setNames ??= new Map()).set(set.children, set.name);
    step.children = {
      set,
      isSubmitted: false,
      earlier: last?.outcomes?.map((outcome) => last.lone?.get(outcome.id!) ?? outcome),
      lone: last?.lone,
      keepsCancelled: last?.keepsCancelled,
      awaitsRedriven: last?.awaitsRedriven,
      isTooLarge: last?.isTooLarge,
      bytes: last?.bytes ?? 0,
    };
  }

  private withToken(token: string): StepRecord | undefined {
    const step = this.steps.get(this.setNames?.get(token) ?? '');
    return step?.children?.set.children === token ? step : undefined;
  }

  private markChildren(token: string, marks: Partial<ChildrenRecord>): void {
    Object.assign(this.withToken(token)?.children ?? {}, marks);
  }

  private endChildren({ ended, outcomes, bytes = 0, isTooLarge }: ChildrenEnded): void {
    const [token, lone] = ended.split('/');
    const children = this.withToken(token!)?.children;
    if (children && lone && !isTooLarge) {
      (children.lone ??= new Map()).set(outcomes[0]!.id!, outcomes[0]!);
      children.bytes += bytes;
    }
    if (!children || lone || children.outcomes) return;
    children.lone = undefined;
    children.outcomes = outcomes.map((outcome, index) =>
      outcome.id ? outcome : (children.earlier?.[index] ?? outcome),
    );
    children.isTooLarge ||= isTooLarge;
    children.bytes += bytes;
  }

  private waitAgain(token: string): void {
    const step = this.withToken(token);
    if (step) this.reopen(step, { keepsCancelled: true, awaitsRedriven: true });
  }

  private join(step: StepRecord): void {
    this.end(step, undefined, step.children?.bytes ?? 0);
  }

  private finishUndo(name: string): void {
    const step = this.steps.get(name);
    if (step?.undo !== 'begun') return;
    step.undo = 'done';
    for (const inner of this.steps.values()) if (inner.outer === name) inner.undo = 'done';
    if (this.isFinishingUndo) this.redrive();
  }

  /** Forgets the steps that are to run afresh, and reopens the children that failed the message. */
  private redrive(): void {
    const steps = [...this.steps.values()];
    this.isFinishingUndo = steps.some(({ undo }) => undo === 'begun');
    if (this.isFinishingUndo) return;
    const redrive = redriveOf(steps, this.decision, this.causes ?? [], this.version !== undefined);
    let restartsAt = Infinity;
    for (const step of steps) {
      const { caught, threwAt = Infinity, endedAt = Infinity } = step;
      if (step.undo)
        (this.generations ??= new Map()).set(step.name, this.generationOf(step.name) + 1);
      this.resetRetries(step);
      if (redrive.rereads(step)) (this.rereads ??= new Map()).set(step.name, step);
      if (redrive.forgets(step)) this.forget(step);
      else if (redrive.reopens(step))
        this.reopen(step, { keepsCancelled: redrive.isKept, awaitsRedriven: false });
      else continue;
      restartsAt = Math.min(restartsAt, caught?.[0]?.at ?? Infinity, threwAt, endedAt);
    }
    this.leavePath(restartsAt);
    // News of their end may have been dropped while the message was a dead letter.
    for (const { children } of steps) if (children) children.isSubmitted = false;
    this.redrivenAt = this.position;
    this.decision = undefined;
    this.causes = undefined;
  }

  private reopen(
    step: StepRecord,
    how: Pick<ChildrenRecord, 'keepsCancelled' | 'awaitsRedriven'>,
  ): void {
    this.bytes -= step.bytes;
    Object.assign(step, { endedAt: undefined, bytes: 0 });
    Object.assign(step.children!, { areDue: true, ...how });
  }
}

/** For showing a letter, which another program may have written or damaged. Lines that can't be read give an empty journal. */
export function journalToShow(lines: string): Journal {
  try {
    return new Journal(lines);
  } catch {
    return new Journal();
  }
}
