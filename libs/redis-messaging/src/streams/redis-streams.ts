import type { Consumers, RunningHandler } from '../consumer/consumers.js';
import type { ResultCheck } from '../contracts/handler-result.js';
import { oneSignal, type Signal } from '../contracts/signal-contract.js';
import type { Source } from '../contracts/source.js';
import {
  type AnyStream,
  streamContract,
  type StreamContract,
} from '../contracts/stream-contract.js';
import type { Jobs } from '../jobs/jobs.js';
import type { Job } from '../jobs/job.js';
import { callable, literal } from '../options/checks.js';
import { checkFollowOptions, type FollowOptions } from '../options/follow-options.js';
import { checkHandlerOptions, type StreamHandlerOptions } from '../options/handler-options.js';
import {
  checkRequestOptions,
  checkSignalOptions,
  checkSubmitOptions,
  type RequestOptions,
  type SignalOptions,
  type SubmitOptions,
} from '../options/job-options.js';
import { idText, type OwnId } from '../options/own-id.js';
import { checkRepeatOptions, type RepeatOptions } from '../options/repeat-options.js';
import { checkReplayOptions, type ReplayOptions } from '../options/replay-options.js';
import {
  type AddOptions,
  checkAddOptions,
  checkScheduleOptions,
  type DebounceOptions,
  keyText,
  type ScheduleOptions,
} from '../options/write-options.js';
import type { Producer } from '../producer/producer.js';
import { WriteOrder } from '../redis/write-order.js';
import type { Runtime } from '../runtime.js';
import type { Scheduler } from '../schedules/scheduler.js';
import type { StreamEntry } from '../wire/entry.js';
import type { MessageContext } from '../workflow/message-context.js';
import { type Feed, feedOf } from './follow/feed.js';
import { findEnd } from './follow/pages.js';
import { Tails } from './follow/tails.js';
import { replay } from './replay.js';

/** Adds messages and jobs to streams, now or later, signals to their handlers, and reads them. */
export class RedisStreams {
  /** Calls come in runs for one stream, so its keys are worked out once for the run. */
  private last: { readonly stream: unknown; readonly source: Source } | undefined;
  private readonly repeats: WriteOrder;
  private readonly tails: Tails;

  constructor(
    private readonly runtime: Runtime,
    private readonly producer: Producer,
    private readonly scheduler: Scheduler,
    private readonly consumers: Consumers,
    private readonly jobs: Jobs,
  ) {
    this.repeats = new WriteOrder(runtime.writes, runtime.settings.sendTimeout);
    this.tails = new Tails(runtime);
  }

  /**
   * Adds a message, which every group of the stream runs at least once. Resolves to its id.
   * Calls made together travel together, so `Promise.all` is the bulk form.
   */
  async add<Input = unknown>(
    stream: string | StreamContract<Input, unknown>,
    payload: NoInfer<Input>,
    options?: AddOptions,
  ): Promise<string> {
    return await this.producer.add(this.sourceOf(stream), payload, checkAddOptions(options));
  }

  /** Adds a message once, when it falls due on Redis's clock. Resolves to an id for `cancel`. */
  async schedule<Input = unknown>(
    stream: string | StreamContract<Input, unknown>,
    payload: NoInfer<Input>,
    options: ScheduleOptions & DebounceOptions,
  ): Promise<string> {
    const source = this.sourceOf(stream);
    const { when, id, debounce, ...rest } = checkScheduleOptions(options);
    return this.producer.prepare('schedule', source, payload, rest, (draft) =>
      this.scheduler.schedule(source, draft, { when, id, debounce }),
    );
  }

  /** Adds a message at each tick, until `cancelRepeat`. The same `name` and type replace the repeat. */
  async repeat<Input = unknown>(
    stream: string | StreamContract<Input, unknown>,
    payload: NoInfer<Input>,
    options: RepeatOptions,
  ): Promise<void> {
    const source = this.sourceOf(stream);
    const { name, recurrence, options: rest } = checkRepeatOptions(options);
    // Not through `prepare`, whose trace header would put every tick for ever in the caller's trace.
    const shared = this.producer.withSharedHeaders(source, rest);
    const drafting = this.producer.draft(source, payload, shared, shared.headers);
    await this.repeats.run(source.keys.stream, drafting, (draft) =>
      this.scheduler.repeat(source, draft, name, recurrence),
    );
  }

  /**
   * Ends a repeat. Resolves to `false` if there is none of that name. Given a whole stream, and not
   * one of its types, it ends that name's repeats of every type.
   */
  async cancelRepeat(stream: AnyStream, name: string | number): Promise<boolean> {
    const checked = keyText(name, 'RedisStreams.cancelRepeat: the name');
    return await this.scheduler.cancelRepeat(this.sourceOf(stream), checked);
  }

