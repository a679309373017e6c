import type { AppProcess } from '../../app-process.js';
import type { Fleet } from '../../fleet.js';
import { Kind, type LedgerRecord } from '../../ledger.js';
import type { Report } from '../../report.js';
import type { Topology } from '../../topologies/topology.js';
import { Crashes } from '../crashes.js';
import { readEntries, readLetters, readMarks, readUnfinished } from '../redis-view.js';
import type { Audit } from '../workload.js';
import { History } from './history.js';
import { checkOrder } from './order.js';
import { type Lane, LANES, ORDERED, QUEUE, QUEUED, taskOf } from './plan.js';

/** What every lane promises: each task has one entry, and succeeds or earns a dead letter. */
export class TaskAudit implements Audit {
  private readonly histories = new Map<number, History>();
  private readonly crashes: Crashes;

  constructor(
    private readonly index: number,
    protected readonly lane: Lane,
    protected readonly topology: Topology,
    private readonly fleet: Fleet,
  ) {
    this.crashes = new Crashes(fleet);
  }

  read(record: LedgerRecord, app: AppProcess): void {
    const { kind, group, message } = record;
    if (kind < Kind.TaskAccepted || kind > Kind.TaskDone || group !== this.index) return;
    this.historyOf(message).read(record, app);
  }

  async watch(): Promise<void> {
    this.crashes.note(await readMarks(await this.topology.clientFor(this.lane.stream), this.lane));
  }

  async leftovers(): Promise<string[]> {
    const { stream } = this.lane;
    return readUnfinished(await this.topology.clientFor(stream), stream, this.fleet);
  }

  async check(report: Report): Promise<void> {
    const { label, stream } = this.lane;
    for (const letter of await readLetters(await this.topology.clientFor(stream), this.lane)) {
      if (letter.message === undefined) report.violation(`${label}: trimmed`, letter.entryId);
      else this.historyOf(letter.message).letters.push(letter);
    }
    for (const history of this.histories.values()) {
      report.count(`${label}: accepted`, Number(history.wasAccepted));
      report.count(`${label}: repeated runs`, Math.max(0, history.successes.length - 1));
      report.count(`${label}: dead letters`, history.letters.length);
      for (const kind of this.violationsOf(history, report.seed)) {
        report.violation(`${label}: ${kind}`, `task ${history.message}`);
      }
    }
  }

  protected historyOf(message: number): History {
    if (!this.histories.has(message)) this.histories.set(message, new History(message));
    return this.histories.get(message)!;
  }

  private *violationsOf(history: History, seed: number): Generator<string> {
    const { message, runs, letters, wasAccepted, wasNotSent, finishedAt } = history;
    const ids = new Set(runs.map(({ id }) => id));
    if (ids.size > 1) yield 'two entries';
    if (wasNotSent && ids.size > 0) yield "'not-sent' arrived";
    if ((wasAccepted || ids.size > 0) && finishedAt === Infinity) yield 'lost';
    if (letters.length > 1) yield 'two dead letters';
    for (const letter of letters) {
      const isEarned = this.crashes.isEarned(letter, taskOf(seed, message).nature === 'hopeless');
      if (!isEarned) yield `'${letter.reason}' without cause`;
    }
  }
}

/** The stream is never trimmed, so it shows each key's true order. */
export class OrderedAudit extends TaskAudit {
  constructor(topology: Topology, fleet: Fleet) {
    super(ORDERED, LANES[ORDERED], topology, fleet);
  }

  override async check(report: Report): Promise<void> {
    await super.check(report);
    const { stream } = this.lane;
    const lines = new Map<string, History[]>();
    for (const { message } of await readEntries(await this.topology.clientFor(stream), stream)) {
      const { key } = taskOf(report.seed, message!);
      if (!lines.has(key)) lines.set(key, []);
      lines.get(key)!.push(this.historyOf(message!));
    }
    for (const line of lines.values()) checkOrder(line, this.topology.failovers, report);
  }
}

export class QueueAudit extends TaskAudit {
  constructor(topology: Topology, fleet: Fleet) {
    super(QUEUED, LANES[QUEUED], topology, fleet);
  }

  override async leftovers(): Promise<string[]> {
    const client = await this.topology.clientFor(QUEUE);
    const jobs = (await client.llen(QUEUE)) + (await client.xlen(this.lane.stream));
    return [...(await super.leftovers()), ...(jobs > 0 ? [`${jobs} jobs of ${QUEUE}`] : [])];
  }
}
