import type { Binding } from './binding.js';
import type { Database } from './database.js';
import { encodeBody, type RowBody } from './row-body.js';
import { Sql, sql } from './sql.js';
import type { Transaction } from './transaction.js';

export interface NewRow {
  readonly kind: 'add' | 'submit' | 'schedule' | 'signal' | 'publish';
  readonly target: { readonly name: string; readonly prefix?: boolean };
  readonly orderingKey?: string | undefined;
  readonly body: RowBody;
}

/** A statement that has not left yet, and so can take more rows. */
interface OpenInsert {
  readonly rows: Sql[];
  bytes: number;
  readonly done: Promise<unknown>;
}

const MAX_ROWS = 200;
const MAX_BYTES = 2 ** 20;

/** Inserts the outbox's rows in the order of the calls. Calls made together share a statement. */
export class RowInserter {
  private readonly open = new WeakMap<Transaction, OpenInsert>();

  constructor(
    private readonly database: Database,
    private readonly binding: Binding,
  ) {}

  async insert(
    transaction: Transaction,
    { kind, target, orderingKey, body }: NewRow,
  ): Promise<void> {
    const admitting = this.binding.admit();
    if (admitting) await admitting;
    const text = encodeBody(body);
    const insert = this.open.get(transaction) ?? this.begin(transaction);
    insert.rows.push(
      sql`(${kind}, ${target.name}, ${target.prefix !== false}::boolean, ${orderingKey}, ${text})`,
    );
    insert.bytes += text.length;
    if (insert.rows.length === MAX_ROWS || insert.bytes >= MAX_BYTES) this.open.delete(transaction);
    await insert.done;
  }

  private begin(transaction: Transaction): OpenInsert {
    const { tables, prefix } = this.database;
    const rows: Sql[] = [];
    const done = transaction.insert((isCurrent) => {
      if (this.open.get(transaction) === insert) this.open.delete(transaction);
      const values = Sql.join(
        ['', ...rows.map((_, index) => (index < rows.length - 1 ? ', ' : ''))],
        rows,
      );
      return sql`
        INSERT INTO ${tables.outbox} (prefix, kind, target, is_prefixed, ordering_key, body)
        SELECT ${prefix}, * FROM (VALUES ${values}) added WHERE ${isCurrent}`;
    });
    const insert: OpenInsert = { rows, bytes: 0, done };
    this.open.set(transaction, insert);
    return insert;
  }
}
