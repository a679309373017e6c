import type { Headers } from '../../wire/entry.js';
import type { Stored } from './steps.js';

/** The second argument of a stream handler. */
export abstract class MessageContext {
  /** The entry's id. It is the same on every retry, recovery and redrive. */
  abstract readonly id: string;
  /** The stream's name, without the prefix. */
  abstract readonly stream: string;
  /** The consumer group. */
  abstract readonly group: string;
  /** This run's number, from 1. */
  abstract readonly attempt: number;
  /** The `key` that the sender gave. */
  abstract readonly key: string | undefined;
  /** The `headers` that the sender gave, or an empty object. */
  abstract readonly headers: Headers;
  /** When Redis accepted the message. */
  abstract readonly timestamp: Date;
  /** Aborts on timeout, on a lost lease and at the shutdown deadline. */
  abstract readonly signal: AbortSignal;
  /**
   * Runs `action` and stores its result, so that a later run of this message gets the result back
   * without running it. A crash inside `action` runs it again, so pass its `key`, which is always
   * the same, to the payment API or the like as an idempotency key.
   */
  abstract readonly step: <T>(
    name: string,
    action: (key: string) => T | PromiseLike<T>,
  ) => Promise<Stored<T>>;
}
