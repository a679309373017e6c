import { expect } from '@jest/globals';
import { breakableRedis } from '../support/breakable-redis.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const LIMIT = ['--maxmemory', '100mb'];
const EVICTION = ['--maxmemory-policy', 'allkeys-lru'];

for (const [name, [options, advice]] of Object.entries({
  'no AOF': [{}, [/^(?!.*evicts).*appendonly yes/]],
  eviction: [{ aof: true, args: [...LIMIT, ...EVICTION] }, [/allkeys-lru.*noeviction"\.$/]],
  'eviction and no AOF': [{ args: [...LIMIT, ...EVICTION] }, [/noeviction.*appendonly yes/]],
  'an eviction policy but no memory limit': [{ aof: true, args: EVICTION }, []],
  'a memory limit but no eviction': [{ aof: true, args: LIMIT }, []],
})) {
  scenario.ownServer(
    `a server with ${name} gets ${advice.length} warning(s) at boot`,
    async (t) => {
      const server = await t.server(options);
      // With handlers, a server that can evict stops the boot.
      const handlers = name.startsWith('eviction')
        ? []
        : [t.handler(), t.handler({ group: 'audit' })];
      const app = await t.boot(handlers, { connection: server.url });

      expect(app.eventsOf('warning').map(({ message }) => message)).toEqual(
        advice.map((form) => expect.stringMatching(form)),
      );
      expect(t.logged('warn', /can lose messages/)).toHaveLength(advice.length);
    },
  );
}

for (const [name, args] of Object.entries({
  'an ACL rule': ['--user', 'default', 'on', 'nopass', '~*', '&*', '+@all', '-info'],
  'removing the command': ['--rename-command', 'INFO', ''],
})) {
  scenario.ownServer(
    `a server that refuses INFO by ${name} works, with one warning of its eviction policy`,
    async (t) => {
      const server = await t.server({ args });
      const connection = server.url;
      // A process, so that what ioredis writes to the console shows too.
      const worker = await t.worker({
        module: { connection, bootTimeout: '3s', allowEviction: true },
      });
      const sender = await t.boot([], { connection });
      await sender.pubsub.publish(t.channel, 'news');
      expect(sender.eventsOf('warning')).toEqual([]);
      await sender.streams.add(t.stream, 'order');
      await sender.streams.add(t.stream, 'order');
      await until(() => worker.calls.length === 2);
      const consumer = await t.boot([t.handler()], { connection });

      expect(worker.output).toBe('');
      for (const app of [sender, consumer]) {
        expect(
          app.eventsOf('warning').filter(({ message }) => /evict/.test(message)),
        ).toMatchObject([
          { message: expect.stringMatching(/doesn't show its eviction policy.*allowEviction/) },
        ]);
      }
    },
  );
}

const FILL = `for _ = 1, ARGV[1] do redis.call('XADD', KEYS[1], '*', 'n', '1') end`;

scenario.ownServer(
  'a stream with no retention warns once, when it passes a million entries',
  async (t) => {
    const { server, redis } = await breakableRedis(t);
    await redis.eval(FILL, 1, t.stream, 999_999);
    const witness = `${t.id}-witness`;
    const warningsAfterAdd = async (retention) => {
      const app = await t.boot([], {
        connection: server.url,
        retention: { ...retention, '*-witness': { maxAge: 1 } },
      });
      // Streams are visited in the order of their first add.
      for (const stream of [t.stream, witness]) await app.streams.add(stream, 'order');
      await until(async () => (await redis.xlen(witness)) === 0);
      await app.close();
      return app.eventsOf('warning').filter(({ message }) => message.includes('million'));
    };

    expect(await warningsAfterAdd({})).toEqual([]);
    expect(await warningsAfterAdd({ [t.stream]: { maxAge: '7d' } })).toEqual([]);
    // A rule for dead letters alone limits nothing here, and makes the stream's visits frequent.
    expect(await warningsAfterAdd({ [t.stream]: { deadLetterMaxAge: '14d' } })).toHaveLength(1);
    expect(await warningsAfterAdd({})).toMatchObject([
      { message: expect.stringMatching(new RegExp(`"${t.stream}".*"retention"`)) },
    ]);
  },
);
