import { checkObject, flag, invalidOption, isObject, mustBe, name } from '../options/checks.js';
import { type Duration, durationFrom } from '../options/duration.js';
import { withTls } from './tls.js';

/** The options of `RedisMessagingPostgresModule.forRoot`. */
export interface RedisMessagingPostgresOptions {
  /** A `postgres://` URL, `pg` options or a `pg.Pool`, for the relay and the tables. Required. */
  connection: string | object | undefined;
  /** Holds the tables. Default: `'redis_messaging'`. */
  schema?: string | undefined;
  /** Makes the tables at boot. With `false`, put `migrationSql()` in your own migration. Default: `true`. */
  migrate?: boolean | string | undefined;
  /** Whether this process moves rows to Redis. Default: `true`. */
  relay?: boolean | string | undefined;
  /** Inbox rows are deleted at this age, and their messages could then take effect again. Default: never. */
  inboxMaxAge?: Duration | undefined;
  /** Moves the outbox to this app's Redis from the one at this address, as the boot's error gives it. Default: none. */
  movedFrom?: string | undefined;
}

/** Those options, checked. `connection` is a pool, or the options of one. */
export interface PostgresSettings {
  readonly connection: Record<string, unknown>;
  readonly schema: string;
  readonly migrate: boolean;
  readonly relay: boolean;
  readonly inboxMaxAge?: number;
  readonly movedFrom?: string | undefined;
}

const MAX_NAME_BYTES = 63;
const URL_FORM = /^postgres(ql)?(\+\w+)?:\/\//i;

export function isPool(connection: Record<string, unknown>): boolean {
  return typeof connection.query === 'function' && 'totalCount' in connection;
}

export function schemaName(value: unknown, where: string): string {
  const checked = name(typeof value === 'string' ? value.trim() : value, where);
  if (Buffer.byteLength(checked) <= MAX_NAME_BYTES && !/\p{Cc}/u.test(checked)) return checked;
  throw mustBe(
    `a name of at most ${MAX_NAME_BYTES} bytes, with no control character`,
    value,
    where,
  );
}

/** No error here repeats the input, which may hold a password. */
function url(value: string, where: string): string {
  if (URL_FORM.test(value.trim())) return value.trim();
  throw invalidOption(`${where} must be a URL such as 'postgres://user:password@host/database'.`);
}

function connection(value: unknown, where: string): Record<string, unknown> {
  if (typeof value === 'string') return withTls({ connectionString: url(value, where) }, where);
  if (!isObject(value)) throw mustBe('a URL, pg options or a pg.Pool', value, where);
  if (isPool(value)) return value;
  if (typeof value.query === 'function') {
    throw invalidOption(
      `${where} is a single client, or an ORM. Give a URL, pg options or a pg.Pool.`,
    );
  }
  if (typeof value.connectionString === 'string') {
    const connectionString = url(value.connectionString, `${where}: "connectionString"`);
    return withTls({ ...value, connectionString }, where);
  }
  // pg would fall back on its environment variables, and then on localhost.
  if (!value.host) {
    throw invalidOption(
      `${where} needs "host" or "connectionString". Is an environment variable unset?`,
    );
  }
  if ('username' in value) throw invalidOption(`${where}: pg calls "username" "user".`);
  // A pool's own options hide the password from a spread.
  return withTls({ ...value, password: value.password }, where);
}

/** Empty text is an environment variable that is no longer set. */
function redisAddress(value: unknown, where: string): string | undefined {
  const address = typeof value === 'string' ? value.trim() : undefined;
  if (address === '') return undefined;
  if (address && /\/\d+$/.test(address) && !address.includes('://')) return address;
  throw invalidOption(
    `${where} must be the old Redis's address as the boot's error gives it, such as '10.0.0.5:6379/0'.`,
  );
}

const CHECKS = {
  connection,
  schema: schemaName,
  migrate: flag,
  relay: flag,
  inboxMaxAge: durationFrom(1000),
  movedFrom: redisAddress,
} as const;

export function checkPostgresOptions(value: unknown): PostgresSettings {
  const where = 'RedisMessagingPostgresModule';
  const checked = checkObject(CHECKS, value, where);
  if (!checked.connection) {
    throw invalidOption(
      `${where}: "connection" is required, such as 'postgres://localhost/shop'. Is an environment variable unset?`,
    );
  }
  return {
    schema: 'redis_messaging',
    migrate: true,
    relay: true,
    ...checked,
    connection: checked.connection,
  };
}
