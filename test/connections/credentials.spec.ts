import { AsyncLocalStorage } from 'node:async_hooks';
import { inspect } from 'node:util';
import { expect } from '@jest/globals';
import { broadcastHandler } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

const TOKEN = 'token-0123456789';

/** Gives the user "app" this one password, and drops its sockets. */
async function setPassword(admins, password) {
  for (const admin of admins) {
    await admin.acl('SETUSER', 'app', 'reset', 'on', `>${password}`, '~*', '&*', '+@all');
  }
  for (const admin of admins) await admin.client('KILL', 'USER', 'app');
}

/** `use` turns `credentials` into module options. A socket that leaves them out is refused its commands. */
async function expectToFollowRotation(t, servers, use) {
  const admins = servers.map(({ url }) => t.client(url));
  let password = `${TOKEN}-0`;
  await setPassword(admins, password);
  for (const admin of admins)
    await admin.acl(
      'SETUSER',
      'default',
      '-@scripting',
      '-@stream',
      '-subscribe',
      '-cluster|slots',
    );

  const [handler, news] = [t.handler(), broadcastHandler(t.channel)];
  const app = await t.boot(
    [handler, news],
    use(async () => ({ username: 'app', password })),
  );
  password = `${TOKEN}-1`;
  await setPassword(admins, password);

  const streams = ['a', 'b', 'c', t.stream];
  await Promise.all(streams.map((stream) => app.streams.add(stream, 'after')));
  await until(() => handler.payloads.includes('after'));
  await until(async () => {
    await app.pubsub.publish(t.channel, 1).catch(() => undefined);
    return news.calls.length > 0;
  });
  expect(inspect([app.events, t.logs], { depth: 9 })).not.toContain(TOKEN);
}

scenario.ownServer('a password rotates on a single server and a pubsubConnection', async (t) => {
  const [main, pubsub] = [await t.server(), await t.server()];
  await expectToFollowRotation(t, [main, pubsub], (credentials) => ({
    connection: { url: main.url, credentials },
    pubsubConnection: { host: pubsub.host, port: pubsub.port, credentials },
  }));
});

scenario.ownServer('a password rotates behind Sentinels', async (t) => {
  const group = await t.sentinel({ downAfter: 30_000 });
  await expectToFollowRotation(t, group.nodes, (credentials) => ({
    connection: { ...group.connection, credentials },
  }));
});

scenario.ownServer('a password rotates on a Cluster', async (t) => {
  const cluster = await t.cluster({ nodeTimeout: 30_000 });
  await expectToFollowRotation(t, cluster.nodes, (credentials) => ({
    connection: { ...cluster.connection, credentials },
  }));
});

for (const [name, [fail, cause]] of Object.entries({
  rejects: [() => Promise.reject(new Error(`x${TOKEN}x expired`)), /failed: x\*\*\*x expired/],
  throws: [() => JSON.parse(`${TOKEN}-next`), /failed: SyntaxError$/],
  'rejects with nothing': [() => Promise.reject(undefined), /failed: unknown error/],
  hangs: [() => new Promise(() => undefined), /has not answered in 500 ms/],
  'returns the bare token': [() => TOKEN, /must return \{ username, password \}/],
  'returns bytes': [() => ({ password: Buffer.from(TOKEN) }), /"password" that is not text/],
})) {
  scenario.ownServer(
    `credentials that ${name} is an outage with a cause, and is tried again`,
    async (t) => {
      const { host, port, url } = await t.server();
      const admin = t.client(url);
      await setPassword([admin], TOKEN);
      let isBroken = false;
      const credentials = () => (isBroken ? fail() : { password: TOKEN });
      const connection = { url: `redis://app@${host}:${port}`, credentials, connectTimeout: 500 };
      const app = await t.boot([], { connection, sendTimeout: '2s' });

      isBroken = true;
      await setPassword([admin], TOKEN);
      await until(() => app.eventsOf('connection').length > 0);
      const error = await app.streams.add(t.stream, 1).catch((thrown) => thrown);
      expect(error.outcome).toBe('not-sent');
      expect(/\((.*)\)/.exec(error.message)[1]).toMatch(cause);

      isBroken = false;
      await until(() => app.eventsOf('connection').at(-1).status === 'restored');
      await app.streams.add(t.stream, 2);
      expect(inspect([error, app.events, t.logs], { depth: 9 })).not.toContain('token-');
    },
  );
}

scenario.ownServer(
  'the boot tries credentials again, and names them if they never work',
  async (t) => {
    const { url } = await t.server({ args: ['--requirepass', TOKEN] });
    const answers = [
      () => Promise.reject(new Error('the certificate of the vault is not ready')),
      () => ({ password: 'stale' }),
    ];
    const credentials = () => answers.shift()?.() ?? { password: TOKEN };
    await t.boot([], { connection: { url, credentials } });

    for (const credentials of [() => new Promise(() => undefined), () => ({ password: 'stale' })]) {
      await expect(
        t.boot([], { connection: { url, credentials }, bootTimeout: 1000 }),
      ).rejects.toThrow(/(has not answered|WRONGPASS).*Check "credentials" in "connection"/);
    }
  },
);

scenario.ownServer("credentials run in no caller's context", async (t) => {
  const { url } = await t.server({ args: ['--requirepass', TOKEN] });
  const request = new AsyncLocalStorage();
  const seen = [];
  const credentials = () => (seen.push(request.getStore()), { password: TOKEN });
  const app = await t.boot([], { connection: { url, credentials } });
  request.run('ada', () => t.collect(app.pubsub.observe(t.channel)));
  await until(() => seen.length === 2);
  expect(seen).toEqual([undefined, undefined]);
});
