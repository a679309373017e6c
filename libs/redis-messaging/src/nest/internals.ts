// Every patch of Nest, and the undocumented facts that the module relies on. internals.spec.ts has a
// test for each. @nestjs/microservices may not be installed, so the transport passes its classes in.
import { type ArgumentsHost, Logger, type Type } from '@nestjs/common';
import {
  type LazyModuleLoader,
  type ModuleRef,
  type ModulesContainer,
  NestApplication,
  NestApplicationContext,
} from '@nestjs/core';

/** A module as Nest's container holds it. */
export type Module = NonNullable<ReturnType<ModulesContainer['get']>>;

/** Nest's numbers for `@Payload()` and `@Ctx()`. */
export const PARAMETER_SOURCES: Readonly<Record<string, 'payload' | 'context'>> = {
  3: 'payload',
  6: 'context',
};

/** The methods that this version of Nest lacks, and that could therefore not be patched. */
export const missingMethods: Set<string> = new Set();

/** The given modules, and all that they import at any depth. */
export function withImports(roots: Iterable<Module>): Set<Module> {
  const modules = new Set(roots);
  for (const module of modules) for (const imported of module.imports) modules.add(imported);
  return modules;
}

/** The container starts with Nest's own module, then the root. */
export function rootModule(modules: ModulesContainer): Module {
  return [...modules.values()][1]!;
}

/** The modules that the root module leads to. Nest runs the hooks of no others. */
export function eagerModules(modules: ModulesContainer): Set<Module> {
  return withImports([...modules.values()].slice(0, 2));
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

/** Nest runs no hook for a lazy module and announces none, so only its loader can tell. */
export function aroundLazyLoads(
  loader: LazyModuleLoader,
  around: (loading: Promise<ModuleRef>) => Promise<ModuleRef>,
): void {
  const load = loader.load.bind(loader);
  loader.load = (...args) => around(load(...args));
}

/** The REPL boots a plain application context. The logger that it installs is all that differs. */
export function isInRepl(): boolean {
  return new Logger().localInstance?.constructor?.name === 'ReplLogger';
}

/** The hooks that a transport would get if it were a provider. */
export interface AppHooks {
  addServer(server: object): void;
  /** Called after the boot hooks, and maybe more than once. */
  start(): Promise<void>;
  /** Called before the destroy hooks, and maybe more than once. */
  stop(): Promise<void>;
}

/** The protected members of an app or a microservice. */
interface App {
  readonly container: { getModules(): ModulesContainer };
  readonly isInitialized: boolean;
  readonly serverInstance: object;
  /** A hybrid app sets it before it closes the microservice, which then runs no hook. */
  readonly isTerminated: boolean;
}

/**
 * Calls the hooks of every app in the process. Nest itself has a hybrid app's servers listen before
 * the boot hooks, and on a signal it closes any server after the destroy hooks.
 */
export function watchApps(
  NestMicroservice: Patchable,
  hooksOf: (modules: ModulesContainer) => AppHooks,
): void {
  const hooks = (app: App): AppHooks => hooksOf(app.container.getModules());

  // A bundle that leaves out @nestjs/microservices runs on two copies of the base class.
  const bases = [NestApplicationContext, Object.getPrototypeOf(NestMicroservice) as Patchable];
  for (const base of new Set(bases)) {
    wrap(base, 'callBootstrapHook', async (proceed, app) => {
      await proceed();
      await hooks(app).start();
    });
    wrap(base, 'callDestroyHook', async (proceed, app) => {
      await hooks(app).stop();
      await proceed();
    });
  }
  wrap(NestMicroservice, 'registerListeners', (proceed, app) => {
    hooks(app).addServer(app.serverInstance);
    return proceed();
  });
  // It waits for its server before the destroy hooks, which would stop the module's handlers late.
  wrap(NestMicroservice, 'close', async (proceed, app) => {
    if (!app.isTerminated) await hooks(app).stop();
    await proceed();
  });
  // The app may have booted before it was patched. It then has no server to start yet.
  wrap(NestApplication, 'connectMicroservice', (proceed, app) => {
    if (app.isInitialized) void hooks(app).start();
    return proceed();
  });
}

/**
 * Nest hands a transport only what the exception filters make of an error: "Internal server error",
 * or even a success. It has no hook before them.
 */
export function watchRpcErrors(
  RpcExceptionsHandler: Patchable,
  onError: (error: unknown, context: unknown) => void,
): void {
  wrap(RpcExceptionsHandler, 'handle', (proceed, _handler, [error, host]) => {
    onError(error, (host as ArgumentsHost).getArgByIndex(1));
    return proceed();
  });
}

interface Patchable {
  readonly name: string;
  readonly prototype: object;
}

/** No wrapper changes the method's result. */
function wrap(
  { name, prototype }: Patchable,
  method: string,
  around: (proceed: () => unknown, self: App, args: unknown[]) => unknown,
): void {
  const original: unknown = Reflect.get(prototype, method);
  if (typeof original !== 'function') return void missingMethods.add(`${name}.${method}`);
  Reflect.set(prototype, method, function (this: App, ...args: unknown[]) {
    return around(() => original.apply(this, args), this, args);
  });
}
