import { clearTimeout } from 'node:timers';
import type { Observable, Subscriber } from 'rxjs';
import { AsyncContext } from '../async/context.js';
import { type Eventually, InOrder } from '../async/eventually.js';
import { Semaphore } from '../async/semaphore.js';
import { after } from '../async/timers.js';
import {
  type AnyChannel,
  channelContract,
  type CheckedChannel,
  oneChannel,
  type OneChannel,
} from '../contracts/channel-contract.js';
import type { ChannelParams } from '../contracts/channel-template.js';
import { callable, checkObject } from '../options/checks.js';
import type { Runtime } from '../runtime.js';
import type { Written } from '../wire/fields.js';
import { ChannelMatcher } from './channel-matcher.js';
import { Publisher } from './publisher.js';
import type { Gap, Listener, Subscriptions } from './subscriptions.js';
import { TimeLimit } from './time-limit.js';
import { Watcher } from './watcher.js';

/** A message, as `observe` and `observePattern` emit it. */
export interface ChannelMessage<Payload = unknown> {
  /** The channel that it was published to, without the prefix. */
  readonly channel: string;
  readonly payload: Payload;
  /** The channel's parameters, where a contract with parameters is observed. */
  readonly params?: ChannelParams;
}

/** The options of `observe` and `observePattern`. */
export interface ObserveOptions {
  /** Called for each observer once Redis has confirmed its subscription. Later messages reach it. */
  onSubscribed?: () => void;
}

/** `watch` loads anyway when its subscription is still unconfirmed after this many ms. */
const CONFIRMATION_TIMEOUT_MS = 1000;
const RELOADS_AT_ONCE = 16;
/** The most messages of one observer that wait for an asynchronous schema. */
const MAX_UNCHECKED = 10_000;

/** Live signals: each reaches whoever is listening at that moment, at most once. */
export class RedisPubSub {
  /** Emits when messages may have been missed and delivery is back. Clear a cache on it. */
  readonly gaps$: Observable<Gap>;
  private readonly publisher: Publisher;
  private readonly loadLimit: TimeLimit;
  private readonly schemaLimit: TimeLimit;
  private readonly reloadSlots = new Semaphore(RELOADS_AT_ONCE);

  constructor(
    private readonly runtime: Runtime,
    private readonly subscriptions: Subscriptions,
  ) {
    this.publisher = new Publisher(runtime, subscriptions);
    this.loadLimit = new TimeLimit(runtime.settings, 'The load');
    this.schemaLimit = new TimeLimit(runtime.settings, 'The schema');
    this.gaps$ = runtime.untilEnd((subscriber) =>
      subscriber.add(subscriptions.onGap((gap) => subscriber.next(gap))),
    );
  }

  /** Resolves to Redis's count of the subscriptions that it reached. Zero is no error. */
  async publish<Input = unknown>(
    channel: string | OneChannel<Input, unknown>,
    payload: NoInfer<Input>,
  ): Promise<number> {
    return await this.publisher.publish(
      oneChannel(channel, 'RedisPubSub.publish: the channel'),
      payload,
    );
  }

  /** The messages of one channel. The name is literal, so `*` in it is only a character. */
  observe<Payload = unknown>(
    channel: string | OneChannel<never, Payload>,
    options?: ObserveOptions,
  ): Observable<ChannelMessage<Payload>> {
    return this.messages(oneChannel(channel, 'RedisPubSub.observe: the channel'), false, options);
  }

  /** The messages of every channel that matches a Redis glob, or a contract's parameters. */
  observePattern<Payload = unknown>(
    glob: string | AnyChannel<never, Payload>,
    options?: ObserveOptions,
  ): Observable<ChannelMessage<Payload>> {
    return this.messages(
      channelContract(glob, 'RedisPubSub.observePattern: the pattern'),
      typeof glob === 'string',
      options,
    );
  }

  /**
   * Emits `await load()` at the start, after each message on the channel and after each gap, so
   * that the latest value is always right. A load that fails or times out is reported and tried again.
   */
  watch<Value>(
    channel: string | OneChannel<never, unknown>,
    load: () => Value | PromiseLike<Value>,
  ): Observable<Value> {
    const contract = oneChannel(channel, 'RedisPubSub.watch: the channel');
    const matcher = new ChannelMatcher(contract, false, this.runtime.channelPrefixOf(contract));
    callable(load, 'RedisPubSub.watch: "load"');
    return this.runtime.untilEnd((subscriber) => {
      const ownLoad = new AsyncContext().bind(load);
      const timedLoad = (): Eventually<Value> =>
        this.loadLimit.bound(ownLoad() as Eventually<Value>);
      const watcher = new Watcher(subscriber, timedLoad, this.reloadSlots, (error) =>
        this.runtime.report({ type: 'error', during: 'loading a watched value', error }),
      );
      let isLate = false;
      const timer = after(CONFIRMATION_TIMEOUT_MS, () => {
        isLate = true;
        watcher.refresh();
      });
      const onConfirmed = (): void => {
        clearTimeout(timer);
        if (isLate) watcher.refreshInTurn();
        else watcher.refresh();
      };
      subscriber.add(() => clearTimeout(timer));
      subscriber.add(this.subscriptions.onGap(() => watcher.refreshInTurn()));
      const onMessage: Listener = (_channel, _bytes, listeners) =>
        listeners > RELOADS_AT_ONCE ? watcher.refreshInTurn() : watcher.refresh();
      this.listen(matcher, subscriber, onMessage, onConfirmed);
    });
  }

  /** Each observer decodes its own copy, so that one which changes it disturbs no other. */
  private messages<Payload>(
    contract: CheckedChannel,
    isPattern: boolean,
    options: ObserveOptions = {},
  ): Observable<ChannelMessage<Payload>> {
    const { onSubscribed } = checkObject({ onSubscribed: callable }, options, 'RedisPubSub');
    const matcher = new ChannelMatcher(contract, isPattern, this.runtime.channelPrefixOf(contract));
    return this.runtime.untilEnd((subscriber) => {
      const order = new InOrder();
      // The codec and the schema are the user's code too.
      const read = new AsyncContext().bind((bytes: Written) => matcher.read(bytes));
      const emit = async (channel: string, bytes: Written): Promise<void> => {
        const params = matcher.paramsOf(channel);
        if (!params) return;
        const place = contract.params.length > 0 ? { channel, params } : { channel };
        if (order.waiting >= MAX_UNCHECKED)
          throw new Error('Its schema is too slow, so a message was dropped.');
        await order.run('', this.schemaLimit.bound(read(bytes)), (payload) =>
          subscriber.next({ ...place, payload: payload as Payload }),
        );
      };
      const onMessage: Listener = (fullName, bytes) => {
        const channel = matcher.nameOf(fullName);
        emit(channel, bytes).catch((error) =>
          this.runtime.report({ type: 'broadcast-failed', handler: 'An observer', channel, error }),
        );
      };
      this.listen(matcher, subscriber, onMessage, onSubscribed);
    });
  }

  private listen<T>(
    matcher: ChannelMatcher,
    subscriber: Subscriber<T>,
    listener: Listener,
    onConfirmed?: () => void,
  ): void {
    const subscription = this.subscriptions.subscribe(matcher.kind, matcher.topic, listener);
    subscription.confirmed
      .then(() => subscriber.closed || onConfirmed?.())
      .catch((error: unknown) => subscriber.error(error));
    subscriber.add(() => subscription.cancel());
  }
}
