import { RpcExceptionsHandler } from '@nestjs/microservices/exceptions/rpc-exceptions-handler.js';
import { RedisStreamsContext } from './context.js';

const thrownIn = new WeakMap<RedisStreamsContext, { readonly error: unknown }>();
let isWatching = false;

/**
 * Nest hands a transport only what the exception filters make of an error: "Internal server error",
 * or even a success. It has no hook before them, so this wraps the method that calls them. The
 * wrapper changes nothing, and looks only at this transport's messages.
 */
export function watchThrownErrors(): void {
  if (isWatching) return;
  isWatching = true;
  const { prototype } = RpcExceptionsHandler;
  // oxlint-disable-next-line typescript/unbound-method -- It is called with its own `this`.
  const { handle } = prototype;
  prototype.handle = function (error, host, ...rest) {
    const context: unknown = host.getArgByIndex(1);
    if (context instanceof RedisStreamsContext && !thrownIn.has(context))
      thrownIn.set(context, { error });
    return handle.call(this, error, host, ...rest);
  };
}

/** Throws the first error that a handler or its enhancers threw for this message, if there was one. */
export function rethrow(context: RedisStreamsContext): void {
  const thrown = thrownIn.get(context);
  if (thrown) throw thrown.error;
}
