import { invalidOption } from '../options/checks.js';
import type { Row, Sql } from './sql.js';

/** Runs a statement on the caller's handle. */
export type Execute = (statement: Sql) => Promise<Row[]>;

/** The members that the libraries' handles have among them. */
interface Handle {
  readonly sequelize?: Handle;
  readonly getQueryInterface?: unknown;
  readonly getTransactionContext?: unknown;
  $queryRawUnsafe(text: string, ...values: unknown[]): unknown;
  executeQuery(query: object): unknown;
  raw(text: string, values: unknown[]): unknown;
  execute(query: string | object, values?: unknown[]): unknown;
  query(text: string, valuesOrOptions: object): unknown;
}

type Send = (handle: Handle, statement: Sql) => unknown;

/** Each library, by a method that those after it lack. None of them is imported. */
const CLIENTS: Readonly<Record<string, readonly [recognises: (handle: Handle) => boolean, Send]>> =
  {
    Prisma: [has('$queryRawUnsafe'), (tx, { text, values }) => tx.$queryRawUnsafe(text, ...values)],
    Sequelize: [
      (tx) => has('getQueryInterface')(tx.sequelize ?? tx),
      (tx, { text, values }) =>
        (tx.sequelize ?? tx).query(text, {
          transaction: tx.sequelize && tx,
          bind: values,
          type: 'SELECT',
        }),
    ],
    Kysely: [
      has('executeQuery'),
      (tx, { text, values }) =>
        tx.executeQuery({
          sql: text,
          parameters: values,
          query: { kind: 'RawNode', sqlFragments: [text], parameters: [] },
          queryId: { queryId: 'redis-messaging' },
        }),
    ],
    MikroORM: [
      has('getTransactionContext'),
      (tx, statement) => tx.execute(statement.textWithQuestionMarks, [...statement.values]),
    ],
    Knex: [
      has('raw'),
      (tx, statement) => tx.raw(statement.textWithQuestionMarks, [...statement.values]),
    ],
    'pg or TypeORM': [has('query'), (tx, { text, values }) => tx.query(text, [...values])],
    Drizzle: [
      has('execute'),
      (tx, { text, values }) =>
        tx.execute({ getSQL: () => ({ toQuery: () => ({ sql: text, params: [...values] }) }) }),
    ],
  };

function has(method: keyof Handle): (handle: Handle) => boolean {
  return (handle) => typeof handle[method] === 'function';
}

export function executorOf(tx: unknown, where: string): Execute {
  const handle = Object(tx) as Handle;
  const client = Object.values(CLIENTS).find(([recognises]) => recognises(handle));
  if (!client) {
    throw invalidOption(
      `${where}: the first argument must be a transaction of ${Object.keys(CLIENTS).join(', ')}, or have query(sql, values).`,
    );
  }
  return async (statement) => {
    const result = await client[1](handle, statement);
    const rows: unknown = Array.isArray(result) ? result : Object(result).rows;
    if (Array.isArray(rows)) return rows as Row[];
    throw invalidOption(`${where}: query(sql, values) must resolve to the rows, or to { rows }.`);
  };
}
