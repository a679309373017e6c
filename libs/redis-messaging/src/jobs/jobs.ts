import { performance } from 'node:perf_hooks';
import type { Source } from '../contracts/source.js';
import type { CheckedRequestOptions, CheckedSubmitOptions } from '../options/job-options.js';
import type { EntryOptions } from '../producer/add-arguments.js';
import type { Producer } from '../producer/producer.js';
import type { Runtime } from '../runtime.js';
import { GroupStore } from '../store/group-store.js';
import { NO_GROUP } from '../store/scripts/add.js';
import { DEFAULT_KEEP_MS } from '../wire/job.js';
import { unknownGroup } from './job-errors.js';
import { JobWatchers } from './job-watchers.js';
import { Job } from './job.js';
import { awaitResult, RESULT_TIMEOUT_MS } from './results.js';
import { FORGET_JOB } from './scripts/cancel-job.js';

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
    const job = { group, terms: { keepFor, key: options.key } };
    return this.find(source, await this.add('submit', source, payload, { ...options, job }));
  }

  find(source: Source, id: string): Job {
    return new Job(this.runtime, this.watchers, source, id);
  }

  /** A job whose record goes as it ends, and whose reply comes to this process alone. */
  request(
    source: Source,
    payload: unknown,
    { group, timeout = RESULT_TIMEOUT_MS, ...options }: CheckedRequestOptions,
  ): Promise<unknown> {
    const watcher = this.watchers.of(source.keys);
    const terms = { keepFor: 0, token: `t${++this.requests}` };
    const job = { group, terms, watcher: watcher.name, startBy: performance.now() + timeout };
    const late = (): string =>
      `The group "${group}" of "${source.keys.name}" did not answer within ${timeout} ms. If the request had started, it may still finish.`;
    return awaitResult(source, timeout, late, (observer) => {
      const watch = watcher.expect(terms.token, observer);
      const added = this.add('request', source, payload, { ...options, job });
      added.then(
        (id) => Object.assign(watch, { id, group }),
        (error) => observer.error(error),
      );
      return () => {
        if (watcher.remove(watch)) this.forget(source, group, added);
      };
    });
  }

  close(): Promise<void> {
    return this.watchers.close();
  }

  private async add(
    operation: 'submit' | 'request',
    source: Source,
    payload: unknown,
    options: EntryOptions,
  ): Promise<string> {
    const id = await this.producer.prepare(operation, source, payload, options, (draft) =>
      this.producer.write(source.keys, draft),
    );
    if (id === NO_GROUP) throw unknownGroup(source.keys.name, options.job!.group);
    return id;
  }

  /** Only tidies up. Where it fails, the record goes when the group comes to the request. */
  private forget({ keys }: Source, group: string, added: Promise<string>): void {
    added
      .then((id) => new GroupStore(this.runtime, keys, group).run(FORGET_JOB, [id]))
      .catch(() => undefined);
  }
}
