import type { ChannelStats } from '../admin/channels.js';
import type { SeekResult } from '../admin/group-move.js';
import type { GroupProgress, MessageDetails } from '../admin/message-details.js';
import type { AwaitedSignal } from '../admin/signals.js';
import type { OpenWait, TimelineStep } from '../admin/timeline.js';
import type { GroupOutcome } from '../admin/outcomes.js';
import type { PendingEntry } from '../admin/pending-entries.js';
import type { FoundMessage, SearchProgress } from '../admin/search.js';
import type { StreamDetails } from '../admin/stream-stats.js';
import type { Triage } from '../admin/triage.js';
import type { UpcomingMessage } from '../admin/upcoming.js';
import type { KeyBacklogs } from '../admin/waiting-messages.js';
import type { ErrorCode } from '../errors.js';
import type { OutboxStats } from '../outbox-hooks.js';
import type { Failure } from '../wire/failure.js';
import type { JobStatus } from '../wire/job.js';
import type { Preview } from '../wire/preview.js';

// What the server and the page say to each other. Times are epoch milliseconds.

/** A payload never travels as a value, only as bounded text. */
export interface Shown extends Preview {
  readonly line: string;
  /** Whether it is plain text, and not JSON. */
  readonly isText?: boolean;
}

export interface Page<Item> {
  readonly items: Item[];
  /** The `after` of the next page, if there is one. */
  readonly next: string | undefined;
}

export interface Cause {
  readonly id: string;
  readonly group: string;
  readonly count: number;
  readonly lastFailedAt: number;
  readonly reason: string;
  readonly label: string;
}

export interface Entry {
  readonly id: string;
  readonly type: string | undefined;
  readonly key: string | undefined;
  readonly tenant: string | undefined;
  readonly headers: Shown | undefined;
  readonly payload: Shown;
}

export interface Letter extends Entry {
  readonly messageId: string;
  readonly group: string;
  readonly reason: string;
  readonly error: Failure;
  readonly attempts: number;
  readonly failedAt: number;
  readonly version: number;
  readonly steps: Shown | undefined;
  readonly undone: readonly string[];
  readonly notUndone: readonly string[];
}

export interface Pending extends Omit<PendingEntry<Shown>, 'retryAt' | 'waits' | 'wakesAt'> {
  readonly retryAt: number | undefined;
  readonly waits: Omit<OpenWait, 'until'>[] | undefined;
  readonly wakesAt: number | undefined;
}

export interface ShownOutcome extends Omit<GroupOutcome, 'retryAt' | 'wakesAt' | 'job'> {
  readonly retryAt?: number | undefined;
  readonly wakesAt?: number | undefined;
  readonly job?: Pick<JobStatus, 'state' | 'standing'> & {
    readonly progress?: Shown;
    readonly result?: Shown;
  };
}

export interface Match extends Entry, Pick<FoundMessage, 'kind'> {
  readonly stream: string;
  readonly time: number | undefined;
  readonly groups: ShownOutcome[];
}

export interface Step extends Omit<TimelineStep, 'value' | 'since' | 'until'> {
  readonly value: Shown | undefined;
  readonly since: number | undefined;
  readonly until: number | undefined;
}

export interface Progress
  extends ShownOutcome, Pick<GroupProgress, 'version' | 'waitsFor' | 'parent'> {
  readonly steps: Step[];
}

export interface Message extends Entry, Pick<MessageDetails, 'priority' | 'isInStream'> {
  readonly expiresAt: number | undefined;
  readonly groups: Progress[];
}

export interface Upcoming extends Entry, Pick<UpcomingMessage, 'kind' | 'name' | 'recurrence'> {
  readonly stream: string;
  readonly dueAt: number | undefined;
}

/** A row of the outbox that Redis refused. */
export interface SetAside {
  readonly id: string;
  readonly stream: string;
  readonly key: string | undefined;
  readonly error: string;
  readonly addedAt: number;
  readonly payload: Shown;
}

/** The answer to `GET ?call=<name>`. Only `find` is posted. With no stream, `find` and `upcoming` cover all. */
export interface Reads {
  overview: Page<StreamDetails> & Omit<Triage, 'streams'>;
  stream: StreamDetails;
  causes: { readonly items: Cause[] };
  letters: Page<Letter>;
  pending: Page<Pending>;
  signals: { readonly items: AwaitedSignal[] };
  entries: Page<Entry>;
  waiting: { readonly items: Shown[]; readonly hasMore: boolean };
  find: Page<Match> & SearchProgress;
  /** `null` where Redis has no trace of it. */
  message: Message | null;
  upcoming: Page<Upcoming> & { readonly total: number };
  keys: { readonly items: KeyBacklogs['keys']; readonly isComplete: boolean };
  channels: Page<ChannelStats>;
  outbox: OutboxStats;
  'set-aside': Page<SetAside> & { readonly total: number };
}

/** The answer to `POST ?call=<name>`. */
export interface Actions {
  redrive: number;
  discard: number;
  pause: void;
  resume: void;
  seek: SeekResult;
  remove: number;
  retry: number;
  skip: number;
  'cancel-job': boolean;
  'cancel-schedule': boolean;
  'run-repeat': string;
  signal: boolean;
  'outbox-resend': number;
  'outbox-discard': number;
}

/** The body of every answer that is not a success. */
export interface Refusal {
  readonly message: string;
  readonly code?: ErrorCode;
  /** What the action would cost. */
  readonly consequence?: string;
  /** How many messages it would touch. */
  readonly messages?: number;
  /** How many of those have steps to undo, and how many more it would leave as they are. */
  readonly unsettled?: number;
  readonly spared?: number;
  /** Repeat the action with this as `confirm` to go ahead with what was counted. */
  readonly confirmation?: string;
}

/** Whether Redis delivers to a live tail. */
export type TailStatus = 'listening' | 'interrupted' | 'refused';

export type TailLine =
  { readonly channel: string; readonly payload: Shown } | { readonly notice: string };

/** An event of `GET ?call=tail`. */
export type TailEvent = TailLine | { readonly status: TailStatus };
