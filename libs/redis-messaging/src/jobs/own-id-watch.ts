import { isDeepStrictEqual } from 'node:util';
import { detached } from '../async/context.js';
import { sleep } from '../async/timers.js';
import { ownCodeOf } from '../errors.js';
import type { OutboxJob } from '../outbox-hooks.js';
import { isOutage } from '../redis/call-error.js';
import type { Runtime } from '../runtime.js';
import { CANCELLATION, type JobSnapshot } from '../wire/job.js';
import type { StreamKeys } from '../wire/keys.js';
import { type JobKind, locateJob } from './find-job.js';
import { shutDown, unknownJob } from './job-errors.js';
import type { JobObserver } from './job-observer.js';
import type { JobWatchers } from './job-watchers.js';

const FIRST_PAUSE_MS = 20;
const LONGEST_PAUSE_MS = 1000;

/** What a job looks like while its row is in the outbox. */
export function snapshotInOutbox(id: string, { key, isCancelled }: OutboxJob): JobSnapshot {
  const status = { key, attempt: 0, progress: undefined, result: undefined };
  return {
    id,
    version: 0,
    reason: isCancelled ? 'cancelled' : undefined,
    status: isCancelled
      ? { state: 'cancelled', ...status, error: CANCELLATION, standing: [] }
      : { state: 'queued', ...status, error: undefined },
  };
}

/** Follows a job by its own id: through the outbox, and then by its entry's id. */
export class OwnIdWatch {
  private readonly stopping = new AbortController();
  /** The snapshot from the outbox, until Redis has given its first. */
  private shown: JobSnapshot | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly watchers: JobWatchers,
    private readonly keys: StreamKeys,
    private readonly id: string,
    private readonly expected: JobKind | undefined,
    private readonly observer: JobObserver,
  ) {}

  /** Returns how to stop. */
  start(): () => void {
    const forget = this.watchers.closed.onOpen(() => this.fail(shutDown()));
    detached(() => this.follow())
      .catch((error: unknown) => this.fail(error))
      .finally(forget);
    return () => this.stopping.abort();
  }

  private async follow(): Promise<void> {
    const { runtime, keys, id, expected, observer } = this;
    const { signal } = this.stopping;
    for (
      let pause = FIRST_PAUSE_MS;
      !signal.aborted;
      pause = Math.min(pause * 2, LONGEST_PAUSE_MS)
    ) {
      const found = await locateJob(runtime, keys, id, expected).catch((error: unknown) => {
        if (isOutage(error) || ownCodeOf(error) === 'POSTGRES_FAILED')
          return 'unreachable' as const;
        throw error;
      });
      if (signal.aborted) return;
      if (!found) throw unknownJob(id, keys.name);
      if (found !== 'unreachable') {
        if ('entryId' in found) return this.watchEntry(found.entryId);
        this.emit(snapshotInOutbox(id, found), true);
        if (found.isCancelled) return observer.complete();
      }
      await sleep(pause, signal);
    }
  }

  private watchEntry(entryId: string): void {
    const { observer } = this;
    const stop = this.watchers.of(this.keys).watch(entryId, {
      next: (snapshot) => this.emit(snapshot, false),
      error: (error) => observer.error(error),
      complete: () => observer.complete(),
    });
    this.stopping.signal.addEventListener('abort', stop);
  }

  private emit(snapshot: JobSnapshot, isInOutbox: boolean): void {
    const isRepeat = isDeepStrictEqual(snapshot.status, this.shown?.status);
    this.shown = isInOutbox ? snapshot : undefined;
    if (!isRepeat) this.observer.next(snapshot);
  }

  private fail(error: unknown): void {
    if (this.stopping.signal.aborted) return;
    this.stopping.abort();
    this.observer.error(error);
  }
}
