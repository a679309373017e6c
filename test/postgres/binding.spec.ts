import { expect } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { RedisMessagingHealth } from 'nestjs-redis-messaging';
import { Outbox } from 'nestjs-redis-messaging/postgres';
import { TestMessaging } from 'nestjs-redis-messaging/testing';
import { streamHandler } from '../support/handlers.js';
import { capturingLogger } from '../support/logs.js';
import { payloadsIn, sharedPostgres } from '../support/postgres.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const databaseOf = sharedPostgres();
const scenario = scenarios();
const REFUSED = /are for another Redis.*own "schema".*movedFrom/;

async function setUp(t) {
  const db = databaseOf(t);
  const [first, second] = await Promise.all([t.server(), t.server()]);
  const clientOf = ({ url }) => t.client(url).on('error', () => {});
  return {
    db,
    first,
    second,
    clientOf,
    boot: ({ url }, options = {}, redis = {}) =>
      db.boot([], options, { connection: url, ...redis }),
    add: (app, payload) => db.transaction((tx) => app.outbox.add(tx, t.stream, payload)),
    payloadsAt: (server) => payloadsIn({ redis: clientOf(server) }, t.stream),
  };
}

scenario.ownServer('O5: an app with another Redis or database is refused', async (t) => {
  const { db, first, second, clientOf, boot, add, payloadsAt } = await setUp(t);
  const shop = await boot(first, { relay: false });
  await add(shop, 1);
  await shop.close();
  // An empty Redis of the first app's makes no difference.
  await clientOf(first).flushall();
  for (const other of [second, { url: `${first.url}/1` }]) {
    for (const relay of [true, false])
      await expect(boot(other, { relay })).rejects.toThrow(REFUSED);
    expect(await clientOf(other).dbsize()).toBe(0);
  }

  await boot(second, { schema: `${db.schema}_bank` });
  await boot(first);
  await db.relayed();
  expect([await payloadsAt(first), await payloadsAt(second)]).toEqual([[1], []]);
});

scenario.ownServer('O5: of two apps that boot together, one is refused', async (t) => {
  const { first, second, boot } = await setUp(t);
  const boots = await Promise.allSettled([first, second, first, second].map((each) => boot(each)));
  expect(boots.map(({ status }) => status[0]).join('')).toMatch(/^(frfr|rfrf)$/);
});

scenario.ownServer('O5: another Redis under the same address is refused', async (t) => {
  const { first, second, boot } = await setUp(t);
  const proxy = await t.proxy(first);
  await (await boot(proxy)).close();
  // Even with no row waiting, and with the first Redis down since before the second started.
  await first.kill();
  await second.restart();
  proxy.redirect(second.port);
  await expect(boot(proxy, {}, { bootTimeout: 10_000 })).rejects.toThrow(REFUSED);
});

scenario.ownServer('O5: one Redis can have two addresses, and two databases', async (t) => {
  const { db, first, boot, add, payloadsAt } = await setUp(t);
  await add(await boot(first, { relay: false }), 1);
  await boot(first, { schema: `${db.schema}_bank` });
  await boot(await t.proxy(first));
  await db.relayed();
  expect(await payloadsAt(first)).toEqual([1]);
});

scenario.ownServer(
  'O5: rows that waited go to an empty Redis only if the app knows it',
  async (t) => {
    const { db, first, boot, add, payloadsAt } = await setUp(t);
    const stopped = await boot(first, { relay: false });
    await first.kill();
    await add(stopped, 1);
    await stopped.close();
    await first.restart();
    // Another app's Redis could have the same address.
    const [, movedFrom] = /movedFrom: '(.*)'/.exec(
      await boot(first, {}, { bootTimeout: 2000 }).catch(String),
    );
    const running = await boot(first, { movedFrom });
    await db.relayed();
    expect(await payloadsAt(first)).toEqual([1]);

    await first.restart();
    await add(running, 2);
    await db.relayed();
    expect(await payloadsAt(first)).toEqual([2]);
    expect(running.eventsOf('error')).toEqual([]);
  },
);

