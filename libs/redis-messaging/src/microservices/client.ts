import { ClientProxy, type ReadPacket, type WritePacket } from '@nestjs/microservices';
import { from, lastValueFrom, type Observable } from 'rxjs';
import { AsyncContext } from '../async/context.js';
import { isPending } from '../async/eventually.js';
import type { Source } from '../contracts/source.js';
import type { StreamContract } from '../contracts/stream-contract.js';
import { BoundedCache } from '../async/bounded-cache.js';
import { text } from '../options/checks.js';
import { Link, type TransportEvents, type TransportServices } from './link.js';
import { checkClientOptions, type RedisStreamsClientOptions } from './options.js';
import { streamOf } from './patterns.js';
import { ReplyReader } from './reply-reader.js';
import { TransportEngine } from './transport-engine.js';

/** A `ClientProxy` on Redis Streams. `emit` completes once Redis has the event, and `send` times out. */
export class RedisStreamsClient extends ClientProxy<TransportEvents> {
  private readonly link: Link;
  private readonly requestTimeout: number;
  private readonly eventStreams = new BoundedCache<StreamContract>();
  private readonly requestStreams = new BoundedCache<Source>();
  private readonly logFailure = (error: unknown): void =>
    this.link.report({ type: 'error', during: 'emitting an event', error });

  constructor(options: RedisStreamsClientOptions) {
    super();
    const { settings, requestTimeout, serializer, deserializer } = checkClientOptions(options);
    this.requestTimeout = requestTimeout;
    this.link = new Link('RedisStreamsClient', this._status$, () => new TransportEngine(settings));
    this.initializeSerializer({ serializer });
    this.initializeDeserializer({ deserializer });
  }

  /** Waits for Redis, up to `bootTimeout`. `emit` and `send` connect by themselves, also after `close`. */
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

  /** The event is sent whether or not anyone subscribes, so a failure is logged too. */
  override emit<Result = unknown, Input = unknown>(
    pattern: unknown,
    data: Input,
  ): Observable<Result> {
    // Nest's own `emit` costs more than the write does, so it only gets the calls that it will refuse.
    const sent =
      isMissing(pattern) || isMissing(data)
        ? lastValueFrom(super.emit<Result, Input>(pattern, data))
        : this.dispatchEvent<Result>({ pattern, data });
    sent.catch(this.logFailure);
    return from(sent);
  }

  protected async dispatchEvent<T>(packet: ReadPacket): Promise<T> {
    this.onDispatchHook?.(packet);
    const route = this.routeOf(packet);
    const stream = this.eventStreams.get(route, () => streamOf('events', route));
    const serialized: unknown = this.serializer.serialize(packet);
    const event = isPending(serialized) ? await serialized : serialized;
    await (await this.link.open()).streams.add(stream, event);
    return undefined as T;
  }

  protected publish(packet: ReadPacket, callback: (packet: WritePacket) => void): () => void {
    // Replies are read in no caller's context, and a subscriber must get its own back.
    const reader = new ReplyReader(this.deserializer, new AsyncContext().bind(callback));
    this.ask(packet, reader).catch((error) => reader.error(error));
    return () => reader.stop();
  }

  private async ask(packet: ReadPacket, reader: ReplyReader): Promise<void> {
    const route = this.routeOf(packet);
    const serialized: unknown = this.serializer.serialize(this.assignPacketId(packet));
    const request = isPending(serialized) ? await serialized : serialized;
    const { runtime, requests } = await this.link.open();
    const source = this.requestStreams.get(route, () =>
      runtime.sourceOf(streamOf('requests', route)),
    );
    reader.start(requests, source, request, this.requestTimeout);
  }

  private routeOf({ pattern }: ReadPacket): string {
    return text(this.normalizePattern(pattern), 'RedisStreamsClient: the pattern');
  }
}

function isMissing(value: unknown): boolean {
  return value === undefined || value === null;
}
