import { detached } from '../async/context.js';
import { nextTurn } from '../async/timers.js';
import type { Cipher } from '../encryption/cipher.js';
import { throughOutages } from '../redis/outages.js';
import { READ_JOBS } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { GroupStore } from '../store/group-store.js';
import type { Fields } from '../wire/fields.js';
import { isFinalState, type JobSnapshot, type JobsReply, readSnapshot } from '../wire/job.js';
import type { StreamKeys } from '../wire/keys.js';
import { findJob } from './find-job.js';
import { unknownJob } from './job-errors.js';
import type { JobObserver } from './job-observer.js';

/** One caller's interest in one job. */
interface Watch {
  readonly id: string;
  readonly observer: JobObserver;
  /** Set once the job is known to exist. */
  group?: string;
  version: number;
  /** Changes that came before the first read, which says which of them are news. */
  early: Fields[] | undefined;
}

const JOBS_PER_READ = 200;

/** The jobs of one stream that callers here wait for. Each caller gets each status once, in order. */
export class Watches {
  private readonly byId = new Map<string, Set<Watch>>();
  /** Those that may have missed a change. */
  private readonly stale = new Set<Watch>();
  /** Those that have not yet been read in this round of `check`. */
  private unchecked = new Set<Watch>();
  /** By group, the call that has yet to leave. */
  private readonly firstReads = new Map<
    string,
    { watches: Watch[]; statuses: Promise<JobsReply[0]> }
  >();
  private readonly cipher: Cipher;
  private readonly stores = new Map<string, GroupStore>();

  /** @param onStale Should call `check` soon. */
  constructor(
    private readonly runtime: Runtime,
    private readonly keys: StreamKeys,
    private readonly watcher: string,
    private readonly onStale: () => void,
  ) {
    this.cipher = runtime.cipherOf(keys);
  }

  get isEmpty(): boolean {
    return this.byId.size === 0;
  }

  /** Returns how to stop. */
  add(id: string, observer: JobObserver): () => void {
    const watch: Watch = { id, observer, version: -1, early: [] };
    this.byId.set(id, (this.byId.get(id) ?? new Set()).add(watch));
    detached(() => this.readFirst(watch)).catch((error: unknown) => this.fail(watch, error));
    return () => void this.remove(watch);
  }

  noteStatus(id: string, status: Fields): void {
    for (const watch of this.byId.get(id) ?? []) this.emit(watch, status);
  }

  /** A change of the job was left out, since this process was far behind. */
  noteStale(id: string): void {
    this.markStale(this.byId.get(id) ?? []);
  }

  /** A watch that awaits its first read learns that from the read. */
  noteGone(id: string): void {
    for (const watch of this.byId.get(id) ?? [])
      if (!watch.early) this.fail(watch, unknownJob(id, this.keys.name));
  }

  /** Changes may have been lost, so every job is read again. */
  noteGap(): void {
    this.markStale(this.all().filter(({ group }) => group !== undefined));
  }

  /**
   * Reads a page of the stale jobs, or else of all jobs in turn. That finds those that were trimmed
   * or skipped while their group had no worker. Resolves to whether stale ones are left.
   */
  async check(): Promise<boolean> {
    if (this.unchecked.size === 0) this.unchecked = new Set(this.all());
    const source = this.stale.size > 0 ? this.stale : this.unchecked;
    const page: Watch[] = [];
    for (const watch of source) if (page.push(watch) === JOBS_PER_READ) break;
    for (const watch of page) source.delete(watch);

    const left = new Set(page.filter(({ group }) => group !== undefined));
    try {
      for (const group of new Set(Array.from(left, (watch) => watch.group!))) {
        const alike = page.filter((watch) => watch.group === group);
        const { length } = await this.read(group, alike);
        for (const watch of alike.slice(0, length)) left.delete(watch);
      }
    } finally {
      for (const watch of left) if (this.isOpen(watch)) source.add(watch);
    }
    return this.stale.size > 0;
  }

  failAll(error: unknown): void {
    for (const watch of this.all()) this.fail(watch, error);
  }

  private all(): Watch[] {
    return [...this.byId.values()].flatMap((watches) => [...watches]);
  }

  private isOpen(watch: Watch): boolean {
    return this.byId.get(watch.id)?.has(watch) === true;
  }

  /** Returns whether it was still open. */
  private remove(watch: Watch): boolean {
    const watches = this.byId.get(watch.id);
    if (!watches?.delete(watch)) return false;
    if (watches.size === 0) this.byId.delete(watch.id);
    this.stale.delete(watch);
    this.unchecked.delete(watch);
    return true;
  }

  private markStale(watches: Iterable<Watch>): void {
    for (const watch of watches) this.stale.add(watch);
    if (this.stale.size > 0) this.onStale();
  }

  private readFirst(watch: Watch): Promise<void> {
    return throughOutages(async () => {
      if (!this.isOpen(watch) || !watch.early) return;
      const group = (await findJob(this.runtime, this.keys, watch.id))?.group;
      if (group === undefined) throw unknownJob(watch.id, this.keys.name);
      let status: Fields | null | undefined;
      while (status === undefined) status = await this.readWithOthers(group, watch);
      if (!status) throw unknownJob(watch.id, this.keys.name);
      const { early } = watch;
      [watch.group, watch.early] = [group, undefined];
      for (const change of [status, ...early]) this.emit(watch, change);
    });
  }

  /** The first reads of one turn share a call. Resolves to `undefined` if that didn't get to this one. */
  private async readWithOthers(group: string, watch: Watch): Promise<Fields | null | undefined> {
    let batch = this.firstReads.get(group);
    if (!batch || batch.watches.length === JOBS_PER_READ) {
      const watches: Watch[] = [];
      const statuses = nextTurn().then(() => {
        this.firstReads.delete(group);
        return this.read(group, watches);
      });
      this.firstReads.set(group, (batch = { watches, statuses }));
    }
    const index = batch.watches.push(watch) - 1;
    return (await batch.statuses)[index];
  }

  /** A job's first read gives its status. A later one puts any news in the watcher's stream. */
  private async read(group: string, watches: readonly Watch[]): Promise<JobsReply[0]> {
    const store = this.stores.get(group) ?? new GroupStore(this.runtime, this.keys, group);
    this.stores.set(group, store);
    const args = watches.flatMap(({ id, early, version }) => [id, early ? '' : version]);
    const [statuses, hadNoStream] = await store.run<JobsReply>(READ_JOBS, [this.watcher, ...args]);
    if (hadNoStream) this.noteGap();
    return statuses;
  }

  private emit(watch: Watch, fields: Fields): void {
    if (watch.early) return void watch.early.push(fields);
    let snapshot: JobSnapshot;
    try {
      snapshot = readSnapshot(this.cipher.decryptRecord(fields));
    } catch (error) {
      return this.fail(watch, error);
    }
    if (snapshot.version <= watch.version || !this.isOpen(watch)) return;
    watch.version = snapshot.version;
    watch.observer.next(snapshot);
    if (!isFinalState(snapshot.status.state)) return;
    this.remove(watch);
    watch.observer.complete();
  }

  private fail(watch: Watch, error: unknown): void {
    if (this.remove(watch)) watch.observer.error(error);
  }
}
