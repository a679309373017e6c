import { join } from 'node:path';
import { AppProcess } from './app-process.js';
import type { Release, Role } from './app/protocol.js';
import type { Database } from './database.js';
import { encryptionOf } from './keys.js';
import type { LedgerRecord } from './ledger.js';
import type { Report } from './report.js';
import { WAIT_TIMEOUT_MS } from './timings.js';
import type { Route, Topology } from './topologies/topology.js';
import { cameTrue } from './wait.js';

export interface FleetOptions {
  readonly workers: number;
  readonly producers: number;
  readonly messages: number;
  readonly seconds: number;
  readonly encrypt: boolean;
}

const FIRST_RELEASE: Release = { version: 1, deployedAt: 0 };

/** Keeps the producers and workers running, as an orchestrator would, and follows their ledgers. */
export class Fleet {
  /** The dead too. */
  readonly processes: AppProcess[] = [];
  readonly listeners: ((record: LedgerRecord, app: AppProcess) => void)[] = [];
  /** What the next process on each route will run. */
  private readonly releases = new Map<Route, Release>();
  private readonly retired = new Set<Role>();
  private readonly following: NodeJS.Timeout = setInterval(() => {
    for (const app of this.processes) app.readLedger();
  }, 50);
  private startedAt = 0;

  constructor(
    private readonly options: FleetOptions,
    readonly dir: string,
    private readonly topology: Topology,
    private readonly database: Database,
    private readonly report: Report,
  ) {}

  /** Workers come first, since retention protects only the groups that exist. */
  async start(): Promise<void> {
    await this.startAll('worker', this.options.workers);
    this.startedAt = Date.now();
    await this.startAll('producer', this.options.producers);
  }

  alive(role: Role): AppProcess[] {
    return this.processes.filter((app) => app.role === role && app.isAlive);
  }

  releaseOf(route: Route): Release {
    return this.releases.get(route) ?? FIRST_RELEASE;
  }

  /** Replaces the process on a route, and waits until one with that release is ready. */
  async deploy(route: Route, release: Release): Promise<void> {
    this.releases.set(route, release);
    const latest = (): AppProcess => this.processes.findLast((app) => app.route === route)!;
    await this.terminate(latest());
    const isUp = (): boolean => latest().release === release && latest().isReady;
    if (!(await cameTrue(isUp, 2 * WAIT_TIMEOUT_MS)))
      throw new Error(`${latest().name} did not boot.`);
  }

  /** Asks a process to shut down, which it must do by itself. */
  async terminate(app: AppProcess): Promise<void> {
    await cameTrue(() => app.isReady || !app.isAlive, WAIT_TIMEOUT_MS);
    app.signal('SIGTERM');
    if (await cameTrue(() => !app.isAlive, WAIT_TIMEOUT_MS)) return;
    this.report.violation('hung at shutdown', app.name);
    app.signal('SIGKILL');
    await app.ended;
  }

  /** Shuts down every process of a role, for good. */
  async retire(role: Role): Promise<void> {
    this.retired.add(role);
    await Promise.all(this.alive(role).map((app) => this.terminate(app)));
  }

  /** Needs no further turn of the event loop, so it works while the suite exits. */
  kill(): void {
    this.retired.add('producer').add('worker');
    clearInterval(this.following);
    for (const app of this.processes) app.signal('SIGKILL');
  }

  private async startAll(role: Role, count: number): Promise<void> {
    for (let slot = 0; slot < count; slot++) {
      const route = await this.topology.openRoute();
      await this.database.extend(route);
      this.spawn(role, slot, route, slot);
    }
    const areReady = (): boolean => this.alive(role).every((app) => app.isReady);
    if (!(await cameTrue(areReady, WAIT_TIMEOUT_MS))) throw new Error(`The ${role}s did not boot.`);
  }

  private spawn(role: Role, slot: number, route: Route, firstMessage: number): void {
    const { seconds, messages, producers, encrypt } = this.options;
    const name = `${role}-${this.processes.length}`;
    const assignment = {
      role,
      slot,
      seed: this.report.seed,
      connection: route.connection,
      encryption: encrypt ? encryptionOf(this.processes.length) : undefined,
      databaseUrl: this.database.urlOf(route),
      ledger: join(this.dir, name),
      release: this.releaseOf(route),
      firstMessage,
      stride: producers,
      startedAt: this.startedAt,
      interval: (seconds * 1000) / messages,
    };
    const app: AppProcess = new AppProcess(name, route, assignment, (record) => {
      for (const listener of this.listeners) listener(record, app);
    });
    this.processes.push(app);
    void app.ended.then((surprise) => {
      if (surprise) this.report.violation('ended by itself', `${name}, with ${surprise}`);
      if (!this.retired.has(role)) this.spawn(role, slot, route, app.nextMessage);
    });
  }
}
