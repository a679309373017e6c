import { randomBytes } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import { Periodic } from '../async/periodic.js';
import { sleep } from '../async/timers.js';
import { RedisMessagingError } from '../errors.js';
import { invalidOption } from '../options/checks.js';
import { isOutage, isRefusal } from '../redis/call-error.js';
import { bootFailure } from '../redis/server-check.js';
import type { Runtime } from '../runtime.js';
import { readBinding, writeBinding } from './binding-store.js';
import { judge, type StoredBinding, type Verdict } from './binding-verdict.js';
import { type Database, PostgresError } from './database.js';
import { RedisIdentity } from './redis-identity.js';

/** How often each process checks its Redis. */
export const CHECK_PERIOD_MS = 2000;
/** If Redis has restarted empty, a process that stayed up puts the token back within this time. */
const RESTORE_TIMEOUT_MS = 2 * CHECK_PERIOD_MS;
const MAX_ADDRESSES = 32;
const RETRY_MS = 100;
/** With `bootTimeout: 0`, a process under a new address still waits this long for its Redis. */
const NEW_ADDRESS_TIMEOUT_MS = 1000;

/** What the outbox and the inbox ask before they touch the rows of their prefix. */
export interface Binding {
  /** Why this process may not use the rows, if it may not. */
  readonly problem: string | undefined;
  /** Whether this process's Redis is known to be the one that the rows are for. */
  readonly isConfirmed: boolean;
  /** Throws or rejects unless this process may use the rows. It waits only during the boot. */
  admit(): Promise<void> | undefined;
  /** Whether this process may relay the rows of a snapshot in which Postgres records `token`. */
  relays(token: string | null): boolean;
}

/** For the testing module, whose rows have a prefix that no other Redis uses. */
export const UNSHARED: Binding = {
  problem: undefined,
  isConfirmed: true,
  admit: () => undefined,
  relays: () => true,
};

/**
 * Binds the rows of a prefix to one Redis. Postgres and that Redis hold the same token, and a
 * process whose Redis is another is refused. Until its Redis answers, it goes by its address.
 */
