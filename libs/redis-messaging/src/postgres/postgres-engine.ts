import { performance } from 'node:perf_hooks';
import type { Periodic } from '../async/periodic.js';
import { sleep, within } from '../async/timers.js';
import type { Engine } from '../engine.js';
import type { OutboxAdmin, OutboxHooks, OutboxJobs } from '../outbox-hooks.js';
import type { Runtime } from '../runtime.js';
import { RedisBinding, UNSHARED } from './binding.js';
import { prepareDatabase } from './boot.js';
import { Database } from './database.js';
import { groupAwaiter } from './group-awaiter.js';
import { inboxPruner } from './inbox-pruner.js';
import { Inbox } from './inbox.js';
import { LookupResponder } from './lookup-responder.js';
import type { PostgresSettings } from './options.js';
import { PostgresOutboxAdmin } from './outbox-admin.js';
import { PostgresOutboxJobs } from './outbox-jobs.js';
import { Outbox } from './outbox.js';
import { Relay } from './relay.js';
import { tryDecodeBody } from './row-body.js';
import { RowInserter } from './row-inserter.js';
import { sql } from './sql.js';

const RELAYED_POLL_MS = 20;
/** The most that the last rows and queries get at shutdown, if `shutdownTimeout` is no shorter. */
const STOP_TIMEOUT_MS = 1000;

/** The outbox and the inbox, without Nest. Its life is `open`, `confirm`, `start`, `stop`, then `close`. */
export class PostgresEngine implements OutboxHooks {
  readonly outbox: Outbox;
  readonly inbox: Inbox;
  readonly admin: OutboxAdmin;
  readonly jobs: OutboxJobs;
  /** Unset under the testing module. */
  private readonly binding: RedisBinding | undefined;
  private readonly relay: Relay | undefined;
  private readonly responder: LookupResponder | undefined;
  private readonly pruner: Periodic | undefined;
  private readonly groupAwaiter: Periodic | undefined;
  private readonly stopTimeout: number;
  private stopped: Promise<void> | undefined;

  private constructor(
    engine: Engine,
    private readonly database: Database,
  ) {
    const { runtime } = engine;
    const { relay, inboxMaxAge } = database.settings;
    this.stopTimeout = Math.min(runtime.settings.shutdownTimeout, STOP_TIMEOUT_MS);
    this.binding = runtime.recorder ? undefined : new RedisBinding(runtime, database);
    const binding = this.binding ?? UNSHARED;
    this.relay = relay ? new Relay(engine, database, binding) : undefined;
    this.pruner =
      inboxMaxAge === undefined ? undefined : inboxPruner(database, binding, runtime, inboxMaxAge);
    this.responder = this.binding && new LookupResponder(runtime, this.binding, this);
    this.outbox = new Outbox(engine, new RowInserter(database, binding), {
      onInsert: (id) => this.relay?.expect(id),
      onAliasedSchedule: (keys) => this.responder?.markStream(keys),
    });
    this.inbox = new Inbox(database, binding, runtime);
    const admin = new PostgresOutboxAdmin(database, binding, runtime, () => this.relay?.lookNow());
    this.admin = admin;
    this.groupAwaiter = this.relay && groupAwaiter(database, this.relay, runtime, admin);
    this.jobs = new PostgresOutboxJobs(database, runtime.settings.sendTimeout);
  }

  /** Resolves once the tables are ready. */
  static async open(engine: Engine, settings: PostgresSettings): Promise<PostgresEngine> {
    const { runtime } = engine;
    const database = new Database(settings, rowPrefixOf(runtime));
    const postgres = new PostgresEngine(engine, database);
    runtime.outbox = postgres;
    runtime.ended.onOpen(() => void postgres.stop());
    try {
      await prepareDatabase(database, runtime.settings.bootTimeout);
      await postgres.binding?.load();
    } catch (error) {
      await postgres.close();
      throw error;
    }
    return postgres;
  }

  get problem(): string | undefined {
    return this.binding?.problem ?? this.relay?.problem;
  }

  /** Throws if the rows of this prefix are for another Redis. */
  async confirm(): Promise<void> {
    await this.binding?.confirm();
  }

  start(): void {
    this.binding?.start();
    this.relay?.start();
    this.responder?.start();
    this.pruner?.start();
    this.groupAwaiter?.start();
  }

  async schedulesWith(alias: string): Promise<string[]> {
    const { tables, prefix } = this.database;
    const hasAlias = sql`prefix = ${prefix} AND kind = 'schedule' AND strpos(body, ${alias}) > 0`;
    const rows = await this.database.query(sql`
      SELECT body FROM ${tables.outbox} WHERE ${hasAlias}
      UNION ALL SELECT body FROM ${tables.outbox_set_aside} WHERE ${hasAlias}`);
    const ids = rows.map(({ body }) => tryDecodeBody(body!)?.scheduleId ?? '');
    return ids.filter((id) => id.endsWith(alias));
  }

  async awaitRelayed(timeout: number): Promise<boolean> {
    const deadline = performance.now() + timeout;
    const { tables, prefix } = this.database;
    for (let last: string | undefined; ; await sleep(RELAYED_POLL_MS)) {
      const [row] = await this.database.query(sql`
        SELECT max(id)::text AS last FROM ${tables.outbox}
        WHERE prefix = ${prefix} AND id <= coalesce(${last}::bigint, 9223372036854775807)`);
      if (!row!.last) return true;
      if (performance.now() >= deadline) return false;
      last = row!.last;
      this.relay?.lookNow();
    }
  }

  async relayIdle(): Promise<void> {
    await this.relay?.idle();
  }

  /** Stops the background work. The outbox and the inbox still work afterwards. */
  stop(): Promise<void> {
    return (this.stopped ??= this.stopWork());
  }

  async close(): Promise<void> {
    await this.stop();
    await this.database.close();
  }

  private async stopWork(): Promise<void> {
    const deadline = performance.now() + this.stopTimeout;
    this.binding?.stop();
    this.responder?.stop();
    this.pruner?.stop();
    this.groupAwaiter?.stop();
    if (this.relay) await within(this.stopTimeout, this.relay.stop());
    await this.database.finishQueries(deadline - performance.now());
  }
}

/**
 * Tests that run side by side share a database, and each has its own Redis. A test on a shared
 * server already has a private prefix. A test with its own server gets one from that server's port.
 */
function rowPrefixOf({ recorder, server, settings }: Runtime): string {
  const hasOwnTestServer = recorder && !settings.foreignPrefix.startsWith('test-');
  return hasOwnTestServer ? `test-${server.address}:${settings.prefix}` : settings.prefix;
}
