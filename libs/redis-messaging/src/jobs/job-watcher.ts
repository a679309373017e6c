import { randomBytes } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import { detached } from '../async/context.js';
import { Periodic } from '../async/periodic.js';
import { sleep } from '../async/timers.js';
import type { Cipher } from '../encryption/cipher.js';
import type { Connection } from '../redis/connection.js';
import type { Readers } from '../redis/readers.js';
import type { ReaderMember } from '../redis/reader.js';
import type { Runtime } from '../runtime.js';
import { WATCHERS } from '../wire/constants.generated.js';
import { type Fields, isWhole, pairsOf, type RawEntry } from '../wire/fields.js';
import { readReply } from '../wire/job.js';
import type { StreamKeys } from '../wire/keys.js';
import { shutDown } from './job-errors.js';
import type { JobObserver } from './job-observer.js';
import { Watches } from './watches.js';

/** A watcher checks its jobs this often. A process makes at most ten checks in that time, so many watchers check less often. */
const CHECK_PERIOD_MS = 1000;
const CHECKS_PER_PERIOD = 10;
/** Each check also extends the life of the watcher's stream. */
const LONGEST_PERIOD_MS = WATCHERS.LIFE_MS / 4;
const STALE_CHECK_MS = 250;
const IDLE_MS_BEFORE_CLOSING = 10_000;
const CHANGES_PER_READ = 500;
const BYTES_PER_READ = 16 * 2 ** 20;

/**
 * Follows the jobs and requests of one stream that this process waits for. Scripts add each change to
 * a stream of the watcher's own, which loses nothing while a connection is down, and which no
 * subscriber can hear.
 */
export class JobWatcher {
  /** What the records of its jobs know it by. */
  readonly name: string = randomBytes(6).toString('hex');
  private readonly watches: Watches;
  private readonly requests = new Map<string, JobObserver>();
  private readonly member: ReaderMember;
  private readonly cipher: Cipher;
  private readonly upkeep = new Periodic(
    LONGEST_PERIOD_MS,
    () => this.check(),
    (error) => this.report(error),
  );
  private idleSince: number | undefined;
  private changesPerRead: number = CHANGES_PER_READ;

  constructor(
    private readonly runtime: Runtime,
    private readonly keys: StreamKeys,
    private readonly readers: Readers,
    private readonly onClose: () => void,
  ) {
    this.cipher = runtime.cipherOf(keys);
    this.watches = new Watches(runtime, keys, this.name, () => this.upkeep.turnIn(STALE_CHECK_MS));
    this.member = {
      keys: {
        stream: keys.changes(this.name),
        list: undefined,
        readerInterrupts: (reader) => keys.readerInterrupts(reader),
      },
    };
    readers.join(this.member);
    this.upkeep.start();
    void detached(() => this.follow());
  }

  /** Returns how to stop. */
  watch(id: string, observer: JobObserver): () => void {
    this.idleSince = undefined;
    return this.watches.add(id, observer);
  }

  /** For the reply to a request, whose entry names this watcher. Returns how to stop. */
  expect(token: string, observer: JobObserver): () => void {
    this.idleSince = undefined;
    this.requests.set(token, observer);
    return () => void this.requests.delete(token);
  }

  /** Changes may have been lost, as in a failover. */
  noteGap(): void {
    this.watches.noteGap();
  }

  /** Deletes its stream, so that no script tells it any more. */
  close(): Promise<void> {
    this.upkeep.stop();
    this.onClose();
    const error = shutDown();
    this.watches.failAll(error);
    for (const observer of this.requests.values()) observer.error(error);
    this.callOnStream('unlink').catch(() => undefined);
    return this.readers.leave(this.member);
  }

  /** A change is deleted only once it has arrived, so a read whose reply is lost loses nothing. */
  private async follow(): Promise<void> {
    const { stream } = this.member.keys;
    let mayHaveMore = false;
    while (!this.upkeep.isStopped) {
      try {
        let reading: Promise<RawEntry[]> | undefined;
        if (!mayHaveMore || this.readers.isConnected(this.member)) {
          await this.readers.wait(this.member, '0-0', async (connection) => {
            await (reading = this.readChanges(connection)).catch(() => undefined);
          });
        }
        mayHaveMore = false;
        const changes = await (reading ??
          this.readChanges(this.runtime.server.connectionFor(stream)));
        if (changes.length === 0) continue;
        mayHaveMore = true;
        const deleted = this.callOnStream('xdel', ...changes.map(([id]) => id));
        for (const [, fields] of changes) this.dispatch(fields);
        await deleted;
      } catch (error) {
        this.report(error);
        await sleep(100);
      }
    }
  }

  /** Leaves the changes that don't fit in one reply, and asks for fewer next time. */
  private async readChanges(connection: Connection): Promise<RawEntry[]> {
    const count = this.changesPerRead;
    const changes = await connection.call<RawEntry[]>(
      'xrange',
      [this.member.keys.stream, '-', '+', 'COUNT', count],
      count > 1 ? BYTES_PER_READ : Infinity,
    );
    const cut = changes.findIndex((change) => !isWhole(change));
    this.changesPerRead = cut < 0 ? Math.min(2 * count, CHANGES_PER_READ) : Math.max(cut >> 1, 1);
    return cut < 0 ? changes : changes.slice(0, cut);
  }

  /** An entry is news of one job, a part of one reply, or the tokens and replies of any number of requests. */
  private dispatch(fields: Fields): void {
    const [kind, subject, , text] = fields as string[];
    switch (kind) {
      case 'id':
        return this.watches.noteStatus(subject!, fields);
      case 'stale':
        return this.watches.noteStale(subject!);
      case 'gone':
        return this.watches.noteGone(subject!);
      case 'part':
        return this.answer(subject!, (caller) => caller.part?.(this.cipher.decryptJson(text!)));
      default:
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

  private async check(): Promise<void> {
    const share = Math.max(this.readers.memberCount / CHECKS_PER_PERIOD, 1);
    this.upkeep.turnIn(CHECK_PERIOD_MS * share);
    if (this.watches.isEmpty && this.requests.size === 0) this.idleSince ??= performance.now();
    if (performance.now() - (this.idleSince ?? Infinity) > IDLE_MS_BEFORE_CLOSING)
      return this.close();
    await this.callOnStream('pexpire', WATCHERS.LIFE_MS);
    if (await this.watches.check()) this.upkeep.turnIn(0);
    // While the reader's connection is refused, each check reads the changes instead.
    if (!this.readers.isConnected(this.member)) this.readers.cancel(this.member);
  }

  private callOnStream(command: string, ...args: (string | number)[]): Promise<unknown> {
    const { stream } = this.member.keys;
    return this.runtime.server.connectionFor(stream).call(command, [stream, ...args]);
  }

  private report(error: unknown): void {
    this.runtime.reportError(`following the jobs of "${this.keys.name}"`, error);
  }
}
