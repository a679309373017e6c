import { hash } from 'node:crypto';
import type { Cipher } from '../encryption/cipher.js';
import { ofOwnValue, unrecoverable } from '../errors.js';
import { callable, invalidOption } from '../options/checks.js';
import { stepName } from '../options/step-options.js';
import type { Runtime } from '../runtime.js';
import { parseJson } from '../wire/parse-json.js';
import type { Stored } from '../wire/stored.js';
import { stringifyJson } from '../wire/stringify-json.js';
import { hooksOf } from '../workflow/context-hooks.js';
import type { MessageContext } from '../workflow/message-context.js';
import type { Binding } from './binding.js';
import type { Database } from './database.js';
import { type Sql, sql } from './sql.js';
import { Transaction, type TransactionHandle } from './transaction.js';

/**
 * Whether this transaction, or a savepoint in it, wrote the row: no other row is visible before its
 * commit. Two transactions can begin in one microsecond, so the time only keeps out old rows, whose
 * 32-bit `xmin` may have wrapped around.
 */
const IS_OWN: Sql = sql`
  CASE WHEN created_at = now()
    THEN pg_xact_status((pg_current_xact_id()::text::int8 - age(xmin))::text::xid8) = 'in progress'
    ELSE false END`;

/** Makes a handler's writes to Postgres take effect once, however often its message runs. */
export class Inbox {
  constructor(
    private readonly database: Database,
    private readonly binding: Binding,
    private readonly runtime: Runtime,
  ) {}

  /**
   * Runs `action` unless a transaction that ran it for this message, group and name has committed.
   * Every run gets the result as it reads back from JSON. `action` must write through `tx`.
   */
  async once<T>(
    tx: TransactionHandle,
    ctx: MessageContext,
    name: string,
    action: () => T | PromiseLike<T>,
  ): Promise<Stored<T>> {
    const hooks = hooksOf(ctx);
    if (!hooks) throw invalidOption("Inbox.once: the second argument must be the handler's ctx.");
    stepName(name, 'Inbox.once: the name');
    callable(action, 'Inbox.once: the last argument');
    const admitting = this.binding.admit();
    if (admitting) await admitting;
    const result = await hooks.uninterrupted(() =>
      Transaction.use(tx, 'Inbox.once', async (transaction) => {
        const key = hash('sha256', JSON.stringify([...(await hooks.scope()), name]), 'base64url');
        return (await this.claim(transaction, key))
          ? this.perform(transaction, key, name, action)
          : this.storedResult(transaction, key, name);
      }),
    );
    return (result === undefined ? result : parseJson(result)) as Stored<T>;
  }

  /** Where another open transaction has the key, Postgres waits for its end. */
  private async claim(transaction: Transaction, key: string): Promise<boolean> {
    const { tables, prefix } = this.database;
    const inserted = await transaction.run(
      (isCurrent) => sql`
        INSERT INTO ${tables.inbox} (key, prefix) SELECT ${key}, ${prefix} WHERE ${isCurrent}
        ON CONFLICT DO NOTHING RETURNING 1 AS value`,
    );
    return inserted !== undefined;
  }

  private async perform(
    transaction: Transaction,
    key: string,
    name: string,
    action: () => unknown,
  ): Promise<string | undefined> {
    const { inbox } = this.database.tables;
    let result: string | undefined;
    try {
      result = this.encode(name, await action());
    } catch (error) {
      // The caller may catch the error and commit, and the work must not pass for done then.
      await transaction
        .run(
          (isCurrent) =>
            sql`DELETE FROM ${inbox} WHERE key = ${key} AND ${isCurrent} RETURNING 1 AS value`,
        )
        .catch(() => undefined);
      throw error;
    }
    if (result === undefined) return result;
    const stored = this.cipherOf(key).encrypt(result);
    await transaction.run(
      (isCurrent) =>
        sql`UPDATE ${inbox} SET result = ${stored} WHERE key = ${key} AND ${isCurrent} RETURNING 1 AS value`,
    );
    return result;
  }

  private async storedResult(
    transaction: Transaction,
    key: string,
    name: string,
  ): Promise<string | undefined> {
    const found = await transaction.run(
      () => sql`
        SELECT json_build_array(${IS_OWN}, result) AS value
        FROM ${this.database.tables.inbox} WHERE key = ${key}`,
    );
    if (found === undefined) throw new Error(`The inbox row of "${name}" was pruned just now.`);
    const [isOwn, result] = JSON.parse(found) as [boolean, string | null];
    if (!isOwn) return result === null ? undefined : this.decrypt(key, result);
    throw unrecoverable(
      `The inbox name "${name}" was used twice in one transaction, and the second would be skipped. Give each use its own name.`,
    );
  }

  private decrypt(key: string, result: string): string {
    try {
      return this.cipherOf(key).decryptJson(result);
    } catch (error) {
      throw ofOwnValue(error);
    }
  }

  private cipherOf(key: string): Cipher {
    return this.runtime.cipherOf(`inbox ${key}`);
  }

  private encode(name: string, result: unknown): string | undefined {
    try {
      return result === undefined
        ? result
        : stringifyJson(result, this.runtime.settings.maxMessageBytes, 'result');
    } catch (error) {
      throw unrecoverable(
        `The result of the inbox's "${name}" can't be stored. ${(error as Error).message}`,
      );
    }
  }
}
