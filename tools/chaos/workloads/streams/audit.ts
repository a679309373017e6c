import type { Fleet } from '../../fleet.js';
import { Kind, type LedgerRecord, packId } from '../../ledger.js';
import type { Report } from '../../report.js';
import type { Topology } from '../../topologies/topology.js';
import type { Audit } from '../workload.js';
import { Column } from './column.js';
import { Crashes } from '../crashes.js';
import { GROUPS, LAYOUT, MAX_LENGTH, RETRIES, STREAM } from './plan.js';
import { type Letter, readLetters, readMarks, readUnfinished } from '../redis-view.js';

/** What one group did with each message. */
class Runs {
  readonly successes = new Column();
  /** Bit `n - 1` is set where attempt `n` threw or timed out. */
  readonly failedAttempts = new Column();
  readonly rejected = new Set<number>();
  readonly lettered = new Set<number>();
}

const EVERY_ATTEMPT = 2 ** (RETRIES + 1) - 1;
const OUTCOMES: ReadonlyMap<Kind, string> = new Map([
  [Kind.Accepted, 'messages accepted'],
  [Kind.NotSent, "writes that failed as 'not-sent'"],
  [Kind.Unknown, "writes that failed as 'unknown'"],
  [Kind.Sending, 'writes whose producer ended first'],
]);

export class StreamAudit implements Audit {
  accepted = 0;
  private messages = 0;
  private runCount = 0;
  /** The last that its producer said of each message. */
  private readonly outcomes = new Column();
  /** Retention removes the entries, so two for one message show as two ids in the ledgers. */
  private readonly ids = new Column();
  private readonly doubled = new Set<number>();
  private readonly groups: Runs[] = GROUPS.map(() => new Runs());
  private readonly crashes: Crashes;

  constructor(
    private readonly topology: Topology,
    private readonly fleet: Fleet,
  ) {
    this.crashes = new Crashes(fleet);
  }

  read({ kind, message, group, attempt, value }: LedgerRecord): void {
    const runs = this.groups[group]!;
    if (OUTCOMES.has(kind)) this.outcomes.set(message, kind);
    if (kind === Kind.Accepted || kind === Kind.Began) this.noteId(message, value);

    if (kind === Kind.Sending) this.messages = Math.max(this.messages, message + 1);
    else if (kind === Kind.Accepted) this.accepted++;
    else if (kind === Kind.Began) this.runCount++;
    else if (kind === Kind.Succeeded) runs.successes.add(message, 1);
    else if (kind === Kind.Rejected) runs.rejected.add(message);
    else if (kind === Kind.Failed) {
      runs.failedAttempts.set(message, runs.failedAttempts.get(message) | (1 << (attempt - 1)));
    }
  }

  async watch(): Promise<void> {
    this.crashes.note(await readMarks(await this.topology.clientFor(STREAM), LAYOUT));
  }

  async leftovers(): Promise<string[]> {
    const client = await this.topology.clientFor(STREAM);
    const found = await readUnfinished(client, STREAM, this.fleet);
    const length = await client.xlen(STREAM);
    return length > MAX_LENGTH ? [...found, `${length} untrimmed entries`] : found;
  }

  async check(report: Report): Promise<void> {
    for (const figure of [...OUTCOMES.values(), 'lost', 'repeated runs']) report.count(figure, 0);
    report.count('runs in all', this.runCount);
    for (const letter of await readLetters(await this.topology.clientFor(STREAM), LAYOUT)) {
      report.count(`dead letters: ${letter.reason}`);
      const objection = this.objectionTo(letter);
      if (!objection) continue;
      const subject = `message ${letter.message} (${letter.entryId}) in ${GROUPS[letter.group]}`;
      report.violation('dead letter without cause', `${subject}, ${letter.reason}: ${objection}`);
    }
    for (let message = 0; message < this.messages; message++) this.checkMessage(message, report);
    for (const message of this.doubled) report.violation('two entries', `message ${message}`);
  }

  private noteId(message: number, id: number): void {
    const known = this.ids.get(message);
    if (known === 0) this.ids.set(message, id);
    else if (known !== id) this.doubled.add(message);
  }

  private objectionTo(letter: Letter): string | undefined {
    const { message, reason } = letter;
    if (message === undefined) return 'its entry was removed while unfinished';
    const runs = this.groups[letter.group]!;
    this.noteId(message, packId(letter.entryId));
    if (runs.lettered.has(message)) return 'it already has a letter';
    runs.lettered.add(message);

    if (reason === 'crashed') return this.crashes.objectionTo(letter);
    if (reason === 'unrecoverable')
      return runs.rejected.has(message) ? undefined : 'no run said so';
    if (reason !== 'failed') return 'nothing in this workload gives that reason';
    const failed = runs.failedAttempts.get(message);
    return failed === EVERY_ATTEMPT
      ? undefined
      : `the failed attempts, as bits: ${failed.toString(2)}`;
  }

  private checkMessage(message: number, report: Report): void {
    const outcome: Kind = this.outcomes.get(message);
    const figure = OUTCOMES.get(outcome);
    if (figure) report.count(figure);
    // A write in doubt that did arrive is owed to every group, like any other.
    const id = this.ids.get(message);
    if (id === 0) return;
    if (outcome === Kind.NotSent) report.violation("'not-sent' arrived", `message ${message}`);

    this.groups.forEach(({ successes, lettered }, group) => {
      const count = successes.get(message);
      if (count > 1) report.count('repeated runs', count - 1);
      if (count > 0 || lettered.has(message)) return;
      report.count('lost');
      report.violation('lost', `message ${message} in ${GROUPS[group]}`);
    });
  }
}
