import type { BatchName } from '../streams/relay-writer.js';
import type { Waiting } from './batches.js';
import { boundToken } from './binding-store.js';
import type { Database } from './database.js';
import { idList, type Sql, sql } from './sql.js';
import { ROW_COLUMNS } from './tables.js';

/** A stream or a channel, as a row names it. */
export type Target = readonly [name: string, isPrefixed: boolean];

/** The one batch of a prefix that is on its way to Redis. */
export interface Batch extends BatchName {
  /** No id of its rows lies outside these. */
  readonly range: readonly [first: number, last: number];
  /** The streams that may have its receipt. */
  readonly streams: readonly Target[];
}

/** What one snapshot of the tables shows. */
export interface Survey {
  /** Grows with each claim and each repair, so that neither acts on an outdated view. */
  readonly revision: number;
  /** Stands for the Redis that these rows are for. */
  readonly token: string | null;
  /** `age` is the ms since it was claimed. */
  readonly current: (Batch & { readonly age: number }) | null;
  /** The first rows, where there is no current batch. */
  readonly waiting: readonly Waiting[];
  /** Those of the given transactions that have ended. */
  readonly ended: readonly string[];
}

export interface OutboxRow {
  readonly id: number;
  readonly kind: string;
  readonly target: Target;
  readonly orderingKey: string | null;
  readonly body: string;
  /** The ms since it was added. */
  readonly age: number;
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

/**
 * The relay's state in Postgres. A batch is recorded before it is sent, so that whoever takes over
 * sends the same rows under the same name. No statement that writes has a long result, which a
 * frozen process would leave unread, with the locks held.
 */
export class RelayStore {
  constructor(private readonly database: Database) {}

  async survey(transactionIds: readonly string[]): Promise<Survey> {
    const { tables, prefix } = this.database;
    // The limit is a subquery so that the planner follows the index, whatever its statistics say.
    const [row] = await this.database.query(sql`
      SELECT json_build_object(
        'revision', revision,
        'token', ${boundToken(this.database)},
        'current', CASE WHEN sender IS NOT NULL THEN json_build_object(
          'sender', sender,
          'number', batch,
          'range', ARRAY[coalesce(ids[1], 0), coalesce(ids[cardinality(ids)], 0)],
          'streams', coalesce(targets, '[]'),
          'age', extract(epoch FROM now() - claimed_at) * 1000) END,
        'waiting', CASE WHEN sender IS NULL THEN ARRAY(
          SELECT json_build_array(id, octet_length(body)) FROM ${tables.outbox}
          WHERE prefix = ${prefix} ORDER BY id LIMIT (SELECT ${SURVEY_ROWS}::int)) ELSE '{}' END,
        'ended', ARRAY(
          SELECT id::text FROM unnest(${`{${transactionIds.join(',')}}`}::xid8[]) id
          WHERE pg_visible_in_snapshot(id, pg_current_snapshot()))
      )::text AS survey
      FROM ${tables.outbox_relay} WHERE prefix = ${prefix}`);
    if (row) return JSON.parse(row.survey!) as Survey;
    await this.database.query(
      sql`INSERT INTO ${tables.outbox_relay} (prefix) VALUES (${prefix}) ON CONFLICT DO NOTHING`,
    );
    return this.survey(transactionIds);
  }

