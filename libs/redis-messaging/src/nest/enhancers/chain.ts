import {
  type ArgumentMetadata,
  type ExceptionFilter,
  type ExecutionContext,
  ForbiddenException,
  type PipeTransform,
  type Type,
} from '@nestjs/common';
import { FILTER_CATCH_EXCEPTIONS } from '@nestjs/common/constants.js';
import type { ContextHooks } from '../../workflow/context-hooks.js';
import { invalidMessage, ownCodeOf, unrecoverable } from '../../errors.js';
import type { Enhancers } from './bindings.js';
import { OtherTransportError } from './execution.js';
import { around, drain, ignore, type Stage } from './interception.js';
import { isHttpRefusal, reasonsOf } from './refusal.js';

/**
 * Applies a handler's enhancers to one call. Nest's `ExternalContextCreator` can't: it doesn't say
 * which of them threw, and it lets an interceptor or a filter swallow a failure.
 */
export class Chain {
  /** Interceptors and filters see a refusal as it was thrown. The engine gets its verdict. */
  private readonly verdicts = new Map<unknown, Error>();

  constructor(
    private readonly enhancers: Enhancers,
    private readonly call: ExecutionContext,
  ) {}

  async guard(): Promise<void> {
    for (const guard of this.enhancers.guards) {
      try {
        let answer: unknown;
        await drain(guard.canActivate(this.call), (value) => (answer = value));
        if (!answer) throw new ForbiddenException();
      } catch (error) {
        if (isHttpRefusal(error)) {
          const text = `${guard.constructor.name} refused the message: ${reasonsOf(error)}`;
          this.verdicts.set(error, unrecoverable(text, { cause: error }));
        }
        this.keepSteps(error);
        throw error;
      }
    }
  }

  /** Puts the payload of a batch's member or a letter through the handler's pipes. */
  pipe(payload: unknown): Promise<unknown> {
    return this.transform(payload, this.enhancers.pipes, { type: 'body' });
  }

  /** The handler's arguments, each through its pipes. They are read from `call`. */
  async arguments(call: ExecutionContext = this.call): Promise<unknown[]> {
    const values: unknown[] = [];
    for (const [{ index, read, metadata }, pipes] of this.enhancers.parameters) {
      values[index] = await this.transform(await read(call), pipes, metadata);
    }
    return values;
  }

  /** Resolves to the last value that leaves the outermost. To them, a suspended handler has returned nothing. */
  async intercept(handler: () => unknown, hooks?: ContextHooks): Promise<unknown> {
    const innermost: Stage = async (emit): Promise<void> => {
      hooks?.logHere();
      const call = drain(handler(), emit);
      if ((await (hooks?.supervise(call) ?? call)) === 'halted') emit(undefined);
    };
    let last: unknown;
    await this.enhancers.interceptors.reduceRight(
      (inner, interceptor) => around(inner, interceptor, this.call),
      innermost,
    )((value) => (last = value));
    return last;
  }

  /** Shows an error to the nearest filter that catches it, and gives what the call fails with. */
  async failureOf(error: unknown): Promise<unknown> {
    let failure = error;
    try {
      const filter = this.enhancers.filters.findLast((each) => catches(each, error));
      await drain(filter?.catch(error, this.call), ignore);
    } catch (thrown) {
      // A controller's HTTP filter has nothing to say here, and must not hide the real error.
      if (!(thrown instanceof OtherTransportError)) failure = thrown;
    }
    return this.verdicts.get(failure) ?? failure;
  }

  /** Only the handler can decide to undo its steps. */
  private keepSteps(error: unknown): void {
    if (ownCodeOf(error) !== 'UNRECOVERABLE') return;
    const { name, message, cause, stack } = error as Error;
    this.verdicts.set(error, Object.assign(unrecoverable(message, { cause }), { name, stack }));
  }

  private async transform(
    input: unknown,
    pipes: readonly PipeTransform[],
    metadata: ArgumentMetadata,
  ): Promise<unknown> {
    let value = input;
    for (const pipe of pipes) {
      try {
        value = await pipe.transform(value, { ...metadata });
      } catch (error) {
        if (isHttpRefusal(error)) {
          const what = metadata.type === 'body' ? 'the payload' : 'a parameter';
          const text = `${pipe.constructor.name} refused ${what}: ${reasonsOf(error)}`;
          this.verdicts.set(error, invalidMessage(text));
        }
        this.keepSteps(error);
        throw error;
      }
    }
    return value;
  }
}

function catches(filter: ExceptionFilter, error: unknown): boolean {
  const types: Type[] = Reflect.getMetadata(FILTER_CATCH_EXCEPTIONS, filter.constructor) ?? [];
  return types.length === 0 || types.some((type) => error instanceof type);
}
