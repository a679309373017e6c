import { isObject, mustBe } from '../options/checks.js';
import { Journal } from '../wire/journal.js';
import { stringifyJson } from '../wire/stringify-json.js';

/** What Redis would keep of a message for its next run. */
export interface StoredMessage {
  readonly id: string;
  /** Its journal. */
  readonly lines: string;
  /** Whether a run of it has failed. */
  readonly hasRun: boolean;
}

/** Outcomes by name, as JSON. `''` stands for `undefined`. */
export type Outcomes = ReadonlyMap<string, string>;

/** The `steps` option of `deliver`, split into its two kinds. */
export interface GivenSteps {
  /** The message whose `steps` they are, if an earlier `deliver` returned them. */
  readonly earlier?: StoredMessage;
  /** The outcomes that the test wrote itself. */
  readonly written: Outcomes;
}

const returned = new WeakMap<symbol, { message: StoredMessage; shown: Outcomes }>();

/** Marks `steps` as those of a message. A spread copies the mark, and `toEqual` ignores it, since its value is `undefined`. */
export function markSteps(
  steps: Record<string, unknown>,
  message: StoredMessage,
): Record<string, unknown> {
  const mark = Symbol('message');
  returned.set(mark, { message, shown: outcomesIn(steps) });
  return { ...steps, [mark]: undefined };
}

export function givenSteps(steps: unknown, where: string): GivenSteps {
  if (!isObject(steps)) throw mustBe('an object of results, by step', steps, where);
  const all = outcomesIn(steps);
  const mark = Object.getOwnPropertySymbols(steps).findLast((each) => returned.has(each));
  if (!mark) return { written: all };

  const { message, shown } = returned.get(mark)!;
  const journal = new Journal(message.lines);
  const isEdited = Object.keys(journal.results()).some((name) => all.get(name) !== shown.get(name));
  if (!isEdited) {
    const added = [...all].filter(([name, json]) => shown.get(name) !== json);
    return { earlier: message, written: new Map(added) };
  }
  // No journal can lose or change a result, so all of these count as the test's own.
  const { version } = journal;
  const lines = version === undefined ? '' : `${JSON.stringify({ version })}\n`;
  return { earlier: { ...message, lines }, written: all };
}

function outcomesIn(steps: object): Outcomes {
  return new Map(
    Object.entries(steps).map(([name, value]) => [
      name,
      value === undefined ? '' : stringifyJson(value, Infinity, 'step'),
    ]),
  );
}
