/** A promise with its settling functions, as `Promise.withResolvers` gives from Node 22 on. */
export class Deferred<T = void> {
  resolve!: (value: T) => void;
  reject!: (error: unknown) => void;
  readonly promise: Promise<T> = new Promise((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });
}

/** A promise that never settles. What awaits it is garbage. */
export function never(): Promise<never> {
  return new Promise(() => undefined);
}
