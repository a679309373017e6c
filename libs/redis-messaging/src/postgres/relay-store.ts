import type { BatchName } from '../streams/relay-writer.js';
import type { Waiting } from './batches.js';
import { boundToken } from './binding-store.js';
import type { Database } from './database.js';
import { type RowBody, tryDecodeBody } from './row-body.js';
import { idList, type Sql, sql } from './sql.js';
import { ROW_COLUMNS } from './tables.js';

/** A stream or a channel, as a row names it. */
export type Target = readonly [name: string, isPrefixed: boolean];

/**
 * Rows on their way to Redis. A prefix has at most one current batch, and only that one is sent.
 * If a Cluster takes only part of it, the rest is parked, and the later rows of its streams wait.
 */
export interface RelayBatch extends BatchName {
  /** No id of its rows lies outside these. */
  readonly range: readonly [first: number, last: number];
  /** The streams that have yet to get its rows, or that may have its receipt with no expiry. */
  readonly streams: readonly Target[];
}

/** What one snapshot of the tables shows. */
export interface Survey {
  /** Grows with each claim, repair and parking, so that none acts on an outdated view. */
  readonly revision: number;
  /** Stands for the Redis that these rows are for. */
  readonly token: string | null;
  /** `age` is the ms since it was claimed. */
  readonly current: (RelayBatch & { readonly age: number }) | null;
  readonly hasParked: boolean;
  readonly hasSetAside: boolean;
  /** The first rows that can be sent, where there is no current batch. */
  readonly waiting: readonly Waiting[];
  /** Those of the given transactions that have ended. */
  readonly ended: readonly string[];
}

export type View = Pick<Survey, 'revision' | 'token'>;

export interface OutboxRow {
  readonly id: number;
  readonly kind: string;
  readonly target: Target;
  readonly orderingKey: string | null;
  readonly body: string;
  /** Unset for a publication, or if the body can't be read. */
  readonly decoded: RowBody | undefined;
  /** The ms since it was added. */
  readonly age: number;
  /** When it was added, in epoch µs. */
  readonly time: string;
  /** It was there when the database was found to be restored, so it may have been sent before. */
  readonly mayBeRepeat: boolean;
}

/** A row to set aside. One with no error only waits behind another. */
export interface Refusal {
  readonly id: number;
  readonly error: string | null;
}

/**
 * A cursor would skip or reorder late commits, so each survey starts from the lowest id. It takes
 * this many rows, which spreads the cost of passing the deleted ones before a vacuum.
 */
const SURVEY_ROWS = 20_000;

/** The members of a `RelayBatch`, from a row of `outbox_relay`. */
const BATCH_FIELDS = sql`
  'sender', sender,
  'number', batch,
  'range', ARRAY[coalesce(ids[1], 0), coalesce(ids[cardinality(ids)], 0)],
  'streams', coalesce(targets, '[]')`;

/**
 * The relay's state in Postgres. A batch is recorded before it is sent, so that whoever takes over
 * sends the same rows under the same name. No statement that writes has a long result, which a
 * frozen process would leave unread, with the locks held.
 */
export class RelayStore {
  constructor(
    private readonly database: Database,
    /** What goes before the name of a stream with no prefix, and of one with it, in its key. */
    private readonly keyPrefixes: readonly [foreign: string, own: string],
  ) {}

  /** A publication follows the entries before it, so all of them wait while a batch is parked. */
  async survey(transactionIds: readonly string[], canPublish: boolean): Promise<Survey> {
    const { tables, prefix } = this.database;
    // The limit is a subquery so that the planner follows the index, whatever its statistics say.
    const [row] = await this.database.query(sql`
      WITH blocked AS (
        SELECT ${this.streamKey(sql`stream ->> 0`, sql`(stream ->> 1)::boolean`)} AS key
        FROM ${tables.outbox_relay}, jsonb_array_elements(targets) stream
        WHERE prefix = ${this.parkedKey}
      )
      SELECT json_build_object(
        'revision', revision,
        'hasParked', EXISTS (SELECT FROM blocked),
        'hasSetAside', EXISTS (SELECT FROM ${tables.outbox_set_aside} WHERE prefix = ${prefix}),
        'token', ${boundToken(this.database)},
        'current', CASE WHEN sender IS NOT NULL THEN json_build_object(${BATCH_FIELDS},
          'age', extract(epoch FROM now() - claimed_at) * 1000) END,
        'waiting', CASE WHEN sender IS NULL THEN ARRAY(
          SELECT ARRAY[id, octet_length(body)] FROM ${tables.outbox}
          WHERE prefix = ${prefix} AND CASE
            WHEN NOT EXISTS (SELECT FROM blocked) THEN ${canPublish}::boolean OR kind <> 'publish'
            ELSE kind <> 'publish'
              AND ${this.streamKey(sql`target`, sql`is_prefixed`)} NOT IN (SELECT key FROM blocked) END
          ORDER BY id LIMIT (SELECT ${SURVEY_ROWS}::int)) ELSE '{}' END,
        'ended', ARRAY(
          SELECT id::text FROM unnest(${`{${transactionIds.join(',')}}`}::xid8[]) id
          WHERE pg_visible_in_snapshot(id, pg_current_snapshot()))
      )::text AS survey
      FROM ${tables.outbox_relay} WHERE prefix = ${prefix}`);
    if (row) return JSON.parse(row.survey!) as Survey;
    await this.database.query(
      sql`INSERT INTO ${tables.outbox_relay} (prefix) VALUES (${prefix}) ON CONFLICT DO NOTHING`,
    );
    return this.survey(transactionIds, canPublish);
  }

