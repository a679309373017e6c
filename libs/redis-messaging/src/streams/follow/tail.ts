import { detached } from '../../async/context.js';
import { Pacer } from '../../async/pacer.js';
import { nextTurn } from '../../async/timers.js';
import { isOutage } from '../../redis/call-error.js';
import type { Connection } from '../../redis/connection.js';
import { throughOutages } from '../../redis/outages.js';
import type { Server } from '../../redis/server.js';
import { keyIn } from '../../wire/entry.js';
import type { RawEntry } from '../../wire/fields.js';
import type { StreamKeys } from '../../wire/keys.js';
import { CatchUps } from './catch-ups.js';
import { type Cursor, type Page, readPage } from './pages.js';

export const LIVE_PAGE_BYTES: number = 512 * 2 ** 10;
const ENTRIES_PER_TURN = 2000;

export interface TailListener {
  readonly key: string | undefined;
  /** Gets each new entry of its key. All listeners get the same object. */
  offer(entry: RawEntry): void;
  /** The tail has passed over entries that may be gone. */
  missed(): void;
  /** A wait for new entries has ended with none. */
  idle(): void;
  fail(error: unknown): void;
}

/** The one reader of a stream's new entries in this process. It waits for none of its listeners. */
export class Tail {
  readonly catchUps: CatchUps;
  /** Turns to take live entries. One page for 10,000 listeners would block the process for seconds. */
  readonly pacer: Pacer = new Pacer(ENTRIES_PER_TURN);
  /** By key, or under `undefined` for those that want every key. */
  private readonly listeners = new Map<string | undefined, Set<TailListener>>();
  private readonly connection: Connection;

  constructor(
    private readonly server: Server,
    private readonly keys: StreamKeys,
    /** Listeners are offered everything after this. */
    public cursor: Cursor,
  ) {
    this.catchUps = new CatchUps(keys);
    this.connection = server.connect(keys.stream);
    void detached(() => this.run().catch((error: unknown) => this.fail(error)));
  }

  get isClosed(): boolean {
    return this.connection.isClosed;
  }

  add(listener: TailListener): void {
    const alike = this.listeners.get(listener.key) ?? new Set();
    this.listeners.set(listener.key, alike.add(listener));
  }

  /** The tail closes with its last listener. */
  remove(listener: TailListener): void {
    const alike = this.listeners.get(listener.key);
    if (alike?.delete(listener) && alike.size === 0) this.listeners.delete(listener.key);
    if (this.listeners.size === 0) void this.server.disconnect(this.connection);
  }

  private async run(): Promise<void> {
    const shouldRetry = (error: unknown): boolean => isOutage(error) && !this.isClosed;
    while (!this.isClosed) {
      this.handOut(await throughOutages(() => this.awaitPage(), { shouldRetry }));
      await this.awaitQuietTurn();
    }
  }

  /** A script can't block, so it goes right behind a read that does and whose entry is dropped. */
  private async awaitPage(): Promise<Page> {
    const { connection, keys } = this;
    await connection.ready();
    const args = ['COUNT', 1, 'BLOCK', connection.blockTime, 'STREAMS', keys.stream];
    const [, page] = await Promise.all([
      connection.call('xread', [...args, this.cursor.id], 0),
      readPage(connection, keys, this.cursor, LIVE_PAGE_BYTES),
    ]);
    return page;
  }

  private handOut({ entries, cursor }: Page): void {
    this.cursor = cursor;
    if (!entries) for (const listener of this.everyone()) listener.missed();
    if (entries?.length === 0) for (const listener of this.everyone()) listener.idle();
    for (const entry of entries ?? []) {
      const key = keyIn(entry[1]);
      this.offer(entry, undefined);
      if (key !== undefined) this.offer(entry, key);
    }
  }

  private offer(entry: RawEntry, key: string | undefined): void {
    for (const listener of this.listeners.get(key) ?? []) listener.offer(entry);
  }

  /** While the process is what is slow, reading on would only make every listener drop its entries. */
  private async awaitQuietTurn(): Promise<void> {
    do await nextTurn();
    while (this.pacer.isBusy);
  }

  private fail(error: unknown): void {
    if (this.isClosed) return;
    void this.server.disconnect(this.connection);
    for (const listener of this.everyone()) listener.fail(error);
  }

  private everyone(): TailListener[] {
    return [...this.listeners.values()].flatMap((alike) => [...alike]);
  }
}
