import type { Fleet } from '../../fleet.js';
import type { Report } from '../../report.js';
import type { Topology } from '../../topologies/topology.js';
import { readEntries } from '../redis-view.js';
import { TaskAudit } from '../tasks/audit.js';
import type { Run } from '../tasks/history.js';
import { liveRuns } from '../tasks/order.js';
import { checkConcurrency } from './concurrency.js';
import { callOf, GLOBAL_CONCURRENCY, LANE, LIMITED, PER_KEY } from './plan.js';
import { checkRate, type Start } from './rate.js';

/** The stream is never trimmed, so it shows every call that arrived, and when. */
export class LimitsAudit extends TaskAudit {
  constructor(topology: Topology, fleet: Fleet) {
    super(LIMITED, LANE, topology, fleet);
  }

  override async check(report: Report): Promise<void> {
    const entries = await readEntries(await this.topology.clientFor(LANE.stream), LANE.stream);
    // A write in doubt that did arrive must not be lost either.
    for (const { message } of entries) this.historyOf(message!).wasAccepted = true;
    await super.check(report);

    const { failovers } = this.topology;
    const keys = new Map<string, { runs: Run[]; starts: Start[] }>();
    for (const { id, message } of entries) {
      const { key } = callOf(report.seed, message!);
      if (!keys.has(key)) keys.set(key, { runs: [], starts: [] });
      const { runs, starts } = keys.get(key)!;
      const history = this.historyOf(message!);
      const live = liveRuns(history, failovers);
      report.count('limits: runs by live holders', live.length);
      report.count('limits: runs whose lease was in doubt', history.runs.length - live.length);
      runs.push(...live);
      for (const run of history.runs) {
        // A failover may undo the record of a grant.
        if (failovers.mayHaveUndone(run.from)) continue;
        starts.push({ addedAt: parseInt(id), at: run.from, isLive: live.includes(run) });
      }
    }

    const all = [...keys.values()].flatMap(({ runs }) => runs);
    checkConcurrency(all, GLOBAL_CONCURRENCY, "the group's", report);
    for (const [key, { runs, starts }] of keys) {
      checkConcurrency(runs, PER_KEY.concurrency, "a key's", report);
      checkRate(key, starts, report);
    }
  }
}
