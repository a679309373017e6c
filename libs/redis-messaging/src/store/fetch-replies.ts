import type { Fields, RawEntry } from '../wire/fields.js';

/** `'behind'` means that there may be more to read at once, and `'skipping'` that some of it may be passed over. */
export type ReadState = 'behind' | 'skipping' | 'caught-up' | 'paused';

export type ReadReply = [
  entries: RawEntry[],
  state: ReadState,
  position?: string | null,
  keyless?: number,
  /** How many entries it has put in their lines. */
  lined?: number,
];

export type TakenEntry = [
  ref: string,
  count: number,
  attempts: string | null,
  journal: string,
  fields: Fields,
];

export type TakeReply = [
  taken: TakenEntry[],
  hasSuspended: 0 | 1,
  /** Why no new entries may be read: the group is paused, or released ones, which are older, remain. */
  holdBack: 'paused' | 'released' | null,
  /** The ms until there is more to take, where that is known. */
  nextDueIn: number | null,
  /** The last id that the group has read, where nothing is left to take. */
  position?: string,
  /** From `TAKE_FROM_LINES`: 1 where no new message is left in the lines. */
  needsMore?: 0 | 1,
];
