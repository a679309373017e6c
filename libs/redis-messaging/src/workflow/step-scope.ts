import { AsyncLocalStorage } from 'node:async_hooks';

/** The user's code of a step, an undo or `inbox.once`. */
export interface StepScope {
  readonly owner: object;
  /** The step's key, if the step has been undone before. Work inside it must then run again too. */
  readonly repeatedKey: string | undefined;
  hasEnded: boolean;
}

/** A step that has run this often, with no other call on its `ctx` meanwhile, needs no tracking. */
const TRACKED_CALLS = 100;
const MAX_NAMES = 1000;

const tracked = new AsyncLocalStorage<StepScope>();
let trackedCount = 0;
/** The scope whose action is being called right now. */
let entered: StepScope | undefined;

/**
 * Tells which step of one handler some code is inside. Before Node 24, an `AsyncLocalStorage` slows
 * every promise in the process, so it is on only while a step runs that may need it.
 */
export class StepScopes {
  /** Set once the handler has used its `ctx` while a step was running, inside that step or beside it. */
  hasOverlaps = false;
  private readonly calls = new Map<string, number>();

  /** Whether the next call of this step needs tracking. */
  needsTracking(name: string): boolean {
    const calls = this.calls.get(name) ?? 0;
    if (calls >= TRACKED_CALLS) return this.hasOverlaps;
    if (calls > 0 || this.calls.size < MAX_NAMES) this.calls.set(name, calls + 1);
    return true;
  }
}

/** Calls `action`. If `isTracked`, all that it starts is inside the scope until it has settled, callbacks included. */
export async function callInScope<T>(
  scope: StepScope,
  isTracked: boolean,
  action: () => T,
): Promise<Awaited<T>> {
  if (isTracked) trackedCount++;
  try {
    return await (isTracked ? tracked.run(scope, enter<T>, scope, action) : enter(scope, action));
  } finally {
    scope.hasEnded = true;
    if (isTracked && --trackedCount === 0) tracked.disable();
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
