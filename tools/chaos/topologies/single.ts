import type { ConnectionOptions } from '../../../libs/redis-messaging/src/options/connection-options.js';
import { type RedisServer, startRedis } from '../../redis/index.js';
import { SOCKET_TIMEOUT } from '../timings.js';
import { type NatMap, Topology } from './topology.js';

/** One server, which only its AOF protects. */
export class SingleTopology extends Topology {
  private constructor(private readonly server: RedisServer) {
    super([server]);
  }

  static async start(dir: string): Promise<Topology> {
    // With `everysec` Redis may reply before it writes, and a kill would lose what it accepted.
    const args = ['--appendfsync', 'always', '--maxmemory-policy', 'noeviction'];
    return new SingleTopology(await startRedis({ dir, aof: true, args, detached: true }));
  }

  async primaries(): Promise<RedisServer[]> {
    return [this.server];
  }

  async primaryOf(): Promise<RedisServer> {
    return this.server;
  }

  protected connectionThrough(natMap: NatMap): ConnectionOptions {
    return { ...Object.values(natMap)[0], socketTimeout: SOCKET_TIMEOUT };
  }

  protected stopServers(): Promise<void> {
    return this.server.stop();
  }
}
