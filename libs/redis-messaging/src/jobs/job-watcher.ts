import { randomBytes } from 'node:crypto';
import { detached } from '../async/context.js';
import { Periodic } from '../async/periodic.js';
import { after, sleep } from '../async/timers.js';
import type { Cipher } from '../encryption/cipher.js';
import type { Connection } from '../redis/connection.js';
import { throughOutages } from '../redis/outages.js';
import type { Readers } from '../redis/readers.js';
import type { Reader, ReaderMember } from '../redis/reader.js';
import { READ_JOBS } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { GroupStore } from '../store/group-store.js';
import { WATCHERS } from '../wire/constants.generated.js';
import { type Fields, pairsOf, type RawEntry } from '../wire/fields.js';
import { isFinalState, type JobSnapshot, readReply, readSnapshot } from '../wire/job.js';
import type { StreamKeys } from '../wire/keys.js';
import { findJob } from './find-job.js';
import { shutDown, unknownJob } from './job-errors.js';

/** Gets a job's snapshots in order, up to the final one. */
export interface JobObserver {
  /** For a request, gets what its handler sends ahead of the reply. */
  part?(text: string): void;
  next(snapshot: JobSnapshot): void;
  error(error: unknown): void;
  complete(): void;
}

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

/** Reading a job is what finds that it was trimmed or skipped, and makes up for a lost change. */
const POLL_PERIOD_MS = 1000;
const IDLE_POLLS_BEFORE_CLOSING = 10;
const CHANGES_PER_READ = 500;

/**
 * Follows the jobs of one stream that this process waits for. Scripts add each change to a stream of
 * the watcher's own, which loses nothing while a connection is down, and which no subscriber can hear.
 */
