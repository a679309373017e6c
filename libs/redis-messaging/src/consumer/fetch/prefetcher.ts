import { performance } from 'node:perf_hooks';
import { Alarm } from '../../async/alarm.js';
import { detached } from '../../async/context.js';
import { andThen } from '../../async/eventually.js';
import { pauseAfter, sleep } from '../../async/timers.js';
import { WaitGroup } from '../../async/wait-group.js';
import type { Connection } from '../../redis/connection.js';
import type { Readers } from '../../redis/readers.js';
import type { Alerts, Claim } from '../../redis/reader.js';
import { TAKE } from '../../redis/scripts.generated.js';
import type { Server } from '../../redis/server.js';
import { Delivery } from '../../store/delivery.js';
import type { ReadState, TakeArguments, TakeReply } from '../../store/fetch-replies.js';
import type { GroupStore } from '../../store/group-store.js';
import { isWhole, type RawEntry } from '../../wire/fields.js';
import { compareIds } from '../../wire/ids.js';
import { handledTypesOf } from '../event-types.js';
import type { FailureTracker } from '../failure-tracker.js';
import type { StreamHandlerDefinition } from '../handler-definition.js';
import type { Idleness } from '../idleness.js';
import {
  admitsNew,
  admitsTaken,
  advance,
  type Demand,
  type FetchEvent,
  type FetchState,
  INITIAL_FETCH_STATE,
  mayFetch,
  nextFetch,
} from './fetch-state.js';
import type { PrefetchBuffer } from './prefetch-buffer.js';
import type { PrefetchEstimator } from './prefetch-estimator.js';
import type { QueueIntake } from './queue-intake.js';
import type { ReadStrategy } from './read-strategy.js';

/** What a prefetcher needs from its consumer. */
export interface PrefetchClient {
  /** Takes over the leases of messages that a request which was sent at `requestedAt` has claimed. */
  hold(deliveries: readonly Delivery[], requestedAt: number): void;
  /** Gives messages back to the group. */
  release(deliveries: readonly Delivery[]): Promise<void>;
  /** Removes and returns what has left the buffer and has not started. */
  unstarted(): Delivery[];
  /** Called after every change, to start what can start and to call `fetch`. */
  wake(): void;
  readonly idleness: Idleness;
}

/** How often to look for work that other processes released, delayed or redrove, and for a pause. */
export const TAKE_PERIOD_MS = 1000;
/** Read-ahead that has not started by then goes back to the group. */
const PREFETCH_TTL_MS = 1000;
/**
 * After `FREE_RACES` lost races in a row, a consumer pauses before it waits again, for up to
 * `LOSERS_PAUSE_MS`.
 */
const FREE_RACES = 3;
const LOSERS_PAUSE_MS = 64;

/** Keeps a consumer's buffer filled. `fetch-state.ts` decides what comes next, and this does it. */
export class Prefetcher {
  private state: FetchState = INITIAL_FETCH_STATE;
  private readonly inFlight = new WaitGroup();
  private readonly stopping = new AbortController();
  private readonly takeAlarm = new Alarm(() => this.onTakeAlarm());
  private readonly expiryAlarm = new Alarm(() => this.releaseExpired());
  /** The last id that a read has seen. */
  private position = '0-0';
  /** Set once the group is known to have suspended messages, or its takes have been slowed. */
  private alerts: Alerts | undefined;
  private tookAt = 0;
  private takes = 0;
  private errorsInARow = 0;
  /** How many reads in a row have found that other consumers had taken the new entries. */
  private racesLost = 0;
  private isTripped = false;
  private readonly handling: readonly [types: string, orderedBy: string, openFor: number | ''];

  constructor(
    private readonly server: Server,
    private readonly readers: Readers,
    private readonly store: GroupStore,
    private readonly strategy: ReadStrategy,
    private readonly buffer: PrefetchBuffer,
    private readonly estimator: PrefetchEstimator,
    private readonly failures: FailureTracker,
    private readonly client: PrefetchClient,
    private readonly queues: QueueIntake | undefined,
    handler: StreamHandlerDefinition,
  ) {
    const { ordered, breaker } = handler.settings;
    const types = JSON.stringify(handledTypesOf(handler)) ?? '';
    this.handling = [types, ordered ? ordered.by : '', breaker ? breaker.openFor : ''];
    readers.join(store);
  }

  get mayFetch(): boolean {
    return mayFetch(this.state) && !this.stopping.signal.aborted;
  }

