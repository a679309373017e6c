import { performance } from 'node:perf_hooks';
import { Periodic } from '../async/periodic.js';
import type { OutboxHooks } from '../outbox-hooks.js';
import { isOutage } from '../redis/call-error.js';
import { SET_LOOKUP } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { BUSY_LOOKUP_PERIOD_MS, LOOKUP_PERIOD_MS } from '../schedules/outbox-lookup.js';
import { outboxLookupsKey, type StreamKeys } from '../wire/keys.js';
import type { RedisBinding } from './binding.js';
import { PostgresError } from './database.js';

/** A stream names its outbox for this long after the last schedule with an alias. */
const STREAM_TOKEN_LIFE_MS = 30 * 86_400_000;

/** Answers `schedulesInOutbox` for the processes that have no Postgres module. */
export class LookupResponder {
  private readonly loop = new Periodic(
    LOOKUP_PERIOD_MS,
    () => this.turn(),
    (error) => this.noteFailure(error),
  );
  /** The `outboxToken` keys to write at the next turn. */
  private readonly unmarked = new Set<string>();
  private busyUntil = 0;
  private isLogged = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly binding: RedisBinding,
    private readonly outbox: Pick<OutboxHooks, 'schedulesWith'>,
  ) {}

  start(): void {
    this.loop.start();
  }

  stop(): void {
    this.loop.stop();
  }

  /** Records in Redis, now or once it is back, that this outbox sends schedules with aliases to a stream. */
  markStream(keys: StreamKeys): void {
    this.unmarked.add(keys.outboxToken);
    this.writeMarks().catch((error: unknown) => this.noteFailure(error));
  }

  private async writeMarks(): Promise<void> {
    const [token] = this.binding.tokens;
    const writes = [...this.unmarked].map(async (key) => {
      const connection = this.runtime.server.connectionFor(key);
      if (!token || !connection.isReady) return;
      await connection.call('set', [key, token, 'PX', STREAM_TOKEN_LIFE_MS]);
      this.unmarked.delete(key);
    });
    await Promise.all(writes);
  }

  private async turn(): Promise<number | void> {
    await Promise.all([
      this.writeMarks(),
      ...this.binding.tokens.map((token) => this.answerLookups(token)),
    ]);
    this.isLogged = false;
    if (performance.now() < this.busyUntil) return BUSY_LOOKUP_PERIOD_MS;
  }

  private async answerLookups(token: string): Promise<void> {
    const { server, settings } = this.runtime;
    const key = outboxLookupsKey(settings.prefix, token);
    const fields = await server.connectionFor(key).call<string[]>('hgetall', [key]);
    const names = fields.filter((_, index) => index % 2 === 0 && !fields[index + 1]);
    const answers = names.map(async (name) => {
      const ids = await this.outbox.schedulesWith(name.split(':')[0]!);
      await server.run(SET_LOOKUP, [key], [name, JSON.stringify(ids)]);
      this.busyUntil = performance.now() + LOOKUP_PERIOD_MS;
    });
    await Promise.all(answers);
  }

  /** The relay and the app's own queries already tell of an outage. */
  private noteFailure(error: unknown): void {
    if (this.isLogged || isOutage(error) || error instanceof PostgresError) return;
    this.isLogged = true;
    this.runtime.reportError('answering cancels from processes with no Postgres module', error);
  }
}
