import { readFileSync } from 'node:fs';
import type { ConnectionOptions as TlsOptions } from 'node:tls';
import type { RedisOptions } from 'ioredis';
import type { BootAdvice } from '../options/boot-advice.js';
import { invalidOption } from '../options/checks.js';
import { connection, type ConnectionOptions } from '../options/connection-options.js';
import { encryption, type EncryptionOptions } from '../options/encryption-options.js';
import { checkModuleOptions, type Settings } from '../options/module-options.js';
import type { Flags } from './flags.js';
import { parseDuration } from './times.js';

const KEYS = 'REDIS_MESSAGING_KEYS';
const CURRENT_KEY = 'REDIS_MESSAGING_CURRENT_KEY';

const ADVICE: BootAdvice = {
  place: 'the URL',
  timeout: '--timeout',
  checkPrimaryName: 'Check --sentinel.',
  checkSentinelPassword: 'Check REDIS_SENTINEL_PASSWORD.',
  giveAuthority: 'Give the certificate authority with --ca <file>.',
  giveClientCertificate: 'The command line cannot send a client certificate.',
  useSentinel: "Add --sentinel with the primary's name.",
  giveChannelPrefix: `Give the app's "channelPrefix" as --channel-prefix, which may be ''.`,
  allowEviction: '--allow-eviction',
  useCluster: () => 'Add --cluster.',
  useSingleServer: (address) =>
    `--cluster is set, but ${address} is a single server. Leave it out.`,
};

/** The engine's settings, from the options and the environment. */
export function settingsOf(flags: Flags, env: NodeJS.ProcessEnv): Settings {
  const timeout = Math.max(parseDuration(flags.timeout ?? '5s', '--timeout'), 1);
  const settings = checkModuleOptions({
    connection: connectionOf(flags, env),
    prefix: flags.prefix,
    channelPrefix: flags['channel-prefix'],
    allowEviction: flags['allow-eviction'],
    encryption: encryptionOf(env),
    consume: false,
    bootTimeout: timeout,
    sendTimeout: timeout,
  });
  return { ...settings, connection: { ...settings.connection, advice: ADVICE } };
}

function connectionOf(
  { url, cluster, sentinel, ca }: Flags,
  env: NodeJS.ProcessEnv,
): ConnectionOptions {
  const urls = (url ?? [env.REDIS_URL ?? '']).map((each) => each.trim());
  if (urls.includes(''))
    throw invalidOption('No server is given. Pass --url redis://host:6379, or set REDIS_URL.');
  if (cluster && sentinel !== undefined)
    throw invalidOption('Pass --cluster or --sentinel, not both.');

  const tls = ca === undefined ? undefined : trusting(ca);
  const nodes = urls.map((each) => {
    const whole = each.includes('://') ? each : `redis://${each}`;
    return connection({ url: whole, tls }, url ? '--url' : 'REDIS_URL').options;
  });
  if (cluster) return { cluster: nodes };
  if (sentinel !== undefined) return throughSentinels(nodes, sentinel.trim(), env);
  if (nodes.length > 1) throw invalidOption('Several URLs need --cluster or --sentinel.');
  return nodes[0]!;
}

/** Keys come only from the environment, since other users of a machine can see a command's arguments. */
function encryptionOf(env: NodeJS.ProcessEnv): EncryptionOptions | undefined {
  const [list, current] = [env[KEYS]?.trim(), env[CURRENT_KEY]?.trim() || undefined];
  if (!list && !current) return undefined;
  const pairs = (list ?? '').split(',').map((pair) => /^([^:]+):(.+)$/.exec(pair.trim()));
  if (pairs.includes(null))
    throw invalidOption(`${KEYS} must list each key after its id, as in 2026:<key>,2027:<key>.`);
  if (!current) throw invalidOption(`Set ${CURRENT_KEY} too, to the id of the key that encrypts.`);
  const options = { current, keys: Object.fromEntries(pairs.map((pair) => [pair![1]!, pair![2]])) };
  encryption(options, `${KEYS} and ${CURRENT_KEY}`);
  return options;
}

function trusting(file: string): TlsOptions {
  let ca: string;
  try {
    ca = readFileSync(file, 'utf8');
  } catch (error) {
    throw invalidOption(`--ca names a file that can't be read (${(error as Error).message}).`);
  }
  if (/-----BEGIN (TRUSTED )?CERTIFICATE-----/.test(ca)) return { ca };
  throw invalidOption(`--ca needs a certificate in PEM format, and "${file}" holds none.`);
}

/** The hosts are the Sentinels'. The first URL's credentials and database are the primary's. */
function throughSentinels(
  nodes: RedisOptions[],
  name: string,
  env: NodeJS.ProcessEnv,
): RedisOptions {
  if (name === '') throw invalidOption("--sentinel needs the primary's name.");
  const { host: _host, port: _port, ...primary } = nodes[0]!;
  return {
    ...primary,
    name,
    sentinels: nodes.map(({ host, port }) => ({ host, port })),
    sentinelPassword: env.REDIS_SENTINEL_PASSWORD,
    tls: nodes.find(({ tls }) => tls)?.tls,
  };
}
