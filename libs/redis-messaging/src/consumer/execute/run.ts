import { AsyncContext } from '../../async/context.js';
import type { WaitGroup } from '../../async/wait-group.js';
import type { RedisMessagingError } from '../../errors.js';
import type { Delivery } from '../../store/delivery.js';
import type { Fault, RunTrace } from '../../telemetry-hooks.js';

/** One call of a handler, with one message or a batch of them. */
export class Run {
  /** Why the run was told to stop. From then on, what the handler does no longer counts. */
  abortedBy: RedisMessagingError | undefined = undefined;
  /** Set once the handler has returned or thrown. A branch of it that goes on may start no step. */
  hasReturned = false;
  /** Boxed, since `undefined` can be thrown too. */
  thrown: Fault = undefined;
  /** The members of a batch that have failed on their own, with the error of each. */
  failedMembers: Map<Delivery, unknown> | undefined = undefined;
  /** The messages that the handler never saw, because they had expired. */
  expired: Set<Delivery> | undefined = undefined;
  /** Steps in progress. The run outlasts them, or their results would be lost with it. */
  steps: WaitGroup | undefined = undefined;
  trace: RunTrace | undefined = undefined;
  /** Its place among the runs in progress. */
  place = 0;
  /** Its listeners run in the context in which the handler first asked for the signal. */
  private stopping: { controller: AbortController; context: AsyncContext } | undefined = undefined;

  constructor(
    readonly deliveries: readonly Delivery[],
    readonly startedAt: number,
  ) {}

  /** Made on first use, since it costs more than a quick handler does. */
  get signal(): AbortSignal {
    this.stopping ??= { controller: new AbortController(), context: new AsyncContext() };
    if (this.abortedBy) this.stopping.controller.abort(this.abortedBy);
    return this.stopping.controller.signal;
  }

  /** What the run as a whole failed of, if it did. */
  get fault(): Fault {
    return this.abortedBy ? { error: this.abortedBy } : this.thrown;
  }

  abort(reason: RedisMessagingError): void {
    this.abortedBy ??= reason;
    const { stopping } = this;
    stopping?.context.run(() => stopping.controller.abort(this.abortedBy));
  }

  expire(delivery: Delivery): void {
    (this.expired ??= new Set()).add(delivery);
  }

  failMember(delivery: Delivery, error: unknown): void {
    (this.failedMembers ??= new Map()).set(delivery, error);
  }

  /** The messages that reached the handler, or failed on their way to it. */
  members(): readonly Delivery[] {
    return this.deliveries.filter((delivery) => !this.expired?.has(delivery));
  }

  faultOf(delivery: Delivery): Fault {
    return this.failedMembers?.has(delivery)
      ? { error: this.failedMembers.get(delivery) }
      : this.fault;
  }
}
