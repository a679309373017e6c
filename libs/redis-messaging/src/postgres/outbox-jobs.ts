import { performance } from 'node:perf_hooks';
import { sleep } from '../async/timers.js';
import { RedisMessagingError } from '../errors.js';
import type { OutboxJob, OutboxJobs } from '../outbox-hooks.js';
import type { StreamKeys } from '../wire/keys.js';
import type { Database } from './database.js';
import { lookupOf } from './job-ids.js';
import { raiseRevision } from './relay-store.js';
import { bodyStartOf, CANCELLED_BODY, tryDecodeBody } from './row-body.js';
import { type Sql, sql } from './sql.js';
import { BODY_START } from './tables.js';

const CLAIMED_POLL_MS = 20;
/** A dead relay's batch is taken over after 5 s. */
const TAKEOVER_MARGIN_MS = 7000;

/** Finds and cancels the jobs whose rows have yet to reach Redis. */
export class PostgresOutboxJobs implements OutboxJobs {
  constructor(
    private readonly database: Database,
    private readonly sendTimeout: number,
  ) {}

  /** The first row that was not refused is the job, and any later ones repeat it. */
  async find(keys: StreamKeys, id: string): Promise<OutboxJob | undefined> {
    const { outbox, outbox_set_aside } = this.database.tables;
    const [row] = await this.database.query(sql`
      WITH found AS (
        SELECT id, body, false AS is_refused FROM ${outbox} WHERE ${this.isRowOf(keys, id)}
        UNION ALL
        SELECT id, body, error IS NOT NULL FROM ${outbox_set_aside} WHERE ${this.isRowOf(keys, id)}
      )
      SELECT body FROM found
      WHERE EXISTS (SELECT FROM found WHERE strpos(body, ${JSON.stringify(id)}) > 0)
      ORDER BY is_refused, id LIMIT 1`);
    const { job, dedupeKey, isCancelled = false } = (row && tryDecodeBody(row.body!)) ?? {};
    if (!job) return undefined;
    const { type, keepFor, key } = job.options!;
    return { group: job.group, type, keepFor, key, dedupeKey, isCancelled };
  }

  /** A row that a relay has claimed may be in Redis already, so the cancel waits until it has left. */
  async cancel(keys: StreamKeys, id: string): Promise<OutboxJob | undefined> {
    const deadline = performance.now() + this.sendTimeout + TAKEOVER_MARGIN_MS;
    do {
      const job = await this.find(keys, id);
      if (!job || (await this.mark(keys, id))) return job;
      await sleep(CLAIMED_POLL_MS);
    } while (performance.now() < deadline);
    throw new RedisMessagingError(
      'REDIS_UNAVAILABLE',
      `The job ${id} was not cancelled. A relay has begun to send its row, and has not finished. Try again once a process that relays is up.`,
    );
  }

  /** Resolves to `false` if there is no row, or if a relay has claimed one or may have meanwhile. */
  private async mark(keys: StreamKeys, id: string): Promise<boolean> {
    const { outbox, outbox_set_aside, outbox_relay } = this.database.tables;
    const isOwn = this.isRowOf(keys, id);
    const update = (table: Sql): Sql =>
      sql`UPDATE ${table} SET body = ${CANCELLED_BODY} WHERE EXISTS (SELECT FROM free) AND ${isOwn} RETURNING 1`;
    const rows = await this.database.query(sql`
      WITH locked AS (${raiseRevision(this.database)}), free AS (
        SELECT FROM locked WHERE NOT EXISTS (
          SELECT FROM ${outbox_relay} WHERE ids && ARRAY(SELECT id FROM ${outbox} WHERE ${isOwn}))
      ), waiting AS (${update(outbox)}), aside AS (${update(outbox_set_aside)})
      SELECT FROM waiting UNION ALL SELECT FROM aside`);
    return rows.length > 0;
  }

  private isRowOf(keys: StreamKeys, id: string): Sql {
    const start = bodyStartOf(lookupOf(keys, id));
    return sql`kind = 'submit' AND ${BODY_START} = ${start} AND prefix = ${this.database.prefix}`;
  }
}
