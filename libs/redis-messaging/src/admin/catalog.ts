import { FIND_NAME_CONFLICT } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { helperStreamAt } from '../store/helper-streams.js';
import { describeStream } from '../store/stream-counts.js';
import { StreamKeys } from '../wire/keys.js';
import { KeyScan } from './key-scan.js';

const SCHEDULED = ':scheduled';

/** Finds an app's streams and queues. */
export class Catalog {
  private readonly streams: KeyScan;
  private readonly schedules: KeyScan;

  constructor(private readonly runtime: Runtime) {
    const usable = (name: string | undefined): string | undefined =>
      name !== undefined && this.isUsable(name) ? name : undefined;
    this.streams = new KeyScan(runtime, 'stream', '', (key) => this.nameOf(key).then(usable));
    this.schedules = new KeyScan(runtime, 'hash', SCHEDULED, (key) =>
      this.nameOfSchedules(key).then(usable),
    );
  }

  /** The names of the streams and queues, sorted. */
  list(): Promise<string[]> {
    return this.streams.names();
  }

  /** Like `list`, but includes streams that don't exist yet and have only scheduled messages. */
  async listWithSchedules(): Promise<string[]> {
    const names = await Promise.all([this.streams.names(), this.schedules.names()]);
    return [...new Set(names.flat())].sort();
  }

  private async nameOfSchedules(key: string): Promise<string | undefined> {
    const { prefix } = this.runtime.settings;
    const name = (await this.ownerOf(key.slice(0, -SCHEDULED.length))).slice(prefix.length);
    return new StreamKeys(name, prefix).scheduled === key ? name : undefined;
  }

  /**
   * The name of the stream or queue that a key belongs to. A helper stream, such as the dead
   * letters, gives its owner's name, so the owner is listed even if its own key was deleted.
   */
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

  /**
   * A user's own stream may end in ":jobs" too. Only a queue's stream has a group that is named
   * after the queue.
   */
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
