import {
  type DynamicModule,
  type FactoryProvider,
  Global,
  Module,
  type ModuleMetadata,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
} from '@nestjs/common';
import { Engine } from '../engine.js';
import { callable, invalidOption } from '../options/checks.js';
import { Inbox } from './inbox.js';
import { checkPostgresOptions, type RedisMessagingPostgresOptions } from './options.js';
import { Outbox } from './outbox.js';
import { PostgresEngine } from './postgres-engine.js';

/** The options of `RedisMessagingPostgresModule.forRootAsync`. */
export interface RedisMessagingPostgresAsyncOptions extends Pick<ModuleMetadata, 'imports'> {
  inject?: FactoryProvider['inject'];
  useFactory: FactoryProvider<RedisMessagingPostgresOptions>['useFactory'];
}

const OPTIONS = Symbol('RedisMessagingPostgresOptions');

/** A factory, so that the tables exist before any provider's boot hook adds a row. */
function open(engine: Engine | undefined, options: unknown): Promise<PostgresEngine> {
  if (engine) return PostgresEngine.open(engine, checkPostgresOptions(options));
  throw invalidOption(
    'RedisMessagingPostgresModule needs RedisMessagingModule. Import both in the root module.',
  );
}

/** Import it once, beside `RedisMessagingModule`. Every module can then inject `Outbox` and `Inbox`. */
@Global()
@Module({
  providers: [
    {
      provide: PostgresEngine,
      useFactory: open,
      inject: [{ token: Engine, optional: true }, OPTIONS],
    },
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
  implements OnApplicationBootstrap, OnModuleDestroy, OnApplicationShutdown
{
  constructor(private readonly postgres: PostgresEngine) {}

  static forRoot(options: RedisMessagingPostgresOptions): DynamicModule {
    // A factory keeps the password out of the module's metadata, which Nest may hash or print.
    return RedisMessagingPostgresModule.forRootAsync({ useFactory: () => options });
  }

  static forRootAsync({
    imports = [],
    inject = [],
    useFactory,
  }: RedisMessagingPostgresAsyncOptions): DynamicModule {
    callable(useFactory, 'RedisMessagingPostgresModule.forRootAsync: "useFactory"');
    return {
      module: RedisMessagingPostgresModule,
      imports,
      providers: [{ provide: OPTIONS, useFactory, inject }],
    };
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
