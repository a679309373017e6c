import type { Eventually } from '../async/eventually.js';
import { type CheckedChannel, templateOf } from '../contracts/channel-contract.js';
import type { ChannelParams, ChannelTemplate } from '../contracts/channel-template.js';
import { validate } from '../contracts/schema.js';
import { invalidMessage } from '../errors.js';
import { decodeWith } from '../wire/codec.js';
import type { Written } from '../wire/fields.js';
import { escapeGlob } from '../wire/keys.js';
import { decodeMessage } from '../wire/message.js';
import type { TopicKind } from './subscriptions.js';

const NO_PARAMS: ChannelParams = Object.freeze({});

/** What one handler or observer listens to, and how it reads what it hears. */
export class ChannelMatcher {
  /** The glob, without the prefix, or `undefined` for a single channel. */
  readonly pattern: string | undefined;
  readonly kind: TopicKind;
  /** The channel or glob in Redis. */
  readonly topic: string;
  private readonly template: ChannelTemplate | undefined;

  /** `isPattern` says whether a name with no parameters is a glob. */
  constructor(
    readonly contract: CheckedChannel,
    isPattern: boolean,
    private readonly prefix: string,
  ) {
    this.template = contract.params.length > 0 ? templateOf(contract.name) : undefined;
    this.pattern = this.template?.glob ?? (isPattern ? contract.name : undefined);
    this.kind = this.pattern === undefined ? 'channel' : 'pattern';
    this.topic =
      this.pattern === undefined ? prefix + contract.name : escapeGlob(prefix) + this.pattern;
  }

  /** The channel, glob or template, as the app wrote it. */
  get declaredName(): string {
    return this.contract.name;
  }

  /** A channel's name as handlers see it. */
  nameOf(channel: string): string {
    return channel.slice(this.prefix.length);
  }

  /** `undefined` for a channel that the glob matches but the contract doesn't. */
  paramsOf(name: string): ChannelParams | undefined {
    return this.template ? this.template.parse(name) : NO_PARAMS;
  }

  read(bytes: Written): Eventually<unknown> {
    return readMessage(this.contract, bytes, invalidMessage);
  }
}

export function readMessage(
  { codec, schema }: CheckedChannel,
  bytes: Written,
  fault: (message: string) => Error,
): Eventually<unknown> {
  return validate(schema, codec ? decodeWith(codec, bytes) : decodeMessage(bytes), fault);
}
