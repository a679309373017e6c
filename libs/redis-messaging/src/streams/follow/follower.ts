import { performance } from 'node:perf_hooks';
import { Fifo } from '../../async/fifo.js';
import type { Latch } from '../../async/latch.js';
import { within } from '../../async/timers.js';
import { RedisMessagingError } from '../../errors.js';
import type { Connection } from '../../redis/connection.js';
import { throughOutages } from '../../redis/outages.js';
import type { Runtime } from '../../runtime.js';
import { lengthOf, type RawEntry } from '../../wire/fields.js';
import { compareIds, idBefore, parseId } from '../../wire/ids.js';
import type { StreamKeys } from '../../wire/keys.js';
import { type CatchingUp, PAGE_BYTES } from './catch-ups.js';
import { type Cursor, findEnd, findEndSince } from './pages.js';
import type { Tails } from './tails.js';
import { LIVE_PAGE_BYTES, type Tail, type TailListener } from './tail.js';

const PAGE_ENTRIES = 500;
/** Two of the tail's pages, so that a follower which keeps up drops none. */
const MAX_LIVE_ENTRIES = 1000;
const MAX_LIVE_LENGTH = 2 * LIVE_PAGE_BYTES;

export interface FollowerOptions {
  /** Keeps only the entries with this key. */
  readonly key?: string | undefined;
  /** Reads the entries that are left, even if some have been removed. */
  readonly skipsGaps?: boolean;
  /** The follower ends once this time has passed and the stream is quiet. */
  readonly endsAt?: Date | undefined;
}

/**
 * One reader's position in a stream. It holds a few of the tail's entries, and if those don't reach
 * back to its cursor, it reads the past from Redis. It listens to the tail all the while, so a read
 * that gets to the stream's end always meets the live entries.
 */
export class Follower implements TailListener, CatchingUp {
  private cursor: Cursor = { id: '0-0' };
  private tail: Tail | undefined;
  private readonly live = new Fifo<RawEntry>();
  private liveLength = 0;
  /** How often live entries have been dropped or missed. */
  private gaps = 0;
  private isBehind = false;
  /** Whether the live entries may begin with some that it has had. */
  private mayOverlap = false;
  private hasPassedEnd = false;
  private failure: { readonly error: unknown } | undefined;
  private wake: (() => void) | undefined;
  private readonly closing = new AbortController();

  /** It closes when `ended` opens, or at shutdown. */
  constructor(
    private readonly runtime: Runtime,
    private readonly tails: Tails,
    private readonly keys: StreamKeys,
    private readonly options: FollowerOptions,
    ended: Latch,
  ) {
    const ignoreShutdown = runtime.ended.onOpen(() => this.close());
    ended.onOpen(() => {
      ignoreShutdown();
      this.close();
    });
  }

  get key(): string | undefined {
    return this.options.key;
  }

  get skipsGaps(): boolean {
    return this.options.skipsGaps ?? false;
  }

  get isClosed(): boolean {
    return this.closing.signal.aborted;
  }

  /** The entries after an id, or from now, a page at a time until it closes. */
  async *pages(after: string | undefined): AsyncGenerator<readonly RawEntry[], void> {
    const tail = await this.join(after === undefined ? after : this.idOf(after));
    while (tail && !this.isClosed) {
      if (this.failure) throw this.failure.error;
      if (this.isBehind) yield await this.readPast(tail);
      else if (this.live.length > 0) yield await this.takeLive(tail);
      else if (this.hasPassedEnd) return;
      else await new Promise<void>((wake) => (this.wake = wake));
    }
  }

  private close(): void {
    this.closing.abort();
    if (this.tail) this.tails.leave(this.keys, this, this.tail);
    this.wake?.();
  }

  offer(entry: RawEntry): void {
    if (this.live.length >= MAX_LIVE_ENTRIES || this.liveLength >= MAX_LIVE_LENGTH) this.missed();
    this.live.push(entry);
    this.liveLength += lengthOf(entry[1]);
    this.wake?.();
  }

