import { performance } from 'node:perf_hooks';
import { clearTimeout } from 'node:timers';
import { isObservable } from 'rxjs';
import { callUntilComplete } from '../async/completion.js';
import { detached } from '../async/context.js';
import { andThen, isPending } from '../async/eventually.js';
import { Fifo } from '../async/fifo.js';
import { after, within } from '../async/timers.js';
import { WaitGroup } from '../async/wait-group.js';
import type { Runtime } from '../runtime.js';
import type { Written } from '../wire/fields.js';
import type { BroadcastContext } from './broadcast-context.js';
import type { ChannelMatcher } from './channel-matcher.js';
import type { Subscription, Subscriptions } from './subscriptions.js';
import { TimeLimit } from './time-limit.js';

/** All that the engine knows of a broadcast handler. */
export interface BroadcastDefinition {
  /** Names the handler in events, as in `Feed.onUserEvent`. */
  readonly label: string;
  readonly matcher: ChannelMatcher;
  call(payload: unknown, context: BroadcastContext): unknown;
}

interface Message {
  readonly channel: string;
  readonly bytes: Written;
}

const MAX_MESSAGES = 10_000;
const MAX_BYTES = 32 * 2 ** 20;
/** Drops are counted, and told at most once in this many ms. */
const DROP_REPORT_PERIOD = 1000;

/** Calls a handler with one message, unless its channel is outside the handler's contract. */
export function callBroadcast(
  handler: BroadcastDefinition,
  channel: string,
  bytes: Written,
  around: (call: () => unknown, channel: string) => unknown = (call) => call(),
): unknown {
  const { matcher } = handler;
  const params = matcher.paramsOf(channel);
  if (!params) return undefined;
  const context = { channel, pattern: matcher.pattern, params };
  const call = (): unknown =>
    andThen(matcher.read(bytes), (payload) => handler.call(payload, context));
  return around(call, channel);
}

/** Runs one broadcast handler on its messages, in order. Each call ends or times out before the next. */
export class BroadcastListener {
  readonly confirmed: Promise<void>;
  private readonly subscription: Subscription;
  private readonly backlog = new Fifo<Message>();
  private backlogBytes = 0;
  private readonly work = new WaitGroup();
  private readonly timeLimit: TimeLimit;
  private isRunning = false;
  private dropped = 0;
  private dropTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly subscriptions: Subscriptions,
    private readonly handler: BroadcastDefinition,
  ) {
    const { matcher } = handler;
    this.timeLimit = new TimeLimit(runtime.settings, 'The call');
    this.subscription = subscriptions.subscribe(matcher.kind, matcher.topic, (channel, bytes) =>
      this.receive({ channel: matcher.nameOf(channel), bytes }),
    );
    this.confirmed = this.subscription.confirmed;
    // A counter shows its first increase only if it was seen at zero.
    runtime.telemetry?.countDropped(matcher, 0);
  }

  idle(): Promise<void> {
    return this.work.idle();
  }

  /** Takes no more messages, and works off the backlog until `deadline`. */
  async stop(deadline: number): Promise<void> {
    this.subscription.cancel();
    await within(deadline - performance.now(), this.work.idle());
    this.dropped += this.backlog.drain().length;
    this.reportDrops();
  }

  private receive(message: Message): void {
    if (!this.isRunning) {
      this.isRunning = true;
      this.work.begin();
      return this.run(message);
    }
    this.backlog.push(message);
    this.backlogBytes += message.bytes.length;
    while (this.backlog.length > (this.backlogBytes > MAX_BYTES ? 1 : MAX_MESSAGES)) {
      this.takeOldest();
      this.dropped++;
      this.dropTimer ??= after(DROP_REPORT_PERIOD, () => this.reportDrops());
    }
  }

  private takeOldest(): Message | undefined {
    const message = this.backlog.shift();
    this.backlogBytes -= message?.bytes.length ?? 0;
    return message;
  }

  private run({ channel, bytes }: Message): void {
    const call = (): unknown => callBroadcast(this.handler, channel, bytes, this.traced);
    const failed = (error: unknown): void => {
      this.runtime.report({
        type: 'broadcast-failed',
        handler: this.handler.label,
        channel,
        error,
      });
      this.runNext();
    };
    detached(() => callUntilComplete(call, this.runNext, failed));
  }

  /** The time limit goes inside the span, so that a call which hangs counts as failed. */
  private readonly traced = (call: () => unknown, channel: string): unknown => {
    const { telemetry } = this.runtime;
    if (!telemetry) return this.inTime(call);
    return telemetry.broadcast(this.handler.matcher, channel, () => this.inTime(call));
  };

  private inTime(call: () => unknown): unknown {
    const result = call();
    if (!isPending(result) && !isObservable(result)) return result;
    return this.timeLimit.complete(result);
  }

  private readonly runNext = (): void => {
    const message = this.takeOldest();
    if (message) return this.run(message);
    this.isRunning = false;
    this.work.end();
  };

  private reportDrops(): void {
    clearTimeout(this.dropTimer);
    this.dropTimer = undefined;
    if (this.dropped === 0) return;
    this.runtime.telemetry?.countDropped(this.handler.matcher, this.dropped);
    this.runtime.report({
      type: 'broadcast-dropped',
      handler: this.handler.label,
      count: this.dropped,
    });
    this.dropped = 0;
    this.subscriptions.announceGap('overflow');
  }
}
