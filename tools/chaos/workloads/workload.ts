import type { Provider } from '@nestjs/common';
import type { RetentionOptions } from '../../../libs/redis-messaging/src/options/retention-options.js';
import type { AppProcess } from '../app-process.js';
import type { Role } from '../app/protocol.js';
import type { Database } from '../database.js';
import type { Fleet } from '../fleet.js';
import type { LedgerRecord } from '../ledger.js';
import type { Report } from '../report.js';
import type { Topology } from '../topologies/topology.js';

/** One use of the library: what the apps do, and how the suite judges it. */
export interface Workload {
  readonly providers: Record<Role, Provider[]>;
  readonly retention: Record<string, RetentionOptions>;
  /** The SQL that makes its own tables in Postgres. */
  readonly tables?: string;
  /** The keys that may stay, with no expiry, when all work is finished. */
  readonly lastingKeys: readonly string[];
  /** More such keys, whose names depend on how the run went. */
  keptKeys?(topology: Topology): Promise<string[]>;
  audits(topology: Topology, fleet: Fleet, database: Database): Audit[];
}

/** Judges from the ledgers, plain Redis commands and plain SQL, never through the library. */
export interface Audit {
  /** The writes that have resolved so far, where they count towards `--messages`. */
  readonly accepted?: number;
  /** Gets every process's records, in order within one process. */
  read(record: LedgerRecord, app: AppProcess): void;
  /** Called several times a second, to note state that won't last until the end. */
  watch(): Promise<void>;
  /** What is left to do or to tidy on the servers. The run ends when there is nothing. */
  leftovers(): Promise<string[]>;
  /** Called once every process has ended. */
  check(report: Report): Promise<void>;
}
