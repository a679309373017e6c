import { performance } from 'node:perf_hooks';
import { detached } from '../async/context.js';
import { Fifo } from '../async/fifo.js';
import { after, afterIo, afterTick } from '../async/timers.js';
import type { WaitGroup } from '../async/wait-group.js';
import { SendError } from '../errors.js';
import { CallError, EvictionError, isOutage } from './call-error.js';
import type { Connection } from './connection.js';
import { throughOutages } from './outages.js';
import type { Server } from './server.js';
import { MAX_WAITING_TEXT, releaseMemory, reserveMemory } from './write-memory.js';

/** Where a batcher sends its batches. */
export interface BatchTarget<Item, Result> {
  /** Names the write in errors, as in `add to "orders"`. */
  readonly action: string;
  readonly server: Server;
  /** The connection that the next batch would take. */
  connection(): Connection;
  /** This many writes leave without waiting for the end of the turn. Default: any number waits. */
  readonly headStart?: number;
  /** What a batch must wait for before it leaves, if anything. */
  hold?(): Promise<unknown> | undefined;
  /**
   * Resolves to a result or a final error for each item. If it rejects in an outage, it is called
   * again with the same `batch` number, less the leading items whose time ran out.
   */
  send(items: Item[], batch: number): Promise<(Result | CallError)[]>;
  /** Counts the time that writes are in progress, for shutdown to wait on. */
  readonly writes: WaitGroup;
  /** Called once the batcher has been empty for a while, and can be thrown away. */
  unused?(): void;
}

interface Write<Item, Result> {
  readonly item: Item;
  readonly bytes: number;
  readonly madeAt: number;
  readonly resolve: (result: Result) => void;
  readonly reject: (error: SendError) => void;
}

interface Answer<Result> {
  readonly results: (Result | CallError)[];
  /** Whether an earlier try of the batch may have arrived. */
  readonly wasUnanswered: boolean;
}

const BATCH_ITEMS = 500;
const BATCH_BYTES = 2 ** 20;
/** About what a waiting call takes in memory beside its payload. */
const WRITE_OVERHEAD = 512;
/** Refusals that come before a command has changed anything. */
const HARMLESS = /^(NAMECLASH|OOM|WRONGTYPE|NOPERM|NOAUTH|MISCONF|NOREPLICAS|ERR Protocol error)\b/;

let lastBatchNumber = 0;

