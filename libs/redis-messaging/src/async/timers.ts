import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import { detached } from './context.js';

/** Kept from the start, like the imports above, so that a test's fake timers stop nothing here. */
const nextTick = process.nextTick.bind(process);

/** Node runs a longer timer at once, so waits are cut to this. It is nearly 25 days. */
const LONGEST_TIMER = 2 ** 31 - 1;

/** `setTimeout` that is safe for any delay, and calls back in an empty context. */
export function after(ms: number, callback: () => void): NodeJS.Timeout {
  return detached(() => setTimeout(callback, Math.min(Math.max(Math.ceil(ms), 0), LONGEST_TIMER)));
}

/** Calls back once the code that is running, and the promise callbacks that are due now, have finished. */
export function inMicrotask(callback: () => void): void {
  void detached(() => Promise.resolve().then(callback));
}

/** Calls back once the code that is running, and the promises that it settles, have finished. */
export function afterTick(callback: () => void): void {
  detached(() => nextTick(callback));
}

/** Calls back once the event loop has read its sockets. */
export function afterIo(callback: () => void): void {
  detached(() => setImmediate(callback));
}

/** Calls `wake` once, after `ms` or as soon as `signal` aborts. Returns how to cancel that. */
function wakeAfter(ms: number, signal: AbortSignal | undefined, wake: () => void): () => void {
  const cancel = (): void => {
    clearTimeout(timer);
    signal?.removeEventListener('abort', fire);
  };
  const fire = (): void => {
    cancel();
    wake();
  };
  const timer = after(ms, fire);
  signal?.addEventListener('abort', fire);
  if (signal?.aborted) fire();
  return cancel;
}

/** Resolves after `ms`, or as soon as `signal` aborts. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => void wakeAfter(ms, signal, resolve));
}

/** Waits for `work`, but not past `ms` or the abort of `signal`. Resolves to whether it finished. */
export function within(ms: number, work: Promise<unknown>, signal?: AbortSignal): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const cancel = wakeAfter(ms, signal, () => resolve(false));
    void work.then(() => resolve(true), reject).then(cancel);
  });
}

/** The pause before the next try: doubling from 50 ms to `longest`, with jitter. */
export function pauseAfter(failures: number, longest: number): number {
  return Math.min(25 * 2 ** failures, longest) * (0.75 + Math.random() / 4);
}

let turn: Promise<void> | undefined;

/** Resolves once the event loop has read its sockets. Callers share the promise, so that what they do next travels together. */
export function nextTurn(): Promise<void> {
  return (turn ??= detached(
    () =>
      new Promise((resolve) =>
        afterIo(() => {
          turn = undefined;
          resolve();
        }),
      ),
  ));
}
