import { defineSignal, type Signal, storedNameOf } from '../contracts/signal-contract.js';
import { SourceContract } from '../contracts/source-contract.js';
import { Source } from '../contracts/source.js';
import { RedisMessagingError } from '../errors.js';
import { relayEvents } from '../jobs/cross-slot-events.js';
import { locateJob } from '../jobs/find-job.js';
import { Jobs } from '../jobs/jobs.js';
import { invalidOption } from '../options/checks.js';
import { Producer } from '../producer/producer.js';
import { CANCEL_OUTLOOK, RUN_REPEAT } from '../redis/scripts.generated.js';
import { Runtime } from '../runtime.js';
import { Scheduler } from '../schedules/scheduler.js';
import { GroupStore } from '../store/group-store.js';
import { describeStream } from '../store/stream-counts.js';
import { encodeEntry } from '../wire/entry.js';
import { duration } from '../wire/format.js';
import type { JobState } from '../wire/job.js';
import { StreamKeys } from '../wire/keys.js';
import { Confirm, Question } from './confirmation.js';
import { isDeclaredRepeat } from './due-schedules.js';
import { notFound } from './not-found.js';
import { readSentSignal, type SentSignal } from './signals.js';
import { readScheduled, readUpcoming, type StoredTiming } from './upcoming.js';
import { quoted } from './wording.js';

/** The services that `MessageRepairs` calls. */
export interface RepairServices {
  readonly producer: Producer;
  readonly scheduler: Scheduler;
  readonly jobs: Jobs;
}

/** Repairs that touch one job, schedule or signal of a stream. Each asks for confirmation first. */
export class MessageRepairs {
  private readonly keys: StreamKeys;

  constructor(
    private readonly runtime: Runtime,
    private readonly services: RepairServices,
    private readonly source: Source,
  ) {
    this.keys = source.keys;
  }

  async cancelJob(id: string, confirm: Confirm): Promise<boolean> {
    const job = this.services.jobs.find(this.source, id);
    const status = await job.status();
    if (!status) throw this.missing(`no job ${id}. To drop a message that is no job, skip it`);
    const { runtime, keys } = this;
    const found = await locateJob(runtime, keys, id);
    const stored = found && 'entryId' in found ? found : undefined;
    const store = stored && new GroupStore(runtime, keys, stored.group);
    const inOutbox = status.state === 'queued' ? '[]' : null;
    const outlook = store
      ? await store.run<string | null>(CANCEL_OUTLOOK, [stored.entryId], runtime.redis)
      : inOutbox;
    // A cancel also closes a job whose letter another program has deleted.
    if (outlook === null) return confirm !== false && job.cancel();
    const barriers = JSON.parse(String(outlook)) as string[];
    const consequence = cancelling(`the job ${id} of "${keys.name}"`, status.state, barriers);
    this.ask(['cancelJob', id], confirm, barriers.length > 0 ? 0 : 1, consequence);
    const isCancelled = await job.cancel();
    if (store) await relayEvents(runtime, store);
    return isCancelled;
  }

  async cancelSchedule(idOrName: string, isRepeat: boolean, confirm: Confirm): Promise<boolean> {
    const [id] = (await readScheduled(this.runtime, this.keys, idOrName, isRepeat)) ?? [];
    const [message] = await readUpcoming(this.runtime, this.source, id ? [id] : []);
    if (!message) {
      if ((await describeStream(this.runtime.redis, this.keys)).exists) return false;
      throw notFound(this.keys.name, undefined, []);
    }
    if (isDeclaredRepeat(this.keys)) {
      throw invalidOption(
        `"${message.name}" is a @Repeat, which its processes would make again. Pause its group, or remove it from the code.`,
      );
    }
    const what =
      message.kind === 'repeat'
        ? `end the repeat "${message.name}"`
        : `drop the ${message.kind} message ${message.id}`;
    this.ask(
      ['cancelSchedule', message.id],
      confirm,
      1,
      `Cancelling would ${what} of "${this.keys.name}" for good.`,
    );
    return this.services.scheduler.cancel(this.keys, message.id);
  }

