import { detached } from '../../async/context.js';
import { Deferred } from '../../async/deferred.js';
import { afterTick } from '../../async/timers.js';
import { RedisMessagingError } from '../../errors.js';
import type { Server } from '../../redis/server.js';
import type { Delivery } from '../../store/delivery.js';
import type { GroupStore } from '../../store/group-store.js';
import { SAVE_STEPS } from '../../store/scripts/save-steps.js';
import type { Retrier } from './retrier.js';

interface Batch {
  /** A ref and a line, for each step. */
  readonly args: string[];
  bytes: number;
  readonly stored: Deferred;
}

/** Small, so that Redis works on some runs' steps while this process works on the others'. */
const STEPS_PER_CALL = 48;
const BYTES_PER_CALL = 2 ** 20;

/** Stores step results. Those that end together travel together. */
export class StepWriter {
  private batch: Batch | undefined;

  constructor(
    private readonly server: Server,
    private readonly store: GroupStore,
    private readonly retrier: Retrier,
  ) {}

  /** Resolves once Redis and its replicas have the line. */
  save({ ref }: Delivery, line: string): Promise<void> {
    const batch = this.batch ?? this.open();
    batch.args.push(ref, line);
    batch.bytes += line.length;
    if (batch.args.length >= 2 * STEPS_PER_CALL || batch.bytes >= BYTES_PER_CALL) {
      void detached(() => this.send(batch));
    }
    return batch.stored.promise;
  }

  private open(): Batch {
    const batch: Batch = { args: [], bytes: 0, stored: new Deferred() };
    afterTick(() => void this.send(batch));
    return (this.batch = batch);
  }

  private async send(batch: Batch): Promise<void> {
    if (this.batch !== batch) return;
    this.batch = undefined;
    const isStored = await this.retrier.run('storing a step', async () => {
      const connection = await this.server.openWriterFor(this.store.keys.stream);
      const saved = this.store.run(SAVE_STEPS, batch.args, connection);
      await Promise.all([saved, this.server.confirm(connection, this.retrier.keepWaiting)]);
      return true;
    });
    if (isStored) return batch.stored.resolve();
    batch.stored.reject(
      new RedisMessagingError('SHUTDOWN', 'The app shut down before the step was stored.'),
    );
  }
}
