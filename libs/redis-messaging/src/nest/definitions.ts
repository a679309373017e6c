import { joinByType } from '../consumer/event-types.js';
import type { DeclaredHandler, HandlerKind } from '../consumer/handler-definition.js';
import { channelContract } from '../contracts/channel-contract.js';
import { queueContract } from '../contracts/queue-contract.js';
import { sourceContract } from '../contracts/source-contract.js';
import { streamContract } from '../contracts/stream-contract.js';
import { repeatName, tickContract } from '../contracts/tick-contract.js';
import type { Handlers } from '../engine.js';
import { checkObject, name } from '../options/checks.js';
import { checkHandlerOptions, checkQueueOptions } from '../options/handler-options.js';
import { checkRepeatHandlerOptions } from '../options/repeat-options.js';
import type { BroadcastDefinition } from '../pubsub/broadcast-listener.js';
import { ChannelMatcher } from '../pubsub/channel-matcher.js';
import type { Runtime } from '../runtime.js';
import { isGlob } from '../wire/keys.js';
import type { DiscoveredHandler } from './discovery.js';

export function defineAll(runtime: Runtime, handlers: readonly DiscoveredHandler[]): Handlers {
  return {
    streams: joinByType(
      handlers.flatMap((handler) =>
        handler.kind === 'broadcast' ? [] : [defineHandler(runtime, handler.kind, handler)],
      ),
    ),
    broadcasts: handlers
      .filter(({ kind }) => kind === 'broadcast')
      .map((handler) => defineBroadcast(runtime, handler)),
  };
}

/** Checks what a stream decorator was given, and puts it in the engine's terms. */
function defineHandler(
  runtime: Runtime,
  kind: HandlerKind | 'repeat',
  { label, source, options, call }: DiscoveredHandler,
): DeclaredHandler {
  if (kind === 'repeat') {
    const group = repeatName(source, `${label}: the name`);
    const checked = checkRepeatHandlerOptions(options, label);
    return {
      kind: 'stream',
      label,
      source: runtime.sourceOf(tickContract(group)),
      call,
      group,
      ...checked,
    };
  }
  if (kind === 'queue') {
    const queue = queueContract(source, `${label}: the queue`);
    return {
      kind,
      label,
      source: runtime.sourceOf(queue),
      call,
      group: queue.name,
      options: checkQueueOptions(options, label),
    };
  }
  if (kind === 'dead-letter')
    return { kind, label, call, ...deadLetterSettings(runtime, label, source, options) };
  const stream = runtime.sourceOf(streamContract(source, `${label}: the stream`));
  return { kind, label, source: stream, call, ...checkHandlerOptions(kind, options, label) };
}

/** A queue's one group goes by the queue's name, so a bare name with such a group may be a queue's. */
function deadLetterSettings(
  runtime: Runtime,
  label: string,
  source: unknown,
  options: unknown,
): Omit<DeclaredHandler, 'kind' | 'label' | 'call'> {
  const contract = sourceContract(source, `${label}: the stream`);
  const given =
    contract.kind === 'queue' ? { group: contract.name, ...(options as object) } : options;
  const checked = checkHandlerOptions('dead-letter', given, label);
  const { keys } = runtime.sourceOf(contract);
  const mayBeQueue = typeof source === 'string' && checked.group === source;
  return {
    source: { keys: keys.deadLetterKeys, contract },
    ...(!mayBeQueue && { parent: keys }),
    ...checked,
  };
}

/** The same, for `@Broadcast`. */
function defineBroadcast(
  runtime: Runtime,
  { label, source, options, call }: DiscoveredHandler,
): BroadcastDefinition {
  checkObject({ instance: name }, options ?? {}, label);
  const where = `${label}: the channel`;
  const contract = channelContract(source, where);
  const isPattern = typeof source === 'string' && isGlob(name(source, where));
  return {
    label,
    matcher: new ChannelMatcher(contract, isPattern, runtime.channelPrefixOf(contract)),
    call,
  };
}