scenario.ownServer(
  'O5: a Redis that restarts empty needs no step while one process stays up',
  async (t) => {
    const { db, first, boot, add, payloadsAt } = await setUp(t);
    await boot(first, { relay: false });
    await first.restart();
    await add(await boot(first), 1);
    await db.relayed();
    expect(await payloadsAt(first)).toEqual([1]);
  },
);

scenario.ownServer('O5: a flush and then a failover change nothing', async (t) => {
  const { db, first, second, clientOf, boot, add, payloadsAt } = await setUp(t);
  const [primary, replica] = [clientOf(first), clientOf(second)];
  await primary.config('SET', 'repl-diskless-sync-delay', 0);
  await replica.replicaof(first.host, first.port);
  await until(async () => /master_link_status:up/.test(await replica.info()));
  const stopped = await boot(first, { relay: false });
  await add(stopped, 1);
  await stopped.close();
  await primary.flushall();
  await until(async () => (await replica.dbsize()) === 0);
  await first.kill();
  await replica.replicaof('NO', 'ONE');

  await boot(second);
  await db.relayed();
  expect(await payloadsAt(second)).toEqual([1]);
});

scenario.ownServer(
  "O5: an ACL that lacks the token's key stops the boot, and names it",
  async (t) => {
    const { first, clientOf, boot } = await setUp(t);
    await clientOf(first).acl(
      'SETUSER',
      'shop',
      'on',
      '>pw',
      '~redis-messaging:timetable',
      '+@all',
    );
    await expect(boot({ url: first.url.replace('//', '//shop:pw@') })).rejects.toThrow(
      '"redis-messaging:outboxes"',
    );
  },
);

scenario.ownServer("O5: an earlier module's boot hook can write under a new address", async (t) => {
  const { db, first, boot, payloadsAt } = await setUp(t);
  await (await boot(first)).close();
  const useFactory = (outbox) => ({
    onModuleInit: () => db.transaction((tx) => outbox.add(tx, t.stream, 1)),
  });
  const providers = [{ provide: 'seed', inject: [Outbox], useFactory }];
  const seeding = { module: class Seeding {}, global: true, providers };
  const { url } = await t.proxy(first);
  await t.bootModule({ imports: [seeding, t.module({ connection: url }), db.module()] });
  await db.relayed();
  expect(await payloadsAt(first)).toEqual([1]);
});

scenario.ownServer(
  'O5: a relay in the middle of a backlog claims no more after a move',
  async (t) => {
    const { db, first, second, clientOf, boot, payloadsAt } = await setUp(t);
    const old = await boot(first);
    await clientOf(first).client('PAUSE', 30_000, 'WRITE');
    // Each of these is a batch.
    const large = ['a', 'b', 'c'].map((letter) => letter.repeat(400_000));
    await db.transaction((tx) =>
      Promise.all(large.map((each) => old.outbox.add(tx, t.stream, each))),
    );
    const claimed = `SELECT FROM ${db.schema}.outbox_relay WHERE sender IS NOT NULL`;
    await until(async () => (await db.pool.query(claimed)).rowCount);
    await boot(second, { movedFrom: `${first.host}:${first.port}/0`, relay: false });
    await clientOf(first).client('UNPAUSE');
    await until(() => old.eventsOf('warning').some(({ message }) => /has moved/.test(message)));
    await until(async () => (await db.count('outbox')) < 3);
    await old.close();

    await boot(second);
    await db.relayed();
    const initialsAt = async (server) => (await payloadsAt(server)).map(([initial]) => initial);
    expect([await initialsAt(first), await initialsAt(second)]).toEqual([['a'], ['b', 'c']]);
  },
);

scenario.ownServer(
  'a relay that can use no channel leaves publications to one that can',
  async (t) => {
    const { db, first, boot, add } = await setUp(t);
    const server = { url: `${first.url}/1` };
    const writer = await boot(server, { relay: false }, { channelPrefix: '' });
    const heard = t.collect(writer.pubsub.observe(t.channel));
    await db.transaction((tx) => writer.outbox.publish(tx, t.channel, 'news'));
    await add(writer, 1);
    await boot(server);
    await until(async () => (await db.count('outbox')) === 1);

    await boot(server, {}, { channelPrefix: '' });
    await until(() => heard.length === 1);
  },
);

