import type { MessageContext } from './message-context.js';

/** One message of the array that a batch handler gets. */
export abstract class BatchMember<Payload = unknown> {
  abstract readonly payload: Payload;
  abstract readonly ctx: MessageContext;
  /** Fails this message alone, as if its own handler had thrown `error`. The rest are unaffected. */
  abstract readonly fail: (error: unknown) => void;
}
