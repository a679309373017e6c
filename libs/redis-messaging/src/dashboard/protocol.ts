import type { ChannelStats } from '../admin/channels.js';
import type { SeekResult } from '../admin/group-move.js';
import type { PendingEntry } from '../admin/pending-entries.js';
import type { StreamDetails } from '../admin/stream-stats.js';
import type { OutboxStats } from '../outbox-hooks.js';
import type { Failure } from '../wire/failure.js';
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

export interface Letter {
  readonly id: string;
  readonly messageId: string;
  readonly group: string;
  readonly reason: string;
  readonly error: Failure;
  readonly attempts: number;
  readonly failedAt: number;
  readonly payload: Shown;
  readonly key: string | undefined;
  readonly headers: Shown | undefined;
  readonly steps: Shown | undefined;
  readonly undone: readonly string[];
  readonly notUndone: readonly string[];
}

export interface Pending extends Omit<PendingEntry<Shown>, 'retryAt'> {
  readonly retryAt: number | undefined;
}

export interface Entry {
  readonly id: string;
  readonly key: string | undefined;
  readonly headers: Shown | undefined;
  readonly payload: Shown;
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

/** The answer to `GET api/<name>`. */
export interface Reads {
  overview: Page<StreamDetails>;
  stream: StreamDetails;
  causes: Page<Cause>;
  letters: Page<Letter>;
  pending: Page<Pending>;
  entries: Page<Entry>;
  waiting: { readonly items: Shown[]; readonly hasMore: boolean };
  channels: Page<ChannelStats>;
  outbox: OutboxStats;
  'set-aside': Page<SetAside> & { readonly total: number };
}

/** The answer to `POST api/<name>`. */
export interface Actions {
  redrive: number;
  discard: number;
  pause: void;
  resume: void;
  seek: SeekResult;
  remove: number;
  'outbox-resend': number;
  'outbox-discard': number;
}

/** The body of every answer that is not a success. */
export interface Refusal {
  readonly message: string;
  /** What the action would cost. */
  readonly consequence?: string;
  /** How many messages it would touch. */
  readonly messages?: number;
  /** Repeat the action with this as `confirm` to go ahead with what was counted. */
  readonly confirmation?: string;
}

/** Whether Redis delivers to a live tail. */
export type TailStatus = 'listening' | 'interrupted' | 'refused';

export type TailLine =
  { readonly channel: string; readonly payload: Shown } | { readonly notice: string };

/** An event of `GET api/tail`. */
export type TailEvent = TailLine | { readonly status: TailStatus };
