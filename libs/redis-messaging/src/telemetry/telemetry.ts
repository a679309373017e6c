import type { Run, RunTrace } from '../consumer/execute/run.js';
import type { StreamHandlerDefinition } from '../consumer/handler-definition.js';
import type { Source } from '../contracts/source.js';
import type { ChannelMatcher } from '../pubsub/channel-matcher.js';
import type { Headers } from '../wire/entry.js';

/** The method that wrote an entry. */
export type WriteOperation = 'add' | 'schedule' | 'push';

/**
 * What the engine tells OpenTelemetry. Each method calls the work that it is given at once, and
 * passes on its outcome untouched. No type here comes from the API, which may not be installed.
 */
export interface Telemetry {
  /** `write` gets the headers to store: the caller's, with the trace where the entry can hold it. */
  write(
    operation: WriteOperation,
    source: Source,
    headers: Headers | undefined,
    write: (headers: Headers | undefined) => Promise<string>,
  ): Promise<string>;
  publish(channel: string, publish: () => Promise<number>): Promise<number>;
  traceRun(handler: StreamHandlerDefinition, run: Run): RunTrace;
  broadcast(matcher: ChannelMatcher, channel: string, call: () => unknown): Promise<void>;
  countDropped(matcher: ChannelMatcher, count: number): void;
}
