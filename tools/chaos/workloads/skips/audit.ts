import type { Fleet } from '../../fleet.js';
import { Kind, type LedgerRecord } from '../../ledger.js';
import type { Report } from '../../report.js';
import type { Topology } from '../../topologies/topology.js';
import { readEntries, readUnfinished } from '../redis-view.js';
import type { Audit } from '../workload.js';
import { STREAM, UNWANTED } from './plan.js';

/** Checks that no skipped reminder runs, and that every other one does. */
export class SkipAudit implements Audit {
  private readonly ran = new Set<number>();

  constructor(
    private readonly topology: Topology,
    private readonly fleet: Fleet,
  ) {}

  read({ kind, message }: LedgerRecord): void {
    if (kind === Kind.ReminderRan) this.ran.add(message);
  }

  watch(): Promise<void> {
    return Promise.resolve();
  }

  async leftovers(): Promise<string[]> {
    return readUnfinished(await this.topology.clientFor(STREAM), STREAM, this.fleet);
  }

  async check(report: Report): Promise<void> {
    for (const { id, message, fields } of await readEntries(
      await this.topology.clientFor(STREAM),
      STREAM,
    )) {
      const wasSkipped = fields._key === UNWANTED;
      report.count('reminders: skipped', Number(wasSkipped));
      if (wasSkipped !== this.ran.has(message!)) continue;
      report.violation(wasSkipped ? 'reminders: ran though skipped' : 'reminders: lost', id);
    }
  }
}
