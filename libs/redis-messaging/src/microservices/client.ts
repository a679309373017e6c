import { ClientProxy, type ReadPacket, type WritePacket } from '@nestjs/microservices';
import { concatMap, from, mergeAll, type Observable } from 'rxjs';
import { inSubscribersContext } from '../async/context.js';
import type { Source } from '../contracts/source.js';
import type { StreamContract } from '../contracts/stream-contract.js';
import { BoundedCache } from '../options/bounded-cache.js';
import { text } from '../options/checks.js';
import { Link, type TransportEvents, type TransportServices } from './link.js';
import { checkClientOptions, type RedisStreamsClientOptions } from './options.js';
import { streamOf } from './patterns.js';
import { readReply } from './reply-reader.js';
import { TransportEngine } from './transport-engine.js';

/** A `ClientProxy` on Redis Streams. `emit` completes once Redis has the event, and `send` times out. */
export class RedisStreamsClient extends ClientProxy<TransportEvents> {
  private readonly link: Link;
  private readonly requestTimeout: number;
  private readonly eventStreams = new BoundedCache<StreamContract>();
  private readonly requestStreams = new BoundedCache<Source>();
  private readonly failureLog = {
    error: (error: unknown): void =>
      this.link.report({ type: 'error', during: 'emitting an event', error }),
  };

  constructor(options: RedisStreamsClientOptions) {
    super();
    const { settings, requestTimeout, serializer, deserializer } = checkClientOptions(options);
    this.requestTimeout = requestTimeout;
    this.link = new Link('RedisStreamsClient', this._status$, () => new TransportEngine(settings));
    this.initializeSerializer({ serializer });
    this.initializeDeserializer({ deserializer });
  }

  /** Waits for Redis, up to `bootTimeout`. `emit` and `send` call it, also after `close`. */
  connect(): Promise<unknown> {
    return this.link.open();
  }

  /** Waits for the events that are on their way, and fails each `send` that has no answer yet. */
  close(): Promise<void> {
    return this.link.close();
  }

  /** Listens for one type of `MessagingEvent`. */
  override on<Type extends keyof TransportEvents>(
    type: Type,
    listener: TransportEvents[Type],
  ): void {
    this.link.on(type, listener);
  }

  /** The `streams` and `admin` services, on this client's connections. */
  unwrap<T = TransportServices>(): T {
    return this.link.services() as T;
  }

  /** Nest sends an event whether or not anyone subscribes, so a failure is logged too. */
  override emit<Result = unknown, Input = unknown>(
    pattern: unknown,
    data: Input,
  ): Observable<Result> {
    const sent = super.emit<Result, Input>(pattern, data);
    sent.subscribe(this.failureLog);
    return sent;
  }

  protected async dispatchEvent<T>(packet: ReadPacket): Promise<T> {
    const route = this.routeOf(packet);
    const stream = this.eventStreams.get(route, () => streamOf('events', route));
    const event: unknown = await this.serializer.serialize(packet);
    const { streams } = await this.link.open();
    await streams.add(stream, event);
    return undefined as T;
  }

  protected publish(packet: ReadPacket, callback: (packet: WritePacket) => void): () => void {
    const subscription = from(this.prepareRequest(packet))
      .pipe(
        mergeAll(),
        inSubscribersContext,
        concatMap(async (reply) => this.deserializer.deserialize(reply)),
      )
      .subscribe({
        next: callback,
        error: (err: unknown) => callback({ err }),
        complete: () => callback({ isDisposed: true }),
      });
    return () => subscription.unsubscribe();
  }

  private async prepareRequest(packet: ReadPacket): Promise<Observable<unknown>> {
    const route = this.routeOf(packet);
    const request: unknown = await this.serializer.serialize(this.assignPacketId(packet));
    const { runtime, requests } = await this.link.open();
    const source = this.requestStreams.get(route, () =>
      runtime.sourceOf(streamOf('requests', route)),
    );
    return readReply(requests, source, request, this.requestTimeout);
  }

  private routeOf({ pattern }: ReadPacket): string {
    return text(this.normalizePattern(pattern), 'RedisStreamsClient: the pattern');
  }
}
