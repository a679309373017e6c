import { expect } from '@jest/globals';
import { defineChannel } from 'nestjs-redis-messaging';
import { askFor } from '../dashboard/http.js';
import { serveDashboard } from '../dashboard/serve.js';
import { startCli } from '../support/cli.js';
import { broadcastHandler } from '../support/handlers.js';
import { sharedPostgres } from '../support/postgres.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const databaseOf = sharedPostgres();
const scenario = scenarios();

const WHY = /channels belong to no database.*database 1.*"channelPrefix"/;
const REFUSED = { code: 'INVALID_OPTION', message: expect.stringMatching(WHY) };

/** The URL of a database of this file's server. */
const database = (t, number) => `${t.connection}/${number}`;

scenario.ownServer('on database 1, every use of a channel needs channelPrefix', async (t) => {
  const options = { connection: database(t, 1), prefix: 'shop:' };
  await expect(t.boot([broadcastHandler(t.channel)], options)).rejects.toMatchObject(REFUSED);
  const handler = t.handler();
  const { app, url } = await serveDashboard(t, [handler], { module: options });
  const { pubsub, admin, streams } = app;

  for (const use of [
    () => pubsub.publish(t.channel, 1),
    () => pubsub.publish(defineChannel(t.channel, { prefix: false }), 1),
    () => pubsub.observe(t.channel),
    () => pubsub.observePattern('*'),
    () => pubsub.watch(t.channel, () => 1),
    () => admin.channels(),
  ]) {
    await expect((async () => use())()).rejects.toMatchObject(REFUSED);
  }
  for (const path of ['channels', 'tail?pattern=*'])
    expect((await askFor(url, path)).text).toContain('channelPrefix');
  await streams.add(t.stream, 'order');
  await until(() => handler.calls.length === 1);
});

scenario.ownServer('channelPrefix keeps apps on two databases apart', async (t) => {
  const open = defineChannel(`${t.id}-open`, { prefix: false });
  const boot = async (options) => {
    const handlers = [broadcastHandler(t.channel), broadcastHandler(open)];
    return { app: await t.boot(handlers, { prefix: `${t.id}:`, ...options }), handlers };
  };
  const live = await boot({ connection: database(t, 0) });
  const staging = await boot({ connection: database(t, 1), channelPrefix: `${t.id}-staging:` });
  const joined = await boot({ connection: database(t, 2), channelPrefix: `${t.id}:` });

  await live.app.pubsub.publish(t.channel, 'live');
  await staging.app.pubsub.publish(t.channel, 'staging');
  await staging.app.pubsub.publish(open, 'all');
  const all = [live, staging, joined];
  await until(() => all.every(({ handlers }) => handlers[1].calls.length === 1));
  expect(all.map(({ handlers }) => handlers[0].payloads)).toEqual([
    ['live'],
    ['staging'],
    ['live'],
  ]);
  expect(staging.handlers[0].calls[0].ctx.channel).toBe(t.channel);
  expect(await staging.app.admin.channels()).toEqual([{ name: t.channel, subscribers: 1 }]);
});

scenario.ownServer("an empty channelPrefix leaves the keys' prefix off channels", async (t) => {
  const handler = broadcastHandler(t.channel);
  await t.boot([handler], { connection: database(t, 1), prefix: 'shop:', channelPrefix: '' });

  expect(await t.redis.publish(t.channel, '1')).toBe(1);
});

scenario.ownServer("the outbox's publish needs channelPrefix at once, and uses it", async (t) => {
  const [db, connection] = [databaseOf(t), database(t, 1)];
  const publishFrom = ({ outbox }) => db.transaction((tx) => outbox.publish(tx, t.channel, 1));
  await expect(
    publishFrom(await db.boot([], { relay: false }, { connection })),
  ).rejects.toMatchObject(REFUSED);
  expect(await db.count('outbox')).toBe(0);

  const handler = broadcastHandler(t.channel);
  await publishFrom(await db.boot([handler], {}, { connection, channelPrefix: 'staging:' }));
  await until(() => handler.calls.length === 1);
});

scenario.ownServer("it is pubsubConnection's database that counts", async (t) => {
  const boot = (keys, channels) =>
    t.boot([broadcastHandler(t.channel)], {
      connection: database(t, keys),
      pubsubConnection: database(t, channels),
    });

  await expect(boot(0, 1)).rejects.toThrow('"pubsubConnection" has database 1');
  await boot(1, 0);
});

scenario.ownServer(
  'the command line takes --channel-prefix, and needs it only for channels',
  async (t) => {
    const connection = database(t, 3);
    const handler = broadcastHandler(t.channel);
    await t.boot([t.handler(), handler], { connection, channelPrefix: 'staging:' });
    const run = (...args) => startCli(args, { REDIS_URL: connection }).ended;

    const [status, refused] = await Promise.all([
      run('status'),
      run('publish', t.channel, '1'),
      run('publish', t.channel, '2', '--channel-prefix', 'staging:'),
    ]);
    expect(status).toMatchObject({ code: 0, stdout: expect.stringContaining(t.stream) });
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('--channel-prefix') });
    await until(() => handler.calls.length > 0);
    expect(handler.payloads).toEqual([2]);
  },
);
