import type { InjectionToken, Type } from '@nestjs/common';
import {
  PARAMTYPES_METADATA,
  PROPERTY_DEPS_METADATA,
  SCOPE_OPTIONS_METADATA,
  SELF_DECLARED_DEPS_METADATA,
} from '@nestjs/common/constants.js';
import { ModuleRef, type ModulesContainer } from '@nestjs/core';
import { invalidOption } from '../../options/checks.js';
import { CheckedEnhancers } from '../../options/enhancer-options.js';
import { rootModule } from '../internals.js';
import { Provided } from './scope.js';
export type Binding = { readonly instance: object } | Provided;

/** The module's `enhancers`, ready to use. */
export type SharedBindings = Readonly<Record<keyof CheckedEnhancers, readonly Binding[]>>;

/** A class that is a provider keeps its scope. Any other is made once, as a provider of the root module would be. */
export async function bindShared(
  enhancers: CheckedEnhancers,
  modules: ModulesContainer,
): Promise<SharedBindings> {
  const bind = async (enhancer: object): Promise<Binding> => {
    if (typeof enhancer !== 'function') return { instance: enhancer };
    const provided = providersOf(enhancer as Type, modules)[0];
    if (provided) return provided;
    refuseScoped(enhancer as Type, modules);
    const root = rootModule(modules).getProviderByKey<ModuleRef>(ModuleRef).instance;
    return { instance: await root.create<object>(enhancer as Type) };
  };
  const bindAll = (all: object[] = []): Promise<Binding[]> => Promise.all(all.map(bind));
  return {
    guards: await bindAll(enhancers.guards),
    interceptors: await bindAll(enhancers.interceptors),
    pipes: await bindAll(enhancers.pipes),
    filters: await bindAll(enhancers.filters),
  };
}

function providersOf(token: InjectionToken, modules: ModulesContainer): Provided[] {
  return [...modules.values()].flatMap((module) => {
    const wrapper = module.providers.get(token);
    return wrapper ? [{ module, wrapper }] : [];
  });
}

/** One instance would carry its state from one message to the next. */
function refuseScoped(type: Type, modules: ModulesContainer): void {
  const read = <T>(key: string): T[] => Reflect.getMetadata(key, type) ?? [];
  const tokens = [
    ...read<InjectionToken>(PARAMTYPES_METADATA),
    ...read<{ param: InjectionToken }>(SELF_DECLARED_DEPS_METADATA).map(({ param }) => param),
    ...read<{ type: InjectionToken }>(PROPERTY_DEPS_METADATA).map((property) => property.type),
  ];
  const needsRequest = tokens
    .flatMap((token) => providersOf(token, modules))
    .some(({ wrapper }) => !wrapper.isDependencyTreeStatic());
  if (!needsRequest && !Reflect.getMetadata(SCOPE_OPTIONS_METADATA, type)?.scope) return;
  throw invalidOption(
    `RedisMessagingModule: ${type.name}, in "enhancers", is scoped or injects something request-scoped. Add it to a module's providers.`,
  );
}
