import { plural } from '../../../wire/format.js';
import type { Query } from '../api.js';
import { perform } from './perform.js';

/** The letters with these `ids`, or else all that match. */
export interface Letters {
  readonly stream: string;
  readonly group?: string | undefined;
  readonly cause?: string | undefined;
  readonly unsettled?: string | undefined;
  readonly ids?: readonly string[];
}

const GONE = 'Those letters have already been redriven or discarded.';

export function redrive(letters: Letters): Promise<boolean> {
  // One letter is its own count. For more, the server counts and asks.
  return sendBack(letters, 'Redrive', letters.ids?.length !== 1);
}

/** A redrive of letters whose steps still stand. It always asks, since the question says what would run. */
export function goOn(letters: Letters, verb: string = 'Go on'): Promise<boolean> {
  return sendBack(letters, verb, true);
}

export function undo(letters: Letters): Promise<boolean> {
  return perform({
    name: 'discard',
    query: { ...queryOf(letters), undo: 'true', confirm: 'false' },
    verb: 'Undo',
    destroys: true,
    ifNone: GONE,
    report: (done) =>
      done > 0 ? `Undoing ${plural(done, 'message')}. An undo that fails comes back here.` : GONE,
  });
}

export function discard(letters: Letters): Promise<boolean> {
  return perform({
    name: 'discard',
    query: { ...queryOf(letters), confirm: 'false' },
    verb: 'Discard',
    destroys: true,
    ifNone: GONE,
    report: (done) => (done > 0 ? `Discarded ${plural(done, 'dead letter')}.` : GONE),
  });
}

function sendBack(letters: Letters, verb: string, asks: boolean): Promise<boolean> {
  return perform({
    name: 'redrive',
    query: { ...queryOf(letters), confirm: String(!asks) },
    verb,
    ifNone: letters.ids
      ? GONE
      : "No letter here can be redriven. A letter can't be if its group was removed, its entry was trimmed or its parent was undone.",
    report: (done) =>
      done > 0
        ? `Redrove ${plural(done, 'dead letter')}. Any that fail again come back here.`
        : GONE,
  });
}

function queryOf({ ids, ...filter }: Letters): Query {
  return { ...filter, ids: ids?.join() };
}
