import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { RedisMessagingAdmin } from '../../../libs/redis-messaging/src/admin/redis-messaging-admin.js';
import { RedisMessagingModule } from '../../../libs/redis-messaging/src/nest/redis-messaging.module.js';
import { RedisMessagingPostgresModule } from '../../../libs/redis-messaging/src/postgres/index.js';
import { Kind, LedgerWriter } from '../ledger.js';
import { LEASE, WAIT_TIMEOUT_MS, SEND_TIMEOUT, SHUTDOWN_TIMEOUT } from '../timings.js';
import { WORKLOADS } from '../workloads/index.js';
import { Orders } from './orders.js';
import { Pacer } from './pacer.js';
import { Assignment } from './protocol.js';
import { Transactions } from './transactions.js';

const PULSE = 50;

const assignment = JSON.parse(process.argv[2]!) as Assignment;
const ledger = new LedgerWriter(assignment.ledger);

@Module({
  imports: [
    RedisMessagingModule.forRoot({
      connection: assignment.connection,
      encryption: assignment.encryption,
      lease: LEASE,
      bootTimeout: WAIT_TIMEOUT_MS,
      sendTimeout: SEND_TIMEOUT,
      shutdownTimeout: SHUTDOWN_TIMEOUT,
      retention: Object.fromEntries(
        WORKLOADS.flatMap(({ retention }) => Object.entries(retention)),
      ),
    }),
    RedisMessagingPostgresModule.forRoot({ connection: assignment.databaseUrl }),
  ],
  providers: [
    { provide: Assignment, useValue: assignment },
    { provide: LedgerWriter, useValue: ledger },
    Orders,
    Transactions,
    ...(assignment.role === 'producer' ? [Pacer] : []),
    ...WORKLOADS.flatMap(({ providers }) => providers[assignment.role]),
  ],
})
class AppModule {}

// The suite is gone, so nobody else would end this process.
process.on('disconnect', () => process.exit(1));

const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error', 'warn'] });
app.enableShutdownHooks(['SIGTERM']);
app.get(RedisMessagingAdmin).events$.subscribe((event) => {
  if (event.type !== 'connection') return;
  ledger.write(event.status === 'lost' ? Kind.Disconnected : Kind.Reconnected);
});

let lastPulse = performance.now();
setInterval(() => {
  const gap = performance.now() - lastPulse;
  lastPulse += gap;
  if (gap > LEASE / 2) ledger.write(Kind.Stalled, { value: gap });
}, PULSE);
ledger.write(Kind.Ready);