  /**
   * Makes these rows the current batch, unless the revision or the token has changed. A row whose
   * stream and key has an earlier one set aside joins that one instead. Resolves to the batch's rows.
   */
  async claim(
    batch: RelayBatch,
    rows: readonly OutboxRow[],
    { revision, token }: View,
  ): Promise<OutboxRow[] | undefined> {
    const { tables, prefix } = this.database;
    const [row] = await this.database.query(sql`
      WITH picked AS (
        SELECT ${idList(rows.map(({ id }) => id))} AS ids
      ), held AS (
        SELECT id FROM ${tables.outbox}
        WHERE EXISTS (SELECT FROM ${tables.outbox_set_aside} WHERE prefix = ${prefix})
          AND ${this.within(batch.range)} AND id = ANY ((SELECT ids FROM picked)::bigint[])
          AND (SELECT aside.id FROM ${tables.outbox_set_aside} aside
            WHERE aside.ordering_key = outbox.ordering_key AND aside.prefix = outbox.prefix
            ORDER BY aside.id LIMIT 1) < id
      ), claimed AS (
        UPDATE ${tables.outbox_relay} SET
          revision = revision + 1, sender = ${batch.sender}, batch = ${batch.number}::bigint, claimed_at = now(),
          ids = CASE WHEN NOT EXISTS (SELECT FROM held) THEN (SELECT ids FROM picked)
            ELSE ARRAY(SELECT unnest(ids) FROM picked EXCEPT SELECT id FROM held ORDER BY 1) END,
          targets = ${JSON.stringify(batch.streams)}::jsonb
        WHERE prefix = ${prefix} AND revision = ${revision}::bigint AND ${this.isBoundTo(token)}
        RETURNING 1
      ), taken AS (
        DELETE FROM ${tables.outbox}
        WHERE EXISTS (SELECT FROM claimed, held)
          AND ${this.within(batch.range)} AND id = ANY (ARRAY(SELECT id FROM held))
        RETURNING ${ROW_COLUMNS}
      ), moved AS (
        INSERT INTO ${tables.outbox_set_aside} (${ROW_COLUMNS}) SELECT * FROM taken
      )
      SELECT to_json(ARRAY(SELECT id FROM held))::text AS held FROM claimed`);
    if (!row) return undefined;
    const held = new Set(JSON.parse(row.held!) as number[]);
    return rows.filter(({ id }) => !held.has(id));
  }

  /** Rows that a survey has found, in order. */
  read(ids: readonly number[]): Promise<OutboxRow[]> {
    return this.select(this.among(ids));
  }

  /** Pages of the signals among all the rows that wait, in order. */
  async *signals(): AsyncGenerator<Waiting[]> {
    const { tables, prefix } = this.database;
    for (let after: string | null | undefined = '0'; after;) {
      const [page] = await this.database.query(sql`
        SELECT max(id)::text AS last, coalesce(json_agg(json_build_array(id, octet_length(body)) ORDER BY id)
          FILTER (WHERE kind = 'signal'), '[]')::text AS signals
        FROM (SELECT id, kind, body FROM ${tables.outbox} WHERE prefix = ${prefix} AND id > ${after}::bigint
          ORDER BY id LIMIT (SELECT ${SURVEY_ROWS}::int)) page`);
      yield JSON.parse(page!.signals!) as Waiting[];
      after = page!.last;
    }
  }

