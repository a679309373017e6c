import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { performance } from 'node:perf_hooks';
import { FailureTracker } from '../consumer/failure-tracker.js';
import type { ReadStrategy } from '../consumer/fetch/read-strategy.js';
import type { RateLimit } from '../options/handler-options.js';
import { isRefusal } from '../redis/call-error.js';
import type { Argument, Connection } from '../redis/connection.js';
import type { Script } from '../redis/script.js';
import { bootFailure } from '../redis/server-check.js';
import type { Runtime } from '../runtime.js';
import { type DeadLetterReason, readFailure } from '../wire/dead-letter.js';
import { describeFailure } from '../wire/failure.js';
import { idBefore, timeOf } from '../wire/ids.js';
import type { StreamKeys } from '../wire/keys.js';
import { Delivery } from './delivery.js';
import { groupKeys } from './group-script.js';
import { ACKNOWLEDGE } from './scripts/acknowledge.js';
import { CREATE_GROUP, type CreateReply } from './scripts/create-group.js';
import { DEAD_LETTER } from './scripts/dead-letter.js';
import { GROUP_EXISTS } from './scripts/group-exists.js';
import { ISOLATE } from './scripts/isolate.js';
import { LEAVE } from './scripts/leave.js';
import { PERMIT } from './scripts/permit.js';
import { RELEASE } from './scripts/release.js';
import { RENEW, type Renewal, RENEWALS } from './scripts/renew.js';
import { RETRY } from './scripts/retry.js';
import { SAVE_STEP } from './scripts/save-step.js';
import { SWEEP, type SweepReply } from './scripts/sweep.js';
import { TAKE, type TakeReply } from './scripts/take.js';

/** No id that Redis takes from its clock is below this. */
const EARLIEST_CLOCK = 1e12;

type Letter = [id: Buffer, messageId: Buffer, reason: Buffer, error: Buffer];

/** A consumer group in Redis, as one consumer sees it. Each method is one atomic step. */
export class GroupStore {
  /** What events say to name this group. */
  readonly names: { readonly stream: string; readonly group: string };
  /** Unique to this start of this process. It carries the lease, for others to judge it by. */
  readonly consumer: string;
  readonly trouble = new FailureTracker();
  /** Called when an entry that waited for its key can be taken. */
  onFreed: (() => void) | undefined;
  private readonly scriptKeys: readonly string[];
  /** Everything up to this id is known to be finished. A vanished group is made again there. */
  private finishedUpTo = '0-0';
  private clockOffset = 0;
  private retryCursor = '';

  constructor(
    private readonly runtime: Runtime,
    readonly keys: StreamKeys,
    readonly name: string,
  ) {
    const unique = randomBytes(4).toString('hex');
    this.consumer = `${hostname()}:${process.pid}:${unique}:lease=${runtime.settings.lease}`;
    this.names = { stream: keys.name, group: name };
    this.scriptKeys = groupKeys(keys, name);
  }

  /** Redis's clock in epoch ms, going by the last sweep. It errs on the early side. */
  get time(): number {
    return performance.now() + this.clockOffset;
  }

  /** Makes the group unless it exists. `where` names the handler in errors. */
  async create(startFrom: string, where: string): Promise<void> {
    const isWord = startFrom === 'new' || startFrom === 'unset';
    await (isWord
      ? this.make(startFrom, '0-0', where)
      : this.make('after', idBefore(startFrom), where));
  }

  /** Waits on `reader` for entries that the group has never read. */
  async read(intake: ReadStrategy, reader: Connection, count: number): Promise<Delivery[]> {
    const entries = await this.restoring(intake(this, reader, count));
    return entries?.map((entry) => Delivery.read(entry)) ?? [];
  }

  async take(writer: Connection, free: number, room: number): Promise<TakeReply | undefined> {
    return this.restoring(this.run<TakeReply>(TAKE, [free, room], writer));
  }

  /** Waits until the replicas have what `connection` has read or written, however long that takes. */
  confirm(connection: Connection, signal: AbortSignal): Promise<void> | undefined {
    return this.runtime.server.confirm(connection, (delay) => {
      this.trouble.note('waiting for a replica', delay);
      return !signal.aborted;
    });
  }

  async acknowledge(deliveries: readonly Delivery[]): Promise<void> {
    this.noteProgress(
      await this.run(
        ACKNOWLEDGE,
        deliveries.map(({ ref }) => ref),
      ),
    );
  }

  async retry(delivery: Delivery, delay: number, failures: number, error: unknown): Promise<void> {
    const args = [
      ...fencingArgs([delivery]),
      delay,
      failures,
      stored(error),
      Number(delivery.isUnbatched),
    ];
    if (!(await this.run<number>(RETRY, args))) return;
    const attempt = delivery.failures + 1;
    this.runtime.report({ type: 'retry', ...this.names, id: delivery.id, attempt, delay, error });
  }

  async deadLetter(delivery: Delivery, reason: DeadLetterReason, error: unknown): Promise<void> {
    const args = [...fencingArgs([delivery]), reason, stored(error), delivery.failures + 1];
    this.noteProgress(await this.run(DEAD_LETTER, args));
  }

  async release(deliveries: readonly Delivery[]): Promise<void> {
    await this.run(RELEASE, fencingArgs(deliveries));
  }

