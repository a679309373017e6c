import type { RedisMessagingAdmin } from '../admin/redis-messaging-admin.js';
import type { Consumers } from '../consumer/consumers.js';
import type { Runtime } from '../runtime.js';
import { GroupGauges } from './group-gauges.js';
import { Labels } from './labels.js';
import { OpenTelemetry } from './open-telemetry.js';
import { startOutboxGauges } from './outbox-gauges.js';
import { type Api, Signals } from './signals.js';

/** Where every copy of version 1 of the API keeps what an SDK has registered. */
const REGISTRY = Symbol.for('opentelemetry.js.api.1');

interface Providers {
  readonly trace?: unknown;
  readonly metrics?: unknown;
}

/** Imported once, since Jest refuses an import after one of its concurrent tests has ended. */
let loading: Promise<Api> | undefined;

/** A bundler lets a package be missing only where its import is awaited directly inside a `try`. */
async function loadApi(): Promise<Api> {
  try {
    return await import('@opentelemetry/api');
  } catch (cause) {
    throw new Error('An SDK is registered, but @opentelemetry/api is missing. Install it.', {
      cause,
    });
  }
}

/** Joins the engine to the app's OpenTelemetry SDK. With none, the API, an optional peer, is never loaded. */
export class TelemetryFinder {
  private joined: Providers = {};
  private leave: (() => void) | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly consumers: Consumers,
    private readonly admin: RedisMessagingAdmin,
  ) {
    runtime.ended.onOpen(() => this.leave?.());
  }

  /** An instrument stays with the provider that made it, so a new provider needs new instruments. */
  async look(): Promise<void> {
    const { trace, metrics }: Providers = Reflect.get(globalThis, REGISTRY) ?? {};
    if (trace === this.joined.trace && metrics === this.joined.metrics) return;
    this.joined = { trace, metrics };
    try {
      this.join(await (loading ??= loadApi()));
    } catch (error) {
      this.runtime.reportError('starting telemetry', error);
    }
  }

  private join(api: Api): void {
    const { runtime, consumers, admin } = this;
    this.leave?.();
    const signals = new Signals(api, runtime.report);
    const labels = new Labels(runtime);
    // Declared handlers take their places first, so that tenants' streams can't crowd them out.
    for (const { group } of consumers.all) labels.ofGroup(group.names);
    const telemetry = new OpenTelemetry(runtime, signals, labels);
    const stopGauges = new GroupGauges(runtime, signals.meter, labels, consumers, admin).start();
    const stopOutboxGauges = admin.outbox && startOutboxGauges(signals.meter, admin.outbox);
    const counting = runtime.events.subscribe((event) => telemetry.countEvent(event));
    runtime.telemetry = telemetry;
    this.leave = () => {
      stopGauges();
      stopOutboxGauges?.();
      counting.unsubscribe();
    };
  }
}
