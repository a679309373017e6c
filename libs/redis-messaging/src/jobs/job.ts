import { concatMap, type Observable } from 'rxjs';
import { inSubscribersContext } from '../async/context.js';
import { within } from '../async/timers.js';
import type { Source } from '../contracts/source.js';
import { invalidMessage } from '../errors.js';
import { checkObject } from '../options/checks.js';
import type { Duration } from '../options/duration.js';
import { timeoutOption } from '../options/handler-options.js';
import { isEntryId } from '../options/own-id.js';
import { CANCEL_JOB, CANCEL_UNSENT_JOB, READ_JOBS } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { GroupStore } from '../store/group-store.js';
import { type JobSnapshot, type JobsReply, type JobStatus, readSnapshot } from '../wire/job.js';
import { findJob, type JobKind, locateJob, type StoredJob } from './find-job.js';
import type { JobWatchers } from './job-watchers.js';
import type { JobObserver } from './job-observer.js';
import { OwnIdWatch, snapshotInOutbox } from './own-id-watch.js';
import { awaitResult, checkResult, RESULT_TIMEOUT_MS } from './results.js';

/** A job is cancelled once Redis has stored that, so a slow Postgres holds the caller no longer. */
const REPEATS_TIMEOUT_MS = 2000;

/** The options of `Job.result`. */
export interface ResultOptions {
  /** How long to wait. The job goes on regardless. Default: `'30s'`. */
  timeout?: Duration;
}

/** A message whose outcome in one group is kept. It holds no state, so any process can have one. */
export class Job<Result = unknown> {
  readonly #runtime: Runtime;
  readonly #watchers: JobWatchers;
  readonly #source: Source;
  /** Its entry's id, if that is known. An own id may name another job later, so it is looked up each time. */
  readonly #entryId: string | undefined;
  /** Set for a job from the outbox, whose id may turn out to be another job's. */
  readonly #expected: JobKind | undefined;
  #stored: StoredJob | undefined;

  constructor(
    runtime: Runtime,
    watchers: JobWatchers,
    source: Source,
    /** The `id` that it was submitted with, or else the message's id, as in `ctx.id`. */
    readonly id: string,
    entryId: string | undefined = isEntryId(id) ? id : undefined,
    expected?: JobKind,
  ) {
    this.#expected = expected;
    this.#entryId = entryId;
    this.#runtime = runtime;
    this.#watchers = watchers;
    this.#source = source;
  }

  /** The status now and after each change, across outages. It completes at a final state. */
  get status$(): Observable<JobStatus<Result>> {
    const snapshots = this.#runtime.untilEnd<JobSnapshot>((subscriber) =>
      subscriber.add(this.#watch(subscriber)),
    );
    return snapshots.pipe(
      concatMap(async (snapshot) => this.#present(snapshot)),
      inSubscribersContext,
    );
  }

  /** Resolves to `undefined` where there is no such job, or its `keepFor` has passed. */
  async status(): Promise<JobStatus<Result> | undefined> {
    const found = await this.#locate();
    if (!found) return undefined;
    const snapshot =
      'entryId' in found ? await this.#read(found) : snapshotInOutbox(this.id, found);
    return snapshot && this.#present(snapshot);
  }

  /** Waits for the job to end, and resolves to what its handler returned. */
  async result(options: ResultOptions = {}): Promise<Result> {
    const { timeout = RESULT_TIMEOUT_MS } = checkObject(
      { timeout: timeoutOption },
      options,
      'Job.result',
    );
    const late = (): string =>
      `The job ${this.id} of "${this.#source.keys.name}" had not ended after ${timeout} ms. It goes on.`;
    return (await awaitResult(this.#source, timeout, late, (observer) =>
      this.#watch(observer),
    )) as Result;
  }

  /** Stops the job and undoes its steps. Resolves to `false` if it is unknown, has ended, or is past its point of no return. */
  async cancel(): Promise<boolean> {
    const found = await this.#locate();
    if (!found) return false;
    if (!('entryId' in found)) return this.#cancelInOutbox();
    const isCancelled = await this.#cancelStored(found);
    // A row that repeats the job would make a new one, if it came after the record had gone.
    const { outbox } = this.#runtime;
    if (isCancelled && outbox && !isEntryId(this.id)) {
      const marking = outbox.jobs.cancel(this.#source.keys, this.id).catch(() => undefined);
      await within(REPEATS_TIMEOUT_MS, marking);
    }
    return isCancelled;
  }

  async #cancelInOutbox(): Promise<boolean> {
    const { keys } = this.#source;
    const row = await this.#runtime.outbox!.jobs.cancel(keys, this.id);
    const hasMarked = row?.isCancelled === false;
    if (row) {
      const args = [this.id, row.group, row.keepFor];
      await this.#runtime.redis.write(CANCEL_UNSENT_JOB, [keys.ownIdPrefix, keys.job('')], args);
    }
    // Its row may have left before the cancel, or just after it.
    const stored = await findJob(this.#runtime, keys, this.id, row?.dedupeKey);
    if (!stored) return hasMarked;
    if (await this.#cancelStored(stored)) return true;
    return hasMarked && (await this.#read(stored))?.status.state === 'cancelled';
  }

  async #cancelStored({ entryId, group }: StoredJob): Promise<boolean> {
    const { writer } = this.#runtime.redis;
    return (await this.#storeOf(group).run<0 | 1>(CANCEL_JOB, [entryId], writer)) === 1;
  }

  async #read({ entryId, group }: StoredJob): Promise<JobSnapshot | undefined> {
    const { redis } = this.#runtime;
    const args = ['', entryId, ''];
    const store = this.#storeOf(group);
    const [[fields]] = await store.run<JobsReply>(READ_JOBS, args, redis);
    return fields ? readSnapshot(store.cipher.decryptRecord(fields)) : undefined;
  }

  #watch(observer: JobObserver): () => void {
    const { keys } = this.#source;
    if (this.#entryId) return this.#watchers.of(keys).watch(this.#entryId, observer);
    return new OwnIdWatch(
      this.#runtime,
      this.#watchers,
      keys,
      this.id,
      this.#expected,
      observer,
    ).start();
  }

  async #locate(): ReturnType<typeof locateJob> {
    const { keys } = this.#source;
    if (!this.#entryId) return locateJob(this.#runtime, keys, this.id, this.#expected);
    return (this.#stored ??= await findJob(this.#runtime, keys, this.#entryId));
  }

  #storeOf(group: string): GroupStore {
    return new GroupStore(this.#runtime, this.#source.keys, group);
  }

  async #present({ status }: JobSnapshot): Promise<JobStatus<Result>> {
    const result =
      status.state === 'done'
        ? await checkResult(this.#source, status.result, invalidMessage)
        : undefined;
    return { ...status, result: result as Result };
  }
}
