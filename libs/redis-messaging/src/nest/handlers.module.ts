import {
  Module,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { boot } from './internals.js';
import { lifecyclesIn } from './lifecycle.js';

/** Its boot hook runs after every other provider's, and its shutdown hooks before theirs. */
@Module({})
export class HandlersModule
  implements OnApplicationBootstrap, OnModuleDestroy, OnApplicationShutdown
{
  constructor(private readonly modules: ModulesContainer) {
    boot('last', HandlersModule, modules);
  }

  async onApplicationBootstrap(): Promise<void> {
    for (const lifecycle of lifecyclesIn(this.modules)) await lifecycle.startHandlers();
  }

  async onModuleDestroy(): Promise<void> {
    await Promise.all(lifecyclesIn(this.modules).map((each) => each.stopHandlers()));
  }

  async onApplicationShutdown(): Promise<void> {
    await Promise.all(lifecyclesIn(this.modules).map((each) => each.stopBroadcasts()));
  }
}
