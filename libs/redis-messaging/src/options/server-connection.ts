import { invalidOption, isObject, mustBe } from './checks.js';
import { optionsOfUrl } from './connection-url.js';
import { combine, optionNamed, type ServerOptions, serverOptions } from './server-options.js';

export const EXAMPLE = "such as 'redis://localhost:6379'";
export const DEFAULT_PORT = 6379;

/** A client holds every default of its own version of ioredis, which may not be ours. */
export function knownOptions(options: unknown): object {
  return Object.fromEntries(Object.entries(options ?? {}).filter(([key]) => optionNamed(key)));
}

/** The options of `{ url, ...options }`, which need not name a server yet. */
export function optionsOf(value: unknown, where: string): ServerOptions {
  if (!isObject(value)) throw mustBe("ioredis's options", value, where);
  const { url, ...rest } = value;
  const ofUrl = optionsOfUrl(url ?? '', where);
  const options = combine([ofUrl, serverOptions(Object.entries(rest), where)], where);
  if (ofUrl.host && (options.path || options.sentinels?.length)) {
    const other = options.path ? 'path' : 'sentinels';
    throw invalidOption(`${where} names two servers, in a URL and in "${other}". Remove one.`);
  }
  return options;
}

/** Checks that options name a single server or a Sentinel group, and fills in what follows. */
export function complete({ sentinels, ...options }: ServerOptions, where: string): ServerOptions {
  if (sentinels?.length) return throughSentinels({ ...options, sentinels }, where);
  if (options.host || options.path) return { port: DEFAULT_PORT, ...options };
  throw invalidOption(
    `${where} names no server. Give a URL ${EXAMPLE}, or set "url", "host", "path" or "sentinels". Is an environment variable unset?`,
  );
}

function throughSentinels(options: ServerOptions, where: string): ServerOptions {
  const { name, role = 'master', tls, enableTLSForSentinelMode: isEnabled } = options;
  if (!name || role !== 'master') {
    throw invalidOption(
      `${where}: with "sentinels", set "name" to the primary's name, and leave out "role".`,
    );
  }
  // Unless both options are set, ioredis sends the password to the primary in the clear.
  if (isEnabled === undefined) {
    if (typeof tls !== 'object') return options;
    return { sentinelTLS: tls, ...options, enableTLSForSentinelMode: true };
  }
  if (tls === undefined) return isEnabled ? { ...options, tls: {} } : options;
  if (isEnabled === Boolean(tls)) return options;
  throw invalidOption(
    `${where}: "tls" and "enableTLSForSentinelMode" disagree. Turn both on, or both off.`,
  );
}
