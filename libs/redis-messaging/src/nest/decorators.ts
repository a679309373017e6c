import type { BatchMember } from '../workflow/batch-member.js';
import type { MessageContext } from '../workflow/message-context.js';
import type { AnyChannel } from '../contracts/channel-contract.js';
import type { ResultCheck } from '../contracts/handler-result.js';
import type { QueueContract } from '../contracts/queue-contract.js';
import type { StreamContract } from '../contracts/stream-contract.js';
import type { Tick } from '../contracts/tick-contract.js';
import type {
  BatchHandlerOptions,
  QueueHandlerOptions,
  StreamHandlerOptions,
} from '../options/handler-options.js';
import type { RepeatHandlerOptions } from '../options/repeat-options.js';
import type { BroadcastContext } from '../pubsub/broadcast-context.js';
import type { DeadLetter } from '../wire/presented-letter.js';
import { declare } from './declarations.js';
import { InstanceOption } from './instances.js';

/** Compiles only on a method which can take these arguments first, and whose result fits. Decorated parameters may follow. */
export type HandlerDecorator<Args extends unknown[], Returned = unknown> = <
  Method extends (...args: [...Args, ...never[]]) => unknown,
>(
  prototype: object,
  name: string | symbol,
  descriptor: TypedPropertyDescriptor<Method> & NoInfer<ResultCheck<ReturnType<Method>, Returned>>,
) => void;

/**
 * Runs the method as `(payload, ctx)` at least once for each message of a stream. It is
 * acknowledged when the method returns, and retried or dead-lettered when it throws.
 */
export function StreamHandler(
  stream: string,
  options: StreamHandlerOptions & InstanceOption,
): MethodDecorator;
export function StreamHandler<Payload, Returned = unknown>(
  stream: StreamContract<never, Payload, unknown, Returned>,
  options: StreamHandlerOptions & InstanceOption,
): HandlerDecorator<[Payload, MessageContext], Returned>;
export function StreamHandler(source: unknown, options: unknown): MethodDecorator {
  return declare({ kind: 'stream', source, options });
}

/**
 * Runs the method as `(payload, ctx)` at least once for each job of a plain Redis list, with the
 * retries, leases and dead letters of a stream. Its group goes by the queue's name.
 */
export function QueueHandler(
  queue: string,
  options?: QueueHandlerOptions & InstanceOption,
): MethodDecorator;
export function QueueHandler<Payload>(
  queue: QueueContract<never, Payload>,
  options?: QueueHandlerOptions & InstanceOption,
): HandlerDecorator<[Payload, MessageContext]>;
export function QueueHandler(source: unknown, options?: unknown): MethodDecorator {
  return declare({ kind: 'queue', source, options });
}

/**
 * Runs the method with an array of up to `size` messages. Those that it doesn't `fail` are
 * acknowledged when it returns. If it throws, the whole batch is retried, and if that fails too, it
 * is halved until the bad member runs alone.
 */
export function StreamBatchHandler(
  stream: string,
  options: BatchHandlerOptions & InstanceOption,
): MethodDecorator;
export function StreamBatchHandler<Payload>(
  stream: StreamContract<never, Payload>,
  options: BatchHandlerOptions & InstanceOption,
): HandlerDecorator<[BatchMember<Payload>[]]>;
export function StreamBatchHandler(source: unknown, options: unknown): MethodDecorator {
  return declare({ kind: 'batch', source, options });
}

/**
 * Runs the method as `(letter, ctx)` at least once for each of a group's dead letters, which stay
 * for inspection. A letter's payload has not been through the schema: it may be why it failed.
 */
export function DeadLetterHandler(
  stream: string,
  options: StreamHandlerOptions & InstanceOption,
): MethodDecorator;
export function DeadLetterHandler<Input>(
  stream: StreamContract<Input, unknown>,
  options: StreamHandlerOptions & InstanceOption,
): HandlerDecorator<[DeadLetter<Input>, MessageContext]>;
export function DeadLetterHandler<Input>(
  queue: QueueContract<Input, unknown>,
  options?: Partial<StreamHandlerOptions> & InstanceOption,
): HandlerDecorator<[DeadLetter<Input>, MessageContext]>;
export function DeadLetterHandler(source: unknown, options?: unknown): MethodDecorator {
  return declare({ kind: 'dead-letter', source, options });
}

/**
 * Runs the method as `(tick, ctx)` at each tick, in one of the processes that declare it. Runs don't
 * overlap, and have the retries and dead letters of a stream. Its group goes by its name.
 */
export function Repeat(
  name: string,
  options: RepeatHandlerOptions & InstanceOption,
): HandlerDecorator<[Tick, MessageContext]>;
export function Repeat(source: unknown, options: unknown): MethodDecorator {
  return declare({ kind: 'repeat', source, options });
}

/**
 * Runs the method as `(payload, ctx)` for each message on a channel, in every process, at most
 * once. A name with `*`, `?` or `[` is a Redis glob. A contract covers all of its parameters.
 */
export function Broadcast(channelOrPattern: string, options?: InstanceOption): MethodDecorator;
export function Broadcast<Payload>(
  channel: AnyChannel<never, Payload>,
  options?: InstanceOption,
): HandlerDecorator<[Payload, BroadcastContext]>;
export function Broadcast(source: unknown, options?: unknown): MethodDecorator {
  return declare({ kind: 'broadcast', source, options });
}
