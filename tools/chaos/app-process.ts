import { type ChildProcess, fork } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import {
  type Assignment,
  HANDLER_EXIT,
  type Order,
  type Release,
  type Role,
} from './app/protocol.js';
import { Kind, LedgerReader, type LedgerRecord } from './ledger.js';
import { LEASE } from './timings.js';
import type { Route } from './topologies/topology.js';

/** A time in which a process could not have renewed a lease. */
export interface Silence {
  readonly from: number;
  readonly to: number;
  /** The run that ended the process, where one did. */
  readonly culprit?: LedgerRecord;
}

/** A time in which a connection to Redis was down. `to` is `Infinity` until it is back. */
interface Outage {
  readonly from: number;
  to: number;
}

/** One life of a producer or worker, and what its ledger has shown so far. */
export class AppProcess {
  readonly role: Role;
  readonly release: Release;
  readonly silences: Silence[] = [];
  /** Resolves once it is gone and its ledger is read: to how it ended, if nothing asked for that. */
  readonly ended: Promise<string | undefined>;
  isAlive = true;
  /** Where the producer that replaces this one must go on. */
  nextMessage: number;

  private readonly child: ChildProcess;
  private readonly ledger: LedgerReader;
  private readonly counts: number[] = [];
  private readonly outages: Outage[] = [];
  private readonly signalled = new Set<NodeJS.Signals | null>();
  private culprit: LedgerRecord | undefined;

  constructor(
    readonly name: string,
    readonly route: Route,
    private readonly assignment: Assignment,
    private readonly onRecord: (record: LedgerRecord) => void,
  ) {
    this.role = assignment.role;
    this.release = assignment.release;
    this.nextMessage = assignment.firstMessage;
    this.ledger = new LedgerReader(assignment.ledger);
    const log = openSync(`${assignment.ledger}.log`, 'a');
    this.child = fork(new URL('app/main.js', import.meta.url), [JSON.stringify(assignment)], {
      stdio: ['ignore', log, log, 'ipc'],
      execArgv: ['--max-old-space-size=256'],
      env: { ...process.env, NO_COLOR: '1', RELEASE_VERSION: String(assignment.release.version) },
      // Keeps the terminal's Ctrl-C from it, so that the suite alone decides how it ends.
      detached: true,
    });
    closeSync(log);
    this.ended = new Promise((resolve) => {
      this.child.once('exit', (code, signal) => resolve(this.noteEnd(code, signal)));
    });
  }

  get isReady(): boolean {
    return this.isAlive && this.count(Kind.Ready) > 0;
  }

  /** A consumer's name holds the id of its process. */
  owns(consumer: string): boolean {
    return consumer.split(':').includes(String(this.child.pid));
  }

  /** Whether it was stalled or cut off then or just before, and so may have acted on old knowledge. */
  wasSilentAround(start: number, end: number = start): boolean {
    return this.silences.some(({ from, to }) => from < to && from <= end && start <= to + LEASE);
  }

  /** How much of that time it was neither stalled nor cut off. Silences can overlap. */
  timeInTouch(start: number, end: number): number {
    let total = 0;
    let since = start;
    for (const { from, to } of this.silences.toSorted((a, b) => a.from - b.from)) {
      total += Math.max(Math.min(from, end) - since, 0);
      since = Math.max(since, to);
    }
    return total + Math.max(end - since, 0);
  }

  /** Also where Redis itself was away for much of a lease, as in a failover. */
  mayHaveLostLeaseIn(start: number, end: number): boolean {
    return (
      this.wasSilentAround(start, end) ||
      this.outagesIn(start, end).some(({ from }) => end - Math.min(from, start) > LEASE / 2)
    );
  }

  wasDisconnectedIn(start: number, end: number): boolean {
    return this.outagesIn(start, end).length > 0;
  }

  count(kind: Kind): number {
    return this.counts[kind] ?? 0;
  }

  signal(signal: NodeJS.Signals): void {
    this.signalled.add(signal);
    this.child.kill(signal);
  }

  /** An order to a process that has just died is dropped, and its fault sees no effect. */
  order(order: Order): void {
    this.child.send(order, () => undefined);
  }

  readLedger(): void {
    if (!this.isAlive) return;
    for (const record of this.ledger.newRecords()) {
      const { kind, time } = record;
      this.counts[kind] = this.count(kind) + 1;
      if (kind === Kind.Sending) this.nextMessage = record.message + this.assignment.stride;
      if (kind === Kind.Stalled) this.silences.push({ from: time - record.value, to: time });
      if (kind === Kind.Disconnected) this.outages.push({ from: time, to: Infinity });
      if (kind === Kind.Reconnected && this.outages.length > 0) this.outages.at(-1)!.to = time;
      if (kind === Kind.Exiting) this.culprit = record;
      this.onRecord(record);
    }
  }

  private outagesIn(start: number, end: number): Outage[] {
    return this.outages.filter(({ from, to }) => from <= end && start <= to);
  }

  private noteEnd(code: number | null, signal: NodeJS.Signals | null): string | undefined {
    this.readLedger();
    this.ledger.close();
    this.isAlive = false;
    this.silences.push({ from: Date.now(), to: Date.now(), culprit: this.culprit });
    if (code === HANDLER_EXIT || this.signalled.has(signal)) return undefined;
    return signal ?? `exit code ${code}`;
  }
}
