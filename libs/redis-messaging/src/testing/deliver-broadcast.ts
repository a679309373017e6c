import { completionOf } from '../async/completion.js';
import { oneChannel, type OneChannel } from '../contracts/channel-contract.js';
import { InstanceOption } from '../nest/instances.js';
import { checkObject, invalidOption, literal, name } from '../options/checks.js';
import { callBroadcast } from '../pubsub/broadcast-listener.js';
import type { ChannelMatcher } from '../pubsub/channel-matcher.js';
import { bytesOnChannel } from './channel-message.js';
import { type CompiledApp, openOffline } from './offline-app.js';

/** The options of `deliverBroadcast`. */
export interface DeliverBroadcastOptions extends InstanceOption {
  /** The glob of a `@Broadcast` that should get it too. Only Redis matches globs. Default: none. */
  pattern?: string;
}

/**
 * Runs one message through the real call chain of each `@Broadcast` handler of a channel, with no
 * Redis. Rejects with the first handler's error.
 */
export async function deliverBroadcast<Input = unknown>(
  app: CompiledApp,
  channel: string | OneChannel<Input, unknown>,
  payload: NoInfer<Input>,
  options: DeliverBroadcastOptions = {},
): Promise<void> {
  const { pattern, instance } = checkObject(
    { pattern: literal, instance: name },
    options,
    'deliverBroadcast',
  );
  const contract = oneChannel(channel, 'deliverBroadcast: the channel');
  const { engine, broadcasts } = await openOffline(app, instance);
  const listeners = broadcasts.filter(({ matcher }) => hears(matcher, contract.name, pattern));
  if (listeners.length === 0) {
    throw invalidOption(
      `deliverBroadcast: no handler takes "${contract.name}". For a handler with a glob, give that glob as "pattern".`,
    );
  }
  const bytes = bytesOnChannel(contract, payload, engine.runtime.settings.maxMessageBytes);
  for (const listener of listeners) {
    await completionOf(() => callBroadcast(listener, contract.name, bytes));
  }
}

function hears(matcher: ChannelMatcher, channel: string, pattern: string | undefined): boolean {
  if (matcher.pattern === undefined) return matcher.nameOf(matcher.topic) === channel;
  const params = matcher.paramsOf(channel);
  return params !== undefined && (Object.keys(params).length > 0 || matcher.pattern === pattern);
}
