import type { When, WriteOptions } from '../options/write-options.js';
import { CallError } from '../redis/call-error.js';
import { RUNS } from '../wire/constants.generated.js';
import type { Written } from '../wire/fields.js';
import type { JobMark, StoredJobOptions } from '../wire/job.js';

/** What makes an entry a job. */
export interface JobOptions extends Pick<JobMark, 'group' | 'heldKeys'> {
  readonly options?: StoredJobOptions;
  /** A request has this in place of options. Its caller gives up at `startBy`, on `performance.now()`. */
  readonly request?: { readonly watcher: string; readonly token: string; readonly startBy: number };
}

export type EntryOptions = WriteOptions & { readonly job?: JobOptions };

/** An entry that is ready for Redis. */
export interface EncodedEntry {
  readonly fields: readonly Written[];
  readonly options: Pick<EntryOptions, 'key' | 'ttl' | 'dedupeKey' | 'dedupeFor' | 'job'>;
}

/** The name of a debounced message or a repeat, and the sender's event type. See lua/wire/schedules.lua. */
export interface TimedName {
  /** The plain field. */
  readonly name: string;
  /** The field to use if another type has the plain field. */
  readonly typedName: string;
  /** Set for any type but the default. */
  readonly isTyped?: true | undefined;
  readonly type?: string | undefined;
  readonly typeField?: string | undefined;
  readonly defaultType?: string | undefined;
}

export interface AddOperation extends EncodedEntry {
  readonly kind: 'add';
}

export interface PushOperation extends EncodedEntry {
  readonly kind: 'push';
}

/** An operation that may come from the outbox. */
interface Relayable {
  /** If it does, when its row was written, on the clock of `performance.now()`. */
  readonly writtenAt?: number;
}

export interface JobOperation extends EncodedEntry, Relayable {
  readonly kind: 'submit' | 'request';
  /** It was cancelled in the outbox. Other groups still get its message. */
  readonly isCancelled?: boolean | undefined;
}

/** The id that a user has given a schedule, and its event type unless that is the default. */
export interface OwnScheduleId {
  readonly id: string;
  readonly type: string | undefined;
}

export interface ScheduleOperation extends EncodedEntry, Relayable {
  readonly kind: 'schedule';
  readonly scheduleId: string;
  readonly when: When;
  readonly own?: OwnScheduleId | undefined;
}

export interface DebounceOperation extends EncodedEntry, Relayable {
  readonly kind: 'debounce';
  readonly scheduleId: string;
  readonly when: When;
  /** If it comes from the outbox, when its row was written, in µs on Postgres's clock. */
  readonly rowTime?: string;
  readonly timedName: TimedName;
  readonly delay: number;
  readonly maxDelay?: number | undefined;
}

export interface RepeatOperation extends EncodedEntry {
  readonly kind: 'repeat';
  readonly scheduleId: string;
  readonly timedName: TimedName;
  /** As JSON. */
  readonly recurrence: string;
}

export interface SignalOperation {
  readonly kind: 'signal';
  /** See `storedNameOf`. */
  readonly name: string;
  readonly payload: Written;
  readonly keepFor: number;
  /** Replaces the payload of a signal that has been sent. */
  readonly replace?: boolean | undefined;
  /** It goes ahead of its turn, so `keepFor` counts again from each repeat. */
  readonly isEarly?: boolean;
}

/** One write to a stream or a queue. Each kind has a module in lua/send. */
export type Operation =
  | AddOperation
  | PushOperation
  | JobOperation
  | ScheduleOperation
  | DebounceOperation
  | RepeatOperation
  | SignalOperation;

/** `id` is an earlier entry's if that was kept. `replacedId` is that of an entry which has gone. */
export interface StoredSchedule {
  readonly id: string;
  readonly replacedId?: string | undefined;
}

export interface Results {
  /** The entry's id. */
  add: string;
  /** The list's length. */
  push: number;
  /** The entry's id, or a refusal. See `refusalOf`. */
  submit: string;
  request: string;
  schedule: StoredSchedule;
  debounce: StoredSchedule;
  repeat: StoredSchedule;
  /** `false` for a repeat. */
  signal: boolean;
}

export type Result = Results[keyof Results];

const OUT_OF_MEMORY = "OOM command not allowed when used memory > 'maxmemory'.";

function readSchedule(text: string): StoredSchedule {
  const [id, replacedId] = text.split(',');
  return { id: id!, replacedId };
}

const READERS: { [Kind in keyof Results]: (text: string) => Results[Kind] } = {
  add: (id) => id,
  push: Number,
  submit: (id) => id,
  request: (id) => id,
  schedule: readSchedule,
  debounce: readSchedule,
  repeat: readSchedule,
  signal: (text) => text === '1',
};

/** A batch that is sent again may have lost its first operations, so these match the last results. */
export function readResults(
  receipt: string,
  operations: readonly Operation[],
): (Result | CallError)[] {
  const texts = receipt.split(' ');
  const first = texts.length - operations.length;
  return operations.map(({ kind }, index) => {
    const text = texts[first + index]!;
    return text === RUNS.FULL ? new CallError('refused', OUT_OF_MEMORY) : READERS[kind](text);
  });
}