/** Sends writes in order, one batch at a time, and tells the truth about those that fail. */
export class WriteBatcher<Item, Result> {
  private readonly waiting = new Fifo<Write<Item, Result>>();
  private batch: Write<Item, Result>[] = [];
  /** Whether the current batch was sent without an answer, or is on its way now. */
  private mayHaveArrived = false;
  private state: 'idle' | 'gathering' | 'sending' = 'idle';
  /** Whether shutdown is waiting for this batcher. It doesn't once all the writes have timed out. */
  private isBusy = false;
  private answeredAt = 0;
  private lastError: string | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly target: BatchTarget<Item, Result>,
    private readonly timeout: number,
  ) {}

  push(item: Item, size: number): Promise<Result> {
    return new Promise((resolve, reject) => {
      const bytes = size + WRITE_OVERHEAD;
      if (!reserveMemory(bytes)) {
        throw this.failure(
          false,
          `${MAX_WAITING_TEXT} of writes are already waiting, which is all that this process can hold. Await some of them first.`,
        );
      }
      this.waiting.push({ item, bytes, madeAt: performance.now(), resolve, reject });
      this.timer ??= this.expireIn(this.timeout);
      this.setBusy(true);
      if (this.state === 'idle') {
        this.state = 'gathering';
        this.timer.ref();
        // Lets the rest of this turn's calls join the batch, and waits for nothing else.
        afterTick(() => void this.sendAll());
      } else if (this.state === 'gathering' && this.waiting.length === this.target.headStart) {
        void detached(() => this.sendAll());
      }
    });
  }

  /** Each batch leaves before the callers of the last are woken, so that Redis works while they do. */
  private async sendAll(): Promise<void> {
    if (this.state !== 'gathering') return;
    this.state = 'sending';
    // The caller may have blocked the event loop since its call, which is no fault of Redis's.
    this.answeredAt = performance.now();
    for (let delivery = this.deliverNext(); delivery;) {
      const answer = await delivery;
      const answered = this.batch;
      this.batch = [];
      delivery = this.deliverNext();
      this.settle(answered, answer);
    }
    // The timer stays for the next write, which is cheaper than a new one for each.
    (this.timer ??= this.expireIn(this.timeout)).unref();
    this.state = 'idle';
    this.setBusy(false);
  }

  private setBusy(isBusy: boolean): void {
    if (isBusy === this.isBusy) return;
    this.isBusy = isBusy;
    if (isBusy) this.target.writes.begin();
    else this.target.writes.end();
  }

  private deliverNext(): Promise<Answer<Result>> | undefined {
    if (this.waiting.length === 0) return undefined;
    this.fillBatch();
    const number = ++lastBatchNumber;
    return throughOutages((isRetry) => this.deliver(number, isRetry));
  }

  private fillBatch(): void {
    this.mayHaveArrived = false;
    for (let bytes = 0; bytes < BATCH_BYTES && this.batch.length < BATCH_ITEMS;) {
      const write = this.waiting.shift();
      if (!write) return;
      this.batch.push(write);
      bytes += write.bytes;
    }
  }

  /** One try of the current batch. It rejects only in an outage. */
  private async deliver(number: number, isRetry: boolean): Promise<Answer<Result>> {
    const hold = isRetry ? undefined : this.target.hold?.();
    if (hold) await hold;
    while (!this.target.connection().isReady && !this.target.server.isClosed) {
      await this.target.connection().ready();
    }
    if (this.batch.length === 0) return { results: [], wasUnanswered: false };

    const wasUnanswered = this.mayHaveArrived;
    this.mayHaveArrived = true;
    try {
      const items = this.batch.map((write) => write.item);
      return { results: await this.target.send(items, number), wasUnanswered: false };
    } catch (thrown) {
      const error =
        thrown instanceof CallError ? thrown : new CallError('unanswered', String(thrown));
      this.mayHaveArrived = wasUnanswered || mayHaveActed(error);
      if (!isOutage(error) || this.target.server.isClosed) {
        return { results: this.batch.map(() => error), wasUnanswered };
      }
      this.lastError = error.message;
      throw error;
    }
  }

  private settle(batch: Write<Item, Result>[], { results, wasUnanswered }: Answer<Result>): void {
    if (results.length > 0) this.answeredAt = performance.now();
    this.lastError = undefined;
    // Writes time out from the front, so those that remain match the last results.
    let index = results.length - batch.length;
    for (const write of batch) {
      releaseMemory(write.bytes);
      const result = results[index++]!;
      if (result instanceof CallError) {
        write.reject(this.failure(wasUnanswered || mayHaveActed(result), result.message));
      } else {
        write.resolve(result);
      }
    }
  }

  /** The sockets are read first, since an answer may have arrived while the event loop was blocked. */
  private expireIn(ms: number): NodeJS.Timeout {
    return after(ms, () => afterIo(() => this.expire()));
  }

  /** A write's time runs only while Redis answers nothing, so a long, moving queue is no failure. */
  private expire(): void {
    this.timer = undefined;
    if (this.state === 'idle') return this.target.unused?.();
    const connection = this.target.connection();
    const cause = connection.isReady ? (this.lastError ?? 'it did not answer') : connection.cause;
    for (let write; (write = this.batch[0] ?? this.waiting.peek());) {
      const left = Math.max(write.madeAt, this.answeredAt) + this.timeout - performance.now();
      if (left > 0) {
        this.timer = this.expireIn(left);
        return;
      }
      const wasInBatch = this.batch.shift() !== undefined;
      if (!wasInBatch) this.waiting.shift();
      releaseMemory(write.bytes);
      const reason = `Redis was unavailable for all of sendTimeout, ${this.timeout} ms (${cause}).`;
      write.reject(this.failure(wasInBatch && this.mayHaveArrived, reason));
    }
    this.setBusy(false);
  }

  private failure(mayHaveArrived: boolean, reason: string): SendError {
    const { action } = this.target;
    return mayHaveArrived
      ? new SendError('unknown', `The ${action} may or may not have arrived. ${reason}`)
      : new SendError('not-sent', `The ${action} was not sent. ${reason}`);
  }
}

function mayHaveActed(error: CallError): boolean {
  if (error instanceof EvictionError) return false;
  if (error.sendState !== 'refused') return error.sendState === 'unanswered';
  return !isOutage(error) && !HARMLESS.test(error.message);
}
