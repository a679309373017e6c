import { CauseLabel, causeOf } from './cause.js';
import { briefly, type Failure } from './failure.js';

/** An error, and how many errors of its cause it stands for. */
export type CountedError = readonly [error: Failure, count: number];

interface CauseCount {
  count: number;
  /** By their text. */
  readonly examples: Map<string, Failure>;
}

/** Errors of further causes are not counted. */
const MAX_CAUSES = 200;
/** As many as a `CauseLabel` can use. */
const EXAMPLES = 3;

/** Counts errors by their cause. */
export class ErrorTally {
  private readonly causes = new Map<string, CauseCount>();

  constructor(errors: Iterable<CountedError> = []) {
    for (const [error, count] of errors) this.add(error, count);
  }

  add(error: Failure, count: number = 1): void {
    const brief = briefly(error);
    const text = JSON.stringify(brief);
    const { id } = causeOf('', text);
    if (this.causes.size === MAX_CAUSES && !this.causes.has(id)) return;
    const cause: CauseCount = this.causes.get(id) ?? { count: 0, examples: new Map() };
    this.causes.set(id, cause);
    cause.count += count;
    if (cause.examples.size < EXAMPLES) cause.examples.set(text, brief);
  }

  /** A few examples of each of the commonest causes. A cause's first example has its whole count. */
  top(causes: number): CountedError[] {
    return [...this.causes.values()]
      .sort((a, b) => b.count - a.count)
      .slice(0, causes)
      .flatMap(({ count, examples }) =>
        [...examples.values()].map((error, index): CountedError => [error, index ? 0 : count]),
      );
  }

  /** The text of the commonest cause, with examples wherever its errors differ. */
  commonest(): string | undefined {
    const [first, ...others] = this.top(1).map(([error]) => causeOf('', JSON.stringify(error)));
    const label = first && new CauseLabel(first);
    for (const other of others) label!.add(other);
    return label?.toString();
  }
}
