import type { BreakerSettings } from '../options/breaker-options.js';

/**
 * How a run has ended, for the breaker. `'undecided'` means that the handler may have called the
 * provider, but the result doesn't show whether the provider is up, as with an
 * `UnrecoverableError`. `'unused'` means that the handler was not called or only suspended, so the
 * next trial need not wait.
 */
export type RunResult = 'succeeded' | 'failed' | 'undecided' | 'unused';

/** What a consumer tells its group's breaker. See lua/store/breaker.lua. */
export interface RunsReport {
  readonly options: BreakerSettings;
  /** One character for each success or failure. */
  readonly marks: string;
  /** The latest failure among these runs as JSON, or ''. */
  readonly error: string;
  /** The step of that failure, or '' if it came from the handler's own code. */
  readonly step: string;
  /** If a message or a step in these runs has one attempt left, how many times it has failed. */
  readonly streak: number | undefined;
  readonly trial: TrialReport | undefined;
}

export interface TrialReport {
  readonly ref: string;
  readonly result: RunResult;
  /** The steps that the trial has finished. Includes '' if the handler has returned. */
  readonly finished: readonly string[];
}

/** `'opened'` and `'recovered'` mean that this report has opened or closed the breaker. */
export type BreakerState = 'closed' | 'opened' | 'open' | 'recovered';
