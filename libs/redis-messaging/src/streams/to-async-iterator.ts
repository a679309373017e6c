import { isObservable, type Observable, takeWhile } from 'rxjs';
import { endable } from '../async/endable.js';
import { Fifo } from '../async/fifo.js';
import type { Latch } from '../async/latch.js';
import { RedisMessagingError } from '../errors.js';
import { mustBe } from '../options/checks.js';

const MAX_WAITING = 10_000;

/**
 * An Observable as an async iterator, such as a GraphQL subscription returns. It subscribes at the
 * first `next`, and `return` unsubscribes at once. The result of `follow` goes at the reader's
 * pace. Any other can't wait, so it fails with `TOO_SLOW` once 10,000 values are unread.
 */
export function toAsyncIterator<T>(source: Observable<T>): AsyncIterableIterator<T> {
  if (!isObservable(source)) throw mustBe('an Observable', source, 'toAsyncIterator: the source');
  return endable((ended) =>
    Symbol.asyncIterator in source
      ? pull(source as AsyncIterable<T>, ended)
      : buffer(source, ended),
  );
}

async function* pull<T>(source: AsyncIterable<T>, ended: Latch): AsyncGenerator<T, void> {
  const iterator = source[Symbol.asyncIterator]();
  ended.onOpen(() => void iterator.return?.());
  yield* { [Symbol.asyncIterator]: () => iterator };
}

async function* buffer<T>(source: Observable<T>, ended: Latch): AsyncGenerator<T, void> {
  const waiting = new Fifo<T>();
  let outcome: { readonly error: unknown } | 'complete' | undefined;
  let wake: (() => void) | undefined;
  const finish = (how: typeof outcome): void => {
    outcome ??= how;
    wake?.();
  };

  const subscription = source
    .pipe(takeWhile(() => waiting.length < MAX_WAITING || failAsTooSlow()))
    .subscribe({
      next: (value) => {
        waiting.push(value);
        wake?.();
      },
      error: (error: unknown) => finish({ error }),
      complete: () => finish('complete'),
    });
  ended.onOpen(() => {
    subscription.unsubscribe();
    finish('complete');
  });

  while (waiting.length > 0 || !outcome) {
    if (waiting.length > 0) yield waiting.shift()!;
    else await new Promise<void>((resolve) => (wake = resolve));
  }
  if (outcome !== 'complete') throw outcome.error;
}

function failAsTooSlow(): never {
  throw new RedisMessagingError(
    'TOO_SLOW',
    `The iterator's reader fell ${MAX_WAITING} values behind. Read faster, or follow a stream, which waits for its reader.`,
  );
}
