import 'reflect-metadata';
import { type INestApplicationContext, Module, type Provider } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { RedisMessagingModule } from 'nestjs-redis-messaging';
import type { Setup } from './contender.js';

export function boot(
  { host, port, settings: { replicas } }: Setup,
  providers: Provider[] = [],
): Promise<INestApplicationContext> {
  @Module({
    imports: [RedisMessagingModule.forRoot({ connection: { host, port }, replicas })],
    providers,
  })
  class AppModule {}
  // Every boot would warn that this throwaway server has no AOF.
  return NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
}
