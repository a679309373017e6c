import { isOutage } from '../redis/call-error.js';
import type { Connection } from '../redis/connection.js';
import type { Server } from '../redis/server.js';
import { STORE_TOKEN } from '../redis/scripts.generated.js';
import { outboxTokensKey } from '../wire/keys.js';

/** Reads what tells an app's Redis from any other, and stores tokens in it. */
export class RedisIdentity {
  /** Such as `10.0.0.5:6379/0`. It holds no password. */
  readonly address: string;
  private readonly db: number;
  /** A hash, since one Redis can serve the outboxes of several databases. */
  readonly key: string;

  constructor(
    private readonly server: Server,
    prefix: string,
  ) {
    const { db, name, sentinels } = server.settings.options;
    const hosts = sentinels?.map(({ host, port }) => `${host}:${port}`).toSorted();
    this.db = db ?? 0;
    this.address = `${hosts?.length ? `${name}@${hosts.join()}` : server.address}/${this.db}`;
    this.key = outboxTokensKey(prefix);
  }

  get isReachable(): boolean {
    return this.connections().some((connection) => connection.isReady);
  }

  async hasToken(token: string | undefined): Promise<boolean> {
    const connection = this.server.connectionFor(this.key);
    return (await connection.call<number>('hexists', [this.key, token ?? ''])) === 1;
  }

  async storeToken(token: string): Promise<void> {
    await this.server.openWriterFor(this.key);
    await this.server.write(STORE_TOKEN, [this.key], [token]);
  }

  async removeToken(token: string): Promise<void> {
    await this.server.connectionFor(this.key).call('hdel', [this.key, token]);
  }

  /** A server that refuses `INFO` has no id. */
  async serverIds(): Promise<string[]> {
    const ready = this.connections().filter((connection) => connection.isReady);
    const info = (await Promise.all(ready.map(serverInfo))).join('\n');
    return [...info.matchAll(/^(?:run_id|master_replid2?):(\w*[1-9a-f]\w*)/gm)].map(
      ([, id]) => `${id}/${this.db}`,
    );
  }

  /** The token's master, and the one that every boot needs, which identifies a Cluster while the first is down. */
  private connections(): Connection[] {
    return [...new Set([this.key, ''].map((key) => this.server.connectionFor(key)))];
  }
}

async function serverInfo(connection: Connection): Promise<string> {
  try {
    const sections = ['server', 'replication'].map((name) => connection.call('info', [name]));
    return (await Promise.all(sections)).join('\n');
  } catch (error) {
    if (isOutage(error)) throw error;
    return '';
  }
}
