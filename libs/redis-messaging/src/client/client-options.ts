import { isOwnError } from '../errors.js';
import { invalidOption, isObject, mustBe } from '../options/checks.js';
import {
  checkModuleOptions,
  type RedisMessagingOptions,
  type Settings,
} from '../options/module-options.js';

/** Takes the client's log, a line for each call. `console` is one. */
export interface ClientLogger {
  info(line: string): void;
  warn(line: string): void;
  error(line: string): void;
}

/** The options of `createMessaging`: the module's, without those that need Nest. */
export interface ClientOptions extends Omit<RedisMessagingOptions, 'enhancers'> {
  /** Where warnings, outages and failed handlers are logged. `false` logs nothing. Default: stderr. */
  logger?: ClientLogger | false;
}

export interface ClientSettings {
  readonly settings: Settings;
  readonly logger: ClientLogger | undefined;
}

const WHERE = 'createMessaging';
const LEVELS = ['info', 'warn', 'error'] as const;

const NEST_ONLY = {
  enhancers:
    'Guards, interceptors, pipes and filters need a Nest app. Leave it out, and wrap the function that you give to "streams.consume".',
  name: 'It names an instance for injection in a Nest app. Leave it out, and call createMessaging once for each server.',
} as const;

/** A script's stdout may be its result, so no line goes there. */
const STDERR: ClientLogger = {
  info: (line) => console.warn('[RedisMessaging] %s', line),
  warn: (line) => console.warn('[RedisMessaging] %s', line),
  error: (line) => console.error('[RedisMessaging] %s', line),
};

export function checkClientOptions(value: unknown): ClientSettings {
  if (!isObject(value)) throw mustBe('an object of options, such as { connection }', value, WHERE);
  for (const [option, advice] of Object.entries(NEST_ONLY)) {
    if (value[option] !== undefined)
      throw invalidOption(`${WHERE}: "${option}" can't be used here. ${advice}`);
  }
  const { logger, name: _name, ...rest } = value;
  // A copy of a promise or a URL would pass for an object with no option set.
  const moduleOptions = 'logger' in value || 'name' in value ? rest : value;
  return { settings: settingsOf(moduleOptions), logger: loggerOf(logger) };
}

/** The module's own checks, with the client's options in the list that an error gives. */
function settingsOf(options: unknown): Settings {
  try {
    return checkModuleOptions(options, WHERE);
  } catch (error) {
    if (!isOwnError(error)) throw error;
    throw invalidOption(error.message.replace(/(The options are .*)\benhancers\b/, '$1logger'));
  }
}

function loggerOf(value: unknown): ClientLogger | undefined {
  if (value === undefined) return STDERR;
  if (value === false) return undefined;
  if (isObject(value) && LEVELS.every((level) => typeof value[level] === 'function'))
    return value as unknown as ClientLogger;
  throw mustBe(
    'false, or an object with the methods "info", "warn" and "error"',
    value,
    `${WHERE}: "logger"`,
  );
}
