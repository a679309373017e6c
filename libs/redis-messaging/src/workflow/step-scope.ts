import { AsyncLocalStorage } from 'node:async_hooks';

/** The user's code of a step, an undo or `inbox.once`. */
export interface StepScope {
  readonly owner: object;
  /** The step's key, if the step has been undone before. Work inside it must then run again too. */
  readonly repeatedKey: string | undefined;
  hasEnded: boolean;
}

const current = new AsyncLocalStorage<StepScope>();

/** Calls `action`. Until it has settled, all that it starts is inside the scope, callbacks included. */
export async function callInScope<T>(
  owner: object,
  repeatedKey: string | undefined,
  action: () => T,
): Promise<Awaited<T>> {
  const scope = { owner, repeatedKey: repeatedKey ?? scopeOf(owner)?.repeatedKey, hasEnded: false };
  try {
    return await current.run(scope, action);
  } finally {
    scope.hasEnded = true;
  }
}

/** The scope of `owner` that the caller is inside. */
export function scopeOf(owner: object): StepScope | undefined {
  const scope = current.getStore();
  return scope?.owner === owner && !scope.hasEnded ? scope : undefined;
}
