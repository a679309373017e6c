import type { Observable } from 'rxjs';
import type { Source } from '../contracts/source.js';
import type { MessagingEvent } from '../events.js';
import { entryIdOf } from '../jobs/find-job.js';
import { anyId, type OwnId } from '../options/own-id.js';
import type { OutboxAdmin } from '../outbox-hooks.js';
import type { Runtime } from '../runtime.js';
import { inBatches } from '../store/delivery.js';
import type { StreamEntry } from '../wire/entry.js';
import type { DeadLetter } from '../wire/presented-letter.js';
import { listAllUpcoming, searchAll, type SearchOfAll, type UpcomingInAll } from './all-streams.js';
import { Catalog } from './catalog.js';
import { type ChannelStats, listChannels } from './channels.js';
import { type DeadLetterCause, DeadLetterStore, type LetterFilter } from './dead-letter-store.js';
import { type AnySource, findSource } from './find-source.js';
import { GroupControl } from './group-control.js';
import { GroupMove, type SeekResult } from './group-move.js';
import { LetterRepair, type Repair } from './letter-repair.js';
import { describeMessage, MessageDetails } from './message-details.js';
import { MessageRepairs, RepairServices } from './message-repairs.js';
import type { PendingEntry } from './pending-entries.js';
import {
  Abortable,
  type ChannelQuery,
  checkQuery,
  type DeadLetterQuery,
  type DiscardOptions,
  FindQuery,
  type GroupQuery,
  IdQuery,
  OffsetQuery,
  type PageQuery,
  type PendingQuery,
  type RedriveOptions,
  type RemoveGroupOptions,
  type RetryNowQuery,
  type SeekOptions,
  ScheduleQuery,
  SignalQuery,
  type SkipQuery,
  TriageQuery,
} from './queries.js';
import { search, SearchResult } from './search.js';
import { checkServers, type ServerReport } from './server-checks.js';
import { type AwaitedSignal, countAwaitedSignals, type SentSignal } from './signals.js';
import { listEntries } from './stream-entries.js';
import { measureStream, statsOf, type StreamDetails, type StreamStats } from './stream-stats.js';
import { Triage, triageOf } from './triage.js';
import { listUnfinished } from './unfinished.js';
import { checkSettled } from './unsettled-work.js';
import { listUpcoming, Upcoming } from './upcoming.js';
import { listWaitingJobs } from './waiting-jobs.js';
import { KeyBacklogs, WaitingMessages } from './waiting-messages.js';

const PAGE = 100;

/**
 * Inspects and repairs streams and queues. A method that takes a stream takes a queue too.
 *
 * An unknown group throws `NOT_FOUND`, and so does changing or searching an unknown stream. Other
 * reads of an unknown stream are empty.
 */
export class RedisMessagingAdmin {
  /** What happens in this process: retries, dead letters, recoveries, drops and outages. */
  readonly events$: Observable<MessagingEvent>;
  private readonly catalog: Catalog;

  constructor(
    private readonly runtime: Runtime,
    private readonly services: RepairServices,
  ) {
    this.events$ = runtime.untilEnd((subscriber) => void runtime.events.subscribe(subscriber));
    this.catalog = new Catalog(runtime);
  }

  /** The outbox's admin API, if the app has `RedisMessagingPostgresModule`. */
  get outbox(): OutboxAdmin | undefined {
    return this.runtime.outbox?.admin;
  }

  /** Whether the app has the `encryption` option. The admin's methods return decrypted values. */
  get hasEncryption(): boolean {
    return this.runtime.settings.encryption !== undefined;
  }

  /**
   * A page of the streams and queues under the prefix, sorted by name, each as `describe` gives it.
   *
   * It finds keys with `SCAN`. If a scan takes over 50 ms, the names are reused for 20 times as
   * long, so a new stream may show late. A queue shows once an app with its handler has booted.
   */
  async overview(query?: PageQuery): Promise<StreamDetails[]> {
    const { limit = PAGE, after = '' } = checkQuery('overview', query);
    const page = (await this.catalog.list()).filter((name) => name > after).slice(0, limit);
    return Promise.all(page.map((name) => this.describe(name)));
  }

