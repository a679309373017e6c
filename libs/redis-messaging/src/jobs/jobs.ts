import { performance } from 'node:perf_hooks';
import type { Source } from '../contracts/source.js';
import type { CheckedRequestOptions, CheckedSubmitOptions } from '../options/job-options.js';
import type { EntryOptions } from '../producer/operations.js';
import type { Producer } from '../producer/producer.js';
import { refusalOf } from '../producer/refusals.js';
import type { Runtime } from '../runtime.js';
import { ownTypeOf } from '../wire/entry.js';
import { DEFAULT_KEEP_MS } from '../wire/job.js';
import type { JobKind } from './find-job.js';
import { JobWatchers } from './job-watchers.js';
import type { JobObserver } from './job-observer.js';
import { Job } from './job.js';
import { awaitResult, RESULT_TIMEOUT_MS } from './results.js';

/** Submits jobs, and waits for them. */
export class Jobs {
  private readonly watchers: JobWatchers;
  private requests = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly producer: Producer,
  ) {
    this.watchers = new JobWatchers(runtime);
  }

  async submit(source: Source, payload: unknown, options: CheckedSubmitOptions): Promise<Job> {
    const entryId = await this.add('submit', source, payload, entryOptionsOf(source, options));
    return new Job(this.runtime, this.watchers, source, options.id ?? entryId, entryId);
  }

  find(source: Source, id: string, expected?: JobKind): Job {
    return new Job(this.runtime, this.watchers, source, id, undefined, expected);
  }

  /** A job with no record, whose reply comes to this process alone. */
  request(
    source: Source,
    payload: unknown,
    { timeout = RESULT_TIMEOUT_MS, ...options }: CheckedRequestOptions,
  ): Promise<unknown> {
    const late = (): string =>
      `The group "${options.group}" of "${source.keys.name}" did not answer within ${timeout} ms. If the request had started, it may still finish.`;
    return awaitResult(source, timeout, late, (observer) =>
      this.ask(source, payload, options, timeout, observer),
    );
  }

  /** Sends a request that must start within `timeout`. Returns how to stop listening for its reply. */
  ask(
    source: Source,
    payload: unknown,
    { group, ...options }: Omit<CheckedRequestOptions, 'timeout'>,
    timeout: number,
    observer: JobObserver,
  ): () => void {
    const watcher = this.watchers.of(source.keys);
    const token = String(++this.requests);
    const job = {
      group,
      request: { watcher: watcher.name, token, startBy: performance.now() + timeout },
    };
    this.add('request', source, payload, { ...options, job }).catch((error) =>
      observer.error(error),
    );
    return watcher.expect(token, observer);
  }

  close(): Promise<void> {
    return this.watchers.close();
  }

  private async add(
    kind: 'submit' | 'request',
    source: Source,
    payload: unknown,
    options: EntryOptions,
  ): Promise<string> {
    const { keys } = source;
    const id = await this.producer.prepare(kind, source, payload, options, (draft) =>
      this.producer.send(keys, { ...draft, kind }),
    );
    const refusal = refusalOf(id, { kind, fields: [], options }, keys);
    if (refusal) throw refusal;
    return id;
  }
}

/** What the producer needs to make an entry a job. */
export function entryOptionsOf(
  { contract }: Source,
  { group, keepFor = DEFAULT_KEEP_MS, id, ...options }: CheckedSubmitOptions,
): EntryOptions {
  const type = id === undefined ? undefined : ownTypeOf(contract);
  return { ...options, job: { group, options: { keepFor, key: options.key, id, type } } };
}
