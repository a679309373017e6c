import { performance } from 'node:perf_hooks';
import type { Engine } from '../engine.js';
import { batchesOf } from './batches.js';
import type { OutboxRow, RelayStore } from './relay-store.js';

/** A pass over a long backlog is heavy for Postgres, so passes take at most this share of the time. */
const MAX_BUSY_SHARE = 0.2;

/**
 * Sends signals ahead of their turn while Redis is full. Redis takes those that a message waits for,
 * since that message then frees its memory. Their rows stay, and are repeats in their turn.
 */
export class EarlySignals {
  private nextPassAt = 0;

  constructor(
    private readonly engine: Engine,
    private readonly store: RelayStore,
  ) {}

  /** Goes once through the rows that wait, unless the last pass is too recent. */
  async send(isWanted: () => boolean): Promise<void> {
    const startedAt = performance.now();
    if (startedAt < this.nextPassAt) return;
    this.nextPassAt = Infinity;
    // Of two rows for one signal, the first has the payload that counts.
    const seen = new Set<string>();
    try {
      for await (const signals of this.store.signals()) {
        for (const ids of batchesOf(signals)) {
          if (!isWanted()) return;
          const rows = await this.store.read(ids);
          await Promise.allSettled(rows.map((row) => this.sendFirst(row, seen)));
        }
      }
    } finally {
      this.nextPassAt = startedAt + (performance.now() - startedAt) / MAX_BUSY_SHARE;
    }
  }

  private async sendFirst({ target, body, decoded }: OutboxRow, seen: Set<string>): Promise<void> {
    const { producer, runtime } = this.engine;
    const { signal, fields } = decoded ?? {};
    if (!signal) return;
    const { keys } = runtime.sourceOf({ kind: 'stream', name: target[0], prefix: target[1] });
    const key = keys.signal(signal.name);
    if (seen.has(key)) return;
    seen.add(key);
    await producer.send(keys, {
      kind: 'signal',
      ...signal,
      isEarly: true,
      payload: fields![0]!,
      bytes: body.length,
    });
  }
}
