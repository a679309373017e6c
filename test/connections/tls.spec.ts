import { expect } from '@jest/globals';
import { certificateFor } from '../support/certificate.js';
import { startCli } from '../support/cli.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';
import { oneNodeCluster, tlsProxy } from './servers.js';

const scenario = scenarios();

const HOST = '127.0.0.1';

async function expectToWork(t, connection) {
  const handler = t.handler();
  const app = await t.boot([handler], { connection, bootTimeout: '5s' });
  await app.streams.add(t.stream, 'sealed');
  await until(() => handler.payloads.includes('sealed'));
}

scenario.ownServer('"?ssl=true" and its relatives send nothing in the clear', async (t) => {
  const server = await t.server({ args: ['--requirepass', 'secret'] });
  const url = `redis://:secret@${HOST}:${server.port}`;
  for (const connection of [`${url}?ssl=true`, `${url}?TLS=True`, { url, ssl: true }]) {
    await expect(t.boot([], { connection, bootTimeout: 300 })).rejects.toMatchObject({
      code: 'BOOT_FAILED',
    });
  }
  await expectToWork(t, `${url}?ssl=false`);
});

scenario.ownServer('options beside a URL add to it', async (t) => {
  const certificate = await certificateFor(t, `IP:${HOST}`);
  const server = await t.server({ args: ['--requirepass', 'secret'] });
  const url = `rediss://:secret@${HOST}:${await tlsProxy(t, server, certificate)}`;
  await expectToWork(t, { url, tls: { ca: certificate.cert } });
  await expectToWork(t, { url, db: 1, tls: { rejectUnauthorized: 'false' } });
});

scenario.ownServer('a proxy that picks its certificate by name is sent the name', async (t) => {
  const certificate = await certificateFor(t, 'DNS:localhost');
  const port = await tlsProxy(t, await t.server(), certificate, 'localhost');
  await expectToWork(t, {
    url: `rediss://localhost:${port}?family=4`,
    tls: { ca: certificate.cert },
  });
});

async function clusterBehindProxy(t, certificate) {
  const node = await oneNodeCluster(t);
  const port = await tlsProxy(t, node, certificate, 'localhost');
  return {
    cluster: [`rediss://localhost:${port}?family=4`],
    options: {
      redisOptions: { tls: { ca: certificate.cert } },
      natMap: { [`${HOST}:${node.port}`]: { host: HOST, port } },
    },
  };
}

scenario("a Cluster node that announces an address gets the seed's name", async (t) => {
  await expectToWork(t, await clusterBehindProxy(t, await certificateFor(t, 'DNS:localhost')));
});

scenario("a Cluster node's certificate may be for its address, but for no other", async (t) => {
  for (const [name, isValid] of [
    [`IP:${HOST}`, true],
    ['DNS:other.test', false],
  ]) {
    const [seed, own] = [await certificateFor(t, 'DNS:localhost'), await certificateFor(t, name)];
    const node = await oneNodeCluster(t);
    const connection = {
      cluster: [`rediss://localhost:${await tlsProxy(t, node, seed)}?family=4`],
      options: {
        // Both are called "test", and OpenSSL tells them apart by their key ids.
        redisOptions: { tls: { ca: [seed.cert, own.cert] } },
        natMap: { [`${HOST}:${node.port}`]: { host: HOST, port: await tlsProxy(t, node, own) } },
      },
    };
    const app = await t.boot([], { connection, sendTimeout: '2s' });
    const added = app.streams.add(t.stream, 1);
    if (isValid) await added;
    else await expect(added).rejects.toThrow(/does not match certificate/);
  }
});

scenario.ownServer('"tls" beside "sentinels" covers the Sentinels and the primary', async (t) => {
  const certificate = await certificateFor(t, `IP:${HOST}`);
  const group = await t.sentinel();
  const natMap = {};
  for (const server of [...group.nodes, ...group.sentinels])
    natMap[`${HOST}:${server.port}`] = { host: HOST, port: await tlsProxy(t, server, certificate) };
  const sentinels = group.sentinels.map(({ port }) => natMap[`${HOST}:${port}`]);
  await expectToWork(t, { ...group.connection, sentinels, natMap, tls: { ca: certificate.cert } });
});

scenario.ownServer('the command line trusts the authority in --ca', async (t) => {
  const certificate = await certificateFor(t, `IP:${HOST}`);
  const server = await t.server();
  const address = `${HOST}:${await tlsProxy(t, server, certificate)}`;
  const add = (...args) => startCli(['add', t.stream, '1', ...args], {}).ended;
  const url = ['--url', `rediss://${address}`];

  expect(await add(...url)).toMatchObject({ code: 3, stderr: expect.stringContaining('--ca') });
  expect(await add(...url, '--ca', certificate.certFile)).toMatchObject({ code: 0 });
  expect(await add('--url', address, '--ca', certificate.certFile)).toMatchObject({ code: 0 });
  expect(await t.client(server.url).xlen(t.stream)).toBe(2);

  for (const [file, words] of [
    [`${certificate.certFile}.missing`, /--ca.*ENOENT/],
    [certificate.keyFile, /--ca needs a certificate/],
  ]) {
    const stderr = expect.stringMatching(words);
    expect(await add(...url, '--ca', file)).toMatchObject({ code: 2, stderr });
  }
});
