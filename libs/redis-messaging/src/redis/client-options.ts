import type { RedisOptions } from 'ioredis';
import type { NodeOptions } from '../options/connection-settings.js';
import { Connector } from './connector.js';

/** Short, so that a node which has died in silence doesn't hold up the search for a master. */
export const ASKING_TIMEOUT = 1500;

const LONGEST_ERROR_CODE = 'CLUSTERDOWN'.length;

/** How long a connection may owe a reply. It leaves a write time to be resent in `sendTimeout`. */
export function silenceLimitOf(options: RedisOptions): number {
  return options.socketTimeout || 8000;
}

/** How long a socket may take from its first packet until it is ready, the search for it included. */
export function handshakeLimitOf(options: RedisOptions): number {
  const { sentinels = [], sentinelCommandTimeout, connectTimeout } = options;
  const search = sentinels.length * (sentinelCommandTimeout || ASKING_TIMEOUT);
  return search + (connectTimeout || 10_000) + silenceLimitOf(options);
}

/**
 * Options for a client that lives as long as one socket. It never queues, resends or reconnects,
 * because each of those can repeat a write or hide a gap. `Connection` makes a new client instead.
 */
export function singleUse(options: RedisOptions): RedisOptions {
  return {
    ...(!options.sentinels && { Connector }),
    ...options,
    lazyConnect: true,
    retryStrategy: null,
    sentinelRetryStrategy: () => null,
    // ioredis would wait for ever on a silent Sentinel, and never ask the next.
    sentinelCommandTimeout: options.sentinelCommandTimeout ?? ASKING_TIMEOUT,
    // A primary that Sentinel has replaced goes on taking writes for seconds, and loses them.
    failoverDetector: true,
    reconnectOnError: null,
    enableOfflineQueue: false,
    enableAutoPipelining: false,
    // It sends INFO, which some users may not. Only Sentinel needs it, to confirm the primary.
    enableReadyCheck: Boolean(options.sentinels),
    maxLoadingRetryTime: 250,
    maintNotifications: 'disabled',
    commandTimeout: undefined,
    blockingTimeout: undefined,
    socketTimeout: silenceLimitOf(options),
    disconnectTimeout: 500,
    // ioredis only logs in. The decoder that then takes over reads version 2 of the protocol.
    protocol: 2,
    replyMapping: 'legacy',
    stringNumbers: false,
    monitor: false,
  };
}

/** Names the server for people, without credentials. A Cluster goes by its first seed. */
export function addressOf({ options }: { readonly options: NodeOptions }): string {
  const { sentinels, name, path, host, port } = options;
  if (sentinels?.length) return `the Sentinel primary "${name}"`;
  return path ?? `${host}:${port ?? 6379}`;
}

/** An error's message without the password, which a server that lacks `AUTH` echoes back. */
export function safeMessageOf(
  error: unknown,
  options: RedisOptions,
  otherSecrets: readonly string[] = [],
): string {
  const { message, code } = Object(error) as Record<string, unknown>;
  const said = [error, message, code].find((each) => typeof each === 'string' && each !== '');
  let text = ((said as string | undefined) ?? 'unknown error').replace(
    /,? with args beginning with.*/s,
    '',
  );
  // Where in which script a command failed says nothing to a user.
  text = text.replace(/ script: (?:[0-9a-f]{40}, )?on @user_script:\d+\.$/, '');
  const secrets = [options.password, options.sentinelPassword, ...otherSecrets]
    .filter((secret): secret is string => Boolean(secret))
    .flatMap((secret) => [secret, encodeURIComponent(secret.toWellFormed())])
    // The longest goes first, since one may hold another.
    .sort((a, b) => b.length - a.length);
  for (const secret of secrets) text = hide(secret, text);
  return text;
}

function hide(secret: string, text: string): string {
  if (secret.length > LONGEST_ERROR_CODE) return text.replaceAll(secret, '***');
  // Whole words only, or a short password would garble the error code that callers go by.
  const escaped = secret.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  return text.replace(new RegExp(`(?<![A-Za-z0-9])${escaped}(?![A-Za-z0-9])`, 'g'), '***');
}
