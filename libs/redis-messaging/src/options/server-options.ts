import { isIPv6 } from 'node:net';
import type { RedisOptions } from 'ioredis';
import {
  callable,
  type Check,
  checkObject,
  flag,
  invalidOption,
  isObject,
  listOf,
  mustBe,
  text,
  wholeNumber,
} from './checks.js';
import { tlsOptions } from './tls-options.js';

/** What a socket logs in with. Each replaces the option of the same name. */
export interface Credentials {
  username?: string | undefined;
  password: string;
  sentinelUsername?: string | undefined;
  sentinelPassword?: string | undefined;
}

/** ioredis's options, and a source of passwords that change. */
export interface ServerOptions extends RedisOptions {
  /** Called for each new socket. If it fails or hangs, that is an outage, and it is called again. */
  credentials?: (() => Credentials | Promise<Credentials>) | undefined;
}

/** ioredis's options for queueing, retrying and shaping replies, which the package does itself. */
const IGNORED: readonly string[] = [
  'autoPipeliningIgnoredCommands',
  'autoResendUnfulfilledCommands',
  'autoResubscribe',
  'blockingTimeout',
  'blockingTimeoutGrace',
  'commandQueue',
  'commandTimeout',
  'disconnectTimeout',
  'enableAutoPipelining',
  'enableOfflineQueue',
  'enableReadyCheck',
  'failoverDetector',
  'himportFieldsets',
  'lazyConnect',
  'maintEndpointType',
  'maintNotifications',
  'maintRelaxedCommandTimeout',
  'maintRelaxedSocketTimeout',
  'maxLoadingRetryTime',
  'maxRetriesPerRequest',
  'monitor',
  'offlineQueue',
  'preferredSlaves',
  'readOnly',
  'reconnectOnError',
  'replyMapping',
  'retryStrategy',
  'scripts',
  'sentinelRetryStrategy',
  'showFriendlyErrorStack',
  'stringNumbers',
] satisfies (keyof RedisOptions)[];

const port = wholeNumber(1, 65_535);

const CHECKS: Readonly<Record<string, Check<unknown>>> = {
  host,
  port,
  path,
  family,
  db: wholeNumber(0),
  username: secret,
  password: secret,
  credentials: credentialsFunction,
  tls: tlsOptions,
  protocol: wholeNumber(2, 3),
  connectTimeout: wholeNumber(0),
  socketTimeout: wholeNumber(0),
  keepAlive: wholeNumber(0),
  noDelay: flag,
  connectionName: text,
  clientInfoTag: text,
  disableClientInfo: flag,
  keyPrefix,
  Connector: callable,
  sentinels: listOf(sentinel),
  name: text,
  role: text,
  natMap,
  sentinelUsername: secret,
  sentinelPassword: secret,
  sentinelTLS: tlsOptions,
  enableTLSForSentinelMode: flag,
  sentinelCommandTimeout: wholeNumber(0),
  sentinelMaxConnections: wholeNumber(0),
  sentinelReconnectStrategy: callable,
  updateSentinels: flag,
} satisfies { [Key in keyof ServerOptions]?: Check<unknown> };

const NAMES = new Map([
  ...[...Object.keys(CHECKS), ...IGNORED].map((name) => [simplified(name), name] as const),
  ['ssl', 'tls'],
]);

/** The option that a name stands for, whatever its case: `SSL` is `tls`. */
export function optionNamed(name: string): string | undefined {
  return NAMES.get(simplified(name));
}

/** Checks each option, and refuses an unknown one. Unset and ignored options are left out. */
export function serverOptions(
  entries: Iterable<readonly [string, unknown]>,
  where: string,
): ServerOptions {
  const parts: ServerOptions[] = [];
  for (const [key, given] of entries) {
    if (given === undefined || given === null) continue;
    const name = optionNamed(key);
    if (name === undefined) {
      throw invalidOption(
        `${where}: there is no option ${JSON.stringify(key)}. Use ioredis's names, such as "username", "password", "db", "tls" and "connectTimeout".`,
      );
    }
    const value = CHECKS[name]?.(given, `${where}: "${key}"`);
    if (value !== undefined && value !== '') parts.push({ [name]: value });
  }
  return combine(parts, where);
}

/** Adds options to each other. Two values for one option are refused, since either may be meant. */
export function combine(parts: readonly ServerOptions[], where: string): ServerOptions {
  const all: Record<string, unknown> = {};
  for (const [key, value] of parts.flatMap((part) => Object.entries(part))) {
    const earlier = all[key] ?? value;
    if (key === 'tls' && earlier && value) all.tls = { ...earlier, ...value };
    else if (earlier === value) all[key] = value;
    else throw invalidOption(`${where} gives "${key}" two different values. Remove one.`);
  }
  return all;
}

export function natMap(value: unknown, where: string): NonNullable<RedisOptions['natMap']> {
  if (isObject(value) || typeof value === 'function')
    return value as NonNullable<RedisOptions['natMap']>;
  throw mustBe('an object or a function', value, where);
}

export function keyPrefix(value: unknown, where: string): undefined {
  if (!value) return undefined;
  throw invalidOption(`${where} misses channels. Use the module's "prefix" instead.`);
}

function simplified(name: string): string {
  return name.toLowerCase().replace(/[\s_-]/g, '');
}

/** Errors and events show the address, so a URL here would show its password. */
function host(value: unknown, where: string): string {
  const name = text(value, where)
    .trim()
    .replace(/^\[(.*)\]$/, '$1');
  if (isIPv6(name) || !/[\s/@:,=]/.test(name)) return name;
  throw invalidOption(
    `${where} must be a host name or an IP address alone. A URL goes in "url", and a port in "port".`,
  );
}

function path(value: unknown, where: string): string {
  const file = text(value, where);
  if (!file.includes('://')) return file;
  throw invalidOption(`${where} must be the path of a Unix socket. A URL goes in "url".`);
}

function family(value: unknown, where: string): number {
  const [, version] = /^(?:IPv)?([046])$/i.exec(String(value).trim()) ?? [];
  if (version === undefined) throw mustBe('4, 6 or 0 for either', value, where);
  return Number(version);
}

function secret(value: unknown, where: string): string {
  if (typeof value === 'string') return value;
  throw invalidOption(`${where} must be text. A function that gives it goes in "credentials".`);
}

function credentialsFunction(value: unknown, where: string): unknown {
  if (typeof value === 'function') return value;
  throw invalidOption(`${where} must be a function that returns { username, password }.`);
}

function sentinel(value: unknown, where: string): object {
  const address = checkObject({ host, port, family }, value, where);
  if (address.host) return address;
  throw invalidOption(`${where} has no "host". Is an environment variable unset?`);
}
