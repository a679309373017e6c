import {
  type DynamicModule,
  type FactoryProvider,
  Global,
  Logger,
  Module,
  type ModuleMetadata,
  type Provider,
  type Type,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { RedisMessagingAdmin } from '../admin/redis-messaging-admin.js';
import { Engine } from '../engine.js';
import { invalidOption, isObject } from '../options/checks.js';
import {
  checkModuleOptions,
  FeatureOptions,
  type RedisMessagingOptions,
} from '../options/module-options.js';
import { RedisPubSub } from '../pubsub/redis-pubsub.js';
import { RedisQueues } from '../queues/redis-queues.js';
import { RedisStreams } from '../streams/redis-streams.js';
import { FeatureAsyncOptions, featureModule } from './feature.module.js';
import { HandlerLoader } from './handler-loader.js';
import { HandlersModule } from './handlers.module.js';
import { RedisMessagingHealth } from './health.js';
import {
  engineToken,
  getMessagingToken,
  INSTANCE,
  instanceName,
  InstanceOption,
  Messaging,
  takeInstance,
} from './instances.js';
import { boot, isInRepl } from './internals.js';
import { Lifecycle } from './lifecycle.js';

/** A class that gives the module its options, for `useClass` and `useExisting`. */
export interface RedisMessagingOptionsFactory {
  createRedisMessagingOptions(): RedisMessagingOptions | Promise<RedisMessagingOptions>;
}

/** The options of `RedisMessagingModule.forRootAsync`. Give one of the three `use…` options. */
export interface RedisMessagingAsyncOptions extends Pick<ModuleMetadata, 'imports'> {
  /** Makes it a further instance, with its own options. See `InjectMessaging`. Default: none. */
  name?: string | undefined;
  inject?: FactoryProvider['inject'];
  useFactory?: FactoryProvider<RedisMessagingOptions>['useFactory'];
  useClass?: Type<RedisMessagingOptionsFactory>;
  useExisting?: Type<RedisMessagingOptionsFactory>;
}

export const OPTIONS: symbol = Symbol.for('nestjs-redis-messaging.options');

/** Only the instance with no name has these, so that they are never ambiguous. */
const SERVICES = [
  [RedisStreams, 'streams'],
  [RedisQueues, 'queues'],
  [RedisPubSub, 'pubsub'],
  [RedisMessagingAdmin, 'admin'],
  [RedisMessagingHealth, 'health'],
] as const;

/** Import it in the root module. Every module can then inject its services and declare handlers. */
@Global()
@Module({ imports: [HandlersModule] })
export class RedisMessagingModule {
  constructor(modules: ModulesContainer) {
    boot('first', RedisMessagingModule, modules);
  }

  static forRoot(
    options: RedisMessagingOptions & Pick<RedisMessagingAsyncOptions, 'name'>,
  ): DynamicModule {
    const hasName = isObject(options) && 'name' in options;
    const { name, ...rest } = options ?? {};
    // A factory keeps the password out of the module's metadata, which Nest may hash or print.
    return RedisMessagingModule.forRootAsync({
      name,
      useFactory: () => (hasName ? rest : options),
    });
  }

  static forRootAsync(options: RedisMessagingAsyncOptions): DynamicModule {
    const exported = publicProviders(options.name);
    return {
      module: RedisMessagingModule,
      imports: options.imports ?? [],
      providers: [
        ...optionProviders(options),
        { provide: INSTANCE, useValue: options.name ?? '' },
        { provide: Engine, useFactory: newEngine, inject: [OPTIONS, INSTANCE] },
        HandlerLoader,
        Lifecycle,
        ...exported,
      ],
      exports: exported.map(({ provide }) => provide),
    };
  }

  /** A feature's or a library's own `retention` and `overrides`. */
  static forFeature(options: FeatureOptions & InstanceOption): DynamicModule {
    const [instance, rest] = takeInstance(options, 'RedisMessagingModule.forFeature');
    return featureModule({
      instance: instance || undefined,
      useFactory: () => rest as FeatureOptions,
    });
  }

  static forFeatureAsync(options: FeatureAsyncOptions): DynamicModule {
    return featureModule(options);
  }
}

function newEngine(options: unknown, instance: string): Engine {
  if (isObject(options) && options.name !== undefined) {
    throw invalidOption(
      'RedisMessagingModule.forRootAsync: Nest needs the "name" before the options. Put it beside "useFactory" or "useClass".',
    );
  }
  const settings = { ...checkModuleOptions(options), instance };
  if (!isInRepl()) return new Engine(settings);
  // A console must not take the workers' messages.
  new Logger('RedisMessaging').log(
    "This is Nest's REPL, so no stream, batch, queue or dead-letter handler runs here.",
  );
  return new Engine({ ...settings, consume: false });
}

function publicProviders(name: string | undefined): FactoryProvider[] {
  const instance = instanceName(name, 'RedisMessagingModule: "name"');
  const token = getMessagingToken(name);
  const servicesOf = (engine: Engine): Messaging => {
    const { streams, queues, pubsub, admin } = engine;
    return { streams, queues, pubsub, admin, health: new RedisMessagingHealth(engine) };
  };
  return [
    { provide: engineToken(instance), useFactory: (engine: Engine) => engine, inject: [Engine] },
    { provide: token, useFactory: servicesOf, inject: [Engine] },
    ...(instance === '' ? SERVICES : []).map(([provide, member]) => ({
      provide,
      useFactory: (messaging: Messaging) => messaging[member],
      inject: [token],
    })),
  ];
}

function optionProviders({
  inject = [],
  useFactory,
  useClass,
  useExisting,
}: RedisMessagingAsyncOptions): Provider[] {
  if ([useFactory, useClass, useExisting].filter(Boolean).length !== 1) {
    throw invalidOption(
      'RedisMessagingModule.forRootAsync: give exactly one of "useFactory", "useClass" and "useExisting".',
    );
  }
  if (useFactory) return [{ provide: OPTIONS, useFactory, inject }];
  const fromClass: Provider = {
    provide: OPTIONS,
    useFactory: (factory: RedisMessagingOptionsFactory) => factory.createRedisMessagingOptions(),
    inject: [(useClass ?? useExisting)!],
  };
  return useClass ? [useClass, fromClass] : [fromClass];
}
