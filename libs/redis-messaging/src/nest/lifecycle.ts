import {
  type BeforeApplicationShutdown,
  Inject,
  Injectable,
  Logger,
  type OnApplicationShutdown,
  type OnModuleInit,
} from '@nestjs/common';
import { HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { AsyncContext } from '../async/context.js';
import { Engine } from '../engine.js';
import { EventLog } from '../event-log.js';
import { invalidOption } from '../options/checks.js';
import { HandlerLoader } from './handler-loader.js';
import { INSTANCE, instancesIn } from './instances.js';
import { eagerModules } from './internals.js';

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
    @Inject(INSTANCE) private readonly instance: string,
  ) {
    this.refuseLazyImport();
    const log = new EventLog(
      new Logger(instance ? `RedisMessaging:${instance}` : 'RedisMessaging'),
    );
    const own = new AsyncContext();
    engine.runtime.log = (event, context = own) => context.run(() => log.write(event));
  }

  onModuleInit(): Promise<void> {
    return (this.opened ??= this.orCloseOthers(this.open()));
  }

  startHandlers(): Promise<void> {
    return (this.started ??= this.orCloseOthers(this.engine.start()));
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
    if (instancesIn(this.modules.values()).filter(([name]) => name === this.instance).length > 1) {
      throw invalidOption(
        `RedisMessagingModule${this.instance && ` "${this.instance}"`} is imported more than once. It is global: call forRoot or forRootAsync in the root module only. A feature's settings go in forFeature, and a second server needs a "name".`,
      );
    }
    await this.handlers.loadAll();
    await this.engine.connect();
  }

  /** Nest runs no shutdown hook after a failed boot, and another instance's sockets would keep the process up. */
  private async orCloseOthers(step: Promise<void>): Promise<void> {
    try {
      await step;
    } catch (error) {
      const others = lifecyclesIn(this.modules).filter(
        (each) => each !== this && each.opened !== undefined,
      );
      await Promise.all(others.map(({ engine }) => engine.close()));
      throw error;
    }
  }

  private refuseLazyImport(): void {
    const eager = eagerModules(this.modules);
    if (instancesIn(this.modules.values()).every(([, module]) => eager.has(module))) return;
    throw invalidOption(
      'RedisMessagingModule is imported by a lazily loaded module, whose hooks Nest never runs. Import it in the root module. Handlers can stay where they are.',
    );
  }
}

export function lifecyclesIn(modules: ModulesContainer): Lifecycle[] {
  return instancesIn(modules.values()).map(
    ([, module]) => module.getProviderByKey<Lifecycle>(Lifecycle).instance,
  );
}
