import { ContextIdFactory, ModuleRef } from '@nestjs/core';
import type { Module } from '../internals.js';

type Wrapper = ReturnType<Module['getProviderByKey']>;

/** Something that Nest's injector makes, and the module that it makes it in. */
export interface Provided {
  readonly module: Module;
  readonly wrapper: Wrapper;
}

/** Whether one instance, made at boot, serves every message. */
export function isShared(wrapper: Wrapper): boolean {
  return wrapper.isDependencyTreeStatic() && !wrapper.isTransient;
}

/** The request-scoped and transient instances of one run. */
export class RunScope {
  private contextId: ReturnType<typeof ContextIdFactory.create> | undefined;

  /** @param request What `@Inject(REQUEST)` gives in this run. */
  constructor(private readonly request: unknown) {}

  async resolve<T>({ module, wrapper }: Provided): Promise<T> {
    if (isShared(wrapper)) return wrapper.instance as T;
    const moduleRef = module.getProviderByKey<ModuleRef>(ModuleRef).instance;
    if (!this.contextId) {
      this.contextId = ContextIdFactory.create();
      moduleRef.registerRequestByContextId(this.request, this.contextId);
    }
    return moduleRef.resolve<T>(wrapper.token, this.contextId);
  }
}