  /**
   * Starts the next fetch, if any. It runs while the messages of the previous fetch are handled.
   */
  fetch(wanted: Demand): void {
    const demand = this.queues?.adjust(wanted, this.state.isCaughtUp) ?? wanted;
    const fetch = nextFetch(this.state, demand);
    if (!fetch) return;
    this.apply({ type: 'started', fetch });
    void this.inFlight.during(
      detached(() => (fetch === 'take' ? this.take(demand) : this.read(fetch, demand.newRoom))),
    );
  }

  /** Looks for waiting work in `delay` ms, or sooner. */
  takeIn(delay: number): void {
    if (this.stopping.signal.aborted) return;
    if (delay > 0) return this.takeAlarm.ringIn(delay);
    this.apply({ type: 'take-due' });
    this.client.wake();
  }

  /** A message has been suspended, and is due in `delay` ms if it has a deadline. */
  noteSuspended(delay: number | null): void {
    this.listenForAlerts();
    if (delay !== null) this.takeIn(delay);
  }

  /** The group's breaker is open, so this releases the messages that have not started. */
  noteTripped(): void {
    if (this.isTripped) return;
    this.isTripped = true;
    this.apply({ type: 'tripped' });
    this.releaseUnstarted();
  }

  /** Gives back what has not started. Resolves once Redis can hand this consumer nothing more. */
  async stop(): Promise<void> {
    this.stopping.abort();
    this.takeAlarm.cancel();
    this.expiryAlarm.cancel();
    this.releaseUnstarted();
    await this.readers.leave(this.store);
    await this.inFlight.idle();
  }

  private listenForAlerts(): void {
    if (this.alerts) return;
    this.alerts = {
      key: this.store.keys.interrupts(this.store.name),
      after: '0-0',
      heard: () => {
        this.client.idleness.noteWork();
        this.takeIn(0);
      },
    };
    this.readers.cancel(this.store);
  }

  private apply(event: FetchEvent): void {
    this.state = advance(this.state, event);
  }

  private async read(fetch: 'read' | 'wait', count: number): Promise<void> {
    let state: ReadState = 'behind';
    const claim = async (connection: Connection): Promise<void> => {
      try {
        const requestedAt = performance.now();
        const [entries, reached, position = null, , unreturned = 0] = await this.strategy(
          connection,
          count,
          fetch === 'read',
        );
        this.notePosition(position, entries.length + unreturned);
        await this.acceptNew(entries, connection, requestedAt);
        // A wait resolves only after the shared reader has finished, so start these entries now.
        if (fetch === 'wait' && entries.length > 0) this.client.wake();
        state = reached;
      } catch (error) {
        await this.recoverFrom('reading', error);
      }
    };
    if (fetch === 'wait') await this.wait(claim);
    else await andThen(this.server.openWriterFor(this.store.keys.stream), claim);
    this.apply({ type: 'read', state });
    this.client.wake();
  }

  /**
   * A new entry wakes every waiting consumer, but only one gets it. A consumer that keeps losing
   * that race pauses before it waits again.
   */
  private async wait(claim: Claim): Promise<void> {
    const excess = this.racesLost - FREE_RACES;
    if (excess > 0) await sleep(Math.min(2 ** excess, LOSERS_PAUSE_MS), this.stopping.signal);
    await this.readers.wait(this.store, this.position, claim, this.alerts);
  }

  private notePosition(position: string | null, entriesRead: number): void {
    const hasMoved = position !== null && position !== this.position;
    this.racesLost = hasMoved && entriesRead === 0 ? this.racesLost + 1 : 0;
    if (!hasMoved) return;
    this.position = position;
    this.client.idleness.noteWork();
  }

  /**
   * Buffers new entries. If an entry didn't fit in the reply, it and all later entries are
   * released, so that takes fetch them a few at a time.
   */
  private async acceptNew(
    entries: RawEntry[],
    connection: Connection,
    requestedAt: number,
  ): Promise<void> {
    const deliveries = entries.map((entry) =>
      Delivery.read(entry[0], isWhole(entry) ? entry[1] : []),
    );
    const cut = deliveries.findIndex(({ fields }) => fields.length === 0);
    const confirming = this.confirm(deliveries, connection, requestedAt);
    if (confirming) await confirming;
    // If this read overlapped a release, release its entries too, or they would overtake older
    // ones.
    const kept = !admitsNew(this.state) ? 0 : cut < 0 ? deliveries.length : cut;
    const surplus = deliveries.splice(kept);
    this.enqueue(deliveries);
    this.release(surplus);
  }

