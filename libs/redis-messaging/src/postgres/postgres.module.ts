import {
  type DynamicModule,
  type FactoryProvider,
  Global,
  Module,
  type ModuleMetadata,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { Engine } from '../engine.js';
import {
  engineToken,
  instanceName,
  InstanceOption,
  takeInstance,
  unknownInstance,
} from '../nest/instances.js';
import { lifecyclesIn } from '../nest/lifecycle.js';
import { callable, invalidOption } from '../options/checks.js';
import { Inbox } from './inbox.js';
import { checkPostgresOptions, type RedisMessagingPostgresOptions } from './options.js';
import { Outbox } from './outbox.js';
import { PostgresEngine } from './postgres-engine.js';

/** The options of `RedisMessagingPostgresModule.forRootAsync`. */
export interface RedisMessagingPostgresAsyncOptions
  extends Pick<ModuleMetadata, 'imports'>, InstanceOption {
  inject?: FactoryProvider['inject'];
  useFactory: FactoryProvider<RedisMessagingPostgresOptions>['useFactory'];
}

const OPTIONS = Symbol('RedisMessagingPostgresOptions');

/** A factory, so that the tables exist before any provider's boot hook adds a row. */
function open(
  instance: string,
  engine: Engine | undefined,
  options: unknown,
  modules: ModulesContainer,
): Promise<PostgresEngine> {
  if ([...modules.values()].filter(({ providers }) => providers.has(PostgresEngine)).length > 1) {
    throw invalidOption(
      'RedisMessagingPostgresModule is imported more than once. It is global, and an app has one outbox: call forRoot or forRootAsync in the root module only.',
    );
  }
  if (engine) return PostgresEngine.open(engine, checkPostgresOptions(options));
  if (instance) throw unknownInstance(instance, 'RedisMessagingPostgresModule');
  throw invalidOption(
    'RedisMessagingPostgresModule needs RedisMessagingModule. Import both in the root module.',
  );
}

/** Import it once, beside `RedisMessagingModule`. Every module can then inject `Outbox` and `Inbox`. */
@Global()
@Module({
  providers: [
    {
      provide: Outbox,
      useFactory: ({ outbox }: PostgresEngine) => outbox,
      inject: [PostgresEngine],
    },
    { provide: Inbox, useFactory: ({ inbox }: PostgresEngine) => inbox, inject: [PostgresEngine] },
  ],
  exports: [Outbox, Inbox],
})
export class RedisMessagingPostgresModule
  implements OnModuleInit, OnApplicationBootstrap, OnModuleDestroy, OnApplicationShutdown
{
  constructor(
    private readonly postgres: PostgresEngine,
    private readonly modules: ModulesContainer,
  ) {}

  static forRoot(options: RedisMessagingPostgresOptions & InstanceOption): DynamicModule {
    const [instance, rest] = takeInstance(options, 'RedisMessagingPostgresModule');
    // A factory keeps the password out of the module's metadata, which Nest may hash or print.
    return RedisMessagingPostgresModule.forRootAsync({
      instance: instance || undefined,
      useFactory: () => rest as RedisMessagingPostgresOptions,
    });
  }

  static forRootAsync({
    imports = [],
    inject = [],
    useFactory,
    instance,
  }: RedisMessagingPostgresAsyncOptions): DynamicModule {
    callable(useFactory, 'RedisMessagingPostgresModule.forRootAsync: "useFactory"');
    const own = instanceName(instance, 'RedisMessagingPostgresModule: "instance"');
    return {
      module: RedisMessagingPostgresModule,
      imports,
      providers: [
        { provide: OPTIONS, useFactory, inject },
        {
          provide: PostgresEngine,
          useFactory: (engine: Engine | undefined, options: unknown, modules: ModulesContainer) =>
            open(own, engine, options, modules),
          inject: [{ token: engineToken(own), optional: true }, OPTIONS, ModulesContainer],
        },
      ],
    };
  }

  /** Nest runs no shutdown hook after a failed boot, and an open socket would keep the process up. */
  async onModuleInit(): Promise<void> {
    try {
      await this.postgres.confirm();
    } catch (error) {
      await Promise.all(lifecyclesIn(this.modules).map((each) => each.onApplicationShutdown()));
      await this.postgres.close();
      throw error;
    }
  }

  onApplicationBootstrap(): void {
    this.postgres.start();
  }

  onModuleDestroy(): Promise<void> {
    return this.postgres.stop();
  }

  onApplicationShutdown(): Promise<void> {
    return this.postgres.close();
  }
}