  /** A page of the streams and queues, with the worst state first, and the totals of them all. */
  async triage(query?: TriageQuery): Promise<Triage> {
    const { filter = '', offset = 0, limit = PAGE } = checkQuery('triage', query);
    const all: StreamDetails[] = [];
    for (const names of inBatches(await this.catalog.list(), PAGE))
      all.push(...(await Promise.all(names.map((name) => this.describe(name)))));
    return triageOf(
      all.filter(({ exists }) => exists),
      filter,
      offset,
      limit,
    );
  }

  /**
   * Searches a stream's schedules or a queue's list, and then the entries, newest first. Last come
   * suspended, redriven and dead messages whose entry has been trimmed. A message with copies in
   * several groups can turn up in two calls. An aborted search returns its matches so far.
   *
   * Redis does the matching. Encrypted payloads, and those over 256 KB, are searched in this
   * process.
   */
  async find<Payload = unknown>(
    stream: AnySource,
    query: FindQuery,
  ): Promise<SearchResult<Payload>> {
    const checked = checkQuery('find', query);
    return (await search(
      this.runtime,
      await findSource(this.runtime, stream),
      checked,
    )) as SearchResult<Payload>;
  }

  /** `find`, in every stream and queue under the prefix, in the order of their names. */
  async findInAll(query: FindQuery): Promise<SearchOfAll> {
    const checked = checkQuery('find', query);
    return searchAll(this.runtime, await this.catalog.listWithSchedules(), checked);
  }

  /**
   * One message, with its outcome and steps in each group. Resolves to `undefined` if Redis has no
   * trace of the message.
   */
  async message<Payload = unknown>(
    stream: AnySource,
    id: OwnId,
    query?: Abortable,
  ): Promise<MessageDetails<Payload> | undefined> {
    const checked = anyId(id, 'RedisMessagingAdmin.message: the id');
    const { signal } = checkQuery('message', query);
    const source = await findSource(this.runtime, stream);
    const entryId = await entryIdOf(this.runtime, source.keys, checked);
    const details = entryId
      ? await describeMessage(this.runtime, source, entryId, signal)
      : undefined;
    return details as MessageDetails<Payload> | undefined;
  }

  /**
   * A page of the stream's scheduled, debounced and repeating messages, soonest first. It reads the
   * due time of every schedule.
   */
  async upcoming<Payload = unknown>(
    stream: AnySource,
    query?: OffsetQuery & Abortable,
  ): Promise<Upcoming<Payload>> {
    const page = { limit: PAGE, ...checkQuery('upcoming', query) };
    return (await listUpcoming(
      this.runtime,
      await findSource(this.runtime, stream),
      page,
    )) as Upcoming<Payload>;
  }

  /** `upcoming`, for every stream under the prefix. */
  async upcomingInAll(query?: OffsetQuery & Abortable): Promise<UpcomingInAll> {
    const page = { limit: PAGE, ...checkQuery('upcoming', query) };
    return listAllUpcoming(this.runtime, await this.catalog.listWithSchedules(), page);
  }

  /** The names of the signals that a group's suspended messages wait for, with a count for each. Up to 100. */
  async awaitedSignals(stream: AnySource, query: GroupQuery): Promise<AwaitedSignal[]> {
    const { group } = checkQuery('awaitedSignals', query, 'group');
    return countAwaitedSignals(this.runtime, (await findSource(this.runtime, stream)).keys, group);
  }

  /** The latest send of a signal, or `undefined` if Redis has none. */
  async sentSignal(
    stream: AnySource,
    query: Pick<SignalQuery, 'name' | 'id'>,
  ): Promise<SentSignal | undefined> {
    const { name, id } = checkQuery('sentSignal', query, 'name', 'id');
    return (await this.repairs(stream)).sentSignal(name, id);
  }

