import { type Confirm, confirm as checkConfirm, Question } from '../admin/confirmation.js';
import { checkObject, invalidOption, listOf, mustBe, wholeNumber } from '../options/checks.js';
import type { OutboxAdmin, OutboxStats, SetAsideRow } from '../outbox-hooks.js';
import type { Runtime } from '../runtime.js';
import { asRead, inspectEntry } from '../wire/entry.js';
import { StreamKeys } from '../wire/keys.js';
import type { Binding } from './binding.js';
import type { Database } from './database.js';
import { raiseRevision } from './relay-store.js';
import { tryDecodeBody } from './row-body.js';
import { idList, sql, type Sql } from './sql.js';
import { ROW_COLUMNS } from './tables.js';

const PAGE = 100;
/** A repair is one statement, and may move a great many rows. */
const REPAIR_TIMEOUT_MS = 600_000;

function rowId(value: unknown, where: string): string {
  const id = typeof value === 'string' || typeof value === 'number' ? String(value).trim() : '';
  if (/^\d{1,18}$/.test(id)) return id;
  throw mustBe("a row's id, from setAside", value, where);
}

const SELECTION = { ids: listOf(rowId), confirm: checkConfirm };
const CONSEQUENCES = {
  resend: (count: number) =>
    `This would send ${count} row(s) that are set aside again, and the rows held behind them.`,
  discard: (count: number) =>
    `This would delete ${count} row(s) that are set aside, for good. Any rows held behind them would be sent without them.`,
};

/** The rows of one app's prefix, for a person. */
export class PostgresOutboxAdmin implements OutboxAdmin {
  constructor(
    private readonly database: Database,
    private readonly binding: Binding,
    private readonly runtime: Runtime,
    private readonly onRepair: () => void,
  ) {}

  async stats(): Promise<OutboxStats> {
    await this.binding.admit();
    const { tables, prefix } = this.database;
    const [row] = await this.database.query(sql`
      SELECT json_build_object(
        'backlog', (SELECT count(*) FROM ${tables.outbox} WHERE prefix = ${prefix}),
        'oldestAge', coalesce((
          SELECT greatest(floor(extract(epoch FROM clock_timestamp() - created_at) * 1000), 0)
          FROM ${tables.outbox} WHERE prefix = ${prefix} ORDER BY id LIMIT 1), 0),
        'setAside', count(error),
        'held', count(*) - count(error))::text AS stats
      FROM ${tables.outbox_set_aside} WHERE prefix = ${prefix}`);
    return JSON.parse(row!.stats!) as OutboxStats;
  }

  async setAside(query: object = {}): Promise<SetAsideRow[]> {
    const checks = { limit: wholeNumber(1, 10_000), after: rowId };
    const { limit = PAGE, after = '0' } = checkObject(checks, query, 'OutboxAdmin.setAside');
    await this.binding.admit();
    const { tables, prefix } = this.database;
    const rows = await this.database.query(sql`
      SELECT id::text AS row_id, target, is_prefixed::text, body, error,
        floor(extract(epoch FROM created_at) * 1000)::text AS added_at
      FROM ${tables.outbox_set_aside}
      WHERE prefix = ${prefix} AND error IS NOT NULL AND id > ${after}::bigint
      ORDER BY id LIMIT ${limit}::int`);
    return rows.map((row) => ({
      id: row.row_id!,
      stream: row.target!,
      ...this.inspect(row.target!, row.is_prefixed === 'true', row.body!),
      error: row.error!,
      addedAt: new Date(Number(row.added_at)),
    }));
  }

  async resend(selection: object = {}): Promise<number> {
    const { ids, confirm } = checkObject(SELECTION, selection, 'OutboxAdmin.resend');
    return this.repair(await this.confirmed('resend', ids, confirm), true);
  }

  async discard(selection: object): Promise<number> {
    const { ids, confirm } = checkObject(SELECTION, selection, 'OutboxAdmin.discard');
    if (!ids) throw invalidOption('OutboxAdmin.discard: "ids" is required.');
    return this.repair(await this.confirmed('discard', ids, confirm), false);
  }

  /**
   * The rows behind the chosen ones go back too, under their old ids. The relay holds them again
   * where an earlier row is still set aside. It does nothing if a claim came after its snapshot.
   */
  async repair(isChosen: Sql, keepsChosen: boolean): Promise<number> {
    await this.binding.admit();
    const { tables, prefix } = this.database;
    const statement = sql`
      WITH locked AS (${raiseRevision(this.database)}), chosen AS (
        DELETE FROM ${tables.outbox_set_aside}
        WHERE EXISTS (SELECT FROM locked) AND prefix = ${prefix} AND error IS NOT NULL AND ${isChosen}
        RETURNING ${ROW_COLUMNS}
      ), held AS (
        DELETE FROM ${tables.outbox_set_aside}
        WHERE prefix = ${prefix} AND error IS NULL AND ordering_key IN (SELECT ordering_key FROM chosen)
        RETURNING ${ROW_COLUMNS}
      ), moved AS (
        INSERT INTO ${tables.outbox} (${ROW_COLUMNS})
        SELECT * FROM chosen WHERE ${keepsChosen}::boolean UNION ALL SELECT * FROM held
      )
      SELECT (SELECT count(*) FROM chosen)::text AS count FROM locked`;
    for (;;) {
      const [row] = await this.database.query(statement, REPAIR_TIMEOUT_MS);
      if (!row) continue;
      this.onRepair();
      return Number(row.count);
    }
  }

  /** The condition for the rows that `confirm` covers. If it covers none, this throws the question. */
  private async confirmed(
    action: keyof typeof CONSEQUENCES,
    ids: readonly string[] | undefined,
    confirm: Confirm = true,
  ): Promise<Sql> {
    const isChosen = ids ? sql`id = ANY (${idList(ids)})` : sql`true`;
    if (confirm === true) return isChosen;

    const question = new Question([`outbox.${action}`, this.database.prefix, ids]);
    if (confirm) {
      // A row with a lower id can be set aside later, so the last id alone is no bound.
      const [lastId, agreed] = question.boundsOf(confirm);
      const wasCounted = sql`${isChosen} AND id <= ${lastId}::bigint`;
      const [count] = await this.count(wasCounted);
      if (count <= Number(agreed)) return wasCounted;
    }
    const [count, lastId] = await this.count(isChosen);
    throw question.ask(CONSEQUENCES[action](count), count, [lastId, count]);
  }

  private async count(isChosen: Sql): Promise<[count: number, lastId: string]> {
    await this.binding.admit();
    const { tables, prefix } = this.database;
    const [row] = await this.database.query(sql`
      SELECT count(*)::text AS count, coalesce(max(id), 0)::text AS last_id
      FROM ${tables.outbox_set_aside} WHERE prefix = ${prefix} AND error IS NOT NULL AND ${isChosen}`);
    return [Number(row!.count), row!.last_id!];
  }

  private inspect(
    stream: string,
    prefix: boolean,
    body: string,
  ): Pick<SetAsideRow, 'key' | 'payload'> {
    const { runtime } = this;
    const fields = tryDecodeBody(body)?.fields;
    if (!fields) return { key: undefined, payload: body };
    const cipher = runtime.cipherOf(new StreamKeys(stream, runtime.prefixOf({ prefix }))).lenient;
    const { key, payload } = inspectEntry(cipher.decryptEntry(asRead(fields)), {}, Infinity);
    return { key, payload };
  }
}
