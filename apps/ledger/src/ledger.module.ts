import { Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { TypeOrmModule } from '@nestjs/typeorm';
import { RedisMessagingModule } from 'nestjs-redis-messaging';
import { RedisMessagingDashboardModule } from 'nestjs-redis-messaging/dashboard';
import { RedisMessagingPostgresModule } from 'nestjs-redis-messaging/postgres';
import { Account, Entry, Transfer } from './entities.js';
import { HealthController } from './health.controller.js';
import { LedgerController } from './ledger.controller.js';
import { OpeningBalances } from './opening-balances.js';
import { PostingHandler } from './posting.handler.js';
import { Transfers } from './transfers.js';

const { DATABASE_URL, REDIS_URL } = process.env;
// TypeORM would otherwise make its tables in whichever database pg finds by default.
if (!DATABASE_URL || !REDIS_URL) {
  throw new Error('Set DATABASE_URL and REDIS_URL, or use "npm run start:ledger".');
}

@Module({
  imports: [
    TypeOrmModule.forRoot({
      type: 'postgres',
      url: DATABASE_URL,
      entities: [Account, Transfer, Entry],
      // The sample's database is new at each start. In production, use migrations.
      synchronize: true,
    }),
    RedisMessagingModule.forRoot({
      connection: REDIS_URL,
      retention: { transfers: { maxAge: '7d' } },
      // Short, so that a retry shows at once. In production, leave it out.
      defaults: { backoff: '500ms' },
    }),
    // The same database as TypeORM's, since one transaction writes to the tables of both.
    RedisMessagingPostgresModule.forRoot({ connection: DATABASE_URL }),
    // The ledger listens only on loopback and has no login. Give your own app's dashboard a guard.
    RedisMessagingDashboardModule.forRoot({ path: 'dashboard', guards: 'none' }),
    TerminusModule,
  ],
  controllers: [LedgerController, HealthController],
  providers: [Transfers, PostingHandler, OpeningBalances],
})
export class LedgerModule {}
