import { performance } from 'node:perf_hooks';
import { whenComplete } from '../async/completion.js';
import { type Eventually, isPending } from '../async/eventually.js';
import { after, afterIo } from '../async/timers.js';
import { RedisMessagingError } from '../errors.js';
import { HANDLER_DEFAULTS } from '../options/handler-options.js';
import type { Settings } from '../options/module-options.js';

interface Call {
  readonly deadline: number;
  readonly reject: (error: unknown) => void;
}

/**
 * Holds calls of the app's code to the default `timeout`, so that one which never settles doesn't
 * block those behind it. They share one timer, which keeps no process alive.
 */
export class TimeLimit {
  private readonly timeout: number;
  /** Oldest first. */
  private readonly calls = new Set<Call>();
  private isSet = false;

  /** @param subject Names the code in the error, as in `The handler`. */
  constructor(
    { defaults }: Settings,
    private readonly subject: string,
  ) {
    this.timeout = defaults.timeout ?? HANDLER_DEFAULTS.timeout;
  }

  /** Settles as `work` does, or rejects with `HANDLER_TIMEOUT`. A value that is at hand costs nothing. */
  bound<T>(work: Eventually<T>): Eventually<T> {
    return isPending(work) ? (this.complete(work) as Promise<T>) : work;
  }

  /** The same for what a handler has returned, which may be an Observable. */
  complete(work: unknown): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const call = { deadline: performance.now() + this.timeout, reject };
      this.calls.add(call);
      if (!this.isSet) this.expireIn(this.timeout);
      whenComplete(
        work,
        (value) => {
          this.calls.delete(call);
          resolve(value);
        },
        (error) => {
          this.calls.delete(call);
          reject(error);
        },
      );
    });
  }

  /** The sockets are read first, since an answer may have arrived while the event loop was blocked. */
  private expireIn(ms: number): void {
    this.isSet = true;
    after(ms, () => afterIo(() => this.expire())).unref();
  }

  private expire(): void {
    this.isSet = false;
    for (const call of this.calls) {
      const left = call.deadline - performance.now();
      if (left > 0) return this.expireIn(left);
      this.calls.delete(call);
      const message = `${this.subject} ran past its timeout of ${this.timeout} ms, and is no longer waited for. Find what it waits on, or raise "timeout" in the module's "defaults".`;
      call.reject(new RedisMessagingError('HANDLER_TIMEOUT', message));
    }
  }
}