  async renew(deliveries: readonly Delivery[]): Promise<Renewal[]> {
    const codes = await this.run<(0 | 1 | 2)[]>(RENEW, fencingArgs(deliveries));
    return codes.map((code) => RENEWALS[code]);
  }

  async saveStep(delivery: Delivery, line: string, signal: AbortSignal): Promise<void> {
    const writer = await this.runtime.server.openWriterFor(this.keys.stream);
    await this.run(SAVE_STEP, [delivery.ref, line], writer);
    await this.confirm(writer, signal);
  }

  async exists(): Promise<boolean> {
    return (await this.run<number>(GROUP_EXISTS, [])) === 1;
  }

  async hasEntry(id: string): Promise<boolean> {
    const connection = this.runtime.server.connectionFor(this.keys.stream);
    return (await connection.call<unknown[]>('xrange', [this.keys.stream, id, id])).length > 0;
  }

  permit({ max, per }: RateLimit, wanted: number): Promise<[granted: number, wait: number]> {
    return this.runtime.server.run(PERMIT, [this.keys.starts(this.name)], [max, per, wanted]);
  }

  async isolate(delivery: Delivery): Promise<boolean> {
    return (await this.run<number>(ISOLATE, fencingArgs([delivery]))) === 1;
  }

  async sweep(expectedAt: number, grace: number, isNew: boolean): Promise<SweepReply | undefined> {
    const args = [this.runtime.settings.lease, expectedAt, grace, Number(isNew), this.retryCursor];
    const reply = await this.restoring(this.run<SweepReply>(SWEEP, args));
    this.noteProgress(reply?.[5]);
    if (reply) this.clockOffset = reply[0] - performance.now();
    this.retryCursor = String(reply?.[6] ?? '');
    return reply;
  }

  async leave(): Promise<void> {
    while (await this.run<number>(LEAVE, []));
  }

  reportError(action: string, error: unknown): void {
    this.runtime.reportError(`${action} for group "${this.name}" of "${this.keys.name}"`, error);
  }

  async run<Reply>(
    script: Script,
    args: readonly Argument[],
    connection: Connection = this.runtime.server.connectionFor(this.keys.stream),
  ): Promise<Reply> {
    const [reply, letters, hasFreed, lost] = await connection.run<[Reply, Letter[], 0 | 1, number]>(
      script,
      this.scriptKeys,
      [this.name, this.consumer, ...args],
    );
    if (lost > 0) this.runtime.report({ type: 'lost', ...this.names, count: lost });
    if (hasFreed) this.onFreed?.();
    for (const [letterId, id, reason, error] of letters) {
      this.runtime.report({
        type: 'dead-letter',
        ...this.names,
        id: id.toString(),
        letterId: letterId.toString(),
        reason: reason.toString() as DeadLetterReason,
        error: readFailure(error.toString()),
      });
    }
    return reply;
  }

  private async make(way: string, id: string, where: string): Promise<boolean> {
    const reply = (await this.run<Buffer[]>(CREATE_GROUP, [way, id])).map(String) as CreateReply;
    switch (reply[0]) {
      case 'wrong-type':
        throw bootFailure(
          `${where}: the key "${reply[1]}" holds a ${reply[2]}, and the ${this.keys.list ? 'queue' : 'stream'} "${this.keys.name}" needs it. Use another name, set a "prefix", or delete that key.`,
        );
      case 'name-clash':
        throw bootFailure(`${where}: ${reply[1]}`);
      case 'has-history':
        throw bootFailure(
          `${where}: the group "${this.name}" is new, and "${this.keys.name}" holds entries over a day old that the group "${reply[1]}" has finished. Set "startFrom" to 'beginning' to run them all in this group too, or to 'new' to skip them.`,
        );
      default:
        this.noteProgress(reply[1]);
        this.clockOffset = Number(reply[2]) - performance.now();
        return reply[0] === 'made';
    }
  }

  /** Resolves to `undefined` where the group had vanished, once it has been made again. */
  private async restoring<Reply>(call: Promise<Reply>): Promise<Reply | undefined> {
    try {
      return await call;
    } catch (error) {
      if (!isRefusal(error, 'NOGROUP') && !isRefusal(error, 'UNBLOCKED')) throw error;
    }
    // Ids that a program numbers itself may have been used again, for new entries.
    const after = timeOf(this.finishedUpTo).getTime() < EARLIEST_CLOCK ? '0-0' : this.finishedUpTo;
    if (await this.make('restore', after, 'Making a vanished group again')) {
      this.runtime.report({
        type: 'warning',
        message: `The group "${this.name}" of "${this.keys.name}" had vanished from Redis, and was made again.`,
      });
    }
    return undefined;
  }

  private noteProgress(firstUnfinished: Buffer | string | null | undefined): void {
    const id = firstUnfinished?.toString();
    if (id) this.finishedUpTo = id.startsWith('(') ? id.slice(1) : idBefore(id);
  }
}

function fencingArgs(deliveries: readonly Delivery[]): Argument[] {
  return deliveries.flatMap(({ ref, count }) => [ref, count]);
}

function stored(error: unknown): string {
  return JSON.stringify(describeFailure(error));
}
