import type { Database } from '../../database.js';
import type { Fleet } from '../../fleet.js';
import { Kind, type LedgerRecord } from '../../ledger.js';
import type { Report } from '../../report.js';
import type { Topology } from '../../topologies/topology.js';
import { Crashes } from '../crashes.js';
import { type Letter, readEntries, readLetters, readMarks, readUnfinished } from '../redis-view.js';
import type { Audit } from '../workload.js';
import { LAYOUT, natureOf, STREAM, wayOf } from './plan.js';
import { Trail } from './trail.js';

const UNFINISHED = `
  SELECT count(*) || ' rows in the outbox' AS found FROM redis_messaging.outbox HAVING count(*) > 0
  UNION ALL SELECT 'the open batch ' || batch || ' of ' || sender
    FROM redis_messaging.outbox_relay WHERE sender IS NOT NULL`;
const SET_ASIDE = 'SELECT id, error FROM redis_messaging.outbox_set_aside';

/** The stream is never trimmed, so it shows every entry that the relays made, in order. */
export class InvoiceAudit implements Audit {
  private readonly trails = new Map<number, Trail>();
  private readonly crashes: Crashes;
  private repeats = 0;

  constructor(
    private readonly topology: Topology,
    private readonly fleet: Fleet,
    private readonly database: Database,
  ) {
    this.crashes = new Crashes(fleet);
  }

  read({ kind, message, value }: LedgerRecord): void {
    if (kind === Kind.InvoiceBooked) this.trailOf(message).results.push(value);
    else if (kind === Kind.InvoiceRepeated) this.repeats++;
    else if (kind === Kind.InvoiceCancelling) this.trailOf(message).cancel = 'in doubt';
    else if (kind === Kind.InvoiceCancelResolved)
      this.trailOf(message).cancel = value ? 'accepted' : 'refused';
    else if (kind >= Kind.InvoiceRolledBack && kind <= Kind.InvoiceCommitted) {
      this.trailOf(message).outcome = kind;
    }
  }

  async watch(): Promise<void> {
    this.crashes.note(await readMarks(await this.topology.clientFor(STREAM), LAYOUT));
  }

  /** Postgres comes first, so that a row on its way to Redis is seen in one or the other. */
  async leftovers(): Promise<string[]> {
    const rows = await this.database.query<{ found: string }>(UNFINISHED);
    const inRedis = await readUnfinished(await this.topology.clientFor(STREAM), STREAM, this.fleet);
    return [...rows.map(({ found }) => found), ...inRedis];
  }

  async check(report: Report): Promise<void> {
    await this.readTables();
    await this.checkStream(report);
    await this.readJobs(report.seed);
    report.count('outbox: own ids repeated', this.repeats);
    for (const { id, error } of await this.database.query<Record<string, string>>(SET_ASIDE)) {
      report.violation('outbox: set aside', `row ${id}: ${error}`);
    }
    for (const [invoice, trail] of this.trails) {
      const { series, outcome, bookings, results, letters } = trail;
      report.count('outbox: rows committed', Number(series !== undefined));
      report.count('outbox: rows rolled back', Number(outcome === Kind.InvoiceRolledBack));
      report.count(
        'outbox: rows whose commit was in doubt',
        Number(outcome === Kind.InvoiceInDoubt),
      );
      report.count('outbox: jobs by own id', Number(Boolean(trail.jobState)));
      report.count('outbox: jobs cancelled', Number(trail.jobState === 'cancelled'));
      report.count('outbox: effects', bookings.length);
      report.count('outbox: repeated runs', Math.max(0, results.length - 1));
      report.count('outbox: dead letters', letters.length);
      const unearned = letters.filter((letter) => !this.isEarned(letter, trail, report.seed));
      const kinds = unearned.map(({ reason }) => `'${reason}' without cause`);
      for (const kind of [...trail.violations(), ...kinds]) {
        report.violation(`outbox: ${kind}`, `invoice ${invoice}`);
      }
    }
  }

  private async readTables(): Promise<void> {
    const { database } = this;
    const invoices = await database.query<{ number: number; series: string }>('TABLE invoices');
    for (const { number, series } of invoices) this.trailOf(number).series = series;
    const bookings = await database.query<{ id: number; invoice: number }>('TABLE bookings');
    for (const { id, invoice } of bookings) this.trailOf(invoice).bookings.push(id);
  }

  private async readJobs(seed: number): Promise<void> {
    const client = await this.topology.clientFor(STREAM);
    for (const [invoice, trail] of this.trails) {
      if (wayOf(seed, invoice) === 'added') continue;
      const entryId = await client.get(`{${STREAM}}:own-id:${invoice}`);
      trail.jobState = await client.hget(`{${STREAM}}:job:${entryId}`, 'state');
    }
  }

  /** Within a series, the numbers grow in the order of the calls. */
  private async checkStream(report: Report): Promise<void> {
    const client = await this.topology.clientFor(STREAM);
    const latest = new Map<string, number>();
    for (const { message } of await readEntries(client, STREAM)) {
      const trail = this.trailOf(message!);
      if (++trail.entries > 1 || trail.series === undefined) continue;
      const ahead = latest.get(trail.series) ?? -1;
      if (message! > ahead) latest.set(trail.series, message!);
      else report.violation('outbox: out of order', `invoice ${message} after ${ahead}`);
    }
    for (const letter of await readLetters(client, LAYOUT)) {
      if (letter.message === undefined) report.violation('outbox: trimmed', letter.entryId);
      else this.trailOf(letter.message).letters.push(letter);
    }
  }

  private isEarned(letter: Letter, { bookings }: Trail, seed: number): boolean {
    if (letter.reason !== 'unrecoverable') return this.crashes.isEarned(letter, false);
    return natureOf(seed, letter.message!) === 'hopeless' && bookings.length === 0;
  }

  private trailOf(invoice: number): Trail {
    if (!this.trails.has(invoice)) this.trails.set(invoice, new Trail());
    return this.trails.get(invoice)!;
  }
}
