import { AsyncContext } from '../../async/context.js';
import type { WaitGroup } from '../../async/wait-group.js';
import type { RedisMessagingError } from '../../errors.js';
import type { Delivery } from '../../store/delivery.js';

/** Telemetry's view of one run. */
export interface RunTrace {
  /** Calls the handler within the run's span. */
  call(call: () => unknown): Promise<void>;
  end(hasFailed: boolean, error: unknown): void;
}

/** One call of a handler, with one message or a batch of them. */
export class Run {
  /** Why the run was told to stop. From then on, what the handler does no longer counts. */
  abortedBy: RedisMessagingError | undefined;
  /** The members of a batch that have failed on their own, with the error of each. */
  failedMembers: Map<Delivery, unknown> | undefined;
  /** The members of a batch that the handler never saw, because they had expired. */
  skippedMembers: Set<Delivery> | undefined;
  /** Steps in progress. The run outlasts them, or their results would be lost with it. */
  steps: WaitGroup | undefined;
  /** Set once the handler has returned or thrown. A branch of it that goes on may start no step. */
  hasReturned = false;
  /** Its place among the runs in progress. */
  place = 0;
  trace: RunTrace | undefined;
  private controller: AbortController | undefined;
  /** Where the handler first asked for its signal, and so where its listeners run. */
  private listenersContext: AsyncContext | undefined;

  constructor(
    readonly deliveries: readonly Delivery[],
    readonly startedAt: number,
    /** Called when the run gives up its slot. */
    readonly onEnd: () => void,
  ) {}

  /** Made on first use, since it costs more than a quick handler does. */
  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    this.listenersContext ??= new AsyncContext();
    if (this.abortedBy) this.controller.abort(this.abortedBy);
    return this.controller.signal;
  }

  abort(reason: RedisMessagingError): void {
    this.abortedBy ??= reason;
    this.listenersContext?.run(() => this.controller?.abort(this.abortedBy));
  }

  skipMember(delivery: Delivery): void {
    (this.skippedMembers ??= new Set()).add(delivery);
  }

  failMember(delivery: Delivery, error: unknown): void {
    (this.failedMembers ??= new Map()).set(delivery, error);
  }
}
