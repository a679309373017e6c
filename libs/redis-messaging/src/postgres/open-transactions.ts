import { performance } from 'node:perf_hooks';

const MIN_PAUSE_MS = 1;
const MAX_PAUSE_MS = 50;
/** Past either limit, a transaction's rows wait for the ordinary poll. */
const MAX_AGE_MS = 600_000;
const MAX_COUNT = 1000;

/**
 * This process's transactions that have added a row and may still be open. No library tells of a
 * commit in one way, and `LISTEN` fails behind PgBouncer, so the relay polls quickly for their end.
 */
export class OpenTransactions {
  /** When each last added a row, the most recent last. */
  private readonly addedAt = new Map<string, number>();

  get ids(): string[] {
    return [...this.addedAt.keys()];
  }

  /** How soon to look again. Most transactions commit right after their add. */
  get pause(): number {
    const newest = Math.max(...this.addedAt.values());
    if (newest === -Infinity) return Infinity;
    return Math.min(Math.max((performance.now() - newest) / 2, MIN_PAUSE_MS), MAX_PAUSE_MS);
  }

  add(id: string): void {
    this.addedAt.delete(id);
    this.addedAt.set(id, performance.now());
    if (this.addedAt.size > MAX_COUNT) this.addedAt.delete(this.addedAt.keys().next().value!);
  }

  /** Drops those that have ended, and those that have been open for too long. */
  drop(ended: readonly string[]): void {
    for (const id of ended) this.addedAt.delete(id);
    for (const [id, at] of this.addedAt) {
      if (performance.now() - at < MAX_AGE_MS) return;
      this.addedAt.delete(id);
    }
  }
}
