import { once } from 'node:events';
import { type AddressInfo, connect, type Socket } from 'node:net';
import { createSecureContext, createServer } from 'node:tls';
import { freePort, type RedisServer } from '../../tools/redis/index.js';
import type { Certificate } from '../support/certificate.js';
import type { Scenario } from '../support/scenario.js';
import { until } from '../support/until.js';

/** Ends TLS in front of a server, and gives its port. With `onlyFor`, it has no certificate for other names. */
export async function tlsProxy(
  t: Scenario,
  target: Pick<RedisServer, 'host' | 'port'>,
  { cert, key }: Certificate,
  onlyFor?: string,
): Promise<number> {
  const context = createSecureContext({ cert, key });
  const proxy = createServer(
    onlyFor
      ? { SNICallback: (name, done) => done(null, name === onlyFor ? context : undefined) }
      : { cert, key },
    (client) => {
      const upstream = connect(target.port, target.host);
      client.pipe(upstream).pipe(client);
      client.on('error', () => undefined).on('close', () => upstream.destroy());
      upstream.on('error', () => undefined).on('close', () => client.destroy());
    },
  );
  const sockets: Socket[] = [];
  proxy.on('connection', (socket: Socket) => sockets.push(socket));
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  t.defer(() => {
    for (const socket of sockets) socket.destroy();
    return once(proxy.close(), 'close');
  });
  return (proxy.address() as AddressInfo).port;
}

/** A Cluster whose one node has every slot, and announces its IP address. */
export async function oneNodeCluster(t: Scenario): Promise<RedisServer> {
  const args = `--cluster-enabled yes --cluster-announce-ip 127.0.0.1 --cluster-port ${await freePort()}`;
  const server = await t.server({ args: args.split(' ') });
  const redis = t.client(server.url);
  await redis.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16_383);
  await until(async () => (await redis.cluster('INFO')).includes('cluster_state:ok'));
  return server;
}
