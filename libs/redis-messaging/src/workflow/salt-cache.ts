import { performance } from 'node:perf_hooks';
import { detached } from '../async/context.js';
import type { Eventually } from '../async/eventually.js';
import type { Delivery } from '../store/delivery.js';
import { type SaltRecord, Salts } from '../wire/salts.js';

/**
 * A group's salts, as one consumer knows them. An answer from Redis holds only for the messages that
 * had been read by then. So the first step after a read asks again, for all the messages of that read.
 */
export class SaltCache {
  private known: Salts = Salts.NONE;
  private knownAt = -Infinity;
  private request: { readonly sentAt: number; readonly answer: Promise<Salts> } | undefined;

  /** @param ask Resolves to `null` if the group has vanished. */
  constructor(private readonly ask: () => Promise<string | null>) {}

  get({ arrivedAt }: Delivery): Eventually<Salts> {
    if (this.knownAt > arrivedAt) return this.known;
    if (this.request && this.request.sentAt > arrivedAt) return this.request.answer;
    const sentAt = performance.now();
    this.request = { sentAt, answer: detached(() => this.refresh(sentAt)) };
    return this.request.answer;
  }

  private async refresh(sentAt: number): Promise<Salts> {
    const json = await this.ask();
    const salts = json === null ? this.known : new Salts(JSON.parse(json) as SaltRecord);
    if (sentAt > this.knownAt) [this.known, this.knownAt] = [salts, sentAt];
    return salts;
  }
}