  /**
   * The keys with the most messages that wait to start or to be retried. It reads every waiting
   * message, and stops at 200,000 keys or about a million messages.
   */
  async keyBacklogs(
    stream: AnySource,
    query: GroupQuery & Abortable & Pick<PageQuery, 'limit'>,
  ): Promise<KeyBacklogs> {
    const checked = checkQuery('keyBacklogs', query, 'group');
    return (await this.waiting(stream, checked)).keyBacklogs(checked.limit ?? PAGE, checked.signal);
  }

  /** One stream in full: its groups, with their oldest pending age, position and consumers. */
  async describe(stream: AnySource): Promise<StreamDetails> {
    const source = await findSource(this.runtime, stream);
    return measureStream(this.runtime, source.keys, await this.lettersOf(source).countByGroup());
  }

  /** The stream's length, and how far each of its groups has come. */
  async stats(stream: AnySource): Promise<StreamStats> {
    const { length, groups } = await this.describe(stream);
    return {
      length,
      groups: groups.map(statsOf),
    };
  }

  /** A page of the stream's entries, newest first. For a queue, it lists the jobs in progress. */
  async entries(stream: AnySource, query?: PageQuery): Promise<StreamEntry[]> {
    const { limit = PAGE, after } = checkQuery('entries', query);
    return listEntries(this.runtime, await findSource(this.runtime, stream), limit, after);
  }

  /** The payloads of the newest jobs that wait in a queue's list, newest first. */
  async waitingJobs(queue: AnySource, query?: Pick<PageQuery, 'limit'>): Promise<unknown[]> {
    const { limit = PAGE } = checkQuery('waitingJobs', query);
    return listWaitingJobs(this.runtime, await findSource(this.runtime, queue), limit);
  }

  /**
   * A page of the messages that a group has read and not finished, each with its last error. The
   * oldest come first, and redriven or woken messages last. Suspended messages are listed only if
   * the query asks for them.
   */
  async pending(stream: AnySource, query: PendingQuery): Promise<PendingEntry[]> {
    const selection = { limit: PAGE, ...checkQuery('pending', query, 'group') };
    return listUnfinished(this.runtime, await findSource(this.runtime, stream), selection);
  }

  /** A page of the channels that have subscribers, by name. */
  async channels(query?: ChannelQuery): Promise<ChannelStats[]> {
    const { pattern = '*', limit = PAGE, after = '' } = checkQuery('channels', query);
    return listChannels(this.runtime, pattern, limit, after);
  }

  /** A page of the stream's dead letters, oldest first. */
  async deadLetters<Payload = unknown>(
    stream: AnySource,
    query?: DeadLetterQuery,
  ): Promise<DeadLetter<Payload>[]> {
    const { limit = PAGE, after, ...filter } = checkQuery('deadLetters', query);
    const letters = this.lettersOf(await findSource(this.runtime, stream));
    return (await letters.list(filter, limit, after)) as DeadLetter<Payload>[];
  }

  /** How many dead letters match. It reads every letter. */
  async countDeadLetters(stream: AnySource, filter?: LetterFilter): Promise<number> {
    const checked = checkQuery('countDeadLetters', filter);
    return this.lettersOf(await findSource(this.runtime, stream)).count(checked);
  }

  /**
   * The stream's dead letters, counted by group and error, with the most common first. It reads
   * every letter.
   */
  async deadLetterCauses(
    stream: AnySource,
    query?: Pick<DeadLetterQuery, 'group' | 'limit'>,
  ): Promise<DeadLetterCause[]> {
    const { limit = PAGE, ...filter } = checkQuery('deadLetterCauses', query);
    return this.lettersOf(await findSource(this.runtime, stream)).causes(filter, limit);
  }

  /**
   * Sends dead letters back to the group that failed, from attempt 1. Resolves to how many. With no
   * options, it sends every letter without asking.
   *
   * A message goes on from where it stopped. If its steps were undone, it runs them again under new
   * keys. If it was cancelled, it only tries its undo again.
   *
   * It passes over a letter that is locked, has no body, or belongs to a removed group. If `ids`
   * names such a letter, it throws `LETTER_LOCKED`, `INVALID_OPTION` or `NOT_FOUND` respectively.
   */
  async redrive(stream: AnySource, options?: RedriveOptions): Promise<number> {
    const { confirm = true, unlock, ...selection } = checkQuery('redrive', options);
    return (await this.repair(stream, { action: 'redrive', unlock })).run(selection, confirm);
  }