scenario.ownServer('O5: a promoted replica is the same Redis, under any address', async (t) => {
  const { db, first, second, clientOf, boot, add, payloadsAt } = await setUp(t);
  const stopped = await boot(first, { relay: false });
  await add(stopped, 1);
  await stopped.close();
  const replica = clientOf(second);
  await clientOf(first).config('SET', 'repl-diskless-sync-delay', 0);
  await replica.replicaof(first.host, first.port);
  await until(async () => /master_link_status:up/.test(await replica.info()));
  await first.kill();
  await replica.replicaof('NO', 'ONE');

  await boot(second);
  await db.relayed();
  expect(await payloadsAt(second)).toEqual([1]);
});

scenario.ownServer('O5: while Redis is down, only a known address may write', async (t) => {
  const { db, first, second, boot, add, payloadsAt, clientOf } = await setUp(t);
  await Promise.all([first.kill(), second.kill()]);
  const shop = await boot(first, {}, { bootTimeout: 0 });
  await add(shop, 1);
  const bank = await boot(second, { inboxMaxAge: '1s' }, { bootTimeout: 0 });
  await expect(add(bank, 2)).rejects.toThrow('has to answer once');
  await db.pool.query(
    `INSERT INTO ${db.schema}.inbox VALUES ('old', '', NULL, now() - interval '1 day')`,
  );

  await second.restart();
  const health = async () => (await bank.nest.get(RedisMessagingHealth).check('redis')).redis;
  await until(async () => REFUSED.test((await health()).message));
  const { outbox } = bank.admin;
  for (const call of [() => add(bank, 2), () => outbox.stats(), () => outbox.resend()])
    await expect(call()).rejects.toThrow(REFUSED);
  const failures = [];
  await bank.streams.consume('sales', { group: 'books' }, (_, ctx) =>
    db.transaction((tx) => bank.inbox.once(tx, ctx, 'a', () => 1)).catch((e) => failures.push(e)),
  );
  await bank.streams.add('sales', 1);
  expect((await until(() => failures[0])).message).toMatch(REFUSED);

  await first.restart();
  await db.relayed();
  expect([await payloadsAt(first), await clientOf(second).exists(t.stream)]).toEqual([[1], 0]);
  expect([await db.count('inbox'), bank.eventsOf('error').length]).toEqual([1, 1]);
});

scenario.ownServer('O5: movedFrom sends every row to the new Redis from then on', async (t) => {
  const { db, first, second, boot, add, payloadsAt } = await setUp(t);
  const old = await boot(first);
  const [, movedFrom] = /movedFrom: '(.*)'/.exec(await boot(second).catch(String));
  const moved = await boot(second, { movedFrom, relay: false });
  await add(moved, 1);
  await add(old, 2);
  await until(() => old.eventsOf('warning').some(({ message }) => /has moved/.test(message)));
  await add(old, 3);

  await boot(second, { movedFrom });
  await db.relayed();
  expect([await payloadsAt(first), await payloadsAt(second)]).toEqual([[], [1, 2, 3]]);
  await expect(boot(first)).rejects.toThrow(REFUSED);
  await expect(boot(first, { movedFrom: second.url })).rejects.toThrow("as the boot's error gives");
});

scenario.ownServer('tests with a Redis each share the tables with a running app', async (t) => {
  const db = databaseOf(t);
  const real = await db.boot([], { relay: false });
  await db.transaction((tx) => real.outbox.add(tx, t.stream, 'real'));
  const run = async (payload) => {
    const messaging = await TestMessaging.start();
    t.defer(() => messaging.stop());
    const handler = streamHandler(t.stream, { group: 'billing' });
    const imports = [t.module(), db.module()];
    const builder = Test.createTestingModule({ imports, providers: [handler] });
    const app = await t.start(await messaging.attach(builder).setLogger(capturingLogger).compile());
    await db.transaction((tx) => app.nest.get(Outbox).add(tx, t.stream, payload));
    await messaging.settled({ timeout: '15s' });
    return handler.payloads;
  };
  expect(await Promise.all([run(1), run(2)])).toEqual([[1], [2]]);
  expect(await real.admin.outbox.stats()).toMatchObject({ backlog: 1 });
});