export class JobWatcher {
  /** What the records of its jobs know it by. */
  readonly name: string = randomBytes(6).toString('hex');
  private readonly watches = new Map<string, Set<Watch>>();
  private readonly requests = new Map<string, JobObserver>();
  private readonly member: ReaderMember;
  private readonly reader: Reader;
  private readonly cipher: Cipher;
  private readonly polling = new Periodic(
    POLL_PERIOD_MS,
    () => this.poll(),
    (error) => this.report(error),
  );
  private idlePolls = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly keys: StreamKeys,
    private readonly readers: Readers,
    private readonly onClose: () => void,
  ) {
    this.cipher = runtime.cipherOf(keys);
    this.member = {
      keys: {
        stream: keys.changes(this.name),
        list: undefined,
        readerInterrupts: (reader) => keys.readerInterrupts(reader),
      },
    };
    this.reader = readers.join(this.member);
    this.polling.start();
    void detached(() => this.follow());
  }

  /** Returns how to stop. */
  watch(id: string, observer: JobObserver): () => void {
    const watch = this.add({ id, observer, version: -1, early: [] });
    detached(() => this.readFirst(watch)).catch((error: unknown) => this.fail(watch, error));
    return () => void this.remove(watch);
  }

  /** For the reply to a request, whose entry names this watcher. Returns how to stop. */
  expect(token: string, observer: JobObserver): () => void {
    this.idlePolls = 0;
    this.requests.set(token, observer);
    return () => void this.requests.delete(token);
  }

  /** Returns whether it was still open. */
  private remove(watch: Watch): boolean {
    const watches = this.watches.get(watch.id);
    if (!watches?.delete(watch)) return false;
    if (watches.size === 0) this.watches.delete(watch.id);
    return true;
  }

  close(): Promise<void> {
    this.polling.stop();
    this.onClose();
    const error = shutDown();
    for (const watch of this.all()) this.fail(watch, error);
    for (const observer of this.requests.values()) observer.error(error);
    return this.readers.leave(this.member, this.reader);
  }

  private add(watch: Watch): Watch {
    this.idlePolls = 0;
    this.watches.set(watch.id, (this.watches.get(watch.id) ?? new Set()).add(watch));
    return watch;
  }

  private all(): Watch[] {
    return [...this.watches.values()].flatMap((watches) => [...watches]);
  }

  private isOpen(watch: Watch): boolean {
    return this.watches.get(watch.id)?.has(watch) === true;
  }

  private readFirst(watch: Watch): Promise<void> {
    return throughOutages(async () => {
      if (!this.isOpen(watch) || !watch.early) return;
      const group = (await findJob(this.runtime, this.keys, watch.id))?.group;
      if (group === undefined) throw unknownJob(watch.id, this.keys.name);
      await this.read(group, [watch]);
      watch.group = group;
    });
  }

  private async read(group: string, watches: readonly Watch[]): Promise<void> {
    const store = new GroupStore(this.runtime, this.keys, group);
    for (let done = 0; done < watches.length;) {
      const page = watches.slice(done, done + 200);
      const args = page.flatMap(({ id, version }) => [id, version]);
      const statuses = await store.run<(Fields | null)[]>(READ_JOBS, [this.name, ...args]);
      for (const [index, fields] of statuses.entries()) this.applyRead(page[index]!, fields);
      done += statuses.length;
    }
  }

  private applyRead(watch: Watch, fields: Fields | null): void {
    const { early } = watch;
    if (early) {
      if (!fields) throw unknownJob(watch.id, this.keys.name);
      watch.early = undefined;
      for (const change of [fields, ...early]) this.emit(watch, change);
    } else if (fields?.length !== 0) {
      // The changes that led here are probably on their way, and go first.
      after(POLL_PERIOD_MS / 4, () => this.catchUp(watch, fields)).unref();
    }
  }

  private catchUp(watch: Watch, fields: Fields | null): void {
    if (fields) this.emit(watch, fields);
    else this.fail(watch, unknownJob(watch.id, this.keys.name));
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

  /** A change is deleted only once it has arrived, so a read whose reply is lost loses nothing. */
  private async follow(): Promise<void> {
    const { server } = this.runtime;
    const { stream } = this.member.keys;
    while (!this.polling.isStopped) {
      const read = (connection: Connection): Promise<RawEntry[]> =>
        connection.call('xrange', [stream, '-', '+', 'COUNT', CHANGES_PER_READ]);
      try {
        let reading: Promise<RawEntry[]> | undefined;
        await this.reader.wait(this.member, '0-0', async (connection) => {
          await (reading = read(connection)).catch(() => undefined);
        });
        const changes = await (reading ?? read(server.connectionFor(stream)));
        if (changes.length === 0) continue;
        const deleted = server
          .connectionFor(stream)
          .call('xdel', [stream, ...changes.map(([id]) => id)]);
        for (const [, fields] of changes) this.dispatch(fields);
        await deleted;
      } catch (error) {
        this.report(error);
        await sleep(100);
      }
    }
  }

  /** An entry is one job's status, a part of one reply, or the tokens and replies of any number of requests. */
  private dispatch(fields: Fields): void {
    if (fields[0] === 'id') {
      for (const watch of this.watches.get(fields[1] as string) ?? []) this.emit(watch, fields);
    } else if (fields[0] === 'part') {
      const [, token, , text] = fields as string[];
      this.answer(token!, (caller) => caller.part?.(this.cipher.decryptJson(text!)));
    } else {
      for (const [token, reply] of pairsOf(fields as string[]))
        this.answer(token, (caller) => caller.next(readReply(this.cipher.decryptJson(reply))));
    }
  }

  /** A reply that can't be decrypted fails only its own caller. */
  private answer(token: string, tell: (caller: JobObserver) => void): void {
    const caller = this.requests.get(token);
    try {
      if (caller) tell(caller);
    } catch (error) {
      caller!.error(error);
    }
  }

  private async poll(): Promise<void> {
    if (this.watches.size + this.requests.size === 0) {
      if (++this.idlePolls > IDLE_POLLS_BEFORE_CLOSING) await this.close();
      return;
    }
    const { stream } = this.member.keys;
    await this.runtime.server.connectionFor(stream).call('pexpire', [stream, WATCHERS.LIFE_MS]);
    const watches = this.all();
    for (const group of new Set(watches.map((watch) => watch.group))) {
      if (group !== undefined)
        await this.read(
          group,
          watches.filter((watch) => watch.group === group),
        );
    }
  }

  private report(error: unknown): void {
    this.runtime.reportError(`following the jobs of "${this.keys.name}"`, error);
  }
}
