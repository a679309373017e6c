import { ownCodeOf, unrecoverable } from '../errors.js';
import type { Caught } from '../wire/journal-lines.js';
import { describeThrown } from '../wire/thrown.js';

const MAX_CAUGHT = 1000;

/** The errors that one run's steps have given its handler. */
export class StepErrors {
  private readonly all: (Omit<Caught, 'error'> & { readonly error: unknown })[] = [];
  private readonly counts = new Map<string, number>();
  /** How many of the errors in `all` the handler has caught and continued from. */
  private caughtCount = 0;

  get names(): Iterable<string> {
    return this.counts.keys();
  }

  countOf(name: string): number {
    return this.counts.get(name) ?? 0;
  }

  has(error: unknown): boolean {
    return this.all.some((each) => each.error === error);
  }

  /**
   * Whether the handler has an uncaught error other than `error`. Two steps can throw the same
   * object, so two uncaught errors always count.
   */
  hasUncaughtBesides(error: unknown): boolean {
    const uncaught = this.all.slice(this.caughtCount);
    return uncaught.length > 1 || uncaught.some((each) => each.error !== error);
  }

  add(name: string, error: unknown, after: string | undefined): void {
    const call = this.countOf(name);
    this.counts.set(name, call + 1);
    this.all.push({ caught: name, call, after, error });
  }

  /**
   * Notes that the step `next` is about to begin, and returns the errors that now count as caught.
   * Calling the failed step again is only another attempt, unless the step has used up its retries.
   */
  goOnTo(next: string): Caught[] {
    const from = this.caughtCount;
    const isRetry = this.all
      .slice(from)
      .every(({ caught, error }) => caught === next && ownCodeOf(error) !== 'STEP_FAILED');
    if (isRetry) return [];
    if (this.all.length > MAX_CAUGHT) {
      throw unrecoverable(
        `A handler can go on from ${MAX_CAUGHT} errors of its steps. Give the step "retries", or catch the error inside it.`,
      );
    }
    this.caughtCount = this.all.length;
    return this.caught(from);
  }

  /** The errors that the handler has caught and continued from. */
  caught(from: number = 0): Caught[] {
    return this.all
      .slice(from, this.caughtCount)
      .map((each) => ({ ...each, error: describeThrown(each.error) }));
  }
}
