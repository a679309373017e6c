import type { Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';

/** A module as Nest's container holds it. */
export type Module = NonNullable<ReturnType<ModulesContainer['get']>>;

/** The given modules, and all that they import at any depth. */
export function withImports(roots: Iterable<Module>): Set<Module> {
  const modules = new Set(roots);
  for (const module of modules) for (const imported of module.imports) modules.add(imported);
  return modules;
}

/** The modules that the root module leads to. Nest runs the hooks of no others. */
export function eagerModules(modules: ModulesContainer): Set<Module> {
  // The container starts with Nest's own module, then the root.
  return withImports([...modules.values()].slice(0, 2));
}

export function rootModule(modules: ModulesContainer): Module {
  return [...modules.values()][1]!;
}

/**
 * Nest boots modules from the greatest distance to the least, and shuts them down in reverse. All
 * global modules have `Number.MAX_VALUE`, so among them the order of imports would decide.
 */
export function boot(when: 'first' | 'last', type: Type, modules: ModulesContainer): void {
  for (const module of modules.values()) {
    if (module.metatype === type) module.distance = when === 'first' ? Infinity : -1;
  }
}
