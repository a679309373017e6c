// All that the transport needs of Nest's internals. Each patch wraps a method, and changes none of
// its results. `npm run check:package` tests them on the lowest and the newest Nest 11 and 12.
import { type ModulesContainer, NestApplication, NestApplicationContext } from '@nestjs/core';
import { NestMicroservice } from '@nestjs/microservices';
import { RequestContextHost } from '@nestjs/microservices/context/request-context-host.js';
import { RpcExceptionsHandler } from '@nestjs/microservices/exceptions/rpc-exceptions-handler.js';
import { invalidOption } from '../options/checks.js';
import { type AppLifecycle, lifecycleOf } from './app-lifecycle.js';
import { RedisStreamsContext } from './context.js';

/** The protected members that the patches read. */
interface AppInternals {
  readonly container: { getModules(): ModulesContainer };
  readonly isInitialized: boolean;
}

interface MicroserviceInternals extends AppInternals {
  readonly serverInstance: object;
  /** A hybrid app sets it before it closes the microservice, which then runs no hook. */
  readonly isTerminated: boolean;
}

interface Host {
  getArgByIndex(index: number): unknown;
}

const missingMethods = new Set<string>();
const appsByServer = new WeakMap<object, AppLifecycle>();
const thrownIn = new WeakMap<RedisStreamsContext, { readonly error: unknown }>();

// This happens on import, because an app may boot before it creates its first server.
watchLifecycle();
watchThrownErrors();

/** Refuses a Nest that could not be patched, on which events would be lost or never run. */
export function checkNestVersion(): void {
  if (missingMethods.size === 0) return;
  throw invalidOption(
    `RedisStreamsServer does not work with this version of Nest, which lacks ${[...missingMethods].join(' and ')}. Update nestjs-redis-messaging, or go back to the previous Nest.`,
  );
}

/** The app that has given this server its handlers. A server that is used without Nest has none. */
export function appOf(server: object): AppLifecycle | undefined {
  return appsByServer.get(server);
}

/** Throws the first error that a handler or its enhancers threw for this message, if there was one. */
export function rethrow(context: RedisStreamsContext): void {
  const thrown = thrownIn.get(context);
  if (thrown) throw thrown.error;
}

/** That error, or `undefined`. */
export function thrownBy(context: RedisStreamsContext): unknown {
  return thrownIn.get(context)?.error;
}

/** Event handlers that get this before their other arguments share one request scope. */
export function requestScope(
  pattern: unknown,
  data: unknown,
  context: RedisStreamsContext,
): unknown {
  return RequestContextHost.create(pattern as string, data, context);
}

/**
 * A transport is no provider, so it gets no hooks. Nest has a hybrid app's servers listen before the
 * boot hooks, and on a signal it closes any server after the destroy hooks.
 */
function watchLifecycle(): void {
  const lifecycle = (app: AppInternals): AppLifecycle => lifecycleOf(app.container.getModules());

  // A bundle that leaves out @nestjs/microservices runs on two copies of the base class.
  const bases = [NestApplicationContext, Object.getPrototypeOf(NestMicroservice) as Patchable];
  for (const base of new Set(bases)) {
    wrap(base, 'callBootstrapHook', async (proceed, app: AppInternals) => {
      await proceed();
      await lifecycle(app).start();
    });
    wrap(base, 'callDestroyHook', async (proceed, app: AppInternals) => {
      await lifecycle(app).stop();
      await proceed();
    });
  }
  wrap(NestMicroservice, 'registerListeners', (proceed, app: MicroserviceInternals) => {
    appsByServer.set(app.serverInstance, lifecycle(app));
    return proceed();
  });
  // It waits for its server before the destroy hooks, which would stop the module's handlers late.
  wrap(NestMicroservice, 'close', async (proceed, app: MicroserviceInternals) => {
    if (!app.isTerminated) await lifecycle(app).stop();
    await proceed();
  });
  // The app may have booted before this file was imported. It then has no server to start yet.
  wrap(NestApplication, 'connectMicroservice', (proceed, app: AppInternals) => {
    if (app.isInitialized) void lifecycle(app).start();
    return proceed();
  });
}

/**
 * Nest hands a transport only what the exception filters make of an error: "Internal server error",
 * or even a success. It has no hook before them.
 */
function watchThrownErrors(): void {
  wrap(RpcExceptionsHandler, 'handle', (proceed, _handler, [error, host]) => {
    const context = (host as Host).getArgByIndex(1);
    if (context instanceof RedisStreamsContext && !thrownIn.has(context))
      thrownIn.set(context, { error });
    return proceed();
  });
}

interface Patchable {
  readonly name: string;
  readonly prototype: object;
}

function wrap(
  { name, prototype }: Patchable,
  method: string,
  around: (proceed: () => unknown, self: never, args: unknown[]) => unknown,
): void {
  const original: unknown = Reflect.get(prototype, method);
  if (typeof original !== 'function') return void missingMethods.add(`${name}.${method}`);
  Reflect.set(prototype, method, function (this: never, ...args: unknown[]) {
    return around(() => original.apply(this, args), this, args);
  });
}
