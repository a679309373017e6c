import {
  type DynamicModule,
  type FactoryProvider,
  Global,
  Module,
  type ModuleMetadata,
  type Provider,
  type Type,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { RedisMessagingAdmin } from '../admin/redis-messaging-admin.js';
import { Engine } from '../engine.js';
import { invalidOption } from '../options/checks.js';
import { checkModuleOptions, type RedisMessagingOptions } from '../options/module-options.js';
import { RedisPubSub } from '../pubsub/redis-pubsub.js';
import { RedisQueues } from '../queues/redis-queues.js';
import { RedisStreams } from '../streams/redis-streams.js';
import { HandlerLoader } from './handler-loader.js';
import { HandlersModule } from './handlers.module.js';
import { RedisMessagingHealth } from './health.js';
import { Lifecycle } from './lifecycle.js';
import { boot } from './modules.js';
import { unlessInRepl } from './repl.js';

/** A class that gives the module its options, for `useClass` and `useExisting`. */
export interface RedisMessagingOptionsFactory {
  createRedisMessagingOptions(): RedisMessagingOptions | Promise<RedisMessagingOptions>;
}

/** The options of `RedisMessagingModule.forRootAsync`. Give one of the three `use…` options. */
export interface RedisMessagingAsyncOptions extends Pick<ModuleMetadata, 'imports'> {
  inject?: FactoryProvider['inject'];
  useFactory?: FactoryProvider<RedisMessagingOptions>['useFactory'];
  useClass?: Type<RedisMessagingOptionsFactory>;
  useExisting?: Type<RedisMessagingOptionsFactory>;
}

export const OPTIONS: symbol = Symbol.for('nestjs-redis-messaging.options');

function fromEngine<T>(provide: Type<T>, useFactory: (engine: Engine) => T): Provider {
  return { provide, useFactory, inject: [Engine] };
}

/** Import it once, in the root module. Every module can then inject its services and declare handlers. */
@Global()
@Module({
  imports: [HandlersModule],
  providers: [
    {
      provide: Engine,
      useFactory: (options: unknown) => new Engine(unlessInRepl(checkModuleOptions(options))),
      inject: [OPTIONS],
    },
    fromEngine(RedisStreams, (engine) => engine.streams),
    fromEngine(RedisQueues, (engine) => engine.queues),
    fromEngine(RedisPubSub, (engine) => engine.pubsub),
    fromEngine(RedisMessagingAdmin, (engine) => engine.admin),
    RedisMessagingHealth,
    HandlerLoader,
    Lifecycle,
  ],
  exports: [
    RedisStreams,
    RedisQueues,
    RedisPubSub,
    RedisMessagingAdmin,
    RedisMessagingHealth,
    Lifecycle,
    Engine,
  ],
})
export class RedisMessagingModule {
  constructor(modules: ModulesContainer) {
    boot('first', RedisMessagingModule, modules);
  }

  static forRoot(options: RedisMessagingOptions): DynamicModule {
    // A factory keeps the password out of the module's metadata, which Nest may hash or print.
    return RedisMessagingModule.forRootAsync({ useFactory: () => options });
  }

  static forRootAsync(options: RedisMessagingAsyncOptions): DynamicModule {
    return {
      module: RedisMessagingModule,
      imports: options.imports ?? [],
      providers: optionProviders(options),
    };
  }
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
