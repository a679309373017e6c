import {
  type CustomTransportStrategy,
  type IncomingRequest,
  type MessageHandler,
  type MsPattern,
  Server,
  Transport,
  type WritePacket,
} from '@nestjs/microservices';
import { isObservable, type Observable, throwError } from 'rxjs';
import { andThen, type Eventually, isPending } from '../async/eventually.js';
import { putsOff } from '../errors.js';
import { partSenderFor, type SendPart } from '../jobs/reply-parts.js';
import { hooksOf } from '../workflow/context-hooks.js';
import type { MessageContext } from '../workflow/message-context.js';
import { appOf } from './app-lifecycle.js';
import { RedisStreamsContext } from './context.js';
import { finished, together } from './event-handlers.js';
import {
  Link,
  type TransportEvents,
  type TransportServices,
  type TransportStatus,
} from './link.js';
import { checkNestVersion, rethrow, thrownBy } from './nest-hooks.js';
import { checkServerOptions, type RedisStreamsServerOptions } from './options.js';
import { RESPONDERS, streamOf } from './patterns.js';
import { sendPackets } from './reply-packets.js';
import { replyOf, ReplyWriter } from './reply-writer.js';
import { engineFor, type Place, type Route } from './routes.js';

/** Nest's transport has no limit. This one keeps a backlog from starting all at once. */
const EVENT_CONCURRENCY = 100;
/** Each has a caller that waits, and may hold its slot for a long Observable. */
const REQUEST_CONCURRENCY = 1000;
/** What Nest tells a caller in place of an error that is not meant for it. */
const INTERNAL_ERROR = { status: 'error', message: 'Internal server error' };

