import { Logger } from '@nestjs/common';
import { filter, type Observer, Subject } from 'rxjs';
import type { RedisMessagingAdmin } from '../admin/redis-messaging-admin.js';
import { detached } from '../async/context.js';
import { nextTurn } from '../async/timers.js';
import { EventLog } from '../event-log.js';
import type { MessagingEvent } from '../events.js';
import { callable, invalidOption } from '../options/checks.js';
import type { RedisStreams } from '../streams/redis-streams.js';
import type { TransportEngine } from './transport-engine.js';

/** What `status` emits, as on Nest's Redis transport. */
export type TransportStatus = 'connected' | 'reconnecting' | 'disconnected';

/** What `on` takes: the `type` of any `MessagingEvent`. */
export type TransportEvents = {
  [Type in MessagingEvent['type']]: (event: Extract<MessagingEvent, { type: Type }>) => void;
};

/** What `unwrap` gives. */
export interface TransportServices {
  readonly streams: RedisStreams;
  readonly admin: RedisMessagingAdmin;
}

const SOCKET_EVENTS = ['connect', 'ready', 'reconnecting', 'close', 'end'];

/** A server's or client's engine. Nest may open one again after closing it, which takes a new engine. */
export class Link {
  private readonly events = new Subject<MessagingEvent>();
  private readonly log = new EventLog(new Logger('RedisMessaging'));
  private opening: Promise<TransportEngine> | undefined;
  private closing: Promise<void> = Promise.resolve();
  private engine: TransportEngine | undefined;

  constructor(
    private readonly owner: string,
    private readonly status: Pick<Observer<TransportStatus>, 'next'>,
    private readonly createEngine: () => TransportEngine,
    private readonly start: (engine: TransportEngine) => Promise<void> = (each) => each.start(),
  ) {}

  /** Callers share one attempt. After one that failed, the next call tries again. */
  open(): Promise<TransportEngine> {
    return (this.opening ??= detached(() => this.boot()).catch((error: unknown) => {
      this.opening = undefined;
      throw error;
    }));
  }

  /** Calls take turns, so each returns only once all that was open has closed. */
  close(): Promise<void> {
    const shutDown = (): Promise<void> => this.shutDown();
    return (this.closing = this.closing.then(shutDown, shutDown));
  }

  on(type: string, listener: unknown): void {
    if (SOCKET_EVENTS.includes(type)) {
      throw invalidOption(
        `${this.owner}.on: there is no event "${type}". Subscribe to "status", or listen for "connection".`,
      );
    }
    const call = callable(listener, `${this.owner}.on: the listener`);
    this.events.pipe(filter((event) => event.type === type)).subscribe(call);
  }

  report(event: MessagingEvent): void {
    this.log.write(event);
    this.events.next(event);
  }

  services(): TransportServices {
    if (this.engine) return { streams: this.engine.streams, admin: this.engine.admin };
    throw invalidOption(
      `${this.owner}.unwrap: it is not connected. Await listen() or connect() first.`,
    );
  }

  private async boot(): Promise<TransportEngine> {
    const engine = this.createEngine();
    engine.runtime.events.subscribe((event) => {
      if (event.type === 'connection' && engine === this.engine)
        this.status.next(event.status === 'lost' ? 'reconnecting' : 'connected');
      this.report(event);
    });
    await engine.connect();
    await this.start(engine);
    this.engine = engine;
    this.status.next('connected');
    return engine;
  }

  private async shutDown(): Promise<void> {
    const engine = await this.opening?.catch(() => undefined);
    if (!engine) return;
    // A call that was not awaited takes a few promises to reach the engine, and would open a new one.
    await nextTurn();
    this.opening = this.engine = undefined;
    await engine.close();
    if (!this.opening) this.status.next('disconnected');
  }
}
