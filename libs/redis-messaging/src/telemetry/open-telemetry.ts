import type { Attributes, Context, SpanContext } from '@opentelemetry/api';
import { completionOf } from '../async/completion.js';
import type { Source } from '../contracts/source.js';
import type { MessagingEvent } from '../events.js';
import type { Runtime } from '../runtime.js';
import type {
  DeclaredChannel,
  RunTrace,
  Telemetry,
  TracedRun,
  WriteOperation,
} from '../telemetry-hooks.js';
import { canCarryHeaders, type Headers } from '../wire/entry.js';
import { lengthOf } from '../wire/fields.js';
import { DESTINATION, GROUP, type Labels } from './labels.js';
import { Operation, type OperationOptions } from './operation.js';
import type { Signals } from './signals.js';
import { contextIn, headersIn, withTrace } from './trace-headers.js';

const MESSAGE_ID = 'messaging.message.id';

/** Puts what the engine does in the terms of the messaging semantic conventions. */
export class OpenTelemetry implements Telemetry {
  constructor(
    private readonly runtime: Runtime,
    private readonly signals: Signals,
    private readonly labels: Labels,
  ) {}

  countEvent(event: MessagingEvent): void {
    if (event.type !== 'dead-letter') return;
    const { signals, labels } = this;
    const attributes = { ...labels.ofGroup(event), 'redis_messaging.reason': event.reason };
    signals.safely(() => signals.deadLettered.add(1, attributes));
  }

  write<T>(
    name: WriteOperation,
    { keys, contract }: Source,
    headers: Headers | undefined,
    write: (headers: Headers | undefined) => Promise<T>,
  ): Promise<T> {
    const { signals } = this;
    // A trace that the sender put in the headers is the message's, as when an outbox relays it.
    const given = headers && this.spanIn(this.originOf(headers));
    const operation = this.beginSend(name, this.labels.ofStream(keys.name), keys.name, given);
    const traced =
      given || !canCarryHeaders(contract, headers)
        ? headers
        : signals.safely(() => withTrace(signals.api, operation.context, headers));
    return operation.around(async () => {
      const result = await write(traced ?? headers);
      if ((name === 'add' || name === 'submit') && typeof result === 'string')
        signals.safely(() => operation.span?.setAttribute(MESSAGE_ID, result));
      return result;
    });
  }

  publish(channel: string, publish: () => Promise<number>): Promise<number> {
    return this.beginSend('publish', this.labels.ofPublish, channel).around(publish);
  }

  /** It begins with the handler's call, so that an expired message or another group's letter has none. */
  traceRun(describe: () => TracedRun): RunTrace {
    let operation: Operation | undefined;
    return {
      call: (call) => (operation = this.beginRun(describe())).within(() => completionOf(call)),
      end: (faults) => {
        if (faults.some(Boolean)) operation ??= this.beginRun(describe());
        operation?.end(faults);
      },
    };
  }

  broadcast(declared: DeclaredChannel, channel: string, call: () => unknown): Promise<unknown> {
    return this.begin({
      type: 'process',
      name: 'process',
      labels: this.labels.ofChannel(declared),
      details: { [DESTINATION]: channel },
      parent: this.signals.api.ROOT_CONTEXT,
    }).around(() => completionOf(call));
  }

  countDropped(declared: DeclaredChannel, count: number): void {
    const { signals, labels } = this;
    signals.safely(() => signals.dropped.add(count, labels.ofChannel(declared)));
  }

  private beginSend(name: string, labels: Attributes, to: string, link?: SpanContext): Operation {
    const parent = this.signals.api.context.active();
    const details = { [DESTINATION]: to };
    return this.begin({ type: 'send', name, labels, details, parent, links: [link] });
  }

  /** A span has one parent, so a batch only links to its messages' traces. */
  private beginRun({ stream, group, isBatch, messages }: TracedRun): Operation {
    const { maxMessageBytes } = this.runtime.settings;
    const origins = messages.map(({ fields }) =>
      this.originOf(lengthOf(fields) > maxMessageBytes ? {} : headersIn(fields)),
    );
    const { id, failures } = messages[0]!;
    return this.begin({
      type: 'process',
      name: 'process',
      labels: this.labels.ofGroup({ stream, group }),
      details: {
        [DESTINATION]: stream,
        [GROUP]: group,
        ...(isBatch
          ? { 'messaging.batch.message_count': messages.length }
          : { [MESSAGE_ID]: id, 'redis_messaging.attempt': failures + 1 }),
      },
      parent: isBatch ? this.signals.api.ROOT_CONTEXT : origins[0]!,
      links: origins.map((origin) => this.spanIn(origin)),
    });
  }

  private begin(options: OperationOptions): Operation {
    return new Operation(this.signals, this.labels, !this.runtime.settings.encryption, options);
  }

  private originOf(headers: object): Context {
    const { api } = this.signals;
    return this.signals.safely(() => contextIn(api, headers)) ?? api.ROOT_CONTEXT;
  }

  private spanIn(context: Context): SpanContext | undefined {
    return this.signals.api.trace.getSpanContext(context);
  }
}
