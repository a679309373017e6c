import { setTimeout as sleep } from 'node:timers/promises';
import type { Database } from './database.js';
import { injectFaults } from './faults/schedule.js';
import { Fleet } from './fleet.js';
import { leakedKeys } from './leaks.js';
import type { Options } from './options.js';
import { Random } from './random.js';
import { Report } from './report.js';
import { WAIT_TIMEOUT_MS } from './timings.js';
import type { Topology } from './topologies/topology.js';
import { cameTrue } from './wait.js';
import { WORKLOADS } from './workloads/index.js';
import type { Audit } from './workloads/workload.js';

/** Each look reads every dead letter. */
const TIDY_POLL_MS = 1000;
const IN_TRANSIT = /^(MOVED|ASK|TRYAGAIN|CLUSTERDOWN|LOADING|NOGROUP|Command timed out)\b/;

/** One seed's run: load and faults, then calm until the work is done, then the checks. */
export class Trial {
  readonly report: Report;
  readonly fleet: Fleet;
  private readonly audits: Audit[];
  private readonly draining: Set<Audit>;
  private isOver = false;

  constructor(
    seed: number,
    private readonly options: Options,
    dir: string,
    private readonly topology: Topology,
    private readonly database: Database,
  ) {
    this.report = new Report(seed, options.isFull);
    this.fleet = new Fleet(options, dir, topology, database, this.report);
    this.audits = WORKLOADS.flatMap((workload) => workload.audits(topology, this.fleet, database));
    this.draining = new Set(this.audits);
    for (const audit of this.audits) this.fleet.listeners.push(audit.read.bind(audit));
  }

  async run(): Promise<void> {
    for (const { tables } of WORKLOADS) if (tables) await this.database.query(tables);
    await this.fleet.start();
    const watches = this.audits.map((audit) => this.watch(audit));
    await Promise.all([...watches, this.load().then(() => this.settle())]);
    for (const audit of this.audits) await audit.check(this.report);
  }

  private async load(): Promise<void> {
    const { options, fleet, topology, database, report } = this;
    const random = new Random(report.seed);
    await injectFaults(options, { fleet, topology, database, random, busy: new Set() }, report);
    const hasEnough = (): boolean =>
      this.audits.every(({ accepted = Infinity }) => accepted >= options.messages);
    if (!(await cameTrue(hasEnough, phaseLimit(options)))) {
      report.violation('writes stalled', `fewer than ${options.messages} were accepted`);
    }
    await fleet.retire('producer');
  }

  /** The workers must tidy up while they run, and leave nothing when they go. */
  private async settle(): Promise<void> {
    const isTidy = await cameTrue(() => this.isTidy(), phaseLimit(this.options), TIDY_POLL_MS);
    const found = isTidy ? [] : await this.leftovers();
    await this.fleet.retire('worker');
    for (const leftover of new Set([...found, ...(await this.leftovers())])) {
      this.report.violation('left over', leftover);
    }
    this.isOver = true;
  }

  /**
   * A full look reads every saga and key, which slows the workers, since their traffic goes through
   * this process. So it waits until each audit has been tidy once.
   */
  private async isTidy(): Promise<boolean> {
    for (const audit of this.draining) {
      if ((await audit.leftovers()).length > 0) return false;
      this.draining.delete(audit);
    }
    return (await this.leftovers()).length === 0;
  }

  private async leftovers(): Promise<string[]> {
    const found = (await Promise.all(this.audits.map((audit) => audit.leftovers()))).flat();
    return found.length > 0 ? found : leakedKeys(this.topology);
  }

  private async watch(audit: Audit): Promise<void> {
    while (!this.isOver) {
      await audit.watch().catch((error: Error) => {
        // Its keys are on their way to another node, where the next look finds them.
        if (!IN_TRANSIT.test(error.message)) throw error;
      });
      await sleep(200);
    }
  }
}

function phaseLimit({ seconds }: Options): number {
  return seconds * 1000 + 2 * WAIT_TIMEOUT_MS;
}

/** The faults, the last writes and the drain each have a limit. This one is for the unforeseen. */
export function timeLimit(options: Options): number {
  return 3 * phaseLimit(options) + 2 * WAIT_TIMEOUT_MS;
}
