import {
  Module,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { Lifecycle } from './lifecycle.js';
import { boot } from './modules.js';

/** Its boot hook runs after every other provider's, and its shutdown hooks before theirs. */
@Module({})
export class HandlersModule
  implements OnApplicationBootstrap, OnModuleDestroy, OnApplicationShutdown
{
  constructor(
    private readonly lifecycle: Lifecycle,
    modules: ModulesContainer,
  ) {
    boot('last', HandlersModule, modules);
  }

  onApplicationBootstrap(): Promise<void> {
    return this.lifecycle.startHandlers();
  }

  onModuleDestroy(): Promise<void> {
    return this.lifecycle.stopHandlers();
  }

  onApplicationShutdown(): Promise<void> {
    return this.lifecycle.stopBroadcasts();
  }
}
