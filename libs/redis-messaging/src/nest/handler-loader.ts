import { Inject, Injectable } from '@nestjs/common';
import { LazyModuleLoader, ModuleRef, ModulesContainer } from '@nestjs/core';
import { WaitGroup } from '../async/wait-group.js';
import { Engine, Handlers } from '../engine.js';
import { invalidOption } from '../options/checks.js';
import { defineAll } from './definitions.js';
import { Discovery } from './discovery.js';
import { callOfFunction } from './enhancers/call.js';
import { bindShared } from './enhancers/shared.js';
import { featuresIn } from './feature.module.js';
import { INSTANCE, instancesIn, unknownInstance } from './instances.js';
import { aroundLazyLoads, type Module, withImports } from './internals.js';

/** Gives the engine each module's handlers once: at the boot, or when the module is loaded lazily. */
@Injectable()
export class HandlerLoader {
  /** Set once the boot has found its handlers. */
  private discovery: Discovery | undefined;
  private readonly loaded = new Map<Module, Promise<void>>();
  private readonly building = new WaitGroup();

  constructor(
    private readonly engine: Engine,
    private readonly modules: ModulesContainer,
    loader: LazyModuleLoader,
    @Inject(INSTANCE) private readonly instance: string,
  ) {
    aroundLazyLoads(loader, async (loading) => {
      const moduleRef = await this.building.during(loading);
      if (this.discovery) await this.loadLazy(moduleRef);
      return moduleRef;
    });
  }

  async loadAll(): Promise<void> {
    // A module that is still being built holds stand-ins for its providers.
    await this.building.idle();
    const shared = await bindShared(this.engine.runtime.settings.enhancers, this.modules);
    await this.building.idle();
    this.engine.consumers.enhance = (handler) => callOfFunction(handler, shared);
    const modules = [...this.modules.values()];
    this.discovery = new Discovery(this.instance, this.instances(), shared);
    const handlers = this.read(modules);
    this.engine.consumers.applyOverrides();
    this.engine.register(handlers);
    for (const module of modules) this.loaded.set(module, Promise.resolve());
  }

  private async loadLazy(moduleRef: ModuleRef): Promise<void> {
    const roots = [...this.modules.values()].filter(
      (module) => module.getProviderByKey(ModuleRef)?.instance === moduleRef,
    );
    const modules = [...withImports(roots)];
    const fresh = modules.filter((module) => !this.loaded.has(module));
    if (fresh.length > 0) {
      const started = this.start(fresh).catch((error) => {
        // The next load tries again, since the cause may be an outage.
        for (const module of fresh) this.loaded.delete(module);
        throw error;
      });
      for (const module of fresh) this.loaded.set(module, started);
    }
    await Promise.all(modules.map(async (module) => this.loaded.get(module)));
  }

  private async start(modules: readonly Module[]): Promise<void> {
    if (featuresIn(modules).some(({ feature }) => feature.retention.size > 0)) {
      throw invalidOption(
        'RedisMessagingModule.forFeature has a "retention" in a lazily loaded module. Until that loads, another rule could trim its streams. Import the forFeature in a module that is loaded at boot.',
      );
    }
    await this.engine.add(this.read(modules));
  }

  /** Takes the settings of the features among some modules, and returns their handlers. */
  private read(modules: readonly Module[]): Handlers {
    const { runtime } = this.engine;
    for (const each of featuresIn(modules)) {
      if (!this.instances().includes(each.instance))
        throw unknownInstance(each.instance, 'RedisMessagingModule.forFeature');
      if (each.instance === this.instance) runtime.features.add(each.feature);
    }
    return defineAll(runtime, this.discovery!.handlersIn(modules));
  }

  private instances(): string[] {
    return instancesIn(this.modules.values()).map(([name]) => name);
  }
}
