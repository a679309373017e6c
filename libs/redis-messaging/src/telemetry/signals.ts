import type * as OpenTelemetryApi from '@opentelemetry/api';
import type { Counter, Histogram, Meter, Tracer } from '@opentelemetry/api';
import type { Report } from '../events.js';

export type Api = Pick<
  typeof OpenTelemetryApi,
  'context' | 'metrics' | 'propagation' | 'trace' | 'ROOT_CONTEXT' | 'SpanKind' | 'SpanStatusCode'
>;

const SCOPE = 'nestjs-redis-messaging';
/** The conventions' boundaries, in seconds. */
const BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10];
/** A handler may take minutes. */
const LONG_BUCKETS = [...BUCKETS, 30, 60, 300];

/** The tracer and the instruments, from the SDK that the app has registered. */
export class Signals {
  readonly tracer: Tracer;
  readonly meter: Meter;
  readonly sent: Counter;
  readonly consumed: Counter;
  readonly failed: Counter;
  readonly deadLettered: Counter;
  readonly dropped: Counter;
  readonly sendTime: Histogram;
  readonly handlerTime: Histogram;
  private hasFailed = false;

  constructor(
    readonly api: Api,
    private readonly report: Report,
  ) {
    this.tracer = api.trace.getTracer(SCOPE);
    this.meter = api.metrics.getMeter(SCOPE);
    const counter = (name: string, description: string): Counter =>
      this.meter.createCounter(name, { description, unit: '{message}' });
    const timer = (name: string, description: string, buckets: number[]): Histogram =>
      this.meter.createHistogram(name, {
        description,
        unit: 's',
        advice: { explicitBucketBoundaries: buckets },
      });

    this.sent = counter('messaging.client.sent.messages', 'Messages that the app tried to send.');
    this.consumed = counter('messaging.client.consumed.messages', 'Runs of a message.');
    this.failed = counter('redis_messaging.failed.messages', 'Runs of a message that failed.');
    this.deadLettered = counter('redis_messaging.dead_lettered.messages', 'Messages given up.');
    this.dropped = counter('redis_messaging.dropped.broadcasts', 'Broadcasts dropped unhandled.');
    this.sendTime = timer('messaging.client.operation.duration', 'Time to send.', BUCKETS);
    this.handlerTime = timer('messaging.process.duration', 'Time in a handler.', LONG_BUCKETS);
  }

  /** The app's samplers, processors and propagators run inside our calls, and must fail no message. */
  safely<T>(action: () => T): T | undefined {
    try {
      return action();
    } catch (error) {
      // It would most likely fail for every message, so only the first time is told.
      if (!this.hasFailed) this.report({ type: 'error', during: 'recording telemetry', error });
      this.hasFailed = true;
      return undefined;
    }
  }
}
