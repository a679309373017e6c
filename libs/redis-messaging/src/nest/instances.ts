import { Inject } from '@nestjs/common';
import { RedisMessagingAdmin } from '../admin/redis-messaging-admin.js';
import { invalidOption, isObject, name } from '../options/checks.js';
import { RedisPubSub } from '../pubsub/redis-pubsub.js';
import { RedisQueues } from '../queues/redis-queues.js';
import { RedisStreams } from '../streams/redis-streams.js';
import { RedisMessagingHealth } from './health.js';
import { Module } from './internals.js';

/** The services of one instance of the module. See `InjectMessaging`. */
export abstract class Messaging {
  abstract readonly streams: RedisStreams;
  abstract readonly queues: RedisQueues;
  abstract readonly pubsub: RedisPubSub;
  abstract readonly admin: RedisMessagingAdmin;
  abstract readonly health: RedisMessagingHealth;
}

/** What chooses an instance of the module. */
export interface InstanceOption {
  /** The `name` that its `forRoot` was given. Default: the instance with no name. */
  instance?: string | undefined;
}

/** The `name` of the instance that a module holds, which is `''` where it has none. */
export const INSTANCE: symbol = Symbol.for('nestjs-redis-messaging.instance');

/** Injects the `Messaging` of the instance that `forRoot` was given this `name` for. */
export function InjectMessaging(instance?: string): ReturnType<typeof Inject> {
  return Inject(getMessagingToken(instance));
}

/** The token of that provider, for `app.get` and for a factory's `inject`. */
export function getMessagingToken(instance?: string): string {
  return `RedisMessaging(${instanceName(instance, 'InjectMessaging: the name')})`;
}

export function engineToken(instance: string): string {
  return `RedisMessagingEngine(${instance})`;
}

export function instanceName(value: unknown, where: string): string {
  return value === undefined ? '' : name(value, where);
}

/** Splits `instance` from the options that the engine checks. */
export function takeInstance(options: unknown, where: string): [instance: string, rest: unknown] {
  if (!isObject(options) || !('instance' in options)) return ['', options];
  const { instance, ...rest } = options;
  return [instanceName(instance, `${where}: "instance"`), rest];
}

/** The modules that hold an instance, each with its name. */
export function instancesIn(modules: Iterable<Module>): [name: string, module: Module][] {
  return [...modules].flatMap((module) => {
    const own = module.providers.get(INSTANCE);
    return own ? [[own.instance as string, module]] : [];
  });
}

export function unknownInstance(instance: string, where: string): Error {
  return invalidOption(
    instance === ''
      ? `${where} names no "instance", and no RedisMessagingModule without a "name" is imported. Import one in the root module, or set "instance".`
      : `${where} is for the instance "${instance}", and no RedisMessagingModule.forRoot has that "name".`,
  );
}