  private async take({ free, room }: Demand): Promise<void> {
    const before = this.position;
    this.tookAt = performance.now();
    let result: TakeReply = [[], 0, 'released', 0];
    try {
      const connection = await this.server.openWriterFor(this.store.keys.stream);
      const args: TakeArguments = [room, free, this.takes++, ...this.handling];
      const reply = await (this.queues?.take(args, connection) ??
        this.store.run<TakeReply>(TAKE, args, connection));
      const [taken, , holdBack, , , trial] = reply;
      const deliveries = Delivery.allTaken(taken);
      if (trial) deliveries.find(({ ref }) => ref === trial)!.isTrial = true;
      if (holdBack === 'tripped') this.noteTripped();
      else this.isTripped = false;
      await this.confirm(deliveries, connection, this.tookAt);
      if (holdBack === 'tripped' || admitsTaken(this.state)) this.enqueue(deliveries);
      else this.release(deliveries);
      result = reply;
    } catch (error) {
      await this.recoverFrom('taking waiting messages', error);
    }

    const [, hasSuspended, holdBack, nextDueIn, position] = result;
    const period = this.takePeriodAfter(holdBack);
    if (hasSuspended || period > TAKE_PERIOD_MS) this.listenForAlerts();
    this.apply({ type: 'took', isHeldBack: holdBack !== null, hasMore: nextDueIn === 0 });
    this.takeIn(Math.min(nextDueIn || period, period));
    if (holdBack === 'paused') this.releaseUnstarted();
    // Cancel the blocking read if the group was moved back or its connection is down, since the
    // read would notice neither.
    const wasMovedBack = position && compareIds(position, before) < 0;
    if (wasMovedBack || !this.readers.isConnected(this.store)) this.readers.cancel(this.store);
    this.client.wake();
  }

  /**
   * An idle consumer may take less often, but only while its blocking read would notify it of work.
   */
  private takePeriodAfter(holdBack: TakeReply[2]): number {
    const isListening = holdBack === null && this.readers.isConnected(this.store);
    return TAKE_PERIOD_MS * (isListening ? this.client.idleness.slowdown : 1);
  }

  /**
   * Waits for replicas to confirm the read. If a handler got an entry that a failover then lost,
   * the message could be sent again and run under two ids.
   */
  private confirm(
    deliveries: Delivery[],
    connection: Connection,
    requestedAt: number,
  ): Promise<void> | undefined {
    this.errorsInARow = 0;
    if (deliveries.length === 0) return undefined;
    this.client.hold(deliveries, requestedAt);
    this.client.idleness.noteWork();
    return this.server
      .confirm(connection, this.failures.whileWaitingForReplicas(this.stopping.signal))
      ?.catch((error: unknown) => {
        this.release(deliveries);
        throw error;
      });
  }

  private enqueue(deliveries: Delivery[]): void {
    if (deliveries.length === 0) return;
    if (this.stopping.signal.aborted) return this.release(deliveries);
    this.estimator.noteArrival(deliveries);
    const now = performance.now();
    for (const delivery of deliveries) {
      delivery.arrivedAt = now;
      this.buffer.push(delivery);
    }
    this.expiryAlarm.ringIn(PREFETCH_TTL_MS);
  }

  private onTakeAlarm(): void {
    const left = this.tookAt + TAKE_PERIOD_MS - performance.now();
    if (left > 0) this.takeAlarm.ringIn(left);
    else this.apply({ type: 'take-overdue' });
    this.takeIn(0);
  }

  private releaseExpired(): void {
    const oldest = this.buffer.peek();
    if (!oldest) return;
    const left = oldest.arrivedAt + PREFETCH_TTL_MS - performance.now();
    if (left > 0) return this.expiryAlarm.ringIn(left);
    this.estimator.reset();
    this.release(this.buffer.drain());
  }

  private releaseUnstarted(): void {
    this.release([...this.client.unstarted(), ...this.buffer.drain()]);
  }

  private release(deliveries: Delivery[]): void {
    if (deliveries.length === 0) return;
    this.apply({ type: 'releasing' });
    void this.client.release(deliveries).then(() => {
      this.apply({ type: 'released' });
      this.client.wake();
    });
  }

  /** Makes a vanished group again. After any other error, it pauses before the next try. */
  private async recoverFrom(action: string, error: unknown): Promise<void> {
    const { signal } = this.stopping;
    try {
      if (signal.aborted || (await this.store.restoreAfter(error))) return;
      throw error;
    } catch (lasting) {
      this.failures.note(action, lasting);
      await sleep(pauseAfter(++this.errorsInARow, 500), signal);
    }
  }
}
