import { CallBatcher } from '../async/call-batcher.js';
import { detached } from '../async/context.js';
import { Deferred } from '../async/deferred.js';
import { afterTick } from '../async/timers.js';
import type { Retrier } from '../consumer/record/retrier.js';
import { RedisMessagingError } from '../errors.js';
import type { Argument } from '../redis/resp.js';
import type { Server } from '../redis/server.js';
import type { GroupScript } from '../store/group-script.js';
import type { GroupStore } from '../store/group-store.js';

class Write<Result> extends Deferred<Result> {
  constructor(readonly args: readonly Argument[]) {
    super();
  }
}

/** Small, so that Redis works on some runs' writes while this process works on the others'. */
const WRITES_PER_CALL = 48;

/** Sends runs' writes through one script, in order. Those that are made together travel together. */
export class RunCalls<Result> {
  private readonly batcher = new CallBatcher<Write<Result>>(
    WRITES_PER_CALL,
    afterTick,
    (writes) => void detached(() => this.send(writes)),
  );
  private lastSent: Promise<unknown> | undefined;
  /**
   * How many batches are being retried. While there are any, each batch waits for the previous
   * batch, to keep them in order.
   */
  private failing = 0;

  constructor(
    private readonly server: Server,
    private readonly store: GroupStore,
    private readonly retrier: Retrier,
    private readonly script: GroupScript,
    private readonly action: string,
  ) {}

  /** Resolves to the script's result for this write, once Redis and its replicas have it. */
  call(args: readonly Argument[], bytes: number): Promise<Result> {
    const write = new Write<Result>(args);
    this.batcher.add(write, bytes);
    return write.promise;
  }

  private async send(writes: readonly Write<Result>[]): Promise<void> {
    const { lastSent } = this;
    const args: Argument[] = [];
    for (const write of writes) args.push(...write.args);
    let hasFailed = false;
    const sending = this.retrier.run(this.action, async () => {
      if (this.failing > 0) await lastSent;
      try {
        return await this.attempt(args);
      } catch (error) {
        if (!hasFailed) this.failing++;
        hasFailed = true;
        throw error;
      }
    });
    const results = await (this.lastSent = sending);
    if (hasFailed) this.failing--;
    if (results !== undefined)
      return writes.forEach((write, index) => write.resolve(results?.[index] as Result));
    const error = new RedisMessagingError('SHUTDOWN', `The app shut down while ${this.action}.`);
    for (const write of writes) write.reject(error);
  }

  /** A script that has no results gives `null`. */
  private async attempt(args: readonly Argument[]): Promise<Result[] | null> {
    const connection = await this.server.openWriterFor(this.store.keys.stream);
    const results = this.store.run<Result[] | null>(this.script, args, connection);
    return this.server.replicated(connection, results, this.retrier.keepWaiting);
  }
}
