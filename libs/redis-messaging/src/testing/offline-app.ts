import type { INestApplicationContext } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { devNull } from 'node:os';
import { Engine, Handlers } from '../engine.js';
import { defineAll } from '../nest/definitions.js';
import { Discovery } from '../nest/discovery.js';
import { bindShared } from '../nest/enhancers/shared.js';
import { featuresIn } from '../nest/feature.module.js';
import { instancesIn } from '../nest/instances.js';
import { OPTIONS } from '../nest/redis-messaging.module.js';
import { checkModuleOptions } from '../options/module-options.js';

/** A compiled testing module, or an app. */
export type CompiledApp = Pick<INestApplicationContext, 'get'>;

/** The handlers of one of an app's instances, and an engine that has its options, if any, and never connects. */
export async function openOffline(
  app: CompiledApp,
  instance: string = '',
): Promise<Handlers & { engine: Engine }> {
  const container = app.get(ModulesContainer, { strict: false });
  const modules = [...container.values()];
  const hosts = new Map(instancesIn(modules));
  const options = hosts.get(instance)?.getProviderByKey<object>(OPTIONS).instance;
  const engine = new Engine({
    ...checkModuleOptions({ ...options, connection: { path: devNull } }),
    instance,
  });
  const { runtime } = engine;
  for (const each of featuresIn(modules))
    if (each.instance === instance) runtime.features.add(each.feature);
  const shared = await bindShared(runtime.settings.enhancers, container);
  return {
    engine,
    ...defineAll(runtime, new Discovery(instance, undefined, shared).handlersIn(modules)),
  };
}
