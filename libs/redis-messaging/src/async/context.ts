import { AsyncResource } from 'node:async_hooks';
import { Observable } from 'rxjs';

const TYPE = 'RedisMessaging';

/**
 * What every `AsyncLocalStorage` held at one moment: a request's user, its trace and the like.
 *
 * The rule for the whole package: an Observable calls back in the context of its subscriber, a
 * handler starts in an empty one, and so does all work that serves more than one caller.
 */
export class AsyncContext {
  /** Taken when the package loads, which is before the app serves any request. */
  static readonly EMPTY: AsyncContext = new AsyncContext();

  private readonly resource = new AsyncResource(TYPE);

  /** Calls `work` in a copy of this context, so that an `enterWith` in it reaches no later call. */
  run<T>(work: () => T): T {
    return this.resource.runInAsyncScope(runInCopy<T>, undefined, work);
  }

  bind<Args extends unknown[], T>(work: (...args: Args) => T): (...args: Args) => T {
    return (...args) => this.run(() => work(...args));
  }
}

/** Before Node 24, `enterWith` writes to the resource that is running, so each call needs its own. */
function runInCopy<T>(work: () => T): T {
  return new AsyncResource(TYPE).runInAsyncScope(work);
}

/** Calls `work` in an empty context. Whatever it starts belongs to no caller. */
export function detached<T>(work: () => T): T {
  return AsyncContext.EMPTY.run(work);
}

/** An RxJS operator that calls each observer in the context in which it subscribed. */
export function inSubscribersContext<T>(source: Observable<T>): Observable<T> {
  return new Observable((subscriber) => {
    const context = new AsyncContext();
    return source.subscribe({
      next: (value) => context.run(() => subscriber.next(value)),
      error: (error) => context.run(() => subscriber.error(error)),
      complete: () => context.run(() => subscriber.complete()),
    });
  });
}
