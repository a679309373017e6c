import type { Source } from '../contracts/source.js';
import type { CheckedHandlerOptions, HandlerSettings } from '../options/handler-options.js';
import type { Recurrence } from '../options/recurrence.js';
import type { StreamKeys } from '../wire/keys.js';

/** What a handler is called with: `(payload, ctx)`, `(members)` or `(letter, ctx)`. */
export type HandlerKind = 'stream' | 'queue' | 'batch' | 'dead-letter';

/** What the consumer knows of a handler's `ctx`. */
export interface HandlerContext {
  readonly type?: string | undefined;
}

/** All that the engine knows of a handler. */
export interface StreamHandlerDefinition {
  readonly kind: HandlerKind;
  /** Names the handler in errors, as in `Fulfillment.fulfill`. */
  readonly label: string;
  /** For a dead-letter handler, the keys are those of the dead-letter stream. */
  readonly source: Source;
  /** For a dead-letter handler, the stream whose messages failed, if known. */
  readonly parent?: StreamKeys;
  /** For a `@Repeat`, when it ticks. */
  readonly recurrence?: Recurrence;
  readonly group: string;
  /** The name of the module's instance, or `''`. */
  readonly instance: string;
  readonly settings: HandlerSettings;
  readonly call: (input: unknown, context?: HandlerContext) => unknown;
}

/** A handler as its author declared it, before the module's defaults and overrides apply. */
export type DeclaredHandler = Omit<StreamHandlerDefinition, 'settings' | 'instance'> & {
  readonly options: CheckedHandlerOptions;
};