  async runRepeat(idOrName: string, confirm: Confirm): Promise<string> {
    const { runtime, keys } = this;
    const [id, stored = '{}'] = (await readScheduled(runtime, keys, idOrName, true)) ?? [];
    const { name: field, recurrence, extraRuns = 0 } = JSON.parse(stored) as StoredTiming;
    if (!id || !recurrence) throw this.missing(`no repeat "${idOrName}"`);
    const name = field!.slice(field!.indexOf(':') + 1);
    const consequence = `Running the repeat "${name}" now would add 1 message to "${keys.name}". Its ticks stay as they are.`;
    const [agreedRuns = extraRuns] = this.ask(['runRepeat', id], confirm, 1, consequence, [
      extraRuns,
    ]);
    const tick = isDeclaredRepeat(keys)
      ? encodeEntry({ payload: { dueAt: new Date() } }, {}, Infinity)
      : [];
    const added = await new GroupStore(runtime, keys, name).run<string>(
      RUN_REPEAT,
      [id, agreedRuns, ...tick],
      runtime.redis.writer,
    );
    if (added === 'gone') throw this.missing(`no repeat "${idOrName}"`);
    if (added === 'repeated')
      throw invalidOption(
        `The repeat "${name}" has been run since that question, so it was not run again.`,
      );
    if (added === 'busy')
      throw new RedisMessagingError(
        'GROUP_IN_USE',
        `The repeat "${name}" has a tick that is not finished, and its runs don't overlap.`,
      );
    return added;
  }

  sentSignal(name: string, id: string): Promise<SentSignal | undefined> {
    return readSentSignal(this.runtime, this.keys, storedNameOf(this.signalOf(name, id)));
  }

  async signal(
    name: string,
    id: string,
    payload: unknown,
    replace: boolean,
    confirm: Confirm,
  ): Promise<boolean> {
    const { runtime, keys } = this;
    const signal = this.signalOf(name, id);
    const stored = storedNameOf(signal);
    const { groups, exists } = await describeStream(runtime.redis, keys);
    if (!exists) throw notFound(keys.name, undefined, []);
    let waiters = 0;
    for (const key of groups.map((group) => keys.waiters(group)))
      waiters += await runtime.redis.call<number>(key, 'zlexcount', [
        key,
        `[${stored}`,
        `(${stored}:`,
      ]);
    const sent = await this.sentSignal(name, id);
    const title = `The signal "${name}" for "${id}"`;
    const waking = `${title} would wake ${waiters} message(s) of "${keys.name}", and any that waits for it in the next ${duration(signal.keepFor)}.`;
    const replacing = sent
      ? 'It replaces the payload of one that was sent before.'
      : 'No such signal was sent before, so it replaces nothing.';
    const consequence =
      sent?.isKept && !replace
        ? `${title} was sent before, so sending it again would change nothing.`
        : `${waking} ${replace ? `${replacing} ` : ''}It can't be taken back.`;
    this.ask(['signal', stored, payload, replace], confirm, waiters, consequence);
    const { producer } = this.services;
    return await producer.prepareSignal('signal', signal, payload, undefined, (_, draft) =>
      producer.send(keys, { ...draft, replace }),
    );
  }

  private signalOf(name: string, id: string): Signal {
    return defineSignal(this.source.contract as SourceContract, name).for(id);
  }

  /**
   * Throws a `ConfirmationRequiredError` unless `confirm` is set. Returns the bounds that the
   * confirmation holds.
   */
  private ask(
    call: unknown[],
    confirm: Confirm,
    messages: number,
    consequence: string,
    bounds: number[] = [],
  ): string[] {
    const question = new Question([this.keys.stream, ...call]);
    if (!confirm) throw question.ask(consequence, messages, bounds);
    return confirm === true ? [] : question.boundsOf(confirm);
  }

  private missing(what: string): RedisMessagingError {
    return new RedisMessagingError('NOT_FOUND', `"${this.keys.name}" has ${what}.`);
  }
}

function cancelling(job: string, state: JobState, barriers: readonly string[]): string {
  if (barriers.length > 0) {
    const wayOut =
      state === 'failed'
        ? 'Redrive its dead letter, or discard that by its id with an undo.'
        : 'It goes on.';
    return `Cancelling would do nothing: ${job} is past its point of no return, since ${quoted(barriers)} may have taken effect and can't be undone. ${wayOut}`;
  }
  const start =
    state === 'failed'
      ? `delete the dead letter of ${job}, which has failed`
      : `stop ${job}, which is ${state}`;
  return `Cancelling would ${start}, cancel its children, and undo the steps that have an undo. A parent that waits for it sees it fail.`;
}
