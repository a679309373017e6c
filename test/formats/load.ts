import { readFile } from 'node:fs/promises';
import type { Redis } from 'ioredis';
import type pg from 'pg';

type Argument =
  | string
  | number
  /** Bytes that aren't UTF-8. */
  | { latin1: string }
  /** An epoch time in ms, counted from when the dump was made. */
  | { time: number }
  /** The same as eight bytes, as a Postgres timestamp, and in microseconds. */
  | { packedTime: number }
  | { date: number }
  | { micros: number }
  /** The parts of one value. */
  | Argument[];

/** What a released version left in Redis and Postgres. `Report` is what its app saw. */
export type Fixture<Report> = Report & {
  prefix: string;
  /** What `add` or `schedule` resolved to, by the message's name. */
  ids: Record<string, string>;
  commands: [name: string, ...Argument[]][];
  /** The SQL with which that version made its tables. */
  tables?: string;
  rows?: Record<string, Record<string, Argument | null>[]>;
};

/** Loads a fixture with its times as they would be `age` ms after it was made, on any date. */
export async function loadFixture<Report>(
  redis: Redis,
  version: string,
  age: number,
  pool?: pg.Pool,
): Promise<Fixture<Report>> {
  const file = new URL(`${version}/fixture.json`, import.meta.url);
  const fixture = JSON.parse(await readFile(file, 'utf8')) as Fixture<Report>;
  const madeAt = Date.now() - age;
  if (pool) await loadRows(pool, fixture, madeAt);
  for (const [name, ...args] of fixture.commands) {
    const values = args.map((argument) => valueOf(argument, madeAt));
    // A Cluster client finds a command's key by its name in lower case.
    await redis.call(name.toLowerCase(), values);
  }
  return fixture;
}

async function loadRows(pool: pg.Pool, fixture: Fixture<unknown>, madeAt: number): Promise<void> {
  await pool.query(fixture.tables!);
  for (const [table, rows] of Object.entries(fixture.rows!)) {
    for (const row of rows) {
      const values = Object.values(row).map((each) => each && String(valueOf(each, madeAt)));
      const places = values.map((_, index) => `$${index + 1}`);
      await pool.query(
        `INSERT INTO redis_messaging.${table} (${Object.keys(row).join()}) VALUES (${places.join()})`,
        values,
      );
    }
  }
  await pool.query(
    "SELECT setval(pg_get_serial_sequence('redis_messaging.outbox', 'id'), max(id)) FROM redis_messaging.outbox",
  );
}

function valueOf(argument: Argument, madeAt: number): string | Buffer {
  if (typeof argument !== 'object') return String(argument);
  if (Array.isArray(argument))
    return Buffer.concat(argument.map((part) => Buffer.from(valueOf(part, madeAt))));
  if ('time' in argument) return String(madeAt + argument.time);
  if ('micros' in argument) return String(madeAt * 1000 + argument.micros);
  if ('packedTime' in argument)
    return Buffer.from((madeAt + argument.packedTime).toString(16).padStart(16, '0'), 'hex');
  if ('date' in argument) return new Date(madeAt + argument.date).toISOString();
  return Buffer.from(argument.latin1, 'latin1');
}
