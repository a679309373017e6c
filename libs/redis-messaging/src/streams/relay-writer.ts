import { performance } from 'node:perf_hooks';
import type { Operation } from '../producer/operations.js';
import { refusalOf } from '../producer/refusals.js';
import { SendArguments } from '../producer/send-arguments.js';
import { isOutage, isRefusal } from '../redis/call-error.js';
import type { Connection } from '../redis/connection.js';
import { EXPIRE_RECEIPT, SEND_RELAYED } from '../redis/scripts.generated.js';
import type { Retention } from '../retention/retention.js';
import type { Runtime } from '../runtime.js';
import type { Scheduler } from '../schedules/scheduler.js';
import { RUNS } from '../wire/constants.generated.js';
import { scheduleIndexKey, type StreamKeys } from '../wire/keys.js';
import { MasterCheck } from './master-check.js';
import { SizeProbe, TOO_LARGE } from './size-probe.js';

/** Names a batch for good. Only its sender counts batches, in memory, so no restore repeats a name. */
export interface BatchName {
  readonly sender: string;
  readonly number: number;
}

/** When a batch is sent. */
export interface Sending {
  /** From `RelayWriter.deadline`. */
  readonly deadline: number;
  /** Names the outbox. The testing module's has none, and is never taken for restored. */
  readonly token: string | null;
  /** The outbox's revision, which grows with each batch. */
  readonly revision: number;
}

/** The revision that Redis has seen, if it has refused a batch because the outbox's is not higher. */
export function revisionIn(error: unknown): number | undefined {
  return isRefusal(error, 'RESTORED') ? Number((error as Error).message.split(' ')[1]) : undefined;
}

export type RelayedOperation = Exclude<Operation, { kind: 'push' | 'repeat' }>;

/** Why each operation was refused, by its index. It is `null` for one that only follows a refused one with its key. */
export type RefusedOperations = Map<number, string | null>;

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
  private readonly masters: MasterCheck;
  private readonly sizes: SizeProbe;

  constructor(
    private readonly runtime: Runtime,
    private readonly retention: Retention,
    private readonly scheduler: Scheduler,
  ) {
    this.masters = new MasterCheck(runtime.server);
    this.sizes = new SizeProbe(runtime.server);
  }

  /** Whether Redis is up, or on a Cluster any master. The others are tried only while the usual one is down. */
  get isReady(): boolean {
    const { server, settings } = this.runtime;
    return (
      server.connectionFor(settings.prefix).isReady ||
      server.masters().some(({ isReady }) => isReady)
    );
  }

  /** Whether the master that has this stream answers. */
  reaches(keys: StreamKeys): Promise<boolean> {
    return this.masters.answers(keys.stream);
  }

  /** On Redis's clock. It is never worked out from this process's, which a freeze may have stopped. */
  async deadline(): Promise<number> {
    const readAt = performance.now();
    if (readAt - this.clock.readAt > CLOCK_MAX_AGE_MS)
      await this.readClock(await this.answeringMasters());
    return this.clock.time + SEND_VALID_MS;
  }

  /** Takes all of the batch's operations for one stream. Resolves once they are as safe as after `add`. */
  async send(
    keys: StreamKeys,
    batch: BatchName,
    { deadline, token, revision }: Sending,
    operations: readonly RelayedOperation[],
  ): Promise<RefusedOperations> {
    const { server } = this.runtime;
    const { keys: scriptKeys, args } = new SendArguments(
      keys,
      receiptOf(keys, batch),
      [batch.number, deadline],
      operations,
      this.runtime.skew,
    );
    await this.masters.require(keys.stream);
    const isSendable = await this.sizes.check(keys.stream, args).then(
      () => true,
      async (error: unknown) => {
        // An earlier send may have arrived before the limit was lowered. Then the receipt answers.
        if (isRefusal(error, TOO_LARGE) && (await this.hasReceipt(keys, batch))) return false;
        throw error;
      },
    );
    const receipt = await this.runtime.redis
      .write<string>(
        SEND_RELAYED,
        [...scriptKeys, keys.receipt(`revision.${token}`)],
        [...(isSendable ? args : [batch.number, 0]), token ? revision : 0],
      )
      .catch(async (error: unknown) => {
        if (isRefusal(error, 'LAPSED')) await this.readClock([server.connectionFor(keys.stream)]);
        if (isOutage(error)) this.sizes.reset();
        throw error;
      });
    this.retention.noteAdd(keys);
    const [number, ...results] = receipt.split(' ');
    const refused: RefusedOperations = new Map();
    // A later batch's receipt shows that another relay has finished this one.
    if (Number(number) !== batch.number) return refused;
    for (const [index, result] of results.entries()) {
      const error =
        result === RUNS.HELD ? null : refusalOf(result, operations[index]!, keys)?.message;
      if (error !== undefined) refused.set(index, error);
    }
    await this.indexSchedules(keys, operations, results, refused);
    return refused;
  }

  async forget(keys: StreamKeys, batch: BatchName): Promise<void> {
    const args = [batch.number, RECEIPT_LIFE_MS];
    await this.masters.require(keys.stream);
    await this.runtime.redis.write(EXPIRE_RECEIPT, [receiptOf(keys, batch)], args);
  }

  private async indexSchedules(
    keys: StreamKeys,
    operations: readonly RelayedOperation[],
    storedIds: readonly string[],
    refused: RefusedOperations,
  ): Promise<void> {
    if (!operations.some((each) => 'scheduleId' in each)) return;
    await this.masters.require(scheduleIndexKey(this.runtime.settings.prefix));
    await Promise.all(
      operations.flatMap((each, index) =>
        'scheduleId' in each && !refused.has(index)
          ? this.scheduler.indexStored(keys, each, storedIds[index]!)
          : [],
      ),
    );
  }

  private async hasReceipt(keys: StreamKeys, batch: BatchName): Promise<boolean> {
    const key = receiptOf(keys, batch);
    const receipt = await this.runtime.redis.call<string | null>(key, 'get', [key]);
    return Number.parseInt(String(receipt), 10) >= batch.number;
  }

  private async answeringMasters(): Promise<Connection[]> {
    const { server, settings } = this.runtime;
    const isUsualUp = !server.isCluster || (await this.masters.answers(settings.prefix));
    return isUsualUp ? [server.connectionFor(settings.prefix)] : server.masters();
  }

  /** Takes the first answer. */
  private async readClock(connections: readonly Connection[]): Promise<void> {
    const readAt = performance.now();
    const readings = connections.map((each) => each.call<[string, string]>('time', []));
    const [seconds] = await Promise.any(readings).catch(() => readings[0]!);
    this.clock = { time: Number(seconds) * 1000, readAt };
  }
}

function receiptOf(keys: StreamKeys, { sender }: BatchName): string {
  return keys.receipt(`outbox.${sender}`);
}
