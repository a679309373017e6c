import { AsyncLocalStorage } from 'node:async_hooks';
/**
 * The step that code is running in, where that step has been undone before. Nothing else enters it,
 * since before Node 24 the first use of an `AsyncLocalStorage` slows every promise in the process.
 */
const repeatedStep = new AsyncLocalStorage<{ readonly owner: object; readonly key: string }>();

/** Calls the user's code of a step, an undo or `inbox.once`. Its frame is what `isInsideStep` looks for. */
export async function callInsideStep<T>(action: () => T): Promise<Awaited<T>> {
  return await action();
}

/** Whether the caller is called or awaited by `callInsideStep`. V8's stack traces follow `await`. */
export function isInsideStep(): boolean {
  const settings = ['stackTraceLimit', 'prepareStackTrace'].map((name) => [
    name,
    Reflect.get(Error, name),
  ]);
  Error.stackTraceLimit = Infinity;
  Error.prepareStackTrace = (_error, frames) =>
    frames.some((frame) => frame.getFunctionName() === callInsideStep.name);
  try {
    return (new Error().stack as unknown) === true;
  } finally {
    Object.assign(Error, Object.fromEntries(settings));
  }
}

export function inRepeatedStep<T>(owner: object, key: string, action: () => T): T {
  return repeatedStep.run({ owner, key }, action);
}

/** The key of that step, for work inside it that must run again too. */
export function repeatedStepKey(owner: object): string | undefined {
  const step = repeatedStep.getStore();
  return step?.owner === owner ? step.key : undefined;
}
