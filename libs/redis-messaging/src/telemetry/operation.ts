import { performance } from 'node:perf_hooks';
import type { Attributes, Context, Span, SpanContext } from '@opentelemetry/api';
import { ownCodeOf, putsOff } from '../errors.js';
import type { Fault } from '../telemetry-hooks.js';
import { describeFailure, explain } from '../wire/failure.js';
import { DESTINATION, type Labels, merged, OTHER, TEMPLATE } from './labels.js';
import type { Signals } from './signals.js';

export interface OperationOptions {
  readonly type: 'send' | 'process';
  readonly name: string;
  /** Bounded attributes, for the metrics and the span. */
  readonly labels: Attributes;
  /** Attributes for the span alone. */
  readonly details: Attributes;
  readonly parent: Context;
  readonly links?: readonly (SpanContext | undefined)[];
}

/** One send or one call of a handler: its span, its duration and its messages. */
export class Operation {
  /** Has the span as its active one. */
  readonly context: Context;
  readonly span: Span | undefined;
  private readonly attributes: Attributes;
  private readonly isSend: boolean;
  private readonly startedAt: number = performance.now();

  constructor(
    private readonly signals: Signals,
    private readonly labels: Labels,
    /** An error's text may hold users' data, so an app that encrypts keeps it out of spans. */
    private readonly showsErrors: boolean,
    { type, name, labels: own, details, parent, links = [] }: OperationOptions,
  ) {
    const { api, tracer } = signals;
    this.isSend = type === 'send';
    this.attributes = merged(
      {
        'messaging.system': 'redis',
        'messaging.operation.name': name,
        'messaging.operation.type': type,
      },
      own,
    );
    const destination = (own[TEMPLATE] ?? own[DESTINATION] ?? OTHER) as string;
    const options = {
      kind: this.isSend ? api.SpanKind.PRODUCER : api.SpanKind.CONSUMER,
      attributes: merged(this.attributes, details),
      links: links.flatMap((context) => (context ? [{ context }] : [])),
    };
    this.span = signals.safely(() =>
      tracer.startSpan(destination === OTHER ? name : `${name} ${destination}`, options, parent),
    );
    this.context = this.span ? api.trace.setSpan(parent, this.span) : parent;
  }

  within<T>(work: () => T): T {
    return this.signals.api.context.with(this.context, work);
  }

  /** Runs the work within the span, and ends with it. */
  async around<T>(work: () => Promise<T>): Promise<T> {
    try {
      const result = await this.within(work);
      this.end([undefined]);
      return result;
    } catch (error) {
      this.end([{ error }]);
      throw error;
    }
  }

  /** Takes how each of its messages ended. */
  end(messages: readonly Fault[]): void {
    const { signals, span, attributes } = this;
    const seconds = (performance.now() - this.startedAt) / 1000;
    signals.safely(() => {
      const faults = messages.filter(isFailure);
      const [first] = faults;
      const outcome = first ? this.attributesOf(first.error) : attributes;
      if (this.isSend) {
        signals.sent.add(1, outcome);
        signals.sendTime.record(seconds, outcome);
      } else {
        signals.consumed.add(messages.length, attributes);
        signals.handlerTime.record(seconds, outcome);
        for (const { error } of faults) signals.failed.add(1, this.attributesOf(error));
      }
      if (first) this.markFailed(first.error);
    });
    signals.safely(() => span?.end());
  }

  private attributesOf(error: unknown): Attributes {
    return { ...this.attributes, ...this.labels.ofError(error) };
  }

  private markFailed(error: unknown): void {
    const { span } = this;
    const failure = span && error && this.showsErrors ? describeFailure(error) : undefined;
    span?.setAttributes(this.labels.ofError(error));
    span?.setStatus({
      code: this.signals.api.SpanStatusCode.ERROR,
      ...(failure && { message: explain(failure) }),
    });
    if (failure) span?.recordException({ ...failure, code: (error as { code?: string }).code });
  }
}

/** A handler that asks to run later, or that is cancelled, has not failed. */
function isFailure(fault: Fault): fault is NonNullable<Fault> {
  return fault !== undefined && !putsOff(fault.error) && ownCodeOf(fault.error) !== 'CANCELLED';
}
