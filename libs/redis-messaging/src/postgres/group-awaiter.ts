import { Periodic } from '../async/periodic.js';
import { ownCodeOf } from '../errors.js';
import { unknownGroup } from '../producer/refusals.js';
import { isOutage } from '../redis/call-error.js';
import type { Runtime } from '../runtime.js';
import { describeStream } from '../store/stream-counts.js';
import type { Database } from './database.js';
import type { PostgresOutboxAdmin } from './outbox-admin.js';
import type { Relay } from './relay.js';
import { decodeBody } from './row-body.js';
import { sql } from './sql.js';

const PERIOD_MS = 2000;
const NO_GROUP_PATTERN = unknownGroup('%', '%').message;

/**
 * Resends the jobs that were set aside for lack of their group, once it exists. A relay may be
 * quicker than a group's handler, both at a first deploy and when Redis comes back empty.
 */
export function groupAwaiter(
  database: Database,
  relay: Relay,
  runtime: Runtime,
  admin: PostgresOutboxAdmin,
): Periodic {
  const { tables, prefix } = database;
  const resend = async (): Promise<void> => {
    if (!relay.hasSetAside) return;
    const rows = await database.query(sql`
      SELECT DISTINCT ON (error, is_prefixed) error, is_prefixed::text, target, body
      FROM ${tables.outbox_set_aside}
      WHERE prefix = ${prefix} AND kind = 'submit' AND error LIKE ${NO_GROUP_PATTERN}`);
    for (const { error, is_prefixed: isPrefixed, target, body } of rows) {
      const source = { kind: 'stream', name: target!, prefix: isPrefixed === 'true' } as const;
      const { groups } = await describeStream(runtime.redis, runtime.sourceOf(source).keys);
      const { group } = decodeBody(body!).job!;
      if (groups.includes(group))
        await admin.repair(
          sql`error = ${error!} AND is_prefixed = ${source.prefix}::boolean`,
          true,
        );
    }
  };
  return new Periodic(PERIOD_MS, resend, (error) => {
    // The relay reports an outage of either server.
    if (!isOutage(error) && ownCodeOf(error) !== 'POSTGRES_FAILED')
      runtime.reportError('resending jobs whose group now exists', error);
  });
}
