import type { RedisMessagingAdmin } from '../admin/redis-messaging-admin.js';
import { RedisMessagingError } from '../errors.js';
import { invalidOption } from '../options/checks.js';
import type { OutboxAdmin } from '../outbox-hooks.js';
import type { Presenter } from './presenter.js';

/** One request to the API. */
export interface Call {
  readonly admin: RedisMessagingAdmin;
  readonly outbox: OutboxAdmin | undefined;
  readonly present: Presenter;
  /** Whether a search may look into payloads. */
  readonly searchesText: boolean;
  readonly stream: string;
  /** The rest of the query string and the body, unchecked. The admin refuses what it doesn't know. */
  readonly options: {
    readonly group: string;
    readonly to: string;
    readonly id: string;
    readonly ids: readonly string[];
    readonly name: string;
    readonly payload?: string;
    readonly replace?: string;
  };
  /** Aborts when the caller has gone. */
  readonly signal: AbortSignal;
}

export type Calls<Answers> = { [Name in keyof Answers]: (call: Call) => Promise<Answers[Name]> };

export function outboxOf({ outbox, stream }: Call): OutboxAdmin {
  if (!outbox) throw new RedisMessagingError('NOT_FOUND', 'This app has no outbox.');
  // If it were ignored, a call that names one stream would send the rows of all.
  if (stream) throw invalidOption('The calls of the outbox take no "stream".');
  return outbox;
}