  /** Takes back a scheduled message. Resolves to `false` where it is no longer waiting. */
  async cancel(stream: AnyStream, scheduleId: OwnId): Promise<boolean> {
    const where = 'RedisStreams.cancel: the id';
    const id = literal(idText(scheduleId, where), where);
    return await this.scheduler.cancel(this.sourceOf(stream).keys, id);
  }

  /** Adds a message, and keeps what becomes of it in one group: its state, progress and result. */
  async submit<Input = unknown, Result = unknown>(
    stream: string | StreamContract<Input, unknown, Result>,
    payload: NoInfer<Input>,
    options: SubmitOptions,
  ): Promise<Job<Result>> {
    const checked = checkSubmitOptions(options, 'RedisStreams.submit');
    return (await this.jobs.submit(this.sourceOf(stream), payload, checked)) as Job<Result>;
  }

  /** The job with this id, which is its own or its entry's, in any process. */
  job<Result = unknown>(
    stream: string | StreamContract<never, unknown, Result>,
    id: OwnId,
  ): Job<Result> {
    // The id may come from a URL. One that is no id names no job.
    return this.jobs.find(
      this.sourceOf(stream),
      idText(id, 'RedisStreams.job: the id'),
    ) as Job<Result>;
  }

  /** Adds a message, and resolves to what one group's handler returns. Its first failure rejects. */
  async request<Input = unknown, Result = unknown>(
    stream: string | StreamContract<Input, unknown, Result>,
    payload: NoInfer<Input>,
    options: RequestOptions,
  ): Promise<Result> {
    const checked = checkRequestOptions(options, 'RedisStreams.request');
    return (await this.jobs.request(this.sourceOf(stream), payload, checked)) as Result;
  }

  /** Sets a signal for every message that waits for it, now or later. Resolves to `false` for a repeat. */
  async signal<Input = unknown>(
    signal: Signal<Input, unknown>,
    payload: NoInfer<Input>,
    options?: SignalOptions,
  ): Promise<boolean> {
    const { producer } = this;
    const { keepFor } = checkSignalOptions(options, 'RedisStreams.signal');
    const one = oneSignal(signal, 'RedisStreams.signal: the signal');
    return await producer.prepareSignal('signal', one, payload, keepFor, ({ keys }, draft) =>
      producer.send(keys, draft),
    );
  }

  /** Runs a handler for a stream whose name is known only at run time, until `stop()` or shutdown. */
  async consume<Payload = unknown, Returned = unknown, const Returns = unknown>(
    stream: string | StreamContract<never, Payload, unknown, Returned>,
    options: StreamHandlerOptions,
    handler: ((payload: Payload, ctx: MessageContext) => Returns) &
      NoInfer<ResultCheck<Returns, Returned>>,
  ): Promise<RunningHandler> {
    const source = this.sourceOf(stream);
    const label = `RedisStreams.consume("${source.keys.name}")`;
    const call = callable(handler, `${label}: the handler`);
    return this.consumers.add({
      kind: 'stream',
      label,
      source,
      call,
      ...checkHandlerOptions('stream', options, label),
    });
  }

  /** Reads a stream in order, page by page. It touches no group. */
  replay<Payload = unknown>(
    stream: string | StreamContract<never, Payload>,
    options: ReplayOptions = {},
  ): AsyncIterableIterator<StreamEntry<Payload>> {
    const source = this.sourceOf(stream);
    const entries = replay(this.runtime, this.tails, source, checkReplayOptions(options));
    return entries as AsyncIterableIterator<StreamEntry<Payload>>;
  }

  /**
   * The entries after an id, or from now, with no gap or repeat. All followers of a stream share
   * one reader. It fails with `HISTORY_TRIMMED` where entries that it owes may be gone.
   */
  follow<Payload = unknown>(
    stream: string | StreamContract<never, Payload>,
    options: FollowOptions = {},
  ): Feed<Payload> {
    const source = this.sourceOf(stream);
    return feedOf(this.runtime, this.tails, source, checkFollowOptions(options)) as Feed<Payload>;
  }

  /** The id of the last entry that was added, or `'0-0'`. Give it to `follow` as `after`. */
  async lastId(stream: AnyStream): Promise<string> {
    const { end } = await findEnd(this.runtime.redis, this.sourceOf(stream).keys);
    return end.id;
  }

  private sourceOf(stream: unknown): Source {
    if (!this.last || this.last.stream !== stream) {
      this.last = {
        stream,
        source: this.runtime.sourceOf(streamContract(stream, 'RedisStreams: the stream')),
      };
    }
    return this.last.source;
  }
}
