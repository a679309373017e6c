import type { Deserializer, Serializer } from '@nestjs/microservices';
import { RESULT_TIMEOUT_MS } from '../jobs/results.js';
import {
  type Check,
  type Checked,
  checkObject,
  invalidOption,
  isObject,
  mustBe,
  name,
} from '../options/checks.js';
import { type Duration, durationFrom } from '../options/duration.js';
import {
  checkModuleOptions,
  type RedisMessagingOptions,
  type Settings,
} from '../options/module-options.js';

interface TransportOptions extends Omit<RedisMessagingOptions, 'enhancers' | 'name'> {
  /** Changes each packet before it is sent, as on Nest's own transports. Default: none. */
  serializer?: Serializer;
  /** Makes a packet of what arrives. Default: Nest's. */
  deserializer?: Deserializer;
}

/** The options of `RedisStreamsServer`: those of the module, and these. */
export interface RedisStreamsServerOptions extends TransportOptions {
  /** The service's name. Each group gets every event, and its instances share them. */
  group: string;
}

/** The options of `RedisStreamsClient`: those of the module, and these. */
export interface RedisStreamsClientOptions extends TransportOptions {
  /** How long `send` waits for its answer, and for each further value. Default: `'30s'`. */
  requestTimeout?: Duration;
}

function withMethod<T>(method: keyof T & string): Check<T> {
  return (value, where) => {
    if (isObject(value) && typeof value[method] === 'function') return value as T;
    throw mustBe(`an object with a "${method}" method`, value, where);
  };
}

function refused(advice: string): Check<never> {
  return (_value, where) => {
    throw invalidOption(`${where} is not an option of this transport. ${advice}`);
  };
}

const inConnection = refused('Put it in "connection", as in { connection: { host, port } }.');
const reconnects = refused('Leave it out: a lost connection is always tried again.');

const CHECKS = {
  serializer: withMethod<Serializer>('serialize'),
  deserializer: withMethod<Deserializer>('deserialize'),
  host: inConnection,
  port: inConnection,
  retryAttempts: reconnects,
  retryDelay: reconnects,
  wildcards: refused('Each pattern has its own stream, so list them: @EventPattern([a, b]).'),
  enhancers: refused("Nest's global guards, pipes, interceptors and filters apply. Use those."),
  name: refused('Each server and client already has its own connections.'),
} as const;

type CheckedOptions = Pick<TransportOptions, 'serializer' | 'deserializer'> & {
  readonly settings: Settings;
};

export function checkServerOptions(value: unknown): CheckedOptions & { readonly group: string } {
  const where = 'RedisStreamsServer';
  const { group, ...checked } = check({ ...CHECKS, group: name }, value, where);
  if (group !== undefined) return { ...checked, group };
  throw invalidOption(
    `${where}: "group" is required. Name the service, as in { group: 'billing' }.`,
  );
}

export function checkClientOptions(
  value: unknown,
): CheckedOptions & { readonly requestTimeout: number } {
  const checks = { ...CHECKS, requestTimeout: durationFrom(1) };
  return { requestTimeout: RESULT_TIMEOUT_MS, ...check(checks, value, 'RedisStreamsClient') };
}

/** Checks the transport's own options, and leaves all others to the module's checks. */
function check<Shape extends Record<string, Check<unknown>>>(
  shape: Shape,
  value: unknown,
  where: string,
): Checked<Shape> & { readonly settings: Settings } {
  if (!isObject(value))
    throw mustBe('an object, such as { connection }', value, `${where}: its options`);
  const part = (isOwn: boolean): object =>
    Object.fromEntries(
      Object.entries(value).filter(([key]) => Object.hasOwn(shape, key) === isOwn),
    );
  const own = checkObject(shape, part(true), where);
  return { ...own, settings: checkModuleOptions(part(false), where) };
}
