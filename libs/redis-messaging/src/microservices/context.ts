import { RedisContext } from '@nestjs/microservices';
import type { MessageContext } from '../workflow/message-context.js';

/** What a pattern's handler may use of its message. */
export type TransportMessage = Pick<
  MessageContext,
  'id' | 'stream' | 'group' | 'attempt' | 'version' | 'headers' | 'timestamp' | 'signal' | 'step'
>;

/** What `@Ctx()` gives. It is a `RedisContext`, whose channel is the pattern. */
export class RedisStreamsContext extends RedisContext {
  readonly #message: TransportMessage;

  constructor(
    route: string,
    metadata: Record<string, string> | undefined,
    message: TransportMessage,
  ) {
    super([route, metadata]);
    this.#message = message;
  }

  /** The message's `id`, `attempt`, `signal`, `step` and more, as a stream handler gets them. */
  getMessage(): TransportMessage {
    return this.#message;
  }
}
