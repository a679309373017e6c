import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { RedisMessagingModule, StreamHandler } from 'nestjs-redis-messaging';
import { Inbox, Outbox, RedisMessagingPostgresModule } from 'nestjs-redis-messaging/postgres';
import { firstValueFrom, ReplaySubject, timeout } from 'rxjs';

// An import would need @types/pg, which this app goes without.
const { Client } = createRequire(resolve('package.json'))('pg');

@Injectable()
class Invoices {
  readonly received = new ReplaySubject<unknown>();

  constructor(
    readonly outbox: Outbox,
    readonly inbox: Inbox,
  ) {}

  @StreamHandler('invoices', { group: 'ledger' })
  book(invoice: unknown): void {
    this.received.next(invoice);
  }
}

@Module({
  imports: [
    RedisMessagingModule.forRoot({ connection: process.env.REDIS_URL }),
    RedisMessagingPostgresModule.forRoot({ connection: process.env.DATABASE_URL }),
  ],
  providers: [Invoices],
})
class BillingModule {}

async function bootstrap(): Promise<void> {
  const app = await NestFactory.createApplicationContext(BillingModule);
  const { outbox, received } = app.get(Invoices);
  const client = new Client({ connectionString: process.env.DATABASE_URL });
  await client.connect();
  await client.query('BEGIN');
  await outbox.add(client, 'invoices', { total: 7 });
  await client.query('COMMIT');
  assert.deepEqual(await firstValueFrom(received.pipe(timeout(10_000))), { total: 7 });
  await Promise.all([client.end(), app.close()]);
  console.log('Every check passed.');
}

void bootstrap();
