import { performance } from 'node:perf_hooks';
import type { Argument } from '../redis/resp.js';
import { JOB_REQUEST } from '../wire/entry.js';
import type { Written } from '../wire/fields.js';
import { ownIdField, type StreamKeys } from '../wire/keys.js';
import {
  aliasKey,
  ARRIVAL_KEPT_MS,
  dedupeAlias,
  fieldAlias,
  readOutboxScheduleId,
} from '../wire/outbox-schedule-id.js';
import type {
  DebounceOperation,
  EncodedEntry,
  JobOperation,
  Operation,
  ScheduleOperation,
  SignalOperation,
} from './operations.js';

/** What the operations of a run share. The modules of lua/send say what each kind has. */
type RunOptions = { readonly kind: Operation['kind'] } & Record<string, unknown>;

const DEFAULT_DEDUPE_MS = 3_600_000;

/** The keys and arguments of a script that sends a batch. lua/send/batch.lua gives their layout. */
export class SendArguments {
  readonly keys: string[];
  readonly args: Argument[];
  /** The run that the next operation may join, and where its options go among the arguments. */
  private run: { readonly options: RunOptions; readonly at: number } | undefined;
  /** Set once Redis may refuse an outbox's row, and then hold back the later ones of its key. */
  private mayHold = false;

  constructor(
    private readonly source: StreamKeys,
    receipt: string,
    head: readonly [batch: number, limit: number],
    operations: readonly Operation[],
    private readonly skew: number,
  ) {
    const hasSchedules = operations.some((operation) => 'scheduleId' in operation);
    this.keys = [source.own, receipt, hasSchedules ? source.scheduled : source.own];
    this.args = [...head];
    for (const operation of operations) this.append(operation);
    this.endRun();
    if (!hasSchedules && this.keys.length === 3) this.keys.pop();
  }

  private append(operation: Operation): void {
    switch (operation.kind) {
      case 'add':
        return this.add(operation);
      case 'push':
        this.joinRun({ kind: 'push' });
        return void this.args.push(operation.fields[1]!);
      case 'submit':
        return this.submit(operation);
      case 'request':
        return this.request(operation);
      case 'schedule':
        return this.schedule(operation);
      case 'debounce':
        return this.debounce(operation);
      case 'repeat': {
        const { kind, scheduleId: id, options, timedName, recurrence } = operation;
        this.joinRun({ kind, id, ttl: options.ttl, timedName, recurrence });
        return this.entry(operation.fields);
      }
      case 'signal':
        return this.signal(operation);
    }
  }

  private add({ fields, options }: EncodedEntry): void {
    const isPlain = options.ttl === undefined && options.dedupeKey === undefined && !this.mayHold;
    if (isPlain) this.endRun();
    else this.joinRun({ kind: 'add', ttl: options.ttl, dedupeFor: this.dedupe('add', options) });
    this.entry(fields);
  }

  private submit({ fields, options, writtenAt, isCancelled }: JobOperation): void {
    const { group, options: stored } = options.job!;
    const { id, type } = stored!;
    const dedupeFor = this.dedupe('submit', options);
    const [hasIds, isRelayed] = [id !== undefined, writtenAt !== undefined];
    this.mayHold ||= isRelayed;
    const { ttl } = options;
    this.joinRun({ kind: 'submit', group, ttl, dedupeFor, hasIds, type, isRelayed, isCancelled });
    const size = fields.length + 1 + Number(isRelayed) + Number(hasIds);
    this.args.push(size, ...fields, JSON.stringify(stored));
    if (writtenAt !== undefined) this.args.push(ageOf(writtenAt));
    if (id !== undefined) this.args.push(id);
  }

  private request({ fields, options }: JobOperation): void {
    const { watcher, token, startBy } = options.job!.request!;
    // Worked out at each send, so that the time which an outage took counts too.
    const timeLeft = Math.floor(startBy - performance.now());
    this.joinRun({ kind: 'request', group: options.job!.group });
    this.entry([...fields, JOB_REQUEST, `${watcher} ${token} ${timeLeft}`]);
  }