  /** Drops the live entries. Reading the past gets them again, or finds that they are gone. */
  missed(): void {
    const [first] = this.live.drain();
    // Nothing of its key came before that entry, so a trim of what did is no loss.
    if (first && !this.isBehind && compareIds(first[0], this.cursor.id) > 0) {
      this.cursor = { id: idBefore(first[0]) };
    }
    this.liveLength = 0;
    this.gaps++;
    this.isBehind = true;
    this.wake?.();
  }

  idle(): void {
    const { endsAt } = this.options;
    this.hasPassedEnd = endsAt !== undefined && endsAt < new Date();
    if (this.hasPassedEnd) this.wake?.();
  }

  fail(error: unknown): void {
    this.failure = { error };
    this.wake?.();
  }

  private idOf(after: string): string {
    const id = parseId(after)?.join('-');
    if (id) return id;
    throw this.historyTrimmed(`"after" is not an entry id such as '1767225600000-0'`);
  }

  private async join(after: string | undefined): Promise<Tail | undefined> {
    const { runtime, keys } = this;
    const startedAt = performance.now();
    // On the writes' connection, "now" comes before any later `add`. A late call looks back for it.
    const reply = await this.whenConnected(
      () => runtime.server.writerFor(keys.stream),
      (connection, isLate) =>
        isLate && after === undefined
          ? findEndSince(connection, keys, startedAt)
          : findEnd(connection, keys),
    );
    if (!reply || this.isClosed) return undefined;

    const { end, earlierId } = reply;
    const tail = (this.tail = this.tails.join(keys, this, end));
    const id = after ?? earlierId;
    this.cursor = id === end.id ? end : { id };
    this.isBehind = id !== tail.cursor.id;
    return tail;
  }

  private async readPast(tail: Tail): Promise<readonly RawEntry[]> {
    const { runtime, keys, cursor, gaps } = this;
    const page = await this.whenConnected(
      () => runtime.server.connectionFor(keys.stream),
      (connection) => tail.catchUps.read(connection, cursor, this),
    );
    if (!page || this.isClosed) return [];
    if (!page.entries) {
      throw this.historyTrimmed(
        compareIds(cursor.id, page.cursor.id) > 0
          ? `it ends before ${cursor.id}, so it has lost entries or that id is not one of its own`
          : `entries after ${cursor.id} may have been trimmed or deleted`,
      );
    }
    // A replay may start after the end of the stream, and then waits for the stream to get there.
    if (compareIds(page.cursor.id, cursor.id) >= 0) this.cursor = page.cursor;
    this.isBehind = page.hasMore || gaps !== this.gaps;
    this.mayOverlap = true;
    return page.entries;
  }

  private async takeLive(tail: Tail): Promise<readonly RawEntry[]> {
    await tail.pacer.turnFor(Math.min(this.live.length, PAGE_ENTRIES));
    if (this.isBehind) return [];
    const page: RawEntry[] = [];
    const floor = this.liveLength - PAGE_BYTES;
    while (this.live.length > 0 && this.liveLength > floor && page.length < PAGE_ENTRIES) {
      const entry = this.live.shift()!;
      this.liveLength -= lengthOf(entry[1]);
      this.mayOverlap &&= compareIds(entry[0], this.cursor.id) <= 0;
      if (!this.mayOverlap) page.push(entry);
    }
    if (page.length > 0) this.cursor = { id: page.at(-1)![0] };
    return page;
  }

  /** Reads through any outage. Resolves to `undefined` if the follower is closed first. */
  whenConnected<T>(
    find: () => Connection,
    read: (connection: Connection, isLate: boolean) => Promise<T>,
  ): Promise<T | undefined> {
    const { signal } = this.closing;
    const tryOnce = async (isRetry: boolean): Promise<T | undefined> => {
      const connection = find();
      if (connection.isReady) return read(connection, isRetry);
      // Chained to `ready` itself, so that it stays ahead of the writes that began to wait later.
      const reply = connection.ready().then(() => read(connection, true));
      return (await within(Infinity, reply, signal)) ? reply : undefined;
    };
    return throughOutages(tryOnce, { longestPause: 1000 }, signal);
  }

  private historyTrimmed(cause: string): RedisMessagingError {
    return new RedisMessagingError(
      'HISTORY_TRIMMED',
      `"${this.keys.name}" can't be followed without a gap: ${cause}. Load the state afresh, and follow from now.`,
    );
  }
}
