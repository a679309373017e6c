import { Injectable } from '@nestjs/common';
import { LazyModuleLoader, ModuleRef, ModulesContainer } from '@nestjs/core';
import { WaitGroup } from '../async/wait-group.js';
import { Engine } from '../engine.js';
import { defineAll } from './definitions.js';
import { Discovery } from './discovery.js';
import { type Module, withImports } from './modules.js';

/** Gives the engine each module's handlers once: at the boot, or when the module is loaded lazily. */
@Injectable()
export class HandlerLoader {
  private readonly discovery = new Discovery();
  private readonly loaded = new Map<Module, Promise<void>>();
  private readonly building = new WaitGroup();
  private hasBooted = false;

  constructor(
    private readonly engine: Engine,
    private readonly modules: ModulesContainer,
    loader: LazyModuleLoader,
  ) {
    // Nest runs no hook for a lazy module and announces none, so only its loader can tell.
    const load = loader.load.bind(loader);
    loader.load = async (...args) => {
      const moduleRef = await this.building.during(load(...args));
      if (this.hasBooted) await this.loadLazy(moduleRef);
      return moduleRef;
    };
  }

  async loadAll(): Promise<void> {
    // A module that is still being built holds stand-ins for its providers.
    await this.building.idle();
    const modules = [...this.modules.values()];
    this.engine.register(defineAll(this.engine.runtime, this.discovery.handlersIn(modules)));
    for (const module of modules) this.loaded.set(module, Promise.resolve());
    this.hasBooted = true;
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
    await this.engine.add(defineAll(this.engine.runtime, this.discovery.handlersIn(modules)));
  }
}
