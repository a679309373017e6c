// Applies the patches of nest/internals.ts that the transport needs. `npm run check:package` tests
// them on the lowest and the newest Nest 11 and 12.
import { NestMicroservice } from '@nestjs/microservices';
import { RequestContextHost } from '@nestjs/microservices/context/request-context-host.js';
import { RpcExceptionsHandler } from '@nestjs/microservices/exceptions/rpc-exceptions-handler.js';
import { missingMethods, watchApps, watchRpcErrors } from '../nest/internals.js';
import { invalidOption } from '../options/checks.js';
import { lifecycleOf } from './app-lifecycle.js';
import { RedisStreamsContext } from './context.js';

const thrownIn = new WeakMap<RedisStreamsContext, { readonly error: unknown }>();

// This happens on import, because an app may boot before it creates its first server.
watchApps(NestMicroservice, lifecycleOf);
watchRpcErrors(RpcExceptionsHandler, (error, context) => {
  if (context instanceof RedisStreamsContext && !thrownIn.has(context))
    thrownIn.set(context, { error });
});

/** Refuses a Nest that could not be patched, on which events would be lost or never run. */
export function checkNestVersion(): void {
  if (missingMethods.size === 0) return;
  throw invalidOption(
    `RedisStreamsServer does not work with this version of Nest, which lacks ${[...missingMethods].join(' and ')}. Update nestjs-redis-messaging, or go back to the previous Nest.`,
  );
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
