import type { Source } from './contracts/source.js';
import type { Headers } from './wire/entry.js';
import type { Fields } from './wire/fields.js';

/** The method that wrote an entry. */
export type WriteOperation =
  | 'add'
  | 'schedule'
  | 'push'
  | 'submit'
  | 'request'
  | 'child'
  | 'signal'
  | `outbox.${'add' | 'submit' | 'schedule' | 'signal'}`;

/** A failure, boxed because `undefined` can be thrown too. */
export type Fault = { readonly error: unknown } | undefined;

/** What a run is about. */
export interface TracedRun {
  readonly stream: string;
  readonly group: string;
  readonly isBatch: boolean;
  readonly messages: readonly {
    readonly id: string;
    readonly failures: number;
    readonly fields: Fields;
    readonly bytes: number;
  }[];
}

/** Telemetry's view of one run. */
export interface RunTrace {
  /** Calls the handler within the run's span. */
  call(call: () => unknown): Promise<unknown>;
  /** Takes how each of its messages ended. */
  end(faults: readonly Fault[]): void;
}

/** What a broadcast handler declared: one channel, or a glob or template. */
export interface DeclaredChannel {
  readonly declaredName: string;
  readonly pattern: string | undefined;
}

/**
 * What the engine tells OpenTelemetry. Each method calls the work that it is given at once, and
 * passes on its outcome untouched. No type here comes from the API, which may not be installed.
 */
export interface Telemetry {
  /** `write` gets the headers to store: the caller's, with the trace where the entry can hold it. */
  write<T>(
    operation: WriteOperation,
    source: Source,
    headers: Headers | undefined,
    write: (headers: Headers | undefined) => Promise<T>,
  ): Promise<T>;
  publish(channel: string, publish: () => Promise<number>): Promise<number>;
  /** `describe` is called once it is known which messages have expired. */
  traceRun(describe: () => TracedRun): RunTrace;
  broadcast(declared: DeclaredChannel, channel: string, call: () => unknown): Promise<unknown>;
  countDropped(declared: DeclaredChannel, count: number): void;
}
