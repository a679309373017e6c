// `npm run check:orms`: the built outbox and inbox, with each ORM and behind PgBouncer.
import { readdirSync } from 'node:fs';
import { basename } from 'node:path';
import { after, describe } from 'node:test';
import { ormCases } from './orm-cases.js';
import { pgBouncerCases } from './pgbouncer-cases.js';
import { startServers } from './support/servers.js';

// Node 20 can't require() Nest, as that plugin does, while an import of Nest is still under way.
const { CLS_ADAPTERS, clsCases } = await import('./cls-cases.js');

const ORMS = readdirSync(new URL('orms', import.meta.url)).map((file) => basename(file, '.js'));
const servers = await startServers();

void describe('The outbox and the inbox', { timeout: 180_000 }, () => {
  after(() => servers.stop());
  for (const name of ORMS) {
    void describe(name, () => ormCases(servers, servers.postgres.url, name));
    void describe(`${name} behind PgBouncer`, () => ormCases(servers, servers.bouncer.url, name));
  }
  for (const name of Object.keys(CLS_ADAPTERS)) {
    void describe(`@nestjs-cls/transactional with ${name}`, () => clsCases(servers, name));
  }
  void describe('PgBouncer', () => pgBouncerCases(servers));
});
