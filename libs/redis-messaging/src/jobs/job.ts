import { concatMap, type Observable } from 'rxjs';
import { inSubscribersContext } from '../async/context.js';
import type { Source } from '../contracts/source.js';
import { invalidMessage } from '../errors.js';
import { checkObject } from '../options/checks.js';
import type { Duration } from '../options/duration.js';
import { timeoutOption } from '../options/handler-options.js';
import { CANCEL_JOB, READ_JOBS } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { GroupStore } from '../store/group-store.js';
import type { Fields } from '../wire/fields.js';
import { type JobSnapshot, type JobStatus, readSnapshot } from '../wire/job.js';
import type { JobWatchers } from './job-watchers.js';
import { groupOfJob, type JobObserver } from './job-watcher.js';
import { awaitResult, checkResult, RESULT_TIMEOUT_MS } from './results.js';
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
  #group: string | undefined;

  constructor(
    runtime: Runtime,
    watchers: JobWatchers,
    source: Source,
    /** The message's id, as in `ctx.id`. */
    readonly id: string,
  ) {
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
    const store = await this.#store();
    const [fields] = store
      ? await store.run<(Fields | null)[]>(READ_JOBS, ['', this.id, ''], this.#runtime.redis)
      : [];
    return fields ? this.#present(readSnapshot(fields)) : undefined;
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
    const store = await this.#store();
    return (await store?.run<0 | 1>(CANCEL_JOB, [this.id], this.#runtime.redis.writer)) === 1;
  }

  #watch(observer: JobObserver): () => void {
    return this.#watchers.of(this.#source.keys).watch(this.id, observer);
  }

  async #store(): Promise<GroupStore | undefined> {
    const { keys } = this.#source;
    this.#group ??= await groupOfJob(this.#runtime, keys, this.id);
    return this.#group === undefined ? undefined : new GroupStore(this.#runtime, keys, this.#group);
  }

  async #present({ status }: JobSnapshot): Promise<JobStatus<Result>> {
    const result =
      status.state === 'done'
        ? await checkResult(this.#source, status.result, invalidMessage)
        : undefined;
    return { ...status, result: result as Result };
  }
}
