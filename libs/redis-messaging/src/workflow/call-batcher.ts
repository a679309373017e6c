import { detached } from '../async/context.js';
import { Deferred } from '../async/deferred.js';
import { afterTick } from '../async/timers.js';
import type { Retrier } from '../consumer/record/retrier.js';
import { RedisMessagingError } from '../errors.js';
import type { Argument } from '../redis/resp.js';
import type { Server } from '../redis/server.js';
import type { GroupScript } from '../store/group-script.js';
import type { GroupStore } from '../store/group-store.js';

interface Batch<Result> {
  readonly args: Argument[];
  count: number;
  bytes: number;
  readonly results: Deferred<Result[]>;
}

/** Small, so that Redis works on some runs' writes while this process works on the others'. */
const WRITES_PER_CALL = 48;

/** Sends runs' writes through one script. Those that are made together travel together. */
export class CallBatcher<Result> {
  private batch: Batch<Result> | undefined;
  private lastSent: Promise<unknown> | undefined;
  /** While any batch is being tried again, each waits for the one before it, so that they keep their order. */
  private failing = 0;

  /** @param action Names the write in errors, as in `storing a step`. */
  constructor(
    private readonly server: Server,
    private readonly store: GroupStore,
    private readonly retrier: Retrier,
    private readonly script: GroupScript,
    private readonly action: string,
  ) {}

  /** Resolves to the script's result for this write. */
  async call(args: readonly Argument[], bytes: number): Promise<Result> {
    const index = this.batch?.count ?? 0;
    return (await this.add(args, bytes))[index]!;
  }

  /** Resolves once Redis and its replicas have the write. `bytes` stands for its cost to Redis. */
  add(args: readonly Argument[], bytes: number): Promise<Result[]> {
    const batch = this.batch ?? this.open();
    batch.args.push(...args);
    batch.bytes += bytes;
    if (++batch.count >= WRITES_PER_CALL || batch.bytes >= 2 ** 20)
      void detached(() => this.send(batch));
    return batch.results.promise;
  }

  private open(): Batch<Result> {
    const batch: Batch<Result> = { args: [], count: 0, bytes: 0, results: new Deferred() };
    afterTick(() => void this.send(batch));
    return (this.batch = batch);
  }

  private async send(batch: Batch<Result>): Promise<void> {
    if (this.batch !== batch) return;
    this.batch = undefined;
    const { lastSent } = this;
    let hasFailed = false;
    const sending = this.retrier.run(this.action, async () => {
      if (this.failing > 0) await lastSent;
      try {
        return await this.attempt(batch);
      } catch (error) {
        if (!hasFailed) this.failing++;
        hasFailed = true;
        throw error;
      }
    });
    const replies = await (this.lastSent = sending);
    if (hasFailed) this.failing--;
    if (replies !== undefined) return batch.results.resolve(replies);
    batch.results.reject(
      new RedisMessagingError('SHUTDOWN', `The app shut down while ${this.action}.`),
    );
  }

  private async attempt({ args }: Batch<Result>): Promise<Result[]> {
    const connection = await this.server.openWriterFor(this.store.keys.stream);
    const results = this.store.run<Result[]>(this.script, args, connection);
    return this.server.replicated(connection, results, this.retrier.keepWaiting);
  }
}