/** A transport on Redis Streams. An event reaches one instance of each `group`, at least once. */
export class RedisStreamsServer
  extends Server<TransportEvents, TransportStatus>
  implements CustomTransportStrategy
{
  /** It stands in for Nest's Redis transport, so it gets the handlers that name that one. */
  override transportId: Transport | symbol = Transport.REDIS;
  /** Tells Nest 12 that a failed event is logged here. */
  override readonly propagatesEventHandlerErrors: boolean = true;
  /** Apart from the event handlers, since Nest's one map lets a pattern have only one kind. */
  private readonly responders = new Map<string, MessageHandler>();
  private readonly eventHandlers = new Map<string, MessageHandler[]>();
  private readonly group: string;
  private readonly link: Link;
  /** A handler rejects only where an exception filter has failed. */
  private readonly hideFailure = (error: unknown): Observable<never> => {
    this.logger.error(error);
    return throwError(() => INTERNAL_ERROR);
  };

  constructor(options: RedisStreamsServerOptions) {
    super();
    checkNestVersion();
    const { settings, group, serializer, deserializer } = checkServerOptions(options);
    this.group = group;
    this.link = new Link(
      'RedisStreamsServer',
      this._status$,
      () => engineFor(this.routes(), settings),
      (engine) => appOf(this)?.add(engine) ?? engine.start(),
    );
    this.initializeSerializer({ serializer });
    this.initializeDeserializer({ deserializer });
  }

  override addHandler(
    pattern: unknown,
    handler: MessageHandler,
    isEventHandler: boolean = false,
    extras: Record<string, unknown> = {},
  ): void {
    const route = this.normalizePattern(pattern as MsPattern);
    if (!isEventHandler) return void this.responders.set(route, handler);
    const handlers = [...(this.eventHandlers.get(route) ?? []), handler];
    this.eventHandlers.set(route, handlers);
    // Nest would chain this handler to the one that the route has.
    this.messageHandlers.delete(route);
    super.addHandler(pattern, together(pattern, handlers), true, extras);
  }

  /** Waits for Redis, up to `bootTimeout`, and makes the groups. Handlers start once the app has booted. */
  listen(callback: (error?: unknown) => void): Promise<void> {
    return this.link.open().then(() => callback(), callback);
  }

  /** Lets running handlers finish, up to `shutdownTimeout`. */
  close(): Promise<void> {
    return this.link.close();
  }

  /** Listens for one type of `MessagingEvent`. */
  on<Type extends keyof TransportEvents>(type: Type, listener: TransportEvents[Type]): void {
    this.link.on(type, listener);
  }

  /** The `streams` and `admin` services, on this server's connections. */
  unwrap<T = TransportServices>(): T {
    return this.link.services() as T;
  }

  private routes(): Route[] {
    // As on Nest's transport, `emit` also reaches a @MessagePattern.
    const listeners = new Map([...this.responders, ...this.messageHandlers]);
    return [
      ...Array.from(listeners, ([route, handler]) => this.eventRoute(String(route), handler)),
      ...Array.from(this.responders, ([route, handler]) =>
        this.requestRoute(String(route), handler),
      ),
    ];
  }

  private eventRoute(route: string, handler: MessageHandler): Route {
    return {
      label: `The handler of the event ${route}`,
      stream: streamOf('events', route),
      group: this.group,
      concurrency: EVENT_CONCURRENCY,
      handle: (payload, message) =>
        this.process(route, payload, message, (packet, context) =>
          this.notify(handler, packet, context),
        ),
    };
  }

  private requestRoute(route: string, handler: MessageHandler): Route {
    return {
      label: `The handler of the message ${route}`,
      stream: streamOf('requests', route),
      group: RESPONDERS,
      concurrency: REQUEST_CONCURRENCY,
      handle: (payload, message, place) =>
        this.process(route, payload, message, (packet, context) =>
          this.answer(handler, packet, context, place),
        ),
    };
  }

  /** Reads a packet, and runs `work` inside Nest's processing hook, which tracing tools set. */
  private process(
    route: string,
    payload: unknown,
    message: MessageContext,
    work: (packet: IncomingRequest, context: RedisStreamsContext) => Promise<unknown>,
  ): Eventually<unknown> {
    const reading = this.deserializer.deserialize(payload, { channel: route });
    return andThen(reading as Eventually<IncomingRequest>, (packet) => {
      const context = new RedisStreamsContext(route, packet.metadata, message);
      // A hook need not return what `run` does, so its result can't decide the acknowledgement.
      return new Promise((resolve, reject) => {
        const run = (): Promise<void> => work(packet, context).then(resolve, reject);
        // Nest has had the hook since 11.1.4.
        if (!this.onProcessingStartHook) return void run();
        const hooked: unknown = this.onProcessingStartHook(this.transportId, context, run);
        if (isPending(hooked)) hooked.then(undefined, reject);
      });
    });
  }

  private async notify(
    handler: MessageHandler,
    { data }: IncomingRequest,
    context: RedisStreamsContext,
  ): Promise<void> {
    try {
      await finished(handler(data, context));
    } finally {
      this.onProcessingEndHook?.(this.transportId, context);
      rethrow(context);
    }
  }

  /** Resolves to the request's result, which is the end of its reply. */
  private async answer(
    handler: MessageHandler,
    { id, data }: IncomingRequest,
    context: RedisStreamsContext,
    place: Place,
  ): Promise<string> {
    try {
      const response: unknown = await Promise.resolve(handler(data, context)).catch(
        this.hideFailure,
      );
      if (isObservable(response)) return await this.stream(id, response, context, place);
      const packet: unknown = this.serializer.serialize({ response, isDisposed: true, id });
      return replyOf(isPending(packet) ? await packet : packet);
    } catch (error) {
      this.logger.error(error);
      throw error;
    } finally {
      this.onProcessingEndHook?.(this.transportId, context);
    }
  }

  private async stream(
    id: string,
    values: Observable<unknown>,
    context: RedisStreamsContext,
    { runtime, source }: Place,
  ): Promise<string> {
    const message = context.getMessage();
    const findCaller = (): Promise<SendPart> => partSenderFor(runtime, source, message.id);
    const writer = new ReplyWriter(runtime.settings.maxMessageBytes, message, findCaller);
    let hasFailed = false;
    const write = async (packet: WritePacket): Promise<void> => {
      hasFailed ||= 'err' in packet;
      writer.write(await this.serializer.serialize({ ...packet, id }), packet.isDisposed === true);
    };
    const subscription = sendPackets(values, (packet) =>
      write(packet).catch((error) => writer.fail(error)),
    );
    const reply = await writer.result.finally(() => subscription.unsubscribe());
    if (!hasFailed || !hooksOf(message)!.hasUndo()) return reply;

    // Only a run that fails is undone, and such a run has no result, so the reply goes ahead as a part.
    const sendPart = await findCaller();
    await sendPart(reply);
    throw finalErrorOf(thrownBy(context));
  }
}

/** The caller has its answer, so even a `RetryLaterError` must end the request. */
function finalErrorOf(error: unknown): unknown {
  const isFinal = error !== undefined && !putsOff(error);
  return isFinal ? error : new Error('The request has been answered with an error.');
}
