import type { ClusterNode, ClusterOptions } from 'ioredis';
import { isObject, mustBe } from './checks.js';
import { cluster, formOfClusterClient } from './cluster-connection.js';
import type { ConnectionSettings } from './connection-settings.js';
import { complete, EXAMPLE, knownOptions, optionsOf } from './server-connection.js';
import type { ServerOptions } from './server-options.js';

export type * from './connection-settings.js';

/** The part of an ioredis client that is read. The client itself is never used or closed. */
export interface RedisClientLike {
  readonly options: object;
  duplicate(): unknown;
}

/** A single server or a Sentinel group, as ioredis's options. */
export interface ServerConnectionOptions extends ServerOptions {
  /** A `redis://` or `rediss://` URL. The options beside it add to it. */
  url?: string | undefined;
}

/** A Redis Cluster: some of its nodes, as addresses or URLs, and ioredis's Cluster options. */
export interface ClusterConnectionOptions extends Pick<ServerOptions, 'credentials'> {
  cluster: readonly ClusterNode[];
  /** `redisOptions` and `natMap` are used. Retries and redirections are the module's own. */
  options?: ClusterOptions;
}

/** A `redis://` or `rediss://` URL, ioredis options, a Cluster, or the app's own ioredis client. */
export type ConnectionOptions =
  string | ServerConnectionOptions | ClusterConnectionOptions | RedisClientLike;

/** Reduces every form to one. No error here repeats the input, which may hold a password. */
export function connection(value: unknown, where: string): ConnectionSettings {
  if (typeof value === 'string') return connection({ url: value }, where);
  if (!isObject(value))
    throw mustBe(`a URL ${EXAMPLE}, ioredis options or an ioredis client`, value, where);
  if (value.isCluster) return cluster(formOfClusterClient(value), where);
  const isClient = typeof value.duplicate === 'function';
  if (!isClient && 'cluster' in value) return cluster(value, where);
  const given = isClient ? knownOptions(value.options) : value;
  return { option: 'connection', options: complete(optionsOf(given, where), where) };
}

export function pubsubConnection(value: unknown, where: string): ConnectionSettings {
  return { ...connection(value, where), option: 'pubsubConnection' };
}
