import { performance } from 'node:perf_hooks';
import type { Source } from '../contracts/source.js';
import type { CheckedRequestOptions, CheckedSubmitOptions } from '../options/job-options.js';
import type { EntryOptions } from '../producer/operations.js';
import type { Producer } from '../producer/producer.js';
import type { Runtime } from '../runtime.js';
import { DEFAULT_KEEP_MS } from '../wire/job.js';
import { unknownGroup } from './job-errors.js';
import { JobWatchers } from './job-watchers.js';
import type { JobObserver } from './job-watcher.js';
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

  async submit(
    source: Source,
    payload: unknown,
    { group, keepFor = DEFAULT_KEEP_MS, ...options }: CheckedSubmitOptions,
  ): Promise<Job> {
    const job = { group, options: { keepFor, key: options.key } };
    return this.find(source, await this.add('submit', source, payload, { ...options, job }));
  }

  find(source: Source, id: string): Job {
    return new Job(this.runtime, this.watchers, source, id);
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
    const id = await this.producer.prepare(kind, source, payload, options, (draft) =>
      this.producer.send(source.keys, { ...draft, kind }),
    );
    if (id === undefined) throw unknownGroup(source.keys.name, options.job!.group);
    return id;
  }
}
