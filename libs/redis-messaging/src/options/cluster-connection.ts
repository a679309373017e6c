import { isIP } from 'node:net';
import type { ClusterOptions } from 'ioredis';
import { checkObject, invalidOption, isObject, listOf, mustBe } from './checks.js';
import type { ConnectionSettings } from './connection-settings.js';
import { complete, DEFAULT_PORT, knownOptions, optionsOf } from './server-connection.js';
import { combine, keyPrefix, natMap, type ServerOptions, serverOptions } from './server-options.js';

/** ioredis's Cluster options for routing, retrying and finding nodes, which the package does itself. */
const IGNORED_CLUSTER_OPTIONS: readonly string[] = [
  'autoPipeliningIgnoredCommands',
  'clusterNodeRetryStrategy',
  'clusterRetryStrategy',
  'commandTimeoutIncludesOfflineQueue',
  'dnsLookup',
  'enableAutoPipelining',
  'enableOfflineQueue',
  'enableReadyCheck',
  'himportFieldsets',
  'lazyConnect',
  'maxRedirections',
  'resolveSrv',
  'retryDelayOnClusterDown',
  'retryDelayOnFailover',
  'retryDelayOnMoved',
  'retryDelayOnTryAgain',
  'scaleReads',
  'scripts',
  'shardedSubscriberHealthCheckInterval',
  'shardedSubscribers',
  'showFriendlyErrorStack',
  'slotsRefreshInterval',
  'slotsRefreshTimeout',
  'subscriberNodeRole',
] satisfies (keyof ClusterOptions)[];

/** An ioredis `Cluster` as `{ cluster, options }`. */
export function formOfClusterClient(client: Record<string, unknown>): object {
  const { redisOptions, natMap, keyPrefix, useSRVRecords } = client.options as ClusterOptions;
  return {
    cluster: client.startupNodes,
    options: { redisOptions: knownOptions(redisOptions), natMap, keyPrefix, useSRVRecords },
  };
}

/** Every node gets the same options, so those of each seed count for all. */
export function cluster(value: unknown, where: string): ConnectionSettings {
  const given = checkObject(
    {
      cluster: listOf(clusterNode),
      options: clusterOptions,
      credentials: (credentials) => serverOptions([['credentials', credentials]], where),
    },
    value,
    where,
  );
  const { cluster: nodes = [], options: { natMap = {}, redisOptions = {} } = {} } = given;
  if (nodes.length === 0) {
    throw invalidOption(`${where}: "cluster" names no node. Is an environment variable unset?`);
  }
  const parts = [...nodes, redisOptions, given.credentials ?? {}];
  const shared = combine(
    parts.map(({ host: _host, port: _port, ...rest }) => rest),
    where,
  );
  if (shared.db) throw invalidOption(`${where}: a Cluster has no database numbers. Use "prefix".`);
  if (shared.path || shared.sentinels?.length)
    throw invalidOption(`${where}: a Cluster takes neither "path" nor "sentinels".`);

  const seeds = nodes.map(({ host = '', port = DEFAULT_PORT }) => ({ host, port }));
  const seedName = seeds.find(({ host }) => isIP(host) === 0)?.host;
  return {
    option: 'connection',
    options: { ...shared, sentinels: undefined, ...seeds[0], seedName },
    cluster: {
      seeds,
      translate: typeof natMap === 'function' ? natMap : (announced) => natMap[announced],
    },
  };
}

function clusterOptions(
  value: unknown,
  where: string,
): Pick<ClusterOptions, 'natMap'> & { redisOptions?: ServerOptions } {
  if (!isObject(value)) throw mustBe("ioredis's Cluster options", value, where);
  const used = Object.entries(value).filter(
    ([key, given]) => given && !IGNORED_CLUSTER_OPTIONS.includes(key),
  );
  keyPrefix(value.keyPrefix, `${where}: "keyPrefix"`);
  return checkObject({ redisOptions: optionsOf, natMap }, Object.fromEntries(used), where);
}

function clusterNode(value: unknown, where: string): ServerOptions {
  if (isObject(value)) return complete(optionsOf(value, where), where);
  if (typeof value !== 'string') throw mustBe("'host:port', a URL or { host, port }", value, where);
  return clusterNode({ url: value.includes('://') ? value : `redis://${value.trim()}` }, where);
}
