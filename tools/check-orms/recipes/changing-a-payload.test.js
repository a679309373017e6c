import 'reflect-metadata';
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { NestFactory } from '@nestjs/core';
import { startRedis } from '../../../build/check-orms/tools/redis/index.js';
import { range, until } from '../support/app.js';
import { RedisMessagingAdmin, RedisMessagingModule, RedisStreams } from '../support/library.js';
import { compileRecipe } from '../support/recipe.js';

void test('old and new processes book every payment once, in order', async (t) => {
  const redis = await startRedis();
  const apps = [];
  t.after(() => Promise.all(apps.map((app) => app.close())).then(() => redis.stop()));
  const load = compileRecipe('changing-a-payload', redis.url);
  const versions = [await load('before'), await load('after')];
  const log = t.mock.method(console, 'log', () => undefined);
  for (const { Ledger } of versions) {
    const imports = [RedisMessagingModule.forRoot({ connection: redis.url })];
    apps.push(
      await NestFactory.createApplicationContext(
        { module: class App {}, imports, providers: [Ledger] },
        { logger: false },
      ),
    );
  }

  const [old, young] = apps.map((app) => app.get(RedisStreams));
  const sends = [
    (account, cents) => old.add('payments', { account, amount: cents / 100 }, { key: account }),
    (account, cents) => old.add(versions[0].Payments.types.paid, { account, amount: cents / 100 }),
    (account, cents) => young.add(versions[1].Payments.types.paidV2, { account, cents }),
  ];
  const accounts = range(20).map(String);
  for (const cents of range(9))
    await Promise.all(accounts.map((account) => sends[cents % 3](account, cents)));
  await until(() => log.mock.callCount() >= 9 * accounts.length);

  const booked = log.mock.calls.map((call) => call.arguments);
  for (const account of accounts)
    assert.deepEqual(
      booked.filter(([each]) => each === account).map(([, cents]) => cents),
      range(9),
    );
  assert.deepEqual(await apps[0].get(RedisMessagingAdmin).deadLetters('payments'), []);
});
