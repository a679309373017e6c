import { Latch } from './latch.js';

/**
 * An iterator over a generator that can be ended while it waits. A bare generator queues `return`
 * behind a pending `next`, which on a quiet stream is for ever. So this one first opens `ended`,
 * where the generator stops waiting and frees what it holds. Any other end opens it too.
 */
export function endable<T>(
  generate: (ended: Latch) => AsyncGenerator<T, void>,
  signal?: AbortSignal,
): Required<AsyncIterableIterator<T>> {
  const ended = new Latch();
  const end = (): void => ended.open();

  async function* run(): AsyncGenerator<T, void> {
    if (signal?.aborted) return;
    signal?.addEventListener('abort', end);
    try {
      yield* generate(ended);
    } finally {
      signal?.removeEventListener('abort', end);
      end();
    }
  }

  const generator = run();
  const iterator: Required<AsyncIterableIterator<T>> = {
    next: () => generator.next(),
    return: () => {
      end();
      return generator.return();
    },
    throw: (error: unknown) => {
      end();
      return generator.throw(error);
    },
    [Symbol.asyncIterator]: () => iterator,
  };
  return iterator;
}
