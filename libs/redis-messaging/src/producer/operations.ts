import type { WriteOptions } from '../options/write-options.js';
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

export interface JobOperation extends EncodedEntry {
  readonly kind: 'submit' | 'request';
}

export interface ScheduleOperation extends EncodedEntry {
  readonly kind: 'schedule';
  readonly scheduleId: string;
  /** If it comes from the outbox, the ms since its row was written. */
  readonly age?: number;
}

export interface DebounceOperation extends EncodedEntry {
  readonly kind: 'debounce';
  readonly scheduleId: string;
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
  /** The job's id, or `undefined` if there is no such group. */
  submit: string | undefined;
  request: string | undefined;
  schedule: StoredSchedule;
  debounce: StoredSchedule;
  repeat: StoredSchedule;
  /** `false` for a repeat. */
  signal: boolean;
}

export type Result = Results[keyof Results];

const OUT_OF_MEMORY = "OOM command not allowed when used memory > 'maxmemory'.";

const readJobId = (text: string): string | undefined => (text === RUNS.NO_GROUP ? undefined : text);

function readSchedule(text: string): StoredSchedule {
  const [id, replacedId] = text.split(',');
  return { id: id!, replacedId };
}

const READERS: { [Kind in keyof Results]: (text: string) => Results[Kind] } = {
  add: (id) => id,
  push: Number,
  submit: readJobId,
  request: readJobId,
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
