import { devNull } from 'node:os';
import type { INestApplicationContext } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { Engine } from '../engine.js';
import { type DiscoveredHandler, Discovery } from '../nest/discovery.js';
import { OPTIONS } from '../nest/redis-messaging.module.js';
import { checkModuleOptions } from '../options/module-options.js';

/** A compiled testing module, or an app. */
export type CompiledApp = Pick<INestApplicationContext, 'get'>;

/** An app's handlers, and an engine that has the app's options, if any, and never connects. */
export function openOffline(app: CompiledApp): { engine: Engine; handlers: DiscoveredHandler[] } {
  const modules = app.get(ModulesContainer, { strict: false });
  const hasOptions = [...modules.values()].some(({ providers }) => providers.has(OPTIONS));
  const options = hasOptions ? app.get<object>(OPTIONS, { strict: false }) : {};
  return {
    engine: new Engine(checkModuleOptions({ ...options, connection: { path: devNull } })),
    handlers: new Discovery().handlersIn([...modules.values()]),
  };
}
