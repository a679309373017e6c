import type { MessageHandler } from '@nestjs/microservices';
import { isObservable, lastValueFrom } from 'rxjs';
import { finishAll } from '../async/finish-all.js';
import type { RedisStreamsContext } from './context.js';
import { requestScope } from './nest-hooks.js';

/** Resolves once a handler has finished, also if it returns an Observable. */
export async function finished(returned: unknown): Promise<void> {
  const result: unknown = await returned;
  if (isObservable(result)) await lastValueFrom(result, { defaultValue: undefined });
}

/**
 * Runs a pattern's handlers together, and ends when all have. Nest 11 joins them with `forkJoin`,
 * which ends as soon as one fails or returns `EMPTY`.
 */
export function together(pattern: unknown, handlers: readonly MessageHandler[]): MessageHandler {
  if (handlers.length === 1) return handlers[0]!;
  const calls = handlers as readonly ((...args: unknown[]) => unknown)[];
  return async (data: unknown, context: RedisStreamsContext) => {
    const scope = requestScope(pattern, data, context);
    await finishAll(calls.map((call) => finished(call(scope, data, context))));
  };
}
