import type { DeadLetterReason } from './wire/dead-letter.js';
import type { Failure } from './wire/failure.js';

interface GroupEvent {
  readonly stream: string;
  readonly group: string;
}

interface MessageEvent extends GroupEvent {
  /** The message's id, as in `ctx.id`. */
  readonly id: string;
  /** Its key, where it has one and this process had the message. */
  readonly key?: string;
}

/** Something that happened in this process. `RedisMessagingAdmin.events$` emits these. */
export type MessagingEvent =
  | (MessageEvent & {
      type: 'retry';
      attempt: number;
      delay: number;
      error: unknown;
      /** Set if it is this step's attempt that has failed, and not the message's. */
      step?: string;
    })
  | (MessageEvent & {
      type: 'dead-letter';
      letterId: string;
      reason: DeadLetterReason;
      error: Failure;
    })
  | (MessageEvent & { type: 'expired' })
  | (MessageEvent & { type: 'lease-lost' })
  | (GroupEvent & { type: 'recovered'; consumer: string; count: number })
  | (GroupEvent & { type: 'lost'; count: number })
  | (GroupEvent & { type: 'breaker'; status: 'open' | 'closed'; error?: unknown })
  | { type: 'set-aside'; stream: string; count: number; cause: string }
  | { type: 'broadcast-failed'; handler: string; channel: string; error: unknown }
  | { type: 'broadcast-dropped'; handler: string; count: number }
  | { type: 'connection'; status: 'lost' | 'restored'; server: string; cause?: string }
  | { type: 'warning'; message: string }
  | { type: 'error'; during: string; error: unknown };

/** How the engine tells of an event. It never logs by itself. */
export type Report = (event: MessagingEvent, context?: { run(work: () => void): void }) => void;