export class RedisBinding implements Binding {
  private readonly redis: RedisIdentity;
  private readonly loop = new Periodic(
    CHECK_PERIOD_MS,
    () => this.turn(),
    (error) => this.noteFailure(error),
  );
  private stored: StoredBinding | undefined;
  private verdict: Verdict | undefined;
  private confirmedToken: string | undefined;
  /** Why Redis refused the last check, if it did. */
  private refusal: string | undefined;
  private confirming: Promise<void> | undefined;
  /** The relay has seen another token in Postgres. */
  private isStale = false;
  private hasBooted = false;
  private isLogged = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly database: Database,
  ) {
    this.redis = new RedisIdentity(runtime.server, database.prefix);
  }

  get isConfirmed(): boolean {
    return this.verdict === 'same';
  }

  /** The token that names this outbox in its Redis, and the one from before a move, which copied keys may hold. */
  get tokens(): string[] {
    const { token, formerToken } = (this.isConfirmed && this.stored) || {};
    return [token, formerToken].flatMap((each) => each ?? []);
  }

  get problem(): string | undefined {
    if (this.verdict !== 'other') return this.isConfirmed ? undefined : this.refusal;
    const { settings, prefix } = this.database;
    const bound = this.stored?.addresses.at(-1);
    return `The outbox and inbox of the prefix "${prefix}" in the schema "${settings.schema}" are for another Redis, last seen at ${bound}, and this app's is at ${this.redis.address}. If they are another app's, give this app its own "schema" in RedisMessagingPostgresModule. If this app has moved to a new Redis, or its Redis has restarted with no data, set movedFrom: '${bound}' there.`;
  }

  admit(): Promise<void> | undefined {
    const isAdmitted = this.verdict ? this.verdict !== 'other' : this.hasKnownAddress;
    if (isAdmitted) return undefined;
    // Another module's boot hook may come before this module's.
    if (!this.hasBooted) return this.confirm().then(() => this.admit());
    if (this.verdict) throw invalidOption(this.problem!);
    throw new RedisMessagingError(
      'REDIS_UNAVAILABLE',
      `The outbox and inbox are for the Redis at ${this.stored?.addresses.at(-1)}. This app's, at ${this.redis.address}, has to answer once, to show that it is the same. Try again when it is up.`,
    );
  }

  relays(token: string | null): boolean {
    if (token === this.confirmedToken) return true;
    this.isStale = true;
    this.loop.turnIn(0);
    return false;
  }

  /** Needs only Postgres. */
  async load(): Promise<void> {
    this.stored = await readBinding(this.database);
  }

  /** Throws if this process's Redis is another. If that can't be told in time, the checks go on in the background. */
  confirm(): Promise<void> {
    return (this.confirming ??= this.checkAtBoot().finally(() => (this.hasBooted = true)));
  }

  start(): void {
    this.loop.start();
  }

  stop(): void {
    this.loop.stop();
  }

  private async checkAtBoot(): Promise<void> {
    const grace = this.hasKnownAddress ? 0 : NEW_ADDRESS_TIMEOUT_MS;
    const deadline = performance.now() + (this.runtime.settings.bootTimeout || grace);
    let restoredBy: number | undefined;
    const mayBeRestored = (): boolean =>
      this.verdict === 'other' &&
      this.hasKnownAddress &&
      performance.now() < (restoredBy ??= performance.now() + RESTORE_TIMEOUT_MS);
    for (;;) {
      const canRetry = await this.check().then(mayBeRestored, isOutage);
      if (!canRetry || performance.now() >= deadline) break;
      await sleep(RETRY_MS);
    }
    if (this.problem) throw bootFailure(this.problem);
    if (this.stored) return;
    // The rows that this process is about to write must not go to the next Redis that answers.
    await writeBinding(this.database, undefined, { addresses: [this.redis.address], servers: [] });
    await this.load();
  }

  private get hasKnownAddress(): boolean {
    const own = [this.redis.address, this.database.settings.movedFrom];
    return this.stored?.addresses.some((address) => own.includes(address)) ?? true;
  }

  private async turn(): Promise<number | void> {
    if (!this.redis.isReachable) return RETRY_MS;
    if (await this.isUnchanged()) return;
    const before = this.verdict;
    await this.check();
    this.isLogged = false;
    if (this.verdict === before) return;
    if (this.problem) this.runtime.reportError('checking the outbox', invalidOption(this.problem));
    if (this.verdict === 'left') {
      const message = `The outbox has moved to the Redis at ${this.stored?.addresses[0]}. This process's rows go there, and it relays none.`;
      this.runtime.report({ type: 'warning', message });
    }
  }

  /** A relay reads the token in Postgres with each of its looks, so only Redis has to be asked. */
  private async isUnchanged(): Promise<boolean> {
    const { stored, redis, database } = this;
    if (!database.settings.relay || !this.isConfirmed || this.isStale) return false;
    const [hasToken, servers] = await Promise.all([
      redis.hasToken(this.confirmedToken).catch(() => false),
      redis.serverIds(),
    ]);
    return hasToken && servers.every((server) => stored?.servers.includes(server));
  }

  private async check(): Promise<void> {
    try {
      await this.compare();
      this.refusal = undefined;
    } catch (error) {
      if (isRefusal(error, 'NOPERM') || isRefusal(error, 'WRONGTYPE'))
        this.refusal = `The outbox needs the hash "${this.redis.key}" in Redis, which refuses it (${(error as Error).message}). Allow that key for the app's user.`;
      throw error;
    }
  }

  /** Postgres is read first, since a token is in Redis before Postgres records it. */
  private async compare(): Promise<void> {
    await this.load();
    this.isStale = false;
    const { stored, redis, confirmedToken } = this;
    const lookup = redis.hasToken(stored?.token);
    const [hasToken, servers] = await Promise.all([lookup.catch(() => false), redis.serverIds()]);
    const { movedFrom } = this.database.settings;
    const evidence = { servers, address: redis.address, hasToken, confirmedToken, movedFrom };
    const verdict = judge(stored, evidence);
    if (verdict === 'same') {
      [this.verdict, this.confirmedToken] = [verdict, stored!.token];
      if (!(await lookup)) await redis.storeToken(stored!.token!);
      return this.recordSighting(stored!, servers);
    }
    // Any other verdict rests on the token's absence, which a failed lookup doesn't show.
    await lookup;
    if (verdict === 'take' || verdict === 'move') return this.rebind(stored, verdict, servers);
    this.verdict = verdict;
  }

  private async recordSighting(stored: StoredBinding, servers: readonly string[]): Promise<void> {
    const { token, formerToken, addresses } = stored;
    const { address } = this.redis;
    const isNew = !addresses.includes(address);
    if (!isNew && servers.every((server) => stored.servers.includes(server))) return;
    const isWritten = await writeBinding(this.database, stored, {
      token,
      formerToken,
      addresses: [...addresses.filter((each) => each !== address), address].slice(-MAX_ADDRESSES),
      servers,
    });
    if (isNew && !isWritten) await this.check();
  }

  /** The token is a new one, so that the old Redis, if it is still there, no longer passes. */
  private async rebind(
    stored: StoredBinding | undefined,
    verdict: 'take' | 'move',
    servers: readonly string[],
  ): Promise<void> {
    const token = randomBytes(16).toString('base64url');
    const formerToken = verdict === 'move' ? stored?.token : undefined;
    await this.redis.storeToken(token);
    const record = { token, formerToken, addresses: [this.redis.address], servers };
    if (await writeBinding(this.database, stored, record)) this.confirmedToken = token;
    else await this.redis.removeToken(token);
    await this.check();
  }

  /** The relay and the app's own queries already tell of a Postgres that is down. */
  private noteFailure(error: unknown): void {
    if (this.isLogged || isOutage(error) || (this.verdict && error instanceof PostgresError))
      return;
    this.isLogged = true;
    this.runtime.reportError("checking that this is the outbox's Redis", error);
  }
}
