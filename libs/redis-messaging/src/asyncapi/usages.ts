import type { DeclaredHandler } from '../consumer/handler-definition.js';
import { settingsOf } from '../consumer/handler-settings.js';
import type { CheckedChannel } from '../contracts/channel-contract.js';
import type { Source } from '../contracts/source.js';
import { Engine } from '../engine.js';
import { defineAll } from '../nest/definitions.js';
import { Discovery } from '../nest/discovery.js';
import { featuresIn } from '../nest/feature.module.js';
import { instancesIn, unknownInstance } from '../nest/instances.js';
import type { Module } from '../nest/internals.js';
import { Features } from '../options/features.js';
import type { BroadcastDefinition } from '../pubsub/broadcast-listener.js';
import type { Runtime } from '../runtime.js';
import type { AsyncApiOperation } from './document.js';
import { type DocumentSettings, type SentContract, WHERE } from './options.js';

/** Where messages travel in Redis. */
export interface Destination {
  readonly type: 'stream' | 'list' | 'channel' | 'pattern';
  /** The name as the app wrote it. */
  readonly name: string;
  /** The whole key, channel, template or glob, with the prefix. */
  readonly fullName: string;
  /** Whether `name` is a channel's template. */
  readonly hasParams: boolean;
}

/** What a contract of any kind says of its messages. */
export type MessageRules = Omit<Source['contract'], 'kind'>;

/** One handler, or one contract of `sends`. */
export interface Usage {
  readonly action: AsyncApiOperation['action'];
  readonly destination: Destination;
  readonly contract: MessageRules;
  readonly group?: NonNullable<AsyncApiOperation['x-redis']>;
  /** Set if the app encrypts what it sends there. */
  readonly isEncrypted?: boolean;
  /** Unset for a batch handler, whose jobs have no result. */
  readonly result?: MessageRules['result'];
}

/** No handler is called, so the module's enhancers need not be made. */
const NO_ENHANCERS = { guards: [], interceptors: [], pipes: [], filters: [] } as const;

/** What one instance of the module receives and sends. It changes nothing in the app. */
export function usagesIn(
  modules: readonly Module[],
  { instance, sends }: DocumentSettings,
): Usage[] {
  const hosts = new Map(instancesIn(modules));
  const runtime = hosts.get(instance)?.getProviderByKey<Engine>(Engine).instance.runtime;
  if (!runtime) throw unknownInstance(instance, WHERE);

  // The runtime gets its features only at the boot.
  const features = new Features(runtime.settings);
  for (const each of featuresIn(modules))
    if (each.instance === instance) features.add(each.feature);

  const handlers = new Discovery(instance, [...hosts.keys()], NO_ENHANCERS)
    .handlersIn(modules)
    // Only the library writes ticks and dead letters.
    .filter(({ kind }) => kind !== 'repeat' && kind !== 'dead-letter');
  const { streams, broadcasts } = defineAll(runtime, handlers);
  return [
    ...streams.map((handler) => handledBy(handler, { settings: runtime.settings, features })),
    ...broadcasts.map((handler) => heardBy(handler, runtime)),
    ...sends.map((contract) => sent(contract, runtime)),
  ];
}

function handledBy(
  handler: DeclaredHandler,
  options: Pick<Runtime, 'settings' | 'features'>,
): Usage {
  const { kind, source, group } = handler;
  const { ordered } = settingsOf(handler, options);
  return {
    action: 'receive',
    destination: keyOf(source),
    contract: source.contract,
    group: { group, ...(ordered && { orderedBy: ordered.by }) },
    result: kind === 'batch' ? undefined : source.contract.result,
  };
}

function heardBy({ matcher }: BroadcastDefinition, runtime: Runtime): Usage {
  const { contract, kind, topic } = matcher;
  const channel = channelOf(contract, runtime);
  const isGlob = kind === 'pattern' && !channel.hasParams;
  const destination: Destination = isGlob
    ? { ...channel, type: 'pattern', fullName: topic }
    : channel;
  return { action: 'receive', destination, contract };
}

function sent(contract: SentContract, runtime: Runtime): Usage {
  if (contract.kind === 'channel')
    return { action: 'send', destination: channelOf(contract, runtime), contract };
  const source = runtime.sourceOf(contract);
  const { result, encrypt = true } = source.contract;
  const isEncrypted = encrypt && runtime.settings.encryption !== undefined;
  return { action: 'send', destination: keyOf(source), contract, result, isEncrypted };
}

function keyOf({ keys }: Source): Destination {
  const type = keys.kind === 'queue' ? 'list' : 'stream';
  return { type, name: keys.name, fullName: keys.own, hasParams: false };
}

function channelOf(contract: CheckedChannel, runtime: Runtime): Destination {
  const { name, params } = contract;
  const fullName = runtime.channelPrefixOf(contract) + name;
  return { type: 'channel', name, fullName, hasParams: params.length > 0 };
}
