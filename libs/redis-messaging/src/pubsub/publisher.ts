import type { Eventually } from '../async/eventually.js';
import type { CheckedChannel } from '../contracts/channel-contract.js';
import { invalidPayload } from '../errors.js';
import { CallError } from '../redis/call-error.js';
import { PUBLISH } from '../redis/scripts.generated.js';
import { WriteBatcher } from '../redis/write-batcher.js';
import { WriteOrder } from '../redis/write-order.js';
import type { Runtime } from '../runtime.js';
import { encodeWith } from '../wire/codec.js';
import type { Written } from '../wire/fields.js';
import { pubsubRoutingKey } from '../wire/keys.js';
import { encodeMessage } from '../wire/message.js';
import { tooLarge } from '../wire/stringify-json.js';
import { readMessage } from './channel-matcher.js';
import type { Subscriptions } from './subscriptions.js';

type Publication = [channel: string, message: Written];

/** `checked` settles once the contract's schema, if any, has read the message. */
export function encodePublication(
  contract: CheckedChannel,
  payload: unknown,
  maxBytes: number,
): { message: Written; bytes: number; checked: Eventually<unknown> } {
  const message = contract.codec
    ? encodeWith(contract.codec, payload)
    : encodeMessage(payload, maxBytes);
  const bytes = Buffer.byteLength(message);
  if (bytes > maxBytes) throw tooLarge('message', maxBytes);
  return {
    message,
    bytes,
    checked: contract.schema && readMessage(contract, message, invalidPayload),
  };
}

/** Publishes messages in the order of the calls, and none of them twice. */
export class Publisher {
  private readonly order: WriteOrder;
  private batcher: WriteBatcher<Publication, number> | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly subscriptions: Subscriptions,
  ) {
    this.order = new WriteOrder(runtime.writes, runtime.settings.sendTimeout);
  }

  publish(contract: CheckedChannel, payload: unknown): Promise<number> {
    const { telemetry } = this.runtime;
    if (!telemetry) return this.enqueue(contract, payload);
    return telemetry.publish(contract.name, () => this.enqueue(contract, payload));
  }

  private enqueue(contract: CheckedChannel, payload: unknown): Promise<number> {
    const { maxMessageBytes } = this.runtime.settings;
    const channel = this.runtime.channelPrefixOf(contract) + contract.name;
    const { message, bytes, checked } = encodePublication(contract, payload, maxMessageBytes);
    const published = this.order.run(channel, checked, () =>
      (this.batcher ??= this.openBatcher()).push([channel, message], bytes),
    );
    const { recorder } = this.runtime;
    if (!recorder) return published;
    return published.then((count) => {
      recorder.published(contract, message);
      return count;
    });
  }

  private openBatcher(): WriteBatcher<Publication, number> {
    const { pubsubServer: server, settings, writes } = this.runtime;
    const key = pubsubRoutingKey(settings.prefix);
    return new WriteBatcher(
      {
        action: 'publish',
        server,
        writes,
        connection: () => server.connectionFor(key),
        hold: () => this.subscriptions.pendingConfirmations(),
        send: (publications) => this.send(key, publications),
      },
      settings.sendTimeout,
    );
  }

  private async send(key: string, publications: Publication[]): Promise<(number | CallError)[]> {
    const args: Written[] = [];
    for (const [channel, message] of publications) args.push(channel, message);
    try {
      const results = await this.runtime.pubsubServer.run<(number | string)[]>(
        PUBLISH,
        [key],
        args,
      );
      return results.map((result) =>
        typeof result === 'number' ? result : new CallError('not-sent', String(result)),
      );
    } catch (error) {
      // With no answer it may have been published, so that is final, and the batcher won't resend it.
      if ((error as CallError).sendState !== 'unanswered') throw error;
      return publications.map(() => error as CallError);
    }
  }
}
