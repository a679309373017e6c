import { AsyncLocalStorage } from 'node:async_hooks';
import { nextTurn } from '../async/timers.js';

/** The user's code of a step, an undo or `inbox.once`. */
export class StepScope {
  hasEnded = false;

  constructor(
    readonly owner: object,
    /** The step's key, if the step has been undone before. Work inside it must then run again too. */
    readonly repeatedKey: string | undefined,
    /** The step with an undo that this code is part of. */
    readonly undoable: string | undefined,
  ) {}
}

/** What is known of one step's calls. */
export interface StepHabit {
  calls: number;
  /** Set once a call has lasted longer than one turn of the event loop. */
  doesIo: boolean;
}

/** A step that has run this often with no I/O needs no tracking. */
const TRACKED_CALLS = 100;
const MAX_NAMES = 1000;

const tracked = new AsyncLocalStorage<StepScope>();
let trackedCount = 0;
/** The scope whose action is being called right now. */
let entered: StepScope | undefined;

/**
 * Says which of one handler's steps are tracked, so that their callbacks are known to be inside them.
 * Before Node 24, an `AsyncLocalStorage` slows every promise, which only a step with no I/O would notice.
 */
export class StepScopes {
  /** Set once the handler has used its `ctx` while an untracked step was running. */
  hasOverlaps = false;
  private readonly habits = new Map<string, StepHabit>();

  habitOf(name: string): StepHabit {
    let habit = this.habits.get(name);
    if (habit) return habit;
    habit = { calls: 0, doesIo: false };
    if (this.habits.size < MAX_NAMES) this.habits.set(name, habit);
    return habit;
  }

  needsTracking({ calls, doesIo }: StepHabit): boolean {
    return doesIo || calls < TRACKED_CALLS || this.hasOverlaps;
  }
}

/**
 * Calls `action`. If `isTracked`, everything that it starts, callbacks included, counts as inside
 * the scope until `action` settles.
 */
export async function callInScope<T>(
  scope: StepScope,
  isTracked: boolean,
  action: () => T,
  habit?: StepHabit,
): Promise<Awaited<T>> {
  const turn = nextTurn();
  if (isTracked) trackedCount++;
  try {
    return await (isTracked ? tracked.run(scope, enter<T>, scope, action) : enter(scope, action));
  } finally {
    scope.hasEnded = true;
    if (isTracked && --trackedCount === 0) tracked.disable();
    if (habit) {
      habit.calls++;
      habit.doesIo ||= nextTurn() !== turn;
    }
  }
}

/** The scope of `owner` that the caller is inside. */
export function scopeOf(owner: object): StepScope | undefined {
  const scope = entered ?? tracked.getStore();
  return scope?.owner === owner && !scope.hasEnded ? scope : undefined;
}

function enter<T>(scope: StepScope, action: () => T): T {
  const outer = entered;
  entered = scope;
  try {
    return action();
  } finally {
    entered = outer;
  }
}
