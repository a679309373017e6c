import type { EncryptionSettings } from '../encryption/keyring.js';
import {
  callable,
  checkObject,
  flag,
  invalidOption,
  listOf,
  mustBe,
  name,
  text,
  wholeNumber,
} from './checks.js';
import { connection, type ConnectionOptions, pubsubConnection } from './connection-options.js';
import type { ConnectionSettings } from './connection-settings.js';
import { duration, type Duration, durationFrom } from './duration.js';
import { encryption, type EncryptionOptions } from './encryption-options.js';
import { CheckedEnhancers, EnhancerOptions, enhancers } from './enhancer-options.js';
import {
  BATCH_CHECKS,
  type BatchHandlerOptions,
  type CheckedHandlerOptions,
  HANDLER_CHECKS,
  type HandlerOptions,
} from './handler-options.js';
import { retention, type RetentionOptions, type RetentionRules } from './retention-options.js';
import { AddOptions } from './write-options.js';

/** Handler options that win over the decorator's. */
export interface HandlerOverride
  extends HandlerOptions, Pick<BatchHandlerOptions, 'size' | 'wait'> {
  stream: string;
  /** Default: every group of the stream. */
  group?: string;
}

/** The options of `RedisMessagingModule.forRoot`. */
export interface RedisMessagingOptions {
  /** The server. There is no default, so an unset variable stops the boot, and never means localhost. */
  connection: ConnectionOptions | undefined;
  /** Another server for channels. Default: `connection`. */
  pubsubConnection?: ConnectionOptions;
  /** A write resolves only once this many replicas have it. Default: those that are online. */
  replicas?: number | string;
  /** Uses streams and queues on a Redis that deletes keys when it is full, which can lose or repeat messages. Default: `false`. */
  allowEviction?: boolean;
  /** Goes before every key, and by default before every channel. Default: `''`. */
  prefix?: string;
  /** Goes before every channel. Default: `prefix`, but on a database other than 0 channels need it. */
  channelPrefix?: string;
  /** `false` runs no stream or queue handler here, and a list only those groups and queues. Default: `true`. */
  consume?: boolean | readonly string[];
  /** Defaults for every handler's options. Its `timeout` also holds for `@Broadcast` and `watch`. */
  defaults?: HandlerOptions;
  /** Options for single handlers, which win over the decorator's. */
  overrides?: readonly HandlerOverride[];
  /** How long a silent consumer keeps its messages. Default: `'30s'`. */
  lease?: Duration;
  /** How long the boot waits for Redis. `0` connects in the background. Default: `'10s'`. */
  bootTimeout?: Duration;
  /** How long an `add` or `publish` waits through an outage. Default: `'10s'`. */
  sendTimeout?: Duration;
  /** How long shutdown waits for running handlers. Default: `'25s'`. */
  shutdownTimeout?: Duration;
  /** A larger write is refused, and a larger incoming entry dead-lettered. Default: 8 MiB. */
  maxMessageBytes?: number | string;
  /** What each stream keeps, by name. `*` in a name stands for any text. Default: everything. */
  retention?: Readonly<Record<string, RetentionOptions>>;
  /** Encrypts the values that are stored in Redis and Postgres. Default: they are stored in the clear. */
  encryption?: EncryptionOptions | undefined;
  /** Guards, interceptors, pipes and filters for every handler. Default: none. */
  enhancers?: EnhancerOptions;
  /** Called in the sender's context, for each write that can carry headers. A call's own win. Default: none. */
  headers?: () => AddOptions['headers'];
}

/** The settings that a feature or a library brings. The root module's win. */
export type FeatureOptions = Pick<RedisMessagingOptions, 'retention' | 'overrides'>;

export type CheckedOverride = CheckedHandlerOptions & { stream: string; group?: string };

/** The module's options, checked and filled in. Durations are milliseconds. */
export interface Settings {
  readonly connection: ConnectionSettings;
  readonly pubsubConnection?: ConnectionSettings;
  readonly replicas?: number;
  readonly allowEviction: boolean;
  /** The module's `name`, or `''`. */
  readonly instance: string;
  readonly prefix: string;
  /** Stays unset if it was not given, since only database 0 has a default. */
  readonly channelPrefix?: string;
  /** Goes before the names of `prefix: false` contracts. Only the testing module sets it. */
  readonly foreignPrefix: string;
  readonly consume: boolean | readonly string[];
  readonly defaults: CheckedHandlerOptions;
  readonly overrides: readonly CheckedOverride[];
  /** Wins over every handler's options and overrides. Only the testing module sets it. */
  readonly forced: CheckedHandlerOptions;
  readonly lease: number;
  readonly bootTimeout: number;
  readonly sendTimeout: number;
  readonly shutdownTimeout: number;
  readonly maxMessageBytes: number;
  readonly retention: RetentionRules;
  /** `false` ignores every `retention`. Only the testing module sets it. */
  readonly trims: boolean;
  readonly encryption?: EncryptionSettings;
  readonly enhancers: CheckedEnhancers;
  readonly headers?: () => unknown;
}

export type Feature = Pick<Settings, 'retention' | 'overrides'>;

const DEFAULTS: Omit<Settings, 'connection'> = {
  allowEviction: false,
  instance: '',
  prefix: '',
  foreignPrefix: '',
  consume: true,
  defaults: {},
  overrides: [],
  forced: {},
  lease: 30_000,
  bootTimeout: 10_000,
  sendTimeout: 10_000,
  shutdownTimeout: 25_000,
  maxMessageBytes: 8 * 2 ** 20,
  retention: new Map(),
  trims: true,
  enhancers: {},
};

function consume(value: unknown, where: string): Settings['consume'] {
  if (Array.isArray(value)) return listOf(name)(value, where);
  try {
    return flag(value, where);
  } catch {
    throw mustBe('true, false or an array of group and queue names', value, where);
  }
}

function override(value: unknown, where: string): CheckedOverride {
  const checked = checkObject({ stream: name, group: name, ...BATCH_CHECKS }, value, where);
  return { ...checked, stream: name(checked.stream, `${where}: "stream"`) };
}

const CHECKS = {
  connection,
  pubsubConnection,
  replicas: wholeNumber(0, 100),
  allowEviction: flag,
  prefix: text,
  channelPrefix: text,
  consume,
  defaults: (value: unknown, where: string) => checkObject(HANDLER_CHECKS, value, where),
  overrides: listOf(override),
  lease: durationFrom(100),
  bootTimeout: duration,
  sendTimeout: durationFrom(1),
  shutdownTimeout: duration,
  maxMessageBytes: wholeNumber(1, 256 * 2 ** 20),
  retention,
  encryption,
  enhancers,
  headers: callable,
} as const;

export function checkFeatureOptions(value: unknown): Feature {
  const checks = { retention, overrides: CHECKS.overrides };
  return {
    retention: new Map(),
    overrides: [],
    ...checkObject(checks, value, 'RedisMessagingModule.forFeature'),
  };
}

export function checkModuleOptions(
  value: unknown,
  where: string = 'RedisMessagingModule',
): Settings {
  const checked = checkObject(CHECKS, value, where);
  if (!checked.connection) {
    throw invalidOption(
      `${where}: "connection" is required, such as 'redis://localhost:6379'. Is an environment variable unset?`,
    );
  }
  return { ...DEFAULTS, ...checked, connection: checked.connection };
}
