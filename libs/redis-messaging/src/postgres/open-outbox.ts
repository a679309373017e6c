import { invalidOption } from '../options/checks.js';
import type { OutboxAdmin } from '../outbox-hooks.js';
import type { Runtime } from '../runtime.js';
import { readBinding } from './binding-store.js';
import { judge } from './binding-verdict.js';
import { UNSHARED } from './binding.js';
import { prepareDatabase } from './boot.js';
import { Database } from './database.js';
import { checkPostgresOptions } from './options.js';
import { PostgresOutboxAdmin } from './outbox-admin.js';
import { RedisIdentity } from './redis-identity.js';

export interface OpenOutbox {
  readonly admin: OutboxAdmin;
  close(): Promise<void>;
}

/** Opens an app's outbox for the command line. It makes no table, relays no row and binds no Redis. */
export async function openOutbox(
  runtime: Runtime,
  connection: string,
  schema: string | undefined,
): Promise<OpenOutbox> {
  const settings = checkPostgresOptions({ connection, schema, migrate: false, relay: false });
  const database = new Database(settings, runtime.settings.prefix);
  try {
    await prepareDatabase(database, runtime.settings.bootTimeout);
    await checkRedis(runtime, database);
  } catch (error) {
    await database.close();
    throw error;
  }
  const admin = new PostgresOutboxAdmin(database, UNSHARED, runtime, () => undefined);
  return { admin, close: () => database.close() };
}

/** A repair of one environment's rows must not be made while looking at another's Redis. */
async function checkRedis({ server }: Runtime, database: Database): Promise<void> {
  const { prefix } = database;
  const stored = await readBinding(database);
  if (!stored) throw invalidOption(`No app with the prefix "${prefix}" has used this outbox.`);
  const redis = new RedisIdentity(server, prefix);
  const [hasToken, servers] = await Promise.all([redis.hasToken(stored.token), redis.serverIds()]);
  const { address } = redis;
  const evidence = { address, servers, hasToken, confirmedToken: undefined, movedFrom: undefined };
  if (judge(stored, evidence) !== 'other') return;
  throw invalidOption(
    `This outbox is for the Redis at ${stored.addresses.at(-1)}, which is not the one at ${address}.`,
  );
}
