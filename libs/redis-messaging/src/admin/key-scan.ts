import { performance } from 'node:perf_hooks';
import type { Runtime } from '../runtime.js';
import { escapeGlob } from '../wire/keys.js';

/** A scan's result is reused for this many times as long as it took, so a large Redis is rarely scanned. */
const REST_FACTOR = 20;
const QUICK_SCAN_MS = 50;
/**
 * The most that one SCAN call adds to a scan's cost. A slower call was waiting, as in an outage,
 * and not keeping Redis busy.
 */
const LONGEST_STEP_MS = 5;

/** Finds the app's keys of one type with `SCAN`, since `KEYS` would block Redis. */
export class KeyScan {
  private found: Promise<string[]> | undefined;
  private staleAt = Infinity;

  /** @param nameOf The name of the stream that a key belongs to, or `undefined` to leave it out. */
  constructor(
    private readonly runtime: Runtime,
    private readonly type: 'stream' | 'hash',
    private readonly suffix: string,
    private readonly nameOf: (key: string) => Promise<string | undefined>,
  ) {}

  /** The names of the streams that were found, sorted. */
  names(): Promise<string[]> {
    if (!this.found || performance.now() >= this.staleAt) {
      this.staleAt = Infinity;
      this.found = this.scan();
      this.found.catch(() => void (this.staleAt = 0));
    }
    return this.found;
  }

  private async scan(): Promise<string[]> {
    const { redis, server, settings } = this.runtime;
    const pattern = `*${escapeGlob(settings.prefix)}*${this.suffix}`;
    const names = new Set<string>();
    let took = 0;
    await server.discover();
    for (const master of server.masters()) {
      let cursor = '0';
      do {
        const args = [cursor, 'MATCH', pattern, 'COUNT', 1000, 'TYPE', this.type];
        const startedAt = performance.now();
        const [next, keys] = await redis.try(() => master.call<[string, string[]]>('scan', args));
        took += Math.min(performance.now() - startedAt, LONGEST_STEP_MS);
        for (const key of keys) {
          const name = await this.nameOf(String(key));
          if (name !== undefined) names.add(name);
        }
        cursor = String(next);
      } while (cursor !== '0');
    }
    this.staleAt = took < QUICK_SCAN_MS ? 0 : performance.now() + took * REST_FACTOR;
    return [...names].sort();
  }
}
