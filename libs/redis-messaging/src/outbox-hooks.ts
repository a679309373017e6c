import type { StreamKeys } from './wire/keys.js';

/** What waits in the outbox, under this app's prefix. */
export interface OutboxStats {
  /** Committed rows that have yet to reach Redis. Those below are not among them. */
  readonly backlog: number;
  /** The ms since the first of those was added, or 0 where there is none. */
  readonly oldestAge: number;
  /** Rows that Redis refused. */
  readonly setAside: number;
  /** Rows that wait behind one of those, because they have its stream and key. */
  readonly held: number;
}

/** A row of the outbox that Redis refused. */
export interface SetAsideRow {
  readonly id: string;
  /** The stream's name, without the prefix. */
  readonly stream: string;
  readonly key: string | undefined;
  /** It is shown unparsed where it is not JSON. */
  readonly payload: unknown;
  readonly error: string;
  readonly addedAt: Date;
}

/** Inspects and repairs the outbox. */
export interface OutboxAdmin {
  stats(): Promise<OutboxStats>;
  /** A page of the rows that Redis refused, oldest first. */
  setAside(query?: { limit?: number | string; after?: string }): Promise<SetAsideRow[]>;
  /**
   * Sends those rows again, or only the ones with `ids`. Resolves to how many. With `confirm: false`
   * it only counts, and throws a `ConfirmationRequiredError`, whose `confirmation` covers the counted rows.
   */
  resend(selection?: { ids?: readonly string[]; confirm?: boolean | string }): Promise<number>;
  /**
   * Deletes those rows for good, and lets the ones behind them go. Resolves to how many. `confirm`
   * works as for `resend`.
   */
  discard(selection: { ids: readonly string[]; confirm?: boolean | string }): Promise<number>;
}

/** A job whose row has been committed, and has yet to reach Redis. */
export interface OutboxJob {
  readonly group: string;
  /** Its event type, unless that is the default. */
  readonly type: string | undefined;
  readonly keepFor: number;
  readonly key: string | undefined;
  readonly dedupeKey: string | undefined;
  readonly isCancelled: boolean;
}

/** The jobs in the outbox, by their own ids. Rows that are set aside count too. */
export interface OutboxJobs {
  find(keys: StreamKeys, id: string): Promise<OutboxJob | undefined>;
  /** Marks the job's rows as cancelled, and resolves to the job as it was before. */
  cancel(keys: StreamKeys, id: string): Promise<OutboxJob | undefined>;
}

/** What the engine knows of the Postgres module. No type here comes from `pg`, which may not be installed. */
export interface OutboxHooks {
  readonly admin: OutboxAdmin;
  readonly jobs: OutboxJobs;
  /** Why this process's rows can't be relayed, if they can't. */
  readonly problem: string | undefined;
  /** The ids of the committed schedules that wait in the outbox with this alias. */
  schedulesWith(alias: string): Promise<string[]>;
  /** Resolves to whether the rows that were committed before the call left within `timeout` ms. */
  awaitRelayed(timeout: number): Promise<boolean>;
  /** Resolves once this process's relay is between turns. It publishes only after it has deleted the rows. */
  relayIdle(): Promise<void>;
}
