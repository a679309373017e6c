import { randomUUID } from 'node:crypto';
import {
  type DynamicModule,
  type FactoryProvider,
  Module,
  type ModuleMetadata,
} from '@nestjs/common';
import { callable } from '../options/checks.js';
import { checkFeatureOptions, Feature, FeatureOptions } from '../options/module-options.js';
import { instanceName, InstanceOption } from './instances.js';
import type { Module as ContainedModule } from './internals.js';
/** What one `forFeature` brings. */
export class FeatureSettings {
  constructor(
    readonly instance: string,
    readonly feature: Feature,
  ) {}
}

@Module({})
class RedisMessagingFeatureModule {}

/** The options of `RedisMessagingModule.forFeatureAsync`. */
export interface FeatureAsyncOptions extends Pick<ModuleMetadata, 'imports'>, InstanceOption {
  inject?: FactoryProvider['inject'];
  useFactory: FactoryProvider<FeatureOptions>['useFactory'];
}

export function featureModule({
  imports = [],
  inject = [],
  useFactory,
  instance,
}: FeatureAsyncOptions): DynamicModule {
  const where = 'RedisMessagingModule.forFeatureAsync';
  const make = callable(useFactory, `${where}: "useFactory"`);
  const own = instanceName(instance, `${where}: "instance"`);
  const settingsFrom = async (...injected: unknown[]): Promise<FeatureSettings> =>
    new FeatureSettings(own, checkFeatureOptions(await make(...injected)));
  return {
    module: RedisMessagingFeatureModule,
    imports,
    providers: [
      { provide: FeatureSettings, useFactory: settingsFrom, inject },
      // Nest may tell modules apart by a hash of their metadata, in which all factories here look alike.
      { provide: 'id', useValue: randomUUID() },
    ],
  };
}

export function featuresIn(modules: readonly ContainedModule[]): FeatureSettings[] {
  return modules.flatMap(
    ({ providers }) =>
      (providers.get(FeatureSettings)?.instance as FeatureSettings | undefined) ?? [],
  );
}
