import { Kind, type LedgerRecord } from '../../ledger.js';
import type { Report } from '../../report.js';
import type { Topology } from '../../topologies/topology.js';
import type { Audit } from '../workload.js';
import { STREAM } from './plan.js';

/** Checks that repeats tick, and that no tick has two ids. */
export class TickAudit implements Audit {
  private readonly runs: [tick: number, id: number][] = [];

  constructor(private readonly topology: Topology) {}

  read({ kind, message, value }: LedgerRecord): void {
    if (kind === Kind.TickRan) this.runs.push([message, value]);
  }

  watch(): Promise<void> {
    return Promise.resolve();
  }

  leftovers(): Promise<string[]> {
    return Promise.resolve([]);
  }

  async check(report: Report): Promise<void> {
    const redis = await this.topology.clientFor(STREAM);
    const entries = await redis.xrange(STREAM, '-', '+');
    const added = entries.map(([id, fields]): [number, string] => [Number(fields.at(-1)), id]);
    checkTicks(report, '@Repeat', this.runs);
    checkTicks(report, 'streams.repeat', added);
  }
}

function checkTicks(
  report: Report,
  kind: string,
  ticks: [tick: number, id: number | string][],
): void {
  const ids = new Map(ticks);
  report.count(`ticks of ${kind}`, ids.size);
  if (ids.size === 0) report.violation('a repeat never ticked', kind);
  for (const [tick, id] of ticks) {
    if (ids.get(tick) !== id) report.violation('a tick had two ids', `${kind} at ${tick}`);
  }
}
