import { inMicrotask } from '../async/timers.js';
import { invalidOption } from '../options/checks.js';
import { connectionOf, type Execute, executorOf } from './clients.js';
import { type Row, type Sql, sql } from './sql.js';

/**
 * A transaction of pg, TypeORM, Prisma, Drizzle, Kysely, Knex, MikroORM or Sequelize, or any object
 * whose `query(sql, values)` resolves to the rows.
 */
export type TransactionHandle = object;

/**
 * Calls made together on a connection share one, since pg deprecates a queue of queries. Later
 * ones can't, since the connection may be in another transaction by then.
 */
const justOpened = new WeakMap<object, Transaction>();
/** The last statement of each transaction that has one in progress, by its id. */
const lastStatements = new Map<string, Promise<unknown>>();

/**
 * The caller's transaction. Its id is read at the call, and every statement then checks that it
 * still runs under that id. So nothing is written through a pool, or after a commit or a rollback.
 */
export class Transaction {
  /** Postgres's id of the transaction. */
  readonly id: Promise<string>;
  /** Never rejects. */
  readonly answered: Promise<unknown>;

  private constructor(
    private readonly execute: Execute,
    private readonly where: string,
  ) {
    this.id = execute(sql`SELECT pg_current_xact_id()::text AS id`).then(([row]) =>
      String(row?.id),
    );
    this.answered = this.id.catch(() => undefined);
  }

  static async use<T>(
    handle: TransactionHandle,
    where: string,
    work: (transaction: Transaction) => Promise<T>,
  ): Promise<T> {
    const transaction = Transaction.open(handle, where);
    try {
      return await work(transaction);
    } finally {
      // A bad payload throws at once, and the caller's rollback should find the handle idle.
      await transaction.answered;
    }
  }

  private static open(handle: TransactionHandle, where: string): Transaction {
    const connection = connectionOf(handle);
    const shared = connection && justOpened.get(connection);
    if (shared) return shared;
    const transaction = new Transaction(executorOf(handle, where), where);
    if (connection) {
      justOpened.set(connection, transaction);
      inMicrotask(() => justOpened.delete(connection));
    }
    return transaction;
  }

  /**
   * Runs a statement after those of earlier calls, and resolves to the column `value` of its first
   * row, if any. A statement that writes must be conditional on `isCurrent`.
   */
  async run(statement: (isCurrent: Sql) => Sql): Promise<string | undefined> {
    // The sign in front keeps a client from parsing the value, as a Kysely plugin does with JSON.
    const [row] = await this.send(
      (isCurrent) => sql`
        WITH result AS (${statement(isCurrent)})
        SELECT (${isCurrent})::text AS current, (SELECT '=' || value::text FROM result LIMIT 1) AS value`,
    );
    if (row?.current === 'true') return row.value?.slice(1);
    throw this.notOpen();
  }

  /** The same for an `INSERT` that adds a row whenever `isCurrent`. Its rows show that, so it needs no outer query. */
  async insert(statement: (isCurrent: Sql) => Sql): Promise<void> {
    const rows = await this.send((isCurrent) => sql`${statement(isCurrent)} RETURNING 1 AS added`);
    if (rows.length === 0) throw this.notOpen();
  }

  private async send(statement: (isCurrent: Sql) => Sql): Promise<Row[]> {
    const id = await this.id;
    return inTurn(id, () => this.execute(statement(sql`pg_current_xact_id()::text = ${id}`)));
  }

  private notOpen(): Error {
    return invalidOption(
      `${this.where} needs an open transaction, but got a pool, or a handle whose transaction has ended. Nothing was written. Pass the handle that your transaction's callback gets, and await the call inside it.`,
    );
  }
}

function inTurn<T>(transactionId: string, statement: () => Promise<T>): Promise<T> {
  const result = lastStatements.get(transactionId)?.then(statement) ?? statement();
  const forget = (): void => {
    if (lastStatements.get(transactionId) === ended) lastStatements.delete(transactionId);
  };
  const ended: Promise<void> = result.then(forget, forget);
  lastStatements.set(transactionId, ended);
  return result;
}
