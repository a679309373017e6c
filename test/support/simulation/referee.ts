import type { Journal } from '../../../libs/redis-messaging/src/wire/journal.js';
import { clock } from './clock.js';

/** Something that decided a handler's path. */
export interface Choice {
  readonly at: string;
  readonly outcome: string;
  /** The step whose error the handler caught. */
  readonly caught?: string | undefined;
  /** It rests on a wait or a child, which a redrive may run again. */
  readonly mayReopen?: boolean;
}

/** One call of a provider: an attempt of a step, or a child. */
export interface Attempt {
  readonly name: string;
  readonly key: string;
  readonly hasUndo: boolean;
  readonly isInner: boolean;
  readonly isChild: boolean;
  /** The key of the step with an undo that it is inside. */
  outerKey?: string | undefined;
  /** The choices that led to it. */
  path: readonly Choice[];
  /** The first attempts of other steps in its run that had no answer yet when it began. */
  beside?: Attempt[];
  hasAnswered?: boolean;
  hasActed?: boolean;
  /** It threw by itself, in time for its step to hear of that. */
  hasThrown?: boolean;
}

export type Decider = 'handler' | 'outside' | 'person';

/** Sees what the handler and the providers see, and notes each rule that is broken. */
export class Referee {
  readonly faults: string[] = [];
  readonly log: string[] = [];
  /** Who has decided to undo the message. */
  readonly deciders = new Set<Decider>();
  private readonly attempts: Attempt[] = [];
  /** Those made in a checked message. Later runs are bound by their paths. */
  private binding: Attempt[] = [];
  private readonly undoneKeys = new Set<string>();
  private readonly values = new Map<string, unknown>();
  private readonly outerKeys = new Map<string, string>();
  private run = { from: 0, isCancelled: false, isUndoing: false, stored: [''] };
  private unreached: string[] = [];

  /** @param isStable Whether the message's program is the same in every run. */
  constructor(private readonly isStable: boolean) {}

  note(event: string) {
    this.log.push(`${clock.now} ${event}`);
  }

  check(holds: unknown, fault: string) {
    if (holds) return;
    this.faults.push(fault);
    this.note(`FAULT: ${fault}`);
  }

  runBegins(journal: Journal, isCancelled: boolean) {
    const stored = [...journal.steps.keys()];
    const isUndoing = journal.decision !== undefined;
    this.run = { from: this.attempts.length, isCancelled, isUndoing, stored };
    this.unreached = this.binding
      .filter(({ name, isInner }) => !isInner && stored.includes(name))
      .map(({ name }) => name);
  }

  runEnds(journal: Journal) {
    if (journal.version !== undefined) this.binding.push(...this.attempts.slice(this.run.from));
  }

  reaches(name: string) {
    this.unreached = this.unreached.filter((each) => each !== name);
  }

  nests(name: string, outerKey: string) {
    this.outerKeys.set(name, outerKey);
  }

  gets(name: string, value: unknown) {
    if (!this.values.has(name) && !this.run.isUndoing) this.values.set(name, value);
    this.check(
      !this.values.has(name) || this.values.get(name) === value,
      `${name} had another outcome in an earlier run`,
    );
  }

  fails(error: unknown) {
    const { code, message } = error as { code?: string; message: string };
    const isChange = code === 'STEPS_CHANGED' || /without reaching it/.test(message);
    this.check(!this.isStable || !isChange, 'an unchanged program got STEPS_CHANGED');
    this.check(code !== 'HANDLER_TIMEOUT', 'a run hung');
  }

  attempt(attempt: Attempt) {
    const { name, key, path, isInner } = attempt;
    this.note(`call ${name} ${key.slice(0, 4)}`);
    this.check(!this.run.isCancelled, `${name} began in a cancelled message`);
    this.check(!this.run.isUndoing, `${name} began while the message was being undone`);
    this.check(!this.undoneKeys.has(key), `${name} was called under a key that was undone`);
    this.check(
      !this.inEffect.some((each) => each.name === name && each.key !== key),
      `${name} was called under a second key`,
    );
    this.check(
      isInner || this.run.stored.includes(name) || this.unreached.length === 0,
      `${name} began while ${this.unreached[0]} was unreached`,
    );
    for (const earlier of this.binding.flatMap((each) => each.path)) {
      if (earlier.mayReopen && !this.isStable) continue;
      this.check(earlier.caught !== name, `${name} was called after its error was gone on from`);
      const isOther = path.some(
        ({ at, outcome }) => at === earlier.at && outcome !== earlier.outcome,
      );
      this.check(!this.isStable || !isOther, `${earlier.at} went another way in an earlier run`);
    }
    attempt.outerKey = this.outerKeys.get(name);
    attempt.beside = this.attempts
      .slice(this.run.from)
      .filter(
        (each) =>
          !each.hasAnswered && each === this.attempts.find((first) => first.key === each.key),
      );
    this.attempts.push(attempt);
    return attempt;
  }

  undoBegins(name: string, key: string) {
    this.note(`undo ${name} ${key.slice(0, 4)}`);
    this.check(this.deciders.size > 0, `${name} was undone with no decision`);
    const first = this.attempts.findIndex((each) => each.key === key);
    if (first < 0 || this.deciders.has('person')) return;
    for (const later of [...this.attempts[first]!.beside!, ...this.attempts.slice(first)]) {
      const isPassed = later.isChild
        ? !later.hasActed
        : later.hasThrown && this.deciders.has('handler');
      this.check(
        later.hasUndo || later.outerKey || isPassed,
        `${name} was undone under ${later.name}`,
      );
    }
  }

  undoEnds(name: string, key: string) {
    for (const each of [
      { name, key },
      ...this.attempts.filter(({ outerKey }) => outerKey === key),
    ]) {
      this.undoneKeys.add(each.key);
      this.values.delete(each.name);
    }
  }

  /** After a decision, or a stop that is blamed on a wait or a child, a message may take another path. */
  redrives({ decision, steps }: Journal, isBlamed: boolean) {
    if (!decision && !isBlamed) return;
    for (const { name, wait, children } of steps.values())
      if (wait ?? children) this.values.delete(name);
    this.binding = this.binding.flatMap((attempt) => {
      const isGone =
        decision && (attempt.hasThrown || attempt.hasUndo || attempt.outerKey || attempt.isChild);
      const end = attempt.path.findIndex(({ mayReopen }) => mayReopen);
      const path = end < 0 ? attempt.path : attempt.path.slice(0, end);
      // What lies beside or behind a step that starts afresh need not be reached.
      return isGone ? [] : { ...attempt, path, isInner: true };
    });
  }

  endsCancelled() {
    const left = this.inEffect.find(({ hasUndo }) => hasUndo);
    this.check(!left, `${left?.name} was not undone, and there is no dead letter`);
  }

  private get inEffect() {
    return this.attempts.filter(({ hasActed, key }) => hasActed && !this.undoneKeys.has(key));
  }
}