  /**
   * Deletes dead letters for good, and resolves to how many. Without `ids`, it needs `confirm`. If
   * a letter has steps to undo and `undo` is not set, it deletes nothing and throws
   * `STEPS_TO_UNDO`.
   */
  async discard(stream: AnySource, options: DiscardOptions): Promise<number> {
    const { confirm, undo, ...selection } = checkQuery('discard', options);
    return (await this.repair(stream, { action: 'discard', undo })).run(selection, confirm);
  }

  /**
   * Makes waiting retries due, so that they can start within a second. With `state: 'suspended'`,
   * it wakes suspended messages instead. Resolves to how many.
   */
  async retryNow(stream: AnySource, query: RetryNowQuery): Promise<number> {
    const checked = checkQuery('retryNow', query, 'group');
    return (await this.waiting(stream, checked)).retryNow(checked);
  }

  /**
   * Drops a group's messages that are unread, in line, waiting for a retry or suspended. Resolves
   * to how many.
   *
   * Like a cancel, it undoes their steps, cancels their children, tells their callers and leaves no
   * dead letter. It spares running messages and the jobs in a queue's list. Unless `undo` is
   * `false`, it also spares messages that are being undone or are past their point of no return. If
   * every selected message is past that point, the `ConfirmationRequiredError` says so, with
   * `messages` 0.
   */
  async skip(stream: AnySource, query: SkipQuery): Promise<number> {
    const checked = checkQuery('skip', query, 'group');
    return (await this.waiting(stream, checked)).skip(checked);
  }

  /**
   * Cancels a job, even if it is running or has failed with steps to undo. Resolves to `false` if
   * the job had ended, or is past its point of no return. In the second case the
   * `ConfirmationRequiredError` says so, with `messages` 0.
   */
  async cancelJob(stream: AnySource, query: IdQuery): Promise<boolean> {
    const { id, confirm = false } = checkQuery('cancelJob', query, 'id');
    return (await this.repairs(stream)).cancelJob(id, confirm);
  }

  /**
   * Cancels a scheduled message, a debounced message or a repeat. Resolves to `false` if none has
   * this id. A `@Repeat` can't be cancelled, so pause its group.
   */
  async cancelSchedule(stream: AnySource, query: ScheduleQuery): Promise<boolean> {
    const { id, isRepeat = false, confirm = false } = checkQuery('cancelSchedule', query, 'id');
    return (await this.repairs(stream)).cancelSchedule(id, isRepeat, confirm);
  }

  /**
   * Adds a repeat's message now, and moves no tick. Resolves to the message's id. One confirmation
   * runs the repeat once.
   *
   * For a `@Repeat`, it throws `GROUP_IN_USE` while the last tick is unfinished. If several event
   * types have a repeat of the same name, give the id from `upcoming`.
   */
  async runRepeat(stream: AnySource, query: IdQuery): Promise<string> {
    const { id, confirm = false } = checkQuery('runRepeat', query, 'id');
    return (await this.repairs(stream)).runRepeat(id, confirm);
  }

  /**
   * Sends a signal by its name. Only the handler checks the payload against a schema. Resolves to
   * `false` if the signal had been sent before.
   */
  async signal(stream: AnySource, query: SignalQuery): Promise<boolean> {
    const {
      name,
      id,
      payload,
      replace = false,
      confirm = false,
    } = checkQuery('signal', query, 'name', 'id');
    return (await this.repairs(stream)).signal(name, id, payload, replace, confirm);
  }

  /**
   * Stops a group from starting messages until `resume`, in every process, including those that
   * boot later. Running messages finish. Retries and redriven messages wait. Messages that a
   * process had read ahead become `'released'`, and run first on `resume`.
   *
   * It resolves after 1.25 s, when consumers have had time to notice. It doesn't wait for their
   * answer, so a stalled process learns of the pause late. Another program's consumer is not
   * paused.
   */
  async pause(stream: AnySource, query: GroupQuery): Promise<void> {
    await (await this.control(stream, checkQuery('pause', query, 'group'))).setPaused(true);
  }