  /**
   * Records that the database has been restored, unless the batch that showed it is no longer the
   * current one. The revision goes on from the time in microseconds, which no earlier one has reached.
   */
  async noteRestore(batch: RelayBatch, seenRevision: number): Promise<void> {
    const { outbox_relay } = this.database.tables;
    await this.database.query(sql`
      WITH raised AS (
        UPDATE ${outbox_relay}
        SET revision = greatest(${seenRevision}::bigint + 1, (extract(epoch FROM now()) * 1e6)::bigint)
        WHERE ${this.isCurrent(batch)} AND revision <= ${seenRevision}::bigint
        RETURNING 1
      )
      INSERT INTO ${outbox_relay} (prefix, claimed_at) SELECT ${this.restoreKey}, now() FROM raised
      ON CONFLICT (prefix) DO UPDATE SET claimed_at = now()`);
  }

  /** A batch's rows, in order, even if it has just been parked. There are none once it is finished. */
  rowsOf(batch: RelayBatch): Promise<OutboxRow[]> {
    const { outbox_relay } = this.database.tables;
    const ids = sql`(SELECT ids FROM ${outbox_relay} WHERE ${isNamed(batch)})::bigint[]`;
    return this.select(sql`${this.within(batch.range)} AND id = ANY (${ids})`);
  }

  /**
   * Deletes the rows with `ids`, and sets the refused ones aside. The batch keeps those that are
   * `unsent`. Resolves to `false` if another relay has finished these rows, or parked the batch.
   */
  async finish(
    batch: RelayBatch,
    ids: readonly number[],
    refusals: readonly Refusal[],
    unsent: readonly number[],
  ): Promise<boolean> {
    const { tables } = this.database;
    const errors = Object.fromEntries(refusals.map(({ id, error }) => [id, error]));
    const kept = sql`ARRAY(SELECT id FROM unnest(${idList(unsent)}) id WHERE id = ANY (ids) ORDER BY id)`;
    const rows = await this.database.query(sql`
      WITH finished AS (
        UPDATE ${tables.outbox_relay} SET ids = ${kept}
        WHERE ${this.isCurrent(batch)} AND ids <> ${kept}
        RETURNING 1
      ), deleted AS (
        DELETE FROM ${tables.outbox}
        WHERE EXISTS (SELECT FROM finished) AND ${this.among(ids.filter((id) => !(id in errors)))}
      ), refused AS (
        DELETE FROM ${tables.outbox}
        WHERE EXISTS (SELECT FROM finished) AND ${this.among(ids.filter((id) => id in errors))}
        RETURNING ${ROW_COLUMNS}
      ), moved AS (
        INSERT INTO ${tables.outbox_set_aside} (${ROW_COLUMNS}, error)
        SELECT *, (SELECT ${JSON.stringify(errors)}::jsonb) ->> id::text FROM refused
      )
      SELECT 'finished' AS outcome FROM finished`);
    return rows.length > 0;
  }

  /** Whether the batch, be it current or parked, still has any of these rows. */
  async has(batch: RelayBatch, ids: readonly number[]): Promise<boolean> {
    const rows = await this.database.query(sql`
      SELECT FROM ${this.database.tables.outbox_relay}
      WHERE ${isNamed(batch)} AND ids && ${idList(ids)}`);
    return rows.length > 0;
  }

  /** Moves the current batch to a row of its own, where it waits for `streams`. */
  async park(batch: RelayBatch, streams: readonly Target[]): Promise<void> {
    const { outbox_relay } = this.database.tables;
    await this.database.query(sql`
      WITH own AS (
        SELECT sender, batch, ids FROM ${outbox_relay} WHERE ${this.isCurrent(batch)} FOR UPDATE
      ), freed AS (
        UPDATE ${outbox_relay}
        SET revision = revision + 1, sender = NULL, batch = NULL, ids = '{}', targets = NULL
        WHERE prefix = ${this.database.prefix} AND EXISTS (SELECT FROM own)
      )
      INSERT INTO ${outbox_relay} (prefix, sender, batch, ids, targets, claimed_at)
      SELECT ${this.parkedKey}, sender, batch, ids, ${JSON.stringify(streams)}::jsonb, now() FROM own`);
  }

  /** The parked batches, the one that has waited longest first. */
  async parked(): Promise<RelayBatch[]> {
    const rows = await this.database.query(sql`
      SELECT json_build_object(${BATCH_FIELDS})::text AS parked FROM ${this.database.tables.outbox_relay}
      WHERE prefix = ${this.parkedKey} ORDER BY claimed_at`);
    return rows.map((row) => JSON.parse(row.parked!) as RelayBatch);
  }

