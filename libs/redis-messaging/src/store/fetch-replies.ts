import type { RawEntry } from '../wire/fields.js';

/**
 * `'behind'` means that there may be more entries to read right away. `'skipping'` means that too,
 * but the next read must use the script, since entries may have to be skipped or counted.
 */
export type ReadState = 'behind' | 'skipping' | 'caught-up' | 'paused';

export type ReadReply = [
  entries: RawEntry[],
  state: ReadState,
  position?: string | null,
  keyless?: number,
  /** How many entries were read but not returned, since they are now queued or blocked. */
  unreturned?: number,
];

/** Redis is slow to reply with a script's nested lists, so the entries are in one flat list. */
export type TakenEntries = [
  /**
   * For each entry: its ref, its delivery count, the length of its `Fields`, and then the fields.
   */
  values?: unknown[],
  /**
   * `attempts` and `journals` have an item per entry. Both are missing if the group has neither.
   */
  attempts?: (string | null)[],
  journals?: string[],
];

/** What every take is told. */
export type TakeArguments = readonly [
  /** How many messages the take may return, and how many of those could start now. */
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
  /**
   * Why no new entries may be read: the group is paused, its breaker is open, or released messages
   * remain, which are older and must go first.
   */
  holdBack: 'paused' | 'tripped' | 'released' | null,
  /** The ms until there is more to take, if known. */
  nextDueIn: number | null,
  /** The last id that the group has read. Set only if nothing is left to take. */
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
  /** The slots that the consumer needs for the messages that it already holds. */
  readonly kept: number;
  /** How many more messages would fit in the kept slots. */
  readonly spare: number;
}

/** Starts that were granted at one time, in epoch ms on Redis's clock. */
export type Permits = readonly [count: number, time: number];

/**
 * The permits granted and, if they are fewer than requested, the ms until the next is available.
 */
export type Grant = readonly [permits: Permits, wait: number];
