import type { ContextType, ExecutionContext, Type } from '@nestjs/common';
import type { Site } from './site.js';

type View<Switch extends 'switchToRpc' | 'switchToHttp' | 'switchToWs'> = ReturnType<
  ExecutionContext[Switch]
>;

/** What an enhancer sees of a call. It reads as one of a Nest microservice: data, then context. */
export class Execution implements ExecutionContext {
  constructor(
    private readonly site: Site,
    private readonly args: unknown[],
  ) {}

  getType<T extends string = ContextType>(): T {
    return 'rpc' as T;
  }

  getClass<T>(): Type<T> {
    return this.site.metadataTarget.constructor as Type<T>;
  }

  getHandler(): Type {
    return Reflect.get(this.site.metadataTarget, this.site.method) as Type;
  }

  getArgs<T extends unknown[]>(): T {
    return this.args as T;
  }

  getArgByIndex<T>(index: number): T {
    return this.args[index] as T;
  }

  switchToRpc(): View<'switchToRpc'> {
    return {
      getData: () => this.getArgByIndex(0),
      getContext: () => this.getArgByIndex(1),
    };
  }

  switchToHttp(): View<'switchToHttp'> {
    return this.refuse('an HTTP request');
  }

  switchToWs(): View<'switchToWs'> {
    return this.refuse('a WebSocket event');
  }

  /** Nest would hand over the payload as the request, and a guard would trust its `user`. */
  private refuse(what: string): never {
    throw new OtherTransportError(
      `${this.site.label} handles a message, not ${what}. In its enhancers, check getType() and use switchToRpc().`,
    );
  }
}

/** An enhancer that was written for another transport has met a message. */
export class OtherTransportError extends TypeError {}
