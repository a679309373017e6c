import type { RawEntry } from '../wire/fields.js';

/** `'behind'` means that there may be more to read at once, and `'skipping'` that some of it may be passed over. */
export type ReadState = 'behind' | 'skipping' | 'caught-up' | 'paused';

export type ReadReply = [
  entries: RawEntry[],
  state: ReadState,
  position?: string | null,
  keyless?: number,
  /** How many entries it has read and not returned, since they are now queued or blocked. */
  unreturned?: number,
];

/** Redis is slow to reply with a script's nested lists, so the entries are in one flat list. */
export type TakenEntries = [
  /** For each entry: its ref, its delivery count, the length of its `Fields`, and then those. */
  values?: unknown[],
  /** These two have a member for each entry, unless the group has no attempts or journals. */
  attempts?: (string | null)[],
  journals?: string[],
];

/** What every take is told. */
export type TakeArguments = readonly [
  /** How many messages it may bring in all, and how many of those could start now. */
  room: number,
  free: number,
  /** Says which kind of ready message goes first. */
  turn: number,
  /** The handler's `HandledTypes` as JSON, or ''. */
  types: string,
  /** The field that holds an ordered group's keys, or ''. */
  orderedBy: string,
  /** The breaker's `openFor`, or '' if the handler has none. */
  openFor: number | '',
];

export type TakeReply = [
  taken: TakenEntries,
  hasSuspended: 0 | 1,
  /** Why no new entries may be read: the group is paused, its breaker is open, or released ones, which are older, remain. */
  holdBack: 'paused' | 'tripped' | 'released' | null,
  /** The ms until there is more to take, where that is known. */
  nextDueIn: number | null,
  /** The last id that the group has read, where nothing is left to take. */
  position?: string | null,
  /** The ref of the message that is an open breaker's trial. */
  trial?: string | null,
  queues?: QueuesReply,
];

/** What a take from a group's queues adds to its reply. */
type QueuesReply = [
  /** 1 if no new message is left in the queues. */
  needsNew: 0 | 1,
  /** 1 if ready messages have yet to be put in their queues. */
  hasUnqueued: 0 | 1,
  /** Under a rate limit, a permit for each message. */
  permits?: Permits | null,
  /** How many batches the consumer may run at once, or -1 for any number. */
  batchSlots?: number | null,
];

/** What a batch handler tells a take. See lua/store/group_slots.lua. */
export interface BatchSlots {
  /** The most messages in a batch. */
  readonly size: number;
  /** The slots that it needs for the messages that it holds. */
  readonly kept: number;
  /** How many more messages would fit in those. */
  readonly spare: number;
}

/** Starts that were granted at one time, in epoch ms on Redis's clock. */
export type Permits = readonly [count: number, time: number];

/** The permits granted, and if those are fewer than were wanted, the ms until another can be. */
export type Grant = readonly [permits: Permits, wait: number];