  /**
   * Makes these rows the current batch, unless the revision has changed. A row whose stream and key
   * has an earlier one set aside joins that one instead. Resolves to the rows that are in the batch.
   */
  async claim(
    batch: Batch,
    rows: readonly OutboxRow[],
    revision: number,
  ): Promise<OutboxRow[] | undefined> {
    const { tables, prefix } = this.database;
    const [row] = await this.database.query(sql`
      WITH picked AS (
        SELECT unnest(${idList(rows.map(({ id }) => id))}) AS id
      ), held AS (
        SELECT id FROM ${tables.outbox}
        WHERE EXISTS (SELECT FROM ${tables.outbox_set_aside} WHERE prefix = ${prefix})
          AND ${this.within(batch.range)} AND id = ANY (ARRAY(SELECT id FROM picked))
          AND (SELECT aside.id FROM ${tables.outbox_set_aside} aside
            WHERE aside.ordering_key = outbox.ordering_key AND aside.prefix = outbox.prefix
            ORDER BY aside.id LIMIT 1) < id
      ), claimed AS (
        UPDATE ${tables.outbox_relay} SET
          revision = revision + 1, sender = ${batch.sender}, batch = ${batch.number}::bigint, claimed_at = now(),
          ids = ARRAY(SELECT id FROM picked WHERE id NOT IN (SELECT id FROM held) ORDER BY id),
          targets = ${JSON.stringify(batch.streams)}::jsonb
        WHERE prefix = ${prefix} AND revision = ${revision}::bigint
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
    return this.select([ids[0]!, ids.at(-1)!], idList(ids));
  }

  /** A batch's rows, in order. There are none once it is finished. */
  rowsOf(batch: Batch): Promise<OutboxRow[]> {
    const { outbox_relay } = this.database.tables;
    return this.select(
      batch.range,
      sql`(SELECT ids FROM ${outbox_relay} WHERE ${this.isCurrent(batch)})::bigint[]`,
    );
  }

  /** Deletes the batch's rows, and sets the refused ones aside. Resolves to `false` where another relay has. */
  async finish(
    batch: Batch,
    ids: readonly number[],
    refusals: readonly Refusal[],
  ): Promise<boolean> {
    const { tables } = this.database;
    const errors = Object.fromEntries(refusals.map(({ id, error }) => [id, error]));
    const rows = await this.database.query(sql`
      WITH finished AS (
        UPDATE ${tables.outbox_relay} SET ids = '{}' WHERE ${this.isCurrent(batch)} AND ids <> '{}'
        RETURNING 1
      ), deleted AS (
        DELETE FROM ${tables.outbox}
        WHERE EXISTS (SELECT FROM finished) AND ${this.within(batch.range)} AND id = ANY (${idList(ids)})
        RETURNING ${ROW_COLUMNS}
      ), refused AS (
        INSERT INTO ${tables.outbox_set_aside} (${ROW_COLUMNS}, error)
        SELECT deleted.*, (SELECT ${JSON.stringify(errors)}::jsonb) ->> id::text
        FROM deleted WHERE id = ANY (${idList(Object.keys(errors))})
      )
      SELECT 'finished' AS outcome FROM finished`);
    return rows.length > 0;
  }

  /** Lets any relay claim the next batch. */
  async release(batch: Batch): Promise<void> {
    await this.database.query(sql`
      UPDATE ${this.database.tables.outbox_relay} SET sender = NULL, batch = NULL, targets = NULL
      WHERE ${this.isCurrent(batch)} AND ids = '{}'`);
  }

  private async select(range: Batch['range'], ids: Sql): Promise<OutboxRow[]> {
    const rows = await this.database.query(sql`
      SELECT id::text AS row_id, kind, target, is_prefixed::text, ordering_key, body,
        floor(date_part('epoch', statement_timestamp() - created_at) * 1000)::int8::text AS age
      FROM ${this.database.tables.outbox} WHERE ${this.within(range)} AND id = ANY (${ids})
      ORDER BY id`);
    return rows.map((row) => ({
      id: Number(row.row_id),
      kind: row.kind!,
      target: [row.target!, row.is_prefixed === 'true'],
      orderingKey: row.ordering_key ?? null,
      body: row.body!,
      age: Math.max(Number(row.age), 0),
    }));
  }

  /** With the range, no plan can scan all of a long backlog. */
  private within([first, last]: Batch['range']): Sql {
    return sql`prefix = ${this.database.prefix} AND id BETWEEN ${first}::bigint AND ${last}::bigint`;
  }

  private isCurrent({ sender, number }: BatchName): Sql {
    return sql`prefix = ${this.database.prefix} AND sender = ${sender} AND batch = ${number}::bigint`;
  }
}
