import { Kind } from '../../ledger.js';
import type { Letter } from '../redis-view.js';

/** All that Postgres, Redis and the ledgers say of one invoice. */
export class Trail {
  /** Set where its row is in Postgres, which alone says whether it was committed. */
  series: string | undefined;
  /** What its producer saw, unless that ended first. */
  outcome: Kind | undefined;
  entries = 0;
  /** For a job: the state of the record that its own id names, or `null` if that names none. */
  jobState: string | null | undefined;
  cancel: 'in doubt' | 'accepted' | 'refused' | undefined;
  readonly bookings: number[] = [];
  /** What the inbox gave each run that committed. */
  readonly results: number[] = [];
  readonly letters: Letter[] = [];

  *violations(): Generator<string> {
    const { outcome, entries, bookings, results, letters } = this;
    if (this.series === undefined) {
      if (outcome === Kind.InvoiceCommitted) yield 'a commit was undone';
      if (entries > 0) yield 'sent without a commit';
      if (bookings.length > 0) yield 'an effect without a commit';
      return;
    }
    if (outcome === Kind.InvoiceRolledBack) yield 'a rollback was committed';
    if (entries === 0) yield 'no entry';
    if (entries > 1) yield 'two entries';
    const isCancelled = this.jobState === 'cancelled';
    if (bookings.length === 0 && letters.length === 0 && !isCancelled) yield 'no effect';
    if (bookings.length > 1) yield 'two effects';
    if (results.some((result) => !bookings.includes(result))) yield 'a wrong stored result';
    if (letters.length > 1) yield 'two dead letters';
    if (this.jobState === null) yield 'an own id names no job';
    if (this.cancel === 'accepted' && !isCancelled) yield 'a cancelled job went on';
    if (isCancelled && (this.cancel ?? 'refused') === 'refused')
      yield 'a job was cancelled unasked';
  }
}