  private schedule(operation: ScheduleOperation): void {
    const { fields, options, scheduleId: id, when } = operation;
    const { ttl, dedupeKey } = options;
    const dedupeFor = this.dedupe('schedule', options);
    if (dedupeKey !== undefined) this.keys.push(aliasKey(this.source, dedupeAlias(dedupeKey)));
    const own = operation.own && {
      name: ownIdField(operation.own.id),
      type: operation.own.type,
      ...when,
    };
    const arrival = this.arrival(operation);
    const isRelayed = arrival !== undefined;
    this.mayHold ||= isRelayed && own !== undefined;
    const ownIdPrefix = isRelayed ? this.source.ownIdPrefix : undefined;
    this.joinRun({ kind: 'schedule', id, ttl, dedupeFor, own, arrival, isRelayed, ownIdPrefix });
    this.entry(fields);
  }

  private debounce(operation: DebounceOperation): void {
    const { kind, scheduleId: id, options, timedName, delay, maxDelay, rowTime } = operation;
    const key = aliasKey(this.source, fieldAlias(timedName.typedName));
    // The keys that end in `d` and `k` have the times of the latest direct call and the latest row.
    if (readOutboxScheduleId(this.source, id)) this.keys.push(`${key}d`, key, `${key}k`);
    else this.keys.push(`${key}d`, this.source.outboxToken);
    const arrival = this.arrival(operation);
    this.joinRun({ kind, id, ttl: options.ttl, timedName, delay, maxDelay, arrival, rowTime });
    this.entry(operation.fields);
  }

  /** Declares the arrival key of a schedule from the outbox. See lua/send/arrivals.lua. */
  private arrival({
    scheduleId,
    writtenAt,
  }: ScheduleOperation | DebounceOperation): object | undefined {
    const age = writtenAt === undefined ? 0 : ageOf(writtenAt);
    const relayed = readOutboxScheduleId(this.source, scheduleId);
    if (relayed) this.keys.push(relayed.arrivalKey);
    return relayed && { due: relayed.due - this.skew, life: ARRIVAL_KEPT_MS, age };
  }

  private signal({ name, payload, keepFor, replace, isEarly }: SignalOperation): void {
    this.joinRun({ kind: 'signal', keepFor, replace, isEarly });
    this.args.push(name, payload);
  }

  private entry(fields: readonly Written[]): void {
    this.args.push(fields.length);
    for (const field of fields) this.args.push(field);
  }

  /** Declares the entry's dedupe key, if it has one, and returns the key's life. */
  private dedupe(
    kind: 'add' | 'schedule' | 'submit',
    { dedupeKey, dedupeFor = DEFAULT_DEDUPE_MS }: EncodedEntry['options'],
  ): number | undefined {
    if (dedupeKey === undefined) return undefined;
    this.keys.push(this.source.dedupe(kind, dedupeKey));
    return dedupeFor;
  }

  /** Starts a run, unless the current one has the same options. */
  private joinRun(options: RunOptions): void {
    if (this.run && areSame(this.run.options, options)) return;
    this.endRun();
    this.run = { options, at: this.args.push('') - 1 };
  }

  private endRun(): void {
    if (!this.run) return;
    const { options, at } = this.run;
    this.run = undefined;
    this.args[at] = JSON.stringify({
      ...options,
      ...keyNamesFor(options, this.source),
      size: this.args.length - at - 1,
      skew: this.skew,
      isQueue: this.source.kind === 'queue' || undefined,
    });
  }
}

/** Worked out at each send, so that the time which an outage took counts too. */
function ageOf(writtenAt: number): number {
  return Math.floor(performance.now() - writtenAt);
}

/** All options of one kind have the same members. */
function areSame(one: RunOptions, other: RunOptions): boolean {
  for (const name in one) if (one[name] !== other[name]) return false;
  return true;
}

/** Jobs and signals use keys that the script doesn't declare, since it finds their names as it runs. */
function keyNamesFor({ kind, group }: RunOptions, keys: StreamKeys): object | undefined {
  if (kind === 'submit') {
    const { ownIdPrefix } = keys;
    return { recordPrefix: keys.job(''), ownIdPrefix, index: keys.openJobs(group as string) };
  }
  if (kind !== 'signal') return undefined;
  return {
    stream: keys.stream,
    signalPrefix: keys.signal(''),
    waitersPrefix: keys.waiters(''),
    notificationsPrefix: keys.notifications(''),
    interruptsPrefix: keys.interrupts(''),
  };
}
