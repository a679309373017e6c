import { invalidOption } from '../options/checks.js';
import type { Row, Sql } from './sql.js';

/** Runs a statement on the caller's handle. */
export type Execute = (statement: Sql) => Promise<Row[]>;

/** The members that the libraries' handles have among them. */
interface Handle {
  readonly sequelize?: Handle;
  readonly getQueryInterface?: unknown;
  readonly connection?: unknown;
  readonly connectionParameters?: unknown;
  readonly client?: unknown;
  readonly session?: unknown;
  readonly queryRunner?: unknown;
  readonly manager?: Handle;
  getTransactionContext(): unknown;
  $queryRawUnsafe(text: string, ...values: unknown[]): unknown;
  executeQuery(query: object): unknown;
  raw(text: string, values: unknown[]): unknown;
  execute(query: string | object, values?: unknown[]): unknown;
  query(text: string, valuesOrOptions: object): unknown;
}

interface Client {
  recognises(handle: Handle): boolean;
  send(handle: Handle, statement: Sql): unknown;
  /** An object that no other open transaction has, where the library has one. */
  connection?(handle: Handle): unknown;
}

/** Each library, by a method that those after it lack. None of them is imported. */
const CLIENTS: Readonly<Record<string, Client>> = {
  Prisma: {
    recognises: has('$queryRawUnsafe'),
    send: (tx, { text, values }) => tx.$queryRawUnsafe(text, ...values),
  },
  Sequelize: {
    recognises: (tx) => has('getQueryInterface')(tx.sequelize ?? tx),
    send: (tx, { text, values }) =>
      (tx.sequelize ?? tx).query(text, {
        transaction: tx.sequelize && tx,
        bind: values,
        type: 'SELECT',
      }),
    connection: (tx) => tx.connection,
  },
  Kysely: {
    recognises: has('executeQuery'),
    send: (tx, { text, values }) =>
      tx.executeQuery({
        sql: text,
        parameters: values,
        query: { kind: 'RawNode', sqlFragments: [text], parameters: [] },
        queryId: { queryId: 'redis-messaging' },
      }),
  },
  MikroORM: {
    recognises: has('getTransactionContext'),
    send: (tx, statement) => tx.execute(statement.textWithQuestionMarks, [...statement.values]),
    connection: (tx) => tx.getTransactionContext(),
  },
  Knex: {
    recognises: has('raw'),
    send: (tx, statement) => tx.raw(statement.textWithQuestionMarks, [...statement.values]),
    connection: (tx) => tx.client,
  },
  'pg or TypeORM': {
    recognises: has('query'),
    send: (tx, { text, values }) => tx.query(text, [...values]),
    connection: (tx) => tx.connectionParameters ?? tx.queryRunner ?? tx.manager?.queryRunner,
  },
  Drizzle: {
    recognises: has('execute'),
    send: (tx, { text, values }) =>
      tx.execute({ getSQL: () => ({ toQuery: () => ({ sql: text, params: [...values] }) }) }),
    connection: (tx) => tx.session,
  },
};

function has(method: keyof Handle): (handle: Handle) => boolean {
  return (handle) => typeof handle[method] === 'function';
}

function clientOf(handle: Handle): Client | undefined {
  return Object.values(CLIENTS).find((client) => client.recognises(handle));
}

/** What a handle stands for right now, if that is known. A proxy stands for many connections. */
export function connectionOf(tx: unknown): object | undefined {
  const handle = Object(tx) as Handle;
  const connection = clientOf(handle)?.connection?.(handle);
  return connection === Object(connection) ? (connection as object) : undefined;
}

export function executorOf(tx: unknown, where: string): Execute {
  const handle = Object(tx) as Handle;
  const client = clientOf(handle);
  if (!client) {
    throw invalidOption(
      `${where}: the first argument must be a transaction of ${Object.keys(CLIENTS).join(', ')}, or have query(sql, values).`,
    );
  }
  return async (statement) => {
    const result = await client.send(handle, statement);
    const rows: unknown = Array.isArray(result) ? result : Object(result).rows;
    if (Array.isArray(rows)) return rows as Row[];
    throw invalidOption(`${where}: query(sql, values) must resolve to the rows, or to { rows }.`);
  };
}