  /** Lets a paused group go on, and closes its breaker. */
  async resume(stream: AnySource, query: GroupQuery): Promise<void> {
    await (await this.control(stream, checkQuery('resume', query, 'group'))).setPaused(false);
  }

  /**
   * Makes `to` a group's next entry. It needs `confirm` to run messages again or to skip any. A
   * queue has no history, and can't be moved.
   *
   * A move back replays the entries that retention has kept, and passes over unfinished messages
   * and dead letters. In an ordered group, replayed messages line up behind the pending messages
   * with their key. If the group has finished more messages since the count, the call asks again,
   * so pause a busy group first.
   *
   * A confirmed move forward never skips messages that were added after the count. If the group has
   * passed the target by then, it stays where it is.
   *
   * In either direction, `'released'` and `'waiting'` messages before `to` are skipped if they have
   * never run. A message that a consumer holds, or that has failed or stored a step, still runs,
   * and counts as neither `replayed` nor `skipped`. To make consumers give back what they have read
   * ahead, pause the group first.
   */
  async seek(stream: AnySource, options: SeekOptions): Promise<SeekResult> {
    const checked = checkQuery('seek', options, 'group', 'to');
    const move = new GroupMove(this.runtime.redis, await this.control(stream, checked));
    return move.seek(checked.to, checked.confirm ?? false);
  }

  /**
   * Removes a group with its retries, steps and suspended messages. Resolves to the number of
   * unfinished messages that it dropped. A queue's list and the group's dead letters stay.
   *
   * It throws `GROUP_IN_USE` while the group has a live consumer. It throws `STEPS_TO_UNDO` while a
   * message or letter has steps to undo or children that run, even with `confirm: true`. So `skip`
   * those messages and `discard` those letters first, with `undo: true` while the handler is still
   * deployed, or with `undo: false`.
   *
   * If the count changes before you confirm, it asks again. That second confirmation also covers
   * messages that arrive later.
   *
   * If the group is made again, as by a rollback, it goes on after the last entry that it had read.
   * It still passes over skipped messages, and the jobs that failed with it. `startFrom` can make
   * it start later, but never earlier.
   */
  async removeGroup(stream: AnySource, options: RemoveGroupOptions): Promise<number> {
    const checked = checkQuery('removeGroup', options, 'group');
    const source = await findSource(this.runtime, stream);
    const control = new GroupControl(this.runtime, source.keys, checked.group);
    return control.remove(checked.confirm ?? false, () =>
      checkSettled(control, this.lettersOf(source), new WaitingMessages(this.runtime, control)),
    );
  }

  /**
   * Checks each primary for anything that would lose or stall messages: eviction, persistence,
   * replicas, memory, untrimmed streams and slow subscribers. It changes nothing.
   */
  checkServers(): Promise<ServerReport> {
    return checkServers(this.runtime);
  }

  private lettersOf(source: Source): DeadLetterStore {
    const { redis, settings } = this.runtime;
    const cipher = this.runtime.cipherOf(source.keys).lenient;
    return new DeadLetterStore(redis, source, settings.maxMessageBytes, cipher);
  }

  private async repair(stream: AnySource, repair: Repair): Promise<LetterRepair> {
    const source = await findSource(this.runtime, stream);
    return new LetterRepair(this.runtime, source.keys, this.lettersOf(source), repair);
  }

  private async repairs(stream: AnySource): Promise<MessageRepairs> {
    return new MessageRepairs(this.runtime, this.services, await findSource(this.runtime, stream));
  }

  private async waiting(stream: AnySource, query: GroupQuery): Promise<WaitingMessages> {
    return new WaitingMessages(this.runtime, await this.control(stream, query));
  }

  private async control(stream: AnySource, { group }: GroupQuery): Promise<GroupControl> {
    return new GroupControl(this.runtime, (await findSource(this.runtime, stream)).keys, group);
  }
}