  /** Makes a parked batch the current one. Resolves to the new revision, unless there is one or this one has gone. */
  async unpark(batch: RelayBatch, token: string | null): Promise<number | undefined> {
    const { tables, prefix } = this.database;
    const [row] = await this.database.query(sql`
      WITH free AS (
        SELECT FROM ${tables.outbox_relay} WHERE prefix = ${prefix} AND sender IS NULL AND ${this.isBoundTo(token)} FOR UPDATE
      ), taken AS (
        DELETE FROM ${tables.outbox_relay}
        WHERE EXISTS (SELECT FROM free) AND prefix = ${this.parkedKey} AND ${isNamed(batch)}
        RETURNING *
      )
      UPDATE ${tables.outbox_relay} SET revision = outbox_relay.revision + 1, sender = taken.sender,
        batch = taken.batch, ids = taken.ids, targets = taken.targets, claimed_at = now()
      FROM taken WHERE outbox_relay.prefix = ${prefix}
      RETURNING outbox_relay.revision::text`);
    return row && Number(row.revision);
  }

  /** Lets any relay claim the next batch. */
  async release(batch: RelayBatch): Promise<void> {
    await this.database.query(sql`
      UPDATE ${this.database.tables.outbox_relay} SET sender = NULL, batch = NULL, targets = NULL
      WHERE ${this.isCurrent(batch)} AND ids = '{}'`);
  }

  private async select(condition: Sql): Promise<OutboxRow[]> {
    const rows = await this.database.query(sql`
      SELECT id::text AS row_id, kind, target, is_prefixed::text, ordering_key, body,
        floor(date_part('epoch', statement_timestamp() - created_at) * 1000)::int8::text AS age,
        (date_part('epoch', created_at) * 1e6)::int8::text AS time,
        (created_at <= (SELECT claimed_at FROM ${this.database.tables.outbox_relay}
          WHERE prefix = ${this.restoreKey}))::text AS may_be_repeat
      FROM ${this.database.tables.outbox} WHERE ${condition}
      ORDER BY id`);
    return rows.map((row) => ({
      id: Number(row.row_id),
      kind: row.kind!,
      target: [row.target!, row.is_prefixed === 'true'],
      orderingKey: row.ordering_key ?? null,
      body: row.body!,
      decoded: tryDecodeBody(row.body!),
      age: Math.max(Number(row.age), 0),
      time: row.time!,
      mayBeRepeat: row.may_be_repeat === 'true',
    }));
  }

  /** With the range, no plan can scan all of a long backlog. */
  private within([first, last]: RelayBatch['range']): Sql {
    return sql`prefix = ${this.database.prefix} AND id BETWEEN ${first}::bigint AND ${last}::bigint`;
  }

  /** The rows with these ids, which ascend. If none is missing between them, one range scan finds them. */
  private among(ids: readonly number[]): Sql {
    if (ids.length === 0) return sql`false`;
    const range = [ids[0]!, ids.at(-1)!] as const;
    if (range[1] - range[0] < ids.length) return this.within(range);
    return sql`${this.within(range)} AND id = ANY (${idList(ids)})`;
  }

  /** False once the outbox has moved to another Redis. */
  private isBoundTo(token: string | null): Sql {
    return sql`${boundToken(this.database)} IS NOT DISTINCT FROM ${token ?? undefined}::text`;
  }

  private isCurrent(batch: BatchName): Sql {
    return sql`prefix = ${this.database.prefix} AND ${isNamed(batch)}`;
  }

  /** What a parked batch's row has in `prefix`, from its other columns. */
  private get parkedKey(): Sql {
    return sql`'redis-messaging:parked ' || sender || ' ' || batch || ' ' || ${this.database.prefix}`;
  }

  /** The `prefix` of the row whose `claimed_at` says when a restore was last found. */
  private get restoreKey(): string {
    return `redis-messaging:restored ${this.database.prefix}`;
  }

  /** Two names can stand for one stream, so streams are compared by their keys in Redis. */
  private streamKey(name: Sql, isPrefixed: Sql): Sql {
    const [foreign, own] = this.keyPrefixes;
    return sql`(CASE WHEN ${isPrefixed} THEN ${own} ELSE ${foreign} END || (${name}))`;
  }
}

function isNamed({ sender, number }: BatchName): Sql {
  return sql`sender = ${sender} AND batch = ${number}::bigint`;
}

/**
 * Raises the revision, so that no relay claims rows that it has read before. It returns no row if a
 * claim came after the statement's snapshot.
 */
export function raiseRevision({ tables, prefix }: Database): Sql {
  return sql`
    INSERT INTO ${tables.outbox_relay} (prefix) VALUES (${prefix})
    ON CONFLICT (prefix) DO UPDATE SET revision = outbox_relay.revision + 1
    WHERE outbox_relay.revision = (SELECT revision FROM ${tables.outbox_relay} WHERE prefix = ${prefix})
    RETURNING 1`;
}
