import { expect, jest } from '@jest/globals';
import { startCli } from '../support/cli.js';
import { payloadsIn, sharedPostgres } from '../support/postgres.js';
import { scenarios } from '../support/suite.js';

jest.setTimeout(90_000);

const databaseOf = sharedPostgres();
const scenario = scenarios();

scenario.ownServer('rows that are set aside are shown, discarded and sent again', async (t) => {
  const db = databaseOf(t);
  const [{ url }, other] = await Promise.all([t.server(), t.server()]);
  const redis = t.client(url);
  const { outbox } = await db.boot([], {}, { connection: url });
  await redis.set('orders', 'not a stream');
  await db.transaction((tx) => Promise.all([1, 2, 3].map((n) => outbox.add(tx, 'orders', n))));
  await db.relayed();
  await redis.del('orders');
  const env = { REDIS_URL: url, REDIS_MESSAGING_POSTGRES_URL: db.server.url };
  const cli = (...args) => startCli([...args, '--schema', db.schema], env).ended;

  const [status, list, unasked, elsewhere] = await Promise.all([
    cli('status'),
    cli('outbox', 'list', '--json'),
    cli('outbox', 'resend'),
    cli('outbox', 'resend', '--yes', '--url', other.url),
  ]);
  expect(status.stdout).toContain('Outbox: 0 waiting, 3 set aside, 0 held behind them.');
  expect(unasked).toMatchObject({ code: 4, stderr: expect.stringContaining('would send 3 row') });
  expect(elsewhere).toMatchObject({ code: 2, stderr: expect.stringContaining('is for the Redis') });

  const [first] = JSON.parse(list.stdout).rows;
  const [partlyMissing, missing] = await Promise.all([
    cli('outbox', 'discard', first.id, '9998', '9999'),
    cli('outbox', 'discard', '9999'),
  ]);
  expect(partlyMissing).toMatchObject({ code: 4, stderr: expect.stringContaining('delete 1 row') });
  expect(missing).toMatchObject({ code: 1, stderr: expect.stringContaining('delete 0 row') });
  expect((await cli('outbox', 'discard', first.id, '--yes')).stdout).toBe('Discarded 1 row.\n');
  expect((await cli('outbox', 'resend', '--yes')).stdout).toContain('Put 2 rows back');
  await db.relayed();
  expect(await payloadsIn({ redis }, 'orders')).toEqual([2, 3]);
});
