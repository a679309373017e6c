import { plural } from '../../../wire/format.js';
import { perform } from './perform.js';

/** The letters with these `ids`, or else all that match. */
export interface Letters {
  readonly stream: string;
  readonly group?: string | undefined;
  readonly cause?: string | undefined;
  readonly ids?: readonly string[];
}

const GONE = 'Those letters have already been redriven or discarded.';

export function redrive({ ids, ...filter }: Letters): Promise<boolean> {
  return perform({
    name: 'redrive',
    // One letter is its own count. For more, the server counts and asks.
    query: { ...filter, ids: ids?.join(), confirm: String(ids?.length === 1) },
    verb: 'Redrive',
    ifNone: ids
      ? GONE
      : "No letter here can be redriven. One can't be if its group was removed, its entry was trimmed or its parent was undone.",
    report: (done) => (done > 0 ? `Redrove ${plural(done, 'dead letter')}.` : GONE),
  });
}

export function discard({ ids, ...filter }: Letters): Promise<boolean> {
  return perform({
    name: 'discard',
    query: { ...filter, ids: ids?.join(), confirm: 'false' },
    verb: 'Discard',
    destroys: true,
    ifNone: GONE,
    report: (done) => (done > 0 ? `Discarded ${plural(done, 'dead letter')}.` : GONE),
  });
}
