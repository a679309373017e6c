import { isDeepStrictEqual } from 'node:util';
import { addressOf } from './address.js';
import type { AsyncApiChannel, AsyncApiMessage, Reference } from './document.js';
import { Ids } from './ids.js';
import type { Destination } from './usages.js';

const DESCRIPTIONS: Readonly<Record<Destination['type'], string>> = {
  stream: 'A Redis stream. Send with `XADD`. Each consumer group gets every entry.',
  list: 'A Redis list. Send with `LPUSH`. Each job goes to one worker, oldest first.',
  channel: 'A Redis pub/sub channel. Send with `PUBLISH`. Only those listening get the message.',
  pattern: 'Every Redis pub/sub channel that matches a glob. Send with `PUBLISH`.',
};

type Heading = Omit<AsyncApiChannel, 'messages' | 'bindings'>;

/** One channel of the document, which lists each distinct message once. */
export class Channel {
  private readonly messages = new Map<string, AsyncApiMessage>();
  private readonly ids = new Ids();

  private constructor(
    readonly id: string,
    private readonly heading: Heading,
  ) {}

  static of(id: string, destination: Destination): Channel {
    const { type, name, fullName } = destination;
    const glob = type === 'pattern' ? ` The glob is \`${fullName}\`.` : '';
    return new Channel(id, {
      ...addressOf(destination),
      title: name,
      description: DESCRIPTIONS[type] + glob,
      'x-redis': { type, name: fullName },
    });
  }

  static ofResults(id: string, { name }: Destination): Channel {
    return new Channel(id, {
      address: null,
      title: `Results of ${name}`,
      description:
        'A result goes to the caller of `submit` or `request` in nestjs-redis-messaging. An entry from a plain `XADD` has no result.',
    });
  }

  get reference(): Reference {
    return { $ref: `#/channels/${this.id}` };
  }

  get messageIds(): string[] {
    return [...this.messages.keys()];
  }

  /** Returns the message's id. */
  add(message: AsyncApiMessage): string {
    for (const [id, known] of this.messages) if (isDeepStrictEqual(known, message)) return id;
    const id = this.ids.take(message.name === undefined ? this.id : `${this.id}_${message.name}`);
    this.messages.set(id, message);
    return id;
  }

  referTo(messageIds: readonly string[]): Reference[] {
    return [...new Set(messageIds)].map((id) => ({ $ref: `#/channels/${this.id}/messages/${id}` }));
  }

  describe(): AsyncApiChannel {
    const types = new Set([...this.messages.values()].map(({ name }) => name));
    // AsyncAPI reads a channel's messages as alternatives, but every handler checks every message.
    const overlap =
      this.heading['x-redis'] && types.size < this.messages.size
        ? ' The app has several contracts for the same messages, and a message must fit them all.'
        : '';
    return {
      ...this.heading,
      description: this.heading.description + overlap,
      messages: Object.fromEntries(this.messages),
      bindings: { redis: {} },
    };
  }
}
