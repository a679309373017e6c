import { AsyncResource } from 'node:async_hooks';
import type { ExecutionContext, NestInterceptor } from '@nestjs/common';
import { isObservable, Observable } from 'rxjs';

/** Some of a call: it emits the handler's values, and settles when all of its work has ended. */
export type Stage = (emit: (value: unknown) => void) => Promise<void>;

/** Emits a value, a promise's value or each value of an Observable, and waits for the end. */
export async function drain(result: unknown, emit: (value: unknown) => void): Promise<void> {
  const value = await result;
  if (isObservable(value)) await value.forEach(emit);
  else emit(value);
}

export function ignore(): void {}

/**
 * Puts an interceptor around a stage. Whatever it does with the Observable, the stage runs to its
 * end, and the result is a failure if its last run was: only a run that succeeds clears one.
 */
export function around(inner: Stage, interceptor: NestInterceptor, call: ExecutionContext): Stage {
  return async (emit) => {
    const runs: Promise<void>[] = [];
    const handle = (): Observable<unknown> => {
      // Keeps an AsyncLocalStorage store that was entered around `handle()` alone.
      const resource = new AsyncResource('RedisMessagingInterceptor');
      return new Observable((subscriber) => {
        const run = resource
          .runInAsyncScope(inner, undefined, (value: unknown) => subscriber.next(value))
          .then(
            () => subscriber.complete(),
            (error: unknown) => {
              subscriber.error(error);
              throw error;
            },
          );
        run.catch(ignore);
        runs.push(run);
      });
    };

    try {
      const result = await interceptor.intercept(call, { handle });
      if (!isObservable(result)) {
        throw new TypeError(`${interceptor.constructor.name}.intercept must return an Observable.`);
      }
      await result.forEach(emit);
    } finally {
      await Promise.allSettled(runs);
    }
    await runs.at(-1);
  };
}
