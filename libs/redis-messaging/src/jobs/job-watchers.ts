import { Latch } from '../async/latch.js';
import { Readers } from '../redis/readers.js';
import { RedisMessagingError } from '../errors.js';
import type { Runtime } from '../runtime.js';
import type { StreamKeys } from '../wire/keys.js';
import { JobWatcher } from './job-watcher.js';

/** A watcher for each stream that has waiting callers. They share one connection, or one for each Cluster slot. */
export class JobWatchers {
  readonly closed: Latch = new Latch();
  private readonly byStream = new Map<string, JobWatcher>();
  private readonly readers: Readers;

  constructor(private readonly runtime: Runtime) {
    this.readers = new Readers(runtime.server, 1);
    runtime.events.subscribe((event) => {
      if (event.type !== 'connection' || event.status !== 'restored') return;
      for (const watcher of this.byStream.values()) watcher.noteGap();
    });
  }

  of(keys: StreamKeys): JobWatcher {
    if (this.runtime.server.isClosed)
      throw new RedisMessagingError('SHUTDOWN', 'The app has shut down.');
    let watcher = this.byStream.get(keys.stream);
    if (!watcher) {
      watcher = new JobWatcher(
        this.runtime,
        keys,
        this.readers,
        () => void this.byStream.delete(keys.stream),
      );
      this.byStream.set(keys.stream, watcher);
    }
    return watcher;
  }

  async close(): Promise<void> {
    this.closed.open();
    await Promise.all([...this.byStream.values()].map((watcher) => watcher.close()));
  }
}
