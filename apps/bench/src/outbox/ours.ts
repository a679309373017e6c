import 'reflect-metadata';
import { type INestApplicationContext, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { RedisMessagingModule, RedisStreams } from 'nestjs-redis-messaging';
import { Outbox, RedisMessagingPostgresModule } from 'nestjs-redis-messaging/postgres';
import { type Closable, GROUP } from '../contenders/contender.js';
import type { Servers, Writer } from './side.js';

export const COLUMNS = 'prefix, kind, target, is_prefixed';

function boot(
  { host, port }: Servers,
  connection: string | object,
  schema: string,
  relay: boolean,
): Promise<INestApplicationContext> {
  @Module({
    imports: [
      RedisMessagingModule.forRoot({ connection: { host, port } }),
      RedisMessagingPostgresModule.forRoot({ connection, schema, relay }),
    ],
  })
  class AppModule {}
  return NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
}

function writerOf(app: INestApplicationContext, name: string): Writer {
  const outbox = app.get(Outbox);
  return { add: (tx, order) => outbox.add(tx, name, order), close: () => app.close() };
}

export async function writer(servers: Servers, name: string): Promise<Writer> {
  return writerOf(await boot(servers, servers.postgresUrl, name, false), name);
}

export function relay(servers: Servers, name: string): Promise<Closable> {
  return boot(servers, servers.postgresUrl, name, true);
}

/** One process that adds, relays and handles. It uses the servers' pool, where its queries can be counted. */
export async function wholeApp(
  servers: Servers,
  name: string,
  handle: () => void,
): Promise<Writer> {
  const app = await boot(servers, servers.pool, name, true);
  await app.get(RedisStreams).consume(name, { group: GROUP }, handle);
  return writerOf(app, name);
}
