import 'reflect-metadata';
import { type INestApplicationContext, Module, type Provider } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { RedisMessagingModule } from 'nestjs-redis-messaging';
import type { Setup } from './contender.js';

const KEY = '01'.repeat(32);

export function boot(
  { host, port, settings: { replicas, isEncrypted } }: Setup,
  providers: Provider[] = [],
): Promise<INestApplicationContext> {
  const encryption = isEncrypted ? { current: '2027', keys: { '2027': KEY } } : undefined;
  @Module({
    imports: [RedisMessagingModule.forRoot({ connection: { host, port }, replicas, encryption })],
    providers,
  })
  class AppModule {}
  // Every boot would warn that this throwaway server has no AOF.
  return NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
}
