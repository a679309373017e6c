import { performance } from 'node:perf_hooks';
import { RedisMessagingError } from '../errors.js';
import type { Report } from '../events.js';
import type { BootAdvice } from '../options/boot-advice.js';
import { CallError, EvictionError } from './call-error.js';
import type { Connection } from './connection.js';
import type { Script } from './script.js';
import { evictionPolicyOf, readInfo, type ServerInfo } from './server-info.js';

/** What is known of the server behind one socket. */
interface Reading {
  readonly address: string;
  isSafe: boolean;
  askedAt: number;
  /** Resolves to the objection, if there is one. */
  asking?: Promise<string | undefined> | undefined;
}

/** A connection that is being written to reads the policy again this often, and no write waits for that. */
const READING_TTL_MS = 2000;

/**
 * Keeps new messages out of a Redis that deletes keys when it is full. Such a server drops dedupe
 * keys, receipts and signals without a trace. Work that it already holds goes on, so that it drains.
 */
export class EvictionGuard {
  private readonly readings = new WeakMap<Connection, Reading>();
  /** Whether the app has had a stream handler or a write. One with only channels is told nothing. */
  private isInUse = false;
  /** The first server that would not show its policy. */
  private unchecked: string | undefined;
  private admission: Promise<void> | undefined;
  private readonly warnings = new Set<string>();

  /** @param guarded The scripts by which new messages enter Redis. */
  constructor(
    private readonly guarded: ReadonlySet<Script>,
    private readonly advice: BootAdvice,
    private readonly report: Report,
  ) {}

  /** A new socket may lead to another primary, which has its own policy. */
  noteNewSocket(connection: Connection, address: string): void {
    const reading = { address, isSafe: false, askedAt: 0 };
    this.readings.set(connection, reading);
    this.askInBackground(connection, reading);
  }

  /**
   * `undefined` if the script can be sent now. Otherwise it asks the server, and rejects if that can
   * evict. A refusal is never remembered, so writes work as soon as the policy is corrected.
   */
  hold(script: Script, connection: Connection): Promise<void> | undefined {
    const reading = this.readings.get(connection);
    if (!reading || !connection.isReady || !this.guarded.has(script)) return undefined;
    if (!this.isInUse) this.noteUse();
    if (!reading.isSafe) return this.refuseUnlessSafe(connection, reading);
    if (performance.now() - reading.askedAt > READING_TTL_MS)
      this.askInBackground(connection, reading);
    return undefined;
  }

  /** Rejects if any master can evict. Callers share one asking, and only a success is remembered. */
  admitHandlers(ask: () => Promise<ReadonlyMap<string, ServerInfo>>): Promise<void> {
    return (this.admission ??= ask()
      .then((masters) => this.judgeAll(masters))
      .catch((error: unknown) => {
        this.admission = undefined;
        throw error;
      }));
  }

  private judgeAll(masters: ReadonlyMap<string, ServerInfo>): void {
    for (const [address, info] of masters) {
      const objection = this.judge(info, address);
      if (objection) throw new RedisMessagingError('BOOT_FAILED', objection);
    }
    this.noteUse();
  }

  private async refuseUnlessSafe(connection: Connection, reading: Reading): Promise<void> {
    const objection = await this.ask(connection, reading).catch((error: Error) => {
      throw new CallError('not-sent', error.message);
    });
    if (objection) throw new EvictionError(objection);
  }

  /** It fails only in an outage, and the next write asks again. */
  private askInBackground(connection: Connection, reading: Reading): void {
    this.ask(connection, reading).catch(() => undefined);
  }

  private ask(connection: Connection, reading: Reading): Promise<string | undefined> {
    reading.askedAt = performance.now();
    return (reading.asking ??= this.read(connection, reading));
  }

  private async read(connection: Connection, reading: Reading): Promise<string | undefined> {
    try {
      const objection = this.judge(await readInfo(connection, 'memory'), reading.address);
      reading.isSafe = !objection;
      if (this.isInUse) this.warnIfUnchecked();
      if (this.isInUse && objection) this.warnOnce(`New messages are refused. ${objection}`);
      return objection;
    } finally {
      reading.asking = undefined;
    }
  }

  private noteUse(): void {
    this.isInUse = true;
    this.warnIfUnchecked();
  }

  private warnIfUnchecked(): void {
    if (this.unchecked === undefined) return;
    this.warnOnce(
      `Redis at ${this.unchecked} doesn't show its eviction policy in INFO. Make sure that it has "maxmemory-policy noeviction", since any other policy can lose or repeat messages. Then end this warning with ${this.advice.allowEviction}.`,
    );
  }

  private judge(info: ServerInfo, address: string): string | undefined {
    if (!info.has('maxmemory_policy')) this.unchecked ??= address;
    const policy = evictionPolicyOf(info);
    if (policy === undefined) return undefined;
    return `Redis at ${address} deletes keys when it is full ("maxmemory-policy ${policy}"), which can lose or repeat messages. Set "maxmemory-policy noeviction" on it, or accept that risk with ${this.advice.allowEviction}.`;
  }

  private warnOnce(message: string): void {
    if (this.warnings.has(message)) return;
    this.warnings.add(message);
    this.report({ type: 'warning', message });
  }
}
