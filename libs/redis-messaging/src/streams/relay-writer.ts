import { performance } from 'node:perf_hooks';
import type { When } from '../options/write-options.js';
import { addArguments, type EncodedEntry } from '../producer/add-arguments.js';
import { isRefusal } from '../redis/call-error.js';
import type { Retention } from '../retention/retention.js';
import type { Runtime } from '../runtime.js';
import type { Scheduler } from '../schedules/scheduler.js';
import { ADD_RELAYED } from '../store/scripts/add.js';
import { EXPIRE_RECEIPT } from '../store/scripts/expire-receipt.js';
import { READ_CLOCK } from '../store/scripts/read-clock.js';
import type { StreamKeys } from '../wire/keys.js';

/** Names a batch for good. Only its sender counts batches, in memory, so no restore repeats a name. */
export interface BatchName {
  readonly sender: string;
  readonly number: number;
}

export interface RelayedEntry extends EncodedEntry {
  /** Set beside `scheduleId`. */
  readonly when?: When | undefined;
}

const CLOCK_MAX_AGE_MS = 30_000;
/** A send lapses this long after the reading of the clock that it goes by. */
const SEND_VALID_MS = 120_000;
/** Longer than that, by a margin for the clocks of a Cluster's nodes and of replicas. */
const RECEIPT_LIFE_MS = 300_000;

/**
 * Adds batches that are stored elsewhere, each once, whoever sends them and however late. Take a
 * `deadline`, then check that the batch is unfinished, `send` it, record that it is finished, and
 * `forget` it. Its receipt has no expiry until then, and afterwards outlives every send of it.
 */
export class RelayWriter {
  private clock = { time: 0, readAt: -Infinity };

  constructor(
    private readonly runtime: Runtime,
    private readonly retention: Retention,
    private readonly scheduler: Scheduler,
  ) {}

  /** On Redis's clock. It is never worked out from this process's, which a freeze may have stopped. */
  async deadline(): Promise<number> {
    const readAt = performance.now();
    if (readAt - this.clock.readAt > CLOCK_MAX_AGE_MS)
      await this.readClock(this.runtime.settings.prefix);
    return this.clock.time + SEND_VALID_MS;
  }

  /** Takes all of the batch's entries for one stream. Resolves once they are as safe as after `add`. */
  async send(
    keys: StreamKeys,
    batch: BatchName,
    deadline: number,
    entries: readonly RelayedEntry[],
  ): Promise<void> {
    const call = addArguments(
      keys,
      receiptOf(keys, batch),
      [batch.number, deadline],
      entries,
      this.runtime.skew,
    );
    const receipt = await this.runtime.redis
      .write<string>(ADD_RELAYED, ...call)
      .catch(async (error: unknown) => {
        if (isRefusal(error, 'LAPSED')) await this.readClock(keys.stream);
        throw error;
      });
    this.retention.noteAdd(keys);
    const [number, ...ids] = receipt.split(' ');
    // A later batch's receipt shows that another relay has finished this one.
    if (Number(number) !== batch.number) return;
    await Promise.all(
      entries.flatMap(({ scheduleId, when }, index) =>
        when ? this.scheduler.indexStored(keys, scheduleId!, ids[index]!, when) : [],
      ),
    );
  }

  async forget(keys: StreamKeys, batch: BatchName): Promise<void> {
    const args = [batch.number, RECEIPT_LIFE_MS];
    await this.runtime.redis.write(EXPIRE_RECEIPT, [receiptOf(keys, batch)], args);
  }

  private async readClock(key: string): Promise<void> {
    const readAt = performance.now();
    const time = await this.runtime.redis.run<number>(READ_CLOCK, [key], []);
    this.clock = { time, readAt };
  }
}

function receiptOf(keys: StreamKeys, { sender }: BatchName): string {
  return keys.receipt(`outbox.${sender}`);
}
