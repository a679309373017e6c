import type { BatchMember } from '../../workflow/batch-member.js';
import { hooksOf } from '../../workflow/context-hooks.js';
import { DeclaredHandler } from '../../consumer/handler-definition.js';
import type { DeadLetter } from '../../wire/presented-letter.js';
import { Bindings } from './bindings.js';
import { Chain } from './chain.js';
import { Execution } from './execution.js';
import { hasParameterDecorators } from './parameters.js';
import { isShared, RunScope } from './scope.js';
import { SharedBindings } from './shared.js';
import type { Site } from './site.js';

export type Call = (payload: unknown, context?: unknown) => unknown;

type Methods = Record<string | symbol, (...args: unknown[]) => unknown>;
type Handle = (args: unknown[]) => unknown;
type ChainOf = (...args: unknown[]) => Chain;

/** How to call a handler. One of the default scope with no enhancers or parameter decorators is called directly. */
export function callOf(site: Site): Call {
  const { host, kind, method, metadataTarget } = site;
  const bindings = new Bindings(site);
  if (bindings.isEmpty && !hasParameterDecorators(site) && (!host || isShared(host.wrapper))) {
    return (payload, context) => (metadataTarget as Methods)[method]!(payload, context);
  }

  return async (input, context) => {
    const scope = new RunScope(kind === 'batch' ? input : context);
    const instance = host ? await scope.resolve<Methods>(host) : (metadataTarget as Methods);
    const enhancers = await bindings.resolve(scope);
    const chainOf: ChainOf = (...args): Chain => new Chain(enhancers, new Execution(site, args));
    const handle: Handle = (args) => instance[method]!(...args);
    if (kind === 'batch') return runBatch(input as BatchMember[], chainOf, handle);

    const chain = chainOf(input, context);
    const piped = async (): Promise<unknown[]> => {
      if (kind !== 'dead-letter') return chain.arguments();
      const letter = await pipeInside(input as DeadLetter, chain);
      return chain.arguments(new Execution(site, [letter, context]));
    };
    try {
      await chain.guard();
      return await chain.intercept(async () => handle(await piped()), hooksOf(context));
    } catch (error) {
      throw await chain.failureOf(error);
    }
  };
}

/** The same for a function that `consume` was given. Enhancers see it as the method of a class with no metadata. */
export function callOfFunction({ label, call }: DeclaredHandler, shared: SharedBindings): Call {
  if (Object.values(shared).every((bindings) => bindings.length === 0)) return call as Call;
  return callOf({
    kind: 'stream',
    label,
    shared,
    metadataTarget: new ConsumeHandler(call),
    method: 'handle',
  });
}

class ConsumeHandler {
  constructor(readonly handle: DeclaredHandler['call']) {}
}

/** Guards and pipes take the members one by one, so that a bad one fails alone. */
async function runBatch(members: BatchMember[], chainOf: ChainOf, handle: Handle): Promise<void> {
  const admitted: BatchMember[] = [];
  for (const member of members) {
    const chain = chainOf(member.payload, member.ctx);
    try {
      await chain.guard();
      admitted.push(await pipeInside(member, chain));
    } catch (error) {
      member.fail(await chain.failureOf(error));
    }
  }
  if (admitted.length === 0) return;

  const chain = chainOf(admitted);
  try {
    await chain.intercept(async () => handle(await chain.arguments()));
  } catch (error) {
    throw await chain.failureOf(error);
  }
}

async function pipeInside<T extends { payload: unknown }>(holder: T, chain: Chain): Promise<T> {
  return { ...holder, payload: await chain.pipe(holder.payload) };
}
