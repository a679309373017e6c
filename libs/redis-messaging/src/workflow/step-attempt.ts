import { within } from '../async/timers.js';
import type { Run } from '../consumer/execute/run.js';
import type { StepContext } from './message-context.js';

/** One call of a step's action. */
export class StepAttempt implements StepContext {
  readonly #run: Run;
  #timeout: AbortController | undefined;
  #signal: AbortSignal | undefined;

  constructor(
    run: Run,
    readonly attempt: number,
  ) {
    this.#run = run;
  }

  /** Made on first use, since it costs more than a quick step does. */
  get signal(): AbortSignal {
    this.#timeout ??= new AbortController();
    return (this.#signal ??= AbortSignal.any([this.#run.signal, this.#timeout.signal]));
  }

  get hasTimedOut(): boolean {
    return this.#timeout?.signal.aborted === true;
  }

  /** Settles as `acting` does, or rejects after `ms`. A result that comes later goes to `onLateResult`. */
  async limit(
    acting: Promise<unknown>,
    ms: number,
    errorOf: () => Error,
    onLateResult: (result: unknown) => unknown,
  ): Promise<unknown> {
    if (await within(ms, acting)) return acting;
    const error = errorOf();
    acting.then(onLateResult).catch(() => undefined);
    (this.#timeout ??= new AbortController()).abort(error);
    throw error;
  }
}
