import { expect } from '@jest/globals';
import { scenarios } from '../support/suite.js';
import { oneNodeCluster } from './servers.js';

const scenario = scenarios();

function failure(form) {
  return { code: 'BOOT_FAILED', message: expect.stringMatching(form) };
}

const without = (command) => [
  '--user',
  'default',
  'on',
  'nopass',
  '~*',
  '&*',
  '+@all',
  `-${command}`,
];
const removed = (command) => ['--rename-command', command, ''];

for (const [how, argsFor] of Object.entries({ 'an ACL rule': without, 'its removal': removed })) {
  for (const command of ['TIME', 'EVAL']) {
    scenario.ownServer(
      `${command} refused by ${how} stops the boot, but not on a pub/sub server`,
      async (t) => {
        const { url } = await t.server({ args: argsFor(command) });
        await expect(t.boot([], { connection: url })).rejects.toMatchObject(
          failure(`refuses ${command}`),
        );
        if (command === 'TIME') await t.boot([], { pubsubConnection: url });
      },
    );
  }

  scenario.ownServer(
    `WAIT refused by ${how} stops the boot only where "replicas" is set`,
    async (t) => {
      const { url } = await t.server({ args: argsFor('WAIT') });
      await expect(t.boot([], { connection: url, replicas: 1 })).rejects.toMatchObject(
        failure(/refuses WAIT.*"replicas"/),
      );
      await t.boot([], { connection: url });
      await t.boot([], { connection: url, replicas: 0 });
    },
  );
}

scenario('a refused CLUSTER SLOTS stops the boot', async (t) => {
  const { url } = await oneNodeCluster(t);
  await t.client(url).acl('SETUSER', 'default', '-cluster|slots');
  await expect(t.boot([], { connection: { cluster: [url] } })).rejects.toMatchObject(
    failure(/refuses CLUSTER SLOTS/),
  );
});

scenario.ownServer('a Cluster whose seed is a replica boots with "replicas"', async (t) => {
  const cluster = await t.cluster({ nodeTimeout: 30_000 });
  const connection = { cluster: [cluster.nodes.at(-1).url] };
  await (await t.boot([], { connection, replicas: 1 })).streams.add(t.stream, 1);
});

scenario.ownServer('a wrong pubsubConnection is named', async (t) => {
  const [locked, dead, open] = await Promise.all(
    [['--requirepass', 'secret'], [], []].map((args) => t.server({ args })),
  );
  await dead.kill();
  const replica = await t.server({ args: ['--replicaof', open.host, String(open.port)] });
  const wrong = [locked.url, dead.url, replica.url, `${open.url}/99`, { cluster: [open.url] }];
  for (const pubsubConnection of wrong) {
    await expect(t.boot([], { pubsubConnection, bootTimeout: '2s' })).rejects.toMatchObject(
      failure(/^(?!.*"connection").*"pubsubConnection"/),
    );
  }
});
