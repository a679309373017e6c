import {
  type BeforeApplicationShutdown,
  Injectable,
  Logger,
  type OnApplicationShutdown,
  type OnModuleInit,
} from '@nestjs/common';
import { HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { Engine } from '../engine.js';
import { invalidOption } from '../options/checks.js';
import { EventLog } from './event-log.js';
import { HandlerLoader } from './handler-loader.js';
import { eagerModules, type Module } from './modules.js';

/**
 * Opens the engine before other providers boot, and closes it after they have gone, so that every
 * hook of theirs can write. Its module boots first and shuts down last.
 */
@Injectable()
export class Lifecycle implements OnModuleInit, BeforeApplicationShutdown, OnApplicationShutdown {
  // Nest 11 runs the boot hooks up to three times in a microservice or a hybrid app.
  private opened: Promise<void> | undefined;
  private started: Promise<void> | undefined;

  constructor(
    private readonly engine: Engine,
    private readonly handlers: HandlerLoader,
    private readonly modules: ModulesContainer,
    private readonly http: HttpAdapterHost,
  ) {
    this.refuseLazyImport();
    const log = new EventLog(new Logger('RedisMessaging'));
    engine.runtime.events.subscribe((event) => log.write(event));
  }

  onModuleInit(): Promise<void> {
    return (this.opened ??= this.open());
  }

  startHandlers(): Promise<void> {
    return (this.started ??= this.engine.start());
  }

  /** Nest serves HTTP all through the destroy hooks, and those requests still need live signals. */
  stopHandlers(): Promise<void> {
    return this.http.httpAdapter ? this.engine.stopConsuming() : this.engine.drain();
  }

  /** The last hook before Nest waits for open responses, which Observables would keep open. */
  beforeApplicationShutdown(): void {
    this.engine.endObservables();
  }

  stopBroadcasts(): Promise<void> {
    return this.engine.drain();
  }

  onApplicationShutdown(): Promise<void> {
    return this.engine.close();
  }

  private async open(): Promise<void> {
    if (this.hosts().length > 1) {
      throw invalidOption(
        'RedisMessagingModule is imported more than once. It is global: call forRoot or forRootAsync in the root module only.',
      );
    }
    await this.handlers.loadAll();
    await this.engine.connect();
  }

  private refuseLazyImport(): void {
    const eager = eagerModules(this.modules);
    if (this.hosts().every((module) => eager.has(module))) return;
    throw invalidOption(
      'RedisMessagingModule is imported by a lazily loaded module, whose hooks Nest never runs. Import it in the root module. Handlers can stay where they are.',
    );
  }

  private hosts(): Module[] {
    return [...this.modules.values()].filter((module) => module.providers.has(Lifecycle));
  }
}
