import { detached } from '../../async/context.js';
import { Deferred } from '../../async/deferred.js';
import { Semaphore } from '../../async/semaphore.js';
import { nextTurn } from '../../async/timers.js';
import type { Connection } from '../../redis/connection.js';
import { keyIn } from '../../wire/entry.js';
import type { RawEntry } from '../../wire/fields.js';
import { compareIds } from '../../wire/ids.js';
import type { StreamKeys } from '../../wire/keys.js';
import { type Cursor, type Page, readPage } from './pages.js';

/** Small, since each follower may have a page of its own. */
export const PAGE_BYTES: number = 64 * 2 ** 10;
const READS_AT_ONCE = 4;

/** A follower that is behind. */
export interface CatchingUp {
  readonly key: string | undefined;
  /** It reads the entries that are left, even if some have been removed. */
  readonly skipsGaps: boolean;
  readonly isClosed: boolean;
}

class KeyedRead extends Deferred<Page | undefined> {
  constructor(
    readonly connection: Connection,
    readonly cursor: Cursor,
    readonly follower: CatchingUp,
  ) {
    super();
  }
}

/**
 * Reads a stream's past for its followers, a few at a time, so that a crowd can't flood the commands'
 * connection. A follower of one key has to walk every entry, so such followers share each page.
 */
export class CatchUps {
  private readonly turns = new Semaphore(READS_AT_ONCE);
  private readonly keyed = new Set<KeyedRead>();
  private isSharing = false;

  constructor(private readonly keys: StreamKeys) {}

  /** Resolves to `undefined` if the follower closes first. */
  read(connection: Connection, cursor: Cursor, follower: CatchingUp): Promise<Page | undefined> {
    const { key, skipsGaps } = follower;
    if (key === undefined || skipsGaps) {
      const options = { kept: key === undefined ? [] : [key], skipsGaps };
      return this.turns.run(async () =>
        follower.isClosed
          ? undefined
          : readPage(connection, this.keys, cursor, PAGE_BYTES, options),
      );
    }
    const read = new KeyedRead(connection, cursor, follower);
    this.keyed.add(read);
    if (!this.isSharing) void detached(() => this.shareAll());
    return read.promise;
  }

  /** Pages start in turn at the earliest cursor, which picks up the others on its way, and at the one that has waited longest. */
  private async shareAll(): Promise<void> {
    this.isSharing = true;
    for (let turn = 0; this.keyed.size > 0; turn++) {
      for (const read of this.keyed) if (read.follower.isClosed) this.settle(read, undefined);
      const reads = [...this.keyed];
      const first = turn % 2 ? reads[0] : reads.reduce(earlierOf, reads[0]!);
      if (!first) break;
      const sharers = reads.filter(({ cursor }) => compareIds(first.cursor.id, cursor.id) <= 0);
      await this.share(first, sharers).catch((error: unknown) => {
        for (const read of sharers) if (this.keyed.delete(read)) read.reject(error);
      });
      // Lets those that have had this page ask for the next.
      await nextTurn();
    }
    this.isSharing = false;
  }

  private async share(first: KeyedRead, sharers: readonly KeyedRead[]): Promise<void> {
    const byKey = new Map(sharers.map(({ follower }) => [follower.key!, [] as RawEntry[]]));
    const options = { kept: byKey.keys() };
    const page = await readPage(first.connection, this.keys, first.cursor, PAGE_BYTES, options);
    // A gap may lie before the others' cursors, so each asks for itself.
    if (!page.entries) return this.settle(first, page);
    for (const entry of page.entries) byKey.get(keyIn(entry[1]) ?? '')?.push(entry);
    for (const read of sharers) {
      const { id } = read.cursor;
      if (compareIds(id, page.cursor.id) > 0) continue;
      const entries = byKey.get(read.follower.key!)!.filter(([its]) => compareIds(its, id) > 0);
      this.settle(read, { ...page, entries });
    }
  }

  private settle(read: KeyedRead, page: Page | undefined): void {
    this.keyed.delete(read);
    read.resolve(page);
  }
}

function earlierOf(a: KeyedRead, b: KeyedRead): KeyedRead {
  return compareIds(b.cursor.id, a.cursor.id) < 0 ? b : a;
}
