import type { Engine } from '../engine.js';
import { batchesOf } from './batches.js';
import type { OutboxRow, RelayStore } from './relay-store.js';
import { tryDecodeBody } from './row-body.js';

/**
 * Sends signals ahead of their turn while Redis is full. Redis takes those that a message waits for,
 * since that message then frees its memory. Their rows stay, and in their turn change nothing.
 */
export class EarlySignals {
  private isSending = false;

  constructor(
    private readonly engine: Engine,
    private readonly store: RelayStore,
  ) {}

  /** Goes once through the rows that wait, unless it is doing so already. */
  async send(isWanted: () => boolean): Promise<void> {
    if (this.isSending) return;
    this.isSending = true;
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
      this.isSending = false;
    }
  }

  private async sendFirst({ target, body }: OutboxRow, seen: Set<string>): Promise<void> {
    const { producer, runtime } = this.engine;
    const { signal, fields } = tryDecodeBody(body) ?? {};
    if (!signal) return;
    const { keys } = runtime.sourceOf({ kind: 'stream', name: target[0], prefix: target[1] });
    const key = keys.signal(signal.name);
    if (seen.has(key)) return;
    seen.add(key);
    await producer.send(keys, {
      kind: 'signal',
      ...signal,
      payload: fields![0]!,
      bytes: body.length,
    });
  }
}
