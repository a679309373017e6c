import { NestFactory } from '@nestjs/core';
import { LedgerModule } from './ledger.module.js';

const app = await NestFactory.create(LedgerModule, {
  logger: ['fatal', 'error', 'warn'],
  // Otherwise a browser's idle connection holds up the shutdown.
  forceCloseConnections: true,
});
app.enableShutdownHooks();
await app.listen(process.env.PORT ?? 3000, '127.0.0.1');
// Only now, so that the handler's lines show and Nest's list of routes does not.
app.useLogger(['fatal', 'error', 'warn', 'log']);
process.send?.('ready');
