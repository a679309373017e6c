import type { ReadState } from '../../store/fetch-replies.js';

/**
 * What a prefetcher knows. It fetches in two ways, which may overlap:
 *
 * - A **read** claims entries that the group has never read. Once a read has reached the end of the
 *   stream, the next is a **wait**, which blocks until there is more.
 * - A **take** claims all else: released, redriven and due messages. It also tells of a pause or an open breaker.
 */
export interface FetchState {
  /** A read or a wait is in flight. */
  readonly isReading: boolean;
  readonly isCaughtUp: boolean;
  readonly isTaking: boolean;
  /**
   * An overdue take is sent even if there is no room, so that a busy consumer learns of a pause.
   */
  readonly take: 'later' | 'due' | 'overdue';
  /** Reads and takes alternate, so that neither starves the other. */
  readonly tookLast: boolean;
  /**
   * No new entries are read while the group is paused, its breaker is open, or released messages
   * remain, which are older and must go first.
   */
  readonly isHeldBack: boolean;
  /** Calls that are giving messages back. */
  readonly releasing: number;
  /**
   * Messages were released or the breaker opened after the last take began, so its reply may be
   * stale.
   */
  readonly isTakeStale: boolean;
}

/** How many messages the consumer wants. */
export interface Demand {
  /** How many could start right now. */
  readonly free: number;
  /** `free` plus the read-ahead. */
  readonly room: number;
  /** How many of `room` may be new entries. */
  readonly newRoom: number;
  /** A take has work to do in the group's queues, even if there is no room. */
  readonly takesAhead?: boolean;
}

export const NO_DEMAND: Demand = { free: 0, room: 0, newRoom: 0 };

export type Fetch = 'take' | 'read' | 'wait';

export type FetchEvent =
  | { readonly type: 'started'; readonly fetch: Fetch }
  | { readonly type: 'read'; readonly state: ReadState }
  | { readonly type: 'took'; readonly isHeldBack: boolean; readonly hasMore: boolean }
  | { readonly type: 'take-due' | 'take-overdue' | 'tripped' | 'releasing' | 'released' };

/** Nothing is read before a first take has shown that no older message waits. */
export const INITIAL_FETCH_STATE: FetchState = {
  isReading: false,
  isCaughtUp: false,
  isTaking: false,
  take: 'overdue',
  tookLast: false,
  isHeldBack: true,
  releasing: 0,
  isTakeStale: false,
};

/** Whether a new entry may be read or kept. If not, it would overtake an older message. */
export function admitsNew({ isHeldBack, releasing }: FetchState): boolean {
  return !isHeldBack && releasing === 0;
}

/**
 * Whether the messages from a take may be kept. If not, they would overtake messages that were just
 * released, or start despite an open breaker.
 */
export function admitsTaken({ releasing, isTakeStale }: FetchState): boolean {
  return releasing === 0 && !isTakeStale;
}

/** Whether `nextFetch` could give anything, which spares a busy consumer working out its demand. */
export function mayFetch({ isTaking, isReading, take }: FetchState): boolean {
  return !isTaking && (!isReading || take !== 'later');
}

export function nextFetch(state: FetchState, demand: Demand): Fetch | undefined {
  const { free, room, newRoom, takesAhead } = demand;
  if (state.isTaking) return undefined;
  if (state.take === 'overdue') return 'take';
  // Released messages are taken only for a free slot.
  const hasUse = (state.isHeldBack ? free : room) > 0 || takesAhead;
  const canTake = state.take === 'due' && state.releasing === 0 && hasUse;
  const canRead = !state.isReading && admitsNew(state) && newRoom > 0;
  if (canTake && !(canRead && state.tookLast)) return 'take';
  if (canRead) return state.isCaughtUp ? 'wait' : 'read';
  return undefined;
}

export function advance(state: FetchState, event: FetchEvent): FetchState {
  const due = state.take === 'later' ? 'due' : state.take;
  switch (event.type) {
    case 'started':
      return event.fetch === 'take'
        ? { ...state, isTaking: true, take: 'later', tookLast: true, isTakeStale: false }
        : { ...state, isReading: true, tookLast: false };
    case 'read': {
      const read = { ...state, isReading: false, isCaughtUp: event.state === 'caught-up' };
      return event.state === 'paused' ? { ...read, isHeldBack: true, take: 'overdue' } : read;
    }
    case 'took': {
      const isHeldBack = event.isHeldBack || state.isTakeStale;
      return { ...state, isTaking: false, isHeldBack, take: event.hasMore ? due : state.take };
    }
    case 'take-due':
      return { ...state, take: due };
    case 'take-overdue':
      return { ...state, take: 'overdue' };
    case 'tripped':
      return { ...state, isHeldBack: true, isTakeStale: true, take: 'overdue' };
    case 'releasing':
      return { ...state, releasing: state.releasing + 1 };
    case 'released':
      return {
        ...state,
        releasing: state.releasing - 1,
        isHeldBack: true,
        isTakeStale: true,
        take: due,
      };
  }
}
