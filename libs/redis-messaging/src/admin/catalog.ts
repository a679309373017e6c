import { performance } from 'node:perf_hooks';
import { FIND_NAME_CONFLICT } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { helperStreamAt } from '../store/helper-streams.js';
import { describeStream } from '../store/stream-counts.js';
import { escapeGlob, StreamKeys } from '../wire/keys.js';

/** A search is reused for this many times as long as it took, so a large Redis is rarely scanned. */
const REST_FACTOR = 20;
const QUICK_SEARCH = 50;
/** A step that took longer was waiting, as through an outage, and cost Redis no more than this. */
const LONGEST_STEP = 5;
const SCHEDULED = ':scheduled';

/** Finds an app's streams and queues with `SCAN`, which never holds Redis as `KEYS` would. */
export class Catalog {
  private search: Promise<string[]> | undefined;
  private staleAt = Infinity;
  /** What the search has cost Redis, in ms. */
  private took = 0;

  constructor(private readonly runtime: Runtime) {}

  /** Their names, sorted. */
  list(): Promise<string[]> {
    if (!this.search || performance.now() >= this.staleAt) {
      this.staleAt = Infinity;
      this.took = 0;
      this.search = this.scan();
      this.search.then(
        () =>
          void (this.staleAt =
            this.took < QUICK_SEARCH ? 0 : performance.now() + this.took * REST_FACTOR),
        () => void (this.staleAt = 0),
      );
    }
    return this.search;
  }

  /** The same, and the streams that have only schedules so far. */
  async listWithSchedules(): Promise<string[]> {
    const { prefix } = this.runtime.settings;
    const names = new Set(await this.list());
    for await (const key of this.keysOf('hash', SCHEDULED, () => undefined)) {
      const name = (await this.ownerOf(key.slice(0, -SCHEDULED.length))).slice(prefix.length);
      if (this.isUsable(name) && new StreamKeys(name, prefix).scheduled === key) names.add(name);
    }
    return [...names].sort();
  }

  private async scan(): Promise<string[]> {
    const found = new Set<string>();
    const noteStep = (ms: number): void => void (this.took += Math.min(ms, LONGEST_STEP));
    for await (const key of this.keysOf('stream', '', noteStep)) {
      const name = await this.nameOf(key);
      if (name !== undefined && this.isUsable(name)) found.add(name);
    }
    return [...found].sort();
  }

  /** The keys of a type that have the app's prefix, and end in `suffix`. */
  private async *keysOf(
    type: string,
    suffix: string,
    onStep: (ms: number) => void,
  ): AsyncGenerator<string> {
    const { redis, server, settings } = this.runtime;
    const pattern = `*${escapeGlob(settings.prefix)}*${suffix}`;
    await server.discover();
    for (const master of server.masters()) {
      let cursor = '0';
      do {
        const args = [cursor, 'MATCH', pattern, 'COUNT', 1000, 'TYPE', type];
        const startedAt = performance.now();
        const [next, keys] = await redis.try(() => master.call<[string, string[]]>('scan', args));
        onStep(performance.now() - startedAt);
        yield* keys.map(String);
        cursor = String(next);
      } while (cursor !== '0');
    }
  }

  /** A helper stream stands for its owner, which may have been deleted from under its dead letters. */
  private async nameOf(key: string): Promise<string | undefined> {
    const { prefix } = this.runtime.settings;
    const { base, role } = helperStreamAt(key) ?? {};
    if (role === 'private') return undefined;
    const owner = base === undefined ? key : await this.ownerOf(base);
    // A dead-letter handler has dead letters of its own, under a name that has no prefix.
    if (role === 'dlq' && owner.startsWith(`{${prefix}`) && owner.endsWith('}:dlq')) {
      return `{${owner.slice(prefix.length + 1)}`;
    }
    const isOwner = role !== 'jobs' || (await this.hasGroup(key, owner.slice(prefix.length)));
    const name = isOwner ? owner : key;
    return name.startsWith(prefix) ? name.slice(prefix.length) : undefined;
  }

  /** Keys that start with "{orders}" are those of "orders", unless "{orders}" is the name in use. */
  private async ownerOf(base: string): Promise<string> {
    const bare = base.replace(/^\{([^}]+)\}$/s, '$1');
    if (bare === base || !base.startsWith(this.runtime.settings.prefix)) return bare;
    return (await this.runtime.redis.run(FIND_NAME_CONFLICT, [bare], [])) ? base : bare;
  }

  /** A user's own stream may end in ":jobs" too. Only a queue's has a group of the queue's name. */
  private async hasGroup(stream: string, group: string): Promise<boolean> {
    return (await describeStream(this.runtime.redis, { stream })).groups.includes(group);
  }

  /** Another program's stream may have a name that this package refuses. */
  private isUsable(name: string): boolean {
    const { server, settings } = this.runtime;
    if (name === '' || name !== name.trim()) return false;
    return !server.isCluster || new StreamKeys(name, settings.prefix).shareOneSlot;
  }
}
